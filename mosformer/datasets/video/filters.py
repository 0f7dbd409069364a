"""The ffmpeg command that turns a video into one upright RGB picture a second."""

import re

from mosformer.config.dataset import FrameSettings
from mosformer.datasets.video.playback import LATE_START_SECONDS, Playback
from mosformer.datasets.video.program import ffmpeg_command

# Timestamps are rounded, so a frame that is due exactly on the second may be stamped just after it.
ROUNDING_SLACK_SECONDS = 0.001
# Each PPM picture states its size, so there is no need for ffprobe, which imageio-ffmpeg lacks.
_AS_PICTURES = "-f image2pipe -vcodec ppm -pix_fmt rgb24 -threads 1 -flush_packets 1 pipe:"
# Colour that is thinned more across than down, or the reverse, cannot be turned on its side.
_UNEVEN_CHROMA = re.compile("422|440|411")


def decoding_command(source: list[str], playback: Playback, settings: FrameSettings) -> list[str]:
    options = playback.clock_options.split()
    if playback.turns is not None:
        # Rebuilt at a change of resolution, the filters would lose their clock. `scale` keeps to the first size
        # instead, and so must come before the filters that turn the picture, which take only one.
        options += ["-reinit_filter", "0"]
    if playback.turns:
        options.append("-noautorotate")
    filters = [*_timing_filters(playback, settings.offset), *_picture_filters(playback, settings)]
    graph = f"[{playback.stream.specifier}]{','.join(filters)}"
    return ffmpeg_command(*options, *source, "-filter_complex", graph, *_AS_PICTURES.split())


def _timing_filters(playback: Playback, offset: float) -> list[str]:
    return [*clock_filters(playback, offset), "fps=fps=1:round=up:start_time=0"]


def clock_filters(playback: Playback, offset: float = 0.0) -> list[str]:
    """Put the frames on a player's clock, less `offset`."""
    shift = round(offset * 1e6) + round(ROUNDING_SLACK_SECONDS * 1e6)
    if playback.first_frame_at is None:
        clock = f"PTS-STARTPTS*lt(STARTT,{LATE_START_SECONDS})"
    else:
        clock = f"PTS-STARTPTS+{round(playback.first_frame_at * 1e6)}"
    return ["settb=AVTB", f"setpts='{clock}-{shift}'"]


def _picture_filters(playback: Playback, settings: FrameSettings) -> list[str]:
    """In the order that ffmpeg would choose itself, since any other rounds the colours differently."""
    to_rgb = "scale"
    if settings.ignores_colour_tag:
        to_rgb = "scale=in_color_matrix=bt601"
    elif playback.stream.colouring.is_untagged_hd and settings.untagged_hd_colour == "bt709":
        to_rgb = "scale=in_color_matrix=bt709"
    if playback.turns is None:
        return [] if to_rgb == "scale" else [to_rgb]
    if not playback.turns:
        return [to_rgb]
    if playback.turns[0].startswith(("transpose", "rotate")) and _UNEVEN_CHROMA.search(playback.stream.pixel_format):
        return [to_rgb, *playback.turns]
    return ["scale", *playback.turns, to_rgb]
