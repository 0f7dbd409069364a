"""Frame extraction beside decoding alone."""

import subprocess
from functools import partial
from pathlib import Path

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.extraction import extract_frames
from mosformer.datasets.video.program import find_ffmpeg
from mosformer.layers.timing import Stopwatch

# 480p inside black bars, with enough noise for the 4 Mbit/s of an endoscope's recording.
_SCENE = "testsrc2=size=700x480:rate=25:duration=10,noise=alls=12:allf=t,pad=854:480:77:0"
_ENCODING = "-c:v libx264 -preset veryfast -b:v 4M -pix_fmt yuv420p"
_LOOPS, _TRIES = 12, 3


def extraction_over_decoding(folder: Path) -> float:
    """Return the time to extract a video, with its margin cut, over the time to decode it."""

    def ffmpeg(*arguments: object) -> None:
        subprocess.run([find_ffmpeg(), "-nostdin", "-loglevel", "error", *map(str, arguments)], check=True)

    scene, video = folder / "scene.mp4", folder / "video.mp4"
    ffmpeg("-f", "lavfi", "-i", _SCENE, *_ENCODING.split(), scene)
    ffmpeg("-stream_loop", _LOOPS - 1, "-i", scene, "-c", "copy", video)
    decode = partial(ffmpeg, "-i", video, "-f", "null", "-")
    extract = partial(extract_frames, SourceFile(video), folder / "frames", FrameSettings(cut_margin=True))
    decoding, extracting = Stopwatch().in_turns([decode, extract], _TRIES)
    return min(extracting) / min(decoding)
