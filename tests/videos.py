"""Videos whose frames show their own numbers, with the oddities that recordings have."""

import subprocess

import numpy as np

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.video.decoding import decode_video
from mosformer.datasets.video.program import find_ffmpeg
from tests.support import encode

BITS, STRIPE = 12, 8
B_FRAMES = ("-c:v", "libx264", "-x264-params", "b-adapt=0:bframes=3")
RED = (200, 50, 40)
RED_AS_BT601 = (186, 34, 40)  # what becomes of it when BT.709 is taken for BT.601


def ffmpeg(*arguments):
    command = [find_ffmpeg(), "-y", "-nostdin", "-loglevel", "error", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def decoded(path, **options):
    with decode_video(SourceFile(path), FrameSettings(**options)) as decoding:
        return list(decoding.pictures)


def numbered_frames(count, first=0, zoom=1):
    """Each frame shows its own number, as black and white stripes."""
    bits = (np.arange(first, first + count)[:, None] >> np.arange(BITS)) & 1
    stripes = np.where(bits, 230, 60).astype(np.uint8).repeat(STRIPE * zoom, axis=1)
    return np.ascontiguousarray(np.broadcast_to(stripes[:, None, :, None], (count, 64 * zoom, stripes.shape[1], 3)))


def read_numbers(frames):
    frames = np.asarray(frames)
    middles = frames[:, frames.shape[1] // 2, ((np.arange(BITS) + 0.5) * frames.shape[2] / BITS).astype(int), 0]
    return ((middles > 145) << np.arange(BITS)).sum(axis=1).tolist()


def with_gaps(path, count, gaps, *options, fps=5):
    """Without the frames from the first to the last of each gap. The others keep their times."""
    lost = "+".join(f"between(n,{first},{last})" for first, last in gaps)
    return encode(path, numbered_frames(count), "-vf", f"select='not({lost})'", "-fps_mode", "vfr", *options, fps=fps)


def with_sound(path, video, seconds, picture_delay=0):
    sound = ("-f", "lavfi", "-i", f"sine=duration={seconds}:sample_rate=48000", "-c:a", "mp2")
    ffmpeg("-itsoffset", picture_delay, "-i", video, *sound, "-c:v", "copy", path)
    return path


def changing_form(path, *options, zoom=2):
    """Frames 0-12 at 5 fps and, after a gap, 20-34 at another size or with other options."""
    as_part = (*B_FRAMES, "-f", "mpegts", "-avoid_negative_ts", "disabled", "-output_ts_offset")
    first = encode(path, numbered_frames(13), *as_part, "1", fps=5).read_bytes()
    second = encode(path, numbered_frames(15, 20, zoom), *as_part, "5", *options, fps=5).read_bytes()
    (joined := path.with_name("joined")).write_bytes(first + second)
    ffmpeg("-i", joined, "-c", "copy", path)
    joined.unlink()
    return path


def behind_another_stream(path, video, frames, default):
    """As the second video stream. The first is black, and has the given number of frames."""
    black = ("-f", "lavfi", "-i", f"color=size=320x240:rate=5,trim=end_frame={frames}")
    dispositions = (f"-disposition:{1 - default}", "0", f"-disposition:{default}", "default")
    ffmpeg(*black, "-i", video, "-map", "0", "-map", "1", "-c:v:1", "copy", *dispositions, path)
    return path


def flat_colour(path, size, matrix, is_tagged=False):
    """A second of RED."""
    picture = f"color=0x{bytes(RED).hex()}:size={size}:rate=2:duration=1,format=rgb24"
    conversion = (
        f"scale=out_color_matrix={matrix},format=yuv420p,setparams=colorspace={matrix if is_tagged else 'unknown'}"
    )
    ffmpeg("-f", "lavfi", "-i", picture, "-vf", conversion, "-preset", "ultrafast", path)
    return path


def stereo_frames(count, axis=2):
    """A blotchy scene, and beside or below it the same from a little to the side, and darker."""
    blotches = np.random.default_rng(0).integers(256, size=(count, 12, 17, 3), dtype=np.uint8)
    scene = blotches.repeat(4, axis=1).repeat(4, axis=2)
    return np.concatenate([scene[:, :, :64], scene[:, :, 3:67] // 2], axis)
