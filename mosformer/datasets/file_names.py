"""What a file is, by its name. The letter case of an extension never matters."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (
    *(".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".m2t", ".m2ts", ".m4v", ".mkv", ".mod"),
    *(".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".qt", ".tod", ".ts", ".vob", ".webm", ".wmv"),
    *(".264", ".265", ".avc", ".h264", ".h265", ".hevc", ".ivf", ".m1v", ".m2v", ".mjpeg", ".mjpg", ".y4m"),
)
SMALL_COPY_SUFFIX = ".review-copy.mp4"  # of the video beside a review page, which is never taken for a recording
# GoPro puts the chapter before the recording: GX020042 is the second of recording 42. So is GP010042 after GOPR0042.
_GOPRO = re.compile(r"G(?:OPR|[HXSP](?P<chapter>\d\d))(?P<recording>\d{4})(?!\d)", re.IGNORECASE)
# Camcorders by JVC, Panasonic and Canon count in hexadecimal: MOV00A.MOD follows MOV009.MOD.
_HEXADECIMAL = re.compile(r"MOV(?P<number>[0-9A-F]{3})\.[MT]OD", re.IGNORECASE)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES) and not name.startswith(".") and not name.endswith(SMALL_COPY_SUFFIX)


def with_lower_case_suffix(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) + suffix.lower()


def counted_stem(name: str) -> str:
    """Return a video's name without its extension, with a camera's numbers in decimal and the largest unit first."""
    if match := _HEXADECIMAL.fullmatch(name):
        return f"MOV{int(match['number'], 16)}"
    return _GOPRO.sub(lambda match: f"GoPro {match['recording']} {match['chapter'] or '00'}", PurePosixPath(name).stem)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """`part 2` comes before `part 10`, and `case` before `case (2)`, whatever their extensions."""

    def key(name: str) -> tuple[list[int | str], str]:
        pieces = re.split(r"(\d+)", (counted_stem(name) if is_video(name) else name).casefold())
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name

    return sorted(names, key=key)


def as_unicode(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which no workbook or page can. They are read as Latin-1."""
    return name.translate({0xDC00 + byte: byte for byte in range(0x80, 0x100)})
