import numpy as np

from mosformer.datasets.source_files import SourceFile, footage_digest


def test_a_large_video_is_sampled_from_all_over(tmp_path):
    content = bytearray(np.random.default_rng(0).bytes(4 * 2**20))
    (path := tmp_path / "video.mp4").write_bytes(content)
    digests = [footage_digest(SourceFile(path))]
    for start in range(0, len(content), len(content) // 8):  # each eighth in turn
        content[start : start + len(content) // 8] = bytes(len(content) // 8)
        path.write_bytes(content)
        digests.append(footage_digest(SourceFile(path)))
    assert len({digest["sample"] for digest in digests}) == 9
