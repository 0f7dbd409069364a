"""A dataset's files, found by name at any depth in the user's folders and zip archives."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath

from mosformer.config.dataset import Dataset
from mosformer.config.section import Section, fingerprint
from mosformer.datasets.recordings import is_image, is_video, joined, joined_by_name, recording_at, walk
from mosformer.datasets.source_files import SourceFile, footage_digest, sample_digest, whole_digest
from mosformer.errors import InputError, list_some
from mosformer.formats.origins import Origin
from mosformer.versions import FEATURES_VERSION, FRAMES_VERSION, JOINING_VERSION

_ALL_PARTS = "/*"  # after a folder's name


class Source:
    """This is an index of some folders and archives. Archives that lie in the folders are searched too."""

    def __init__(self, places: Iterable[str | Path], advice: str = "") -> None:
        self.places = [Path(place).expanduser() for place in places]
        self.advice = advice
        self._damaged: list[Path] = []
        self._broken_links: list[Path] = []  # those that may have led to a folder or an archive
        self._by_name: dict[str, list[SourceFile]] = defaultdict(list)
        self._videos_in: dict[SourceFile, list[SourceFile]] = defaultdict(list)  # by their folder
        for place in self.places:
            if place.is_file():
                self._add_file(place, is_archive=place.suffix.lower() == ".zip" or not place.suffix)
            for folder in walk(place):
                self._add_images(folder.as_images())
                for file in folder.files:
                    if not is_image(file.name):
                        self._add_file(file, is_archive=file.suffix.lower() == ".zip")

    def _add(self, file: SourceFile) -> None:
        files = self._by_name[_with_lower_case_suffix(file.name)]
        if file not in files:
            files.append(file)
            if is_video(file.name) and not file.images:
                self._videos_in[file.folder].append(file)

    def _add_images(self, folder: SourceFile) -> None:
        """Add a folder of images, unless they are thumbnails: a lone one, or one for each video beside them."""
        if len(folder.images) > max(1, len(folder.videos)):
            self._add(folder)

    def _add_file(self, path: Path, is_archive: bool) -> None:
        if (is_archive or not (is_video(path.name) or path.suffix[1:].isalpha())) and not path.exists():
            self._broken_links.append(path)
            return
        if not is_archive:
            self._add(SourceFile(path))
            return
        try:
            with zipfile.ZipFile(path) as archive:
                entries = archive.infolist()
        except (zipfile.BadZipFile, OSError):
            self._damaged.append(path)
            return
        images: dict[str, dict[str, int]] = defaultdict(dict)
        videos: dict[str, list[str]] = defaultdict(list)
        for entry in entries:
            folder, _, name = entry.filename.rpartition("/")
            if is_image(name):
                images[folder][name] = entry.CRC
            elif name and not name.startswith("."):
                self._add(SourceFile(path, entry.filename, member_bytes=entry.file_size, member_crc=entry.CRC))
                if is_video(name):
                    videos[folder].append(name)
        for folder in filter(None, images):
            crc = zlib.crc32(repr(sorted(images[folder].items())).encode())
            self._add_images(
                SourceFile(path, folder, tuple(images[folder]), member_crc=crc, videos=tuple(videos[folder]))
            )

    @cached_property
    def operations(self) -> dict[str, list[SourceFile]]:
        """Each folder of videos is one operation in parts, and so is each video beside such folders."""
        found, tops = defaultdict(list), {*map(SourceFile, self.places), *(folder.folder for folder in self._videos_in)}
        for folder, videos in self._videos_in.items():
            if folder in tops:
                for video in videos:
                    found[PurePosixPath(video.name).stem].append(video)
            else:
                found[folder.name].append(joined_by_name(folder, videos))
        return dict(found)

    def matches(self, name: str) -> list[SourceFile]:
        """List the files whose path ends in `name` or, failing any, in `name` with its extension in other case.

        An unpacked file goes before its copy in an archive. `NAME/*` is the operation of that name.
        """
        if name.endswith(_ALL_PARTS):
            found = self.operations.get(PurePosixPath(name).parent.name, [])
            return [file for file in found if not file.member] or found
        wanted = PurePosixPath(name)
        alike = self._by_name.get(_with_lower_case_suffix(wanted.name), [])
        alike = [file for file in alike if Path(str(file)).parts[-len(wanted.parts) : -1] == wanted.parts[:-1]]
        found = [file for file in alike if file.name == wanted.name] or [file for file in alike if not file.images]
        return [file for file in found if not file.member] or found

    def input_name(self, video: str, dataset: Dataset) -> str:
        """Return the name to look a video up by: its file's, or else that of a folder of its images or of its parts."""
        name = dataset.input_name(video)
        if dataset.features_file or self.matches(name):
            return name
        if any(file.images for file in self.matches(video)):
            return video
        return video + _ALL_PARTS if any(file.parts for file in self.matches(video + _ALL_PARTS)) else name

    def input_names(self, video: str, dataset: Dataset) -> list[str]:
        """Return the names of its listed parts, or else that name. A reviewed operation may lie elsewhere."""
        return dataset.parts.get(video) or ([] if video in dataset.reviewed else [self.input_name(video, dataset)])

    def inputs(self, video: str, dataset: Dataset) -> list[SourceFile]:
        """List what could be a video's footage or features."""
        if (reviewed := dataset.reviewed.get(video)) and video not in dataset.parts:
            return [recording_at(Path(reviewed.recording))]
        found = [self.matches(name) for name in self.input_names(video, dataset)]
        if video not in dataset.parts:
            return found[0]
        parts = tuple(files[0] for files in found if len(files) == 1)
        return [joined(parts[0].folder, parts)] if len(parts) == len(found) else []

    def find_input(self, video: str, dataset: Dataset) -> SourceFile:
        self.find(self.input_names(video, dataset))
        return self.inputs(video, dataset)[0]

    def videos_like(self, pattern: str) -> list[str]:
        """List what stands for `{video}` in the names that fit `pattern`."""
        before, after = str(PurePosixPath(pattern)).split("{video}")
        suffix = PurePosixPath(f"video{after}").suffix
        ending = f"{re.escape(after.removesuffix(suffix))}(?i:{re.escape(suffix)})"
        fitting = re.compile(f"(?:^|/){re.escape(before)}([^/]+){ending}$")
        paths = [str(file) for files in self._by_name.values() for file in files]
        videos = {match[1] for match in map(fitting.search, paths) if match}
        return sorted(video for video in videos if self.matches(pattern.replace("{video}", video)))

    def videos_with_other_extensions(self, dataset: Dataset) -> list[SourceFile]:
        """List the videos that only their extension keeps out of a dataset."""
        pattern = PurePosixPath(dataset.input_file)
        suffixes = {PurePosixPath(video.name).suffix.lower() for videos in self._videos_in.values() for video in videos}
        others = sorted(suffixes - {pattern.suffix.lower()}) if is_video(pattern.name) else []
        return [
            file
            for other in (str(pattern.with_suffix(suffix)) for suffix in others)
            for video in self.videos_like(other)
            if not self.matches(dataset.input_name(video))
            for file in self.matches(other.replace("{video}", video))
        ]

    def image_folders(self) -> list[str]:
        return sorted({file.name for files in self._by_name.values() for file in files if file.images})

    def find(self, names: Iterable[str]) -> list[SourceFile]:
        """Return the one file for each name."""
        names = list(names)
        found = {name: self.matches(name) for name in names}
        if missing := [name for name, files in found.items() if not files]:
            raise InputError(f"{list_some(missing)}: {self.why_missing()}")
        for name, files in found.items():
            if len(files) > 1:
                hint = ', or if each folder is one operation, set `video_file: "{video}/*"`' if is_video(name) else ""
                raise InputError(f"{name}: could be any of {list_some(files)}; narrow the dataset's `source`{hint}")
        return [found[name][0] for name in names]

    def why_missing(self) -> str:
        return f"not found, {self.gap}" if self.gap else f"not found in {list_some(self.places)}"

    @property
    def gap(self) -> str:
        """This ends a sentence by saying what part of the source could not be searched, if any."""
        if self._damaged:
            return f"and {list_some(self._damaged)} is truncated or not a zip archive"
        if self._broken_links:
            return f"as the link {list_some(self._broken_links)} leads nowhere"
        if absent := [place for place in self.places if not place.exists()]:
            return f"as {list_some(absent)} does not exist. {self.advice}".strip()
        return ""


class Location(Section):
    """This says where a dataset is, and what to tell the user if it is not there."""

    places: list[str]
    advice: str = ""

    def open(self) -> Source:
        return Source(self.places, self.advice)


def input_origin(file: SourceFile, dataset: Dataset) -> Origin:
    """Describe what the store of one of the dataset's videos is made from."""
    if dataset.features_file:
        return {**whole_digest(file), "version": FEATURES_VERSION}
    origin = {**footage_digest(file), "version": FRAMES_VERSION}
    if file.parts:
        origin["joining"] = JOINING_VERSION
    elif file.images and not file.member:  # The digest samples a few images, but an edit to any one changes its size.
        origin["sizes"] = fingerprint([(file.path / name).stat().st_size for name in sorted(file.images)])
    return origin


def origin_to_record(file: SourceFile, dataset: Dataset) -> Origin:
    """Add the other kind of digest, so that footage can be compared after it has moved into or out of an archive."""
    origin = input_origin(file, dataset)
    if dataset.features_file or file.parts:
        return origin
    if file.member:
        return origin | sample_digest(file)
    return origin if file.images else origin | whole_digest(file)


def _with_lower_case_suffix(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) + suffix.lower()
