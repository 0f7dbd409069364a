"""Where a dataset comes from, where its stores go, and which of them are current."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from mosformer.config.dataset import Content, Download, FrameSettings
from mosformer.config.section import fingerprint
from mosformer.config.settings import Settings
from mosformer.config.splits import Subset
from mosformer.datasets.corrections import find_reviewed
from mosformer.datasets.feature_tables import holds_labels
from mosformer.datasets.source_files import SourceFile
from mosformer.datasets.sources import Location, Source, input_origin
from mosformer.datasets.splits import used_videos
from mosformer.errors import InputError, NewerFormatError, list_some, suggest
from mosformer.formats.origins import REPLACED, Ledger, Origin, differences, read_origin, source_record
from mosformer.formats.stores import Store, open_frames, store_path
from mosformer.migrations import (
    gained_seconds_at_joins,
    has_earlier_decoding,
    in_folder_name,
    origin_in_header,
    was_made_from_images,
)
from mosformer.versions import SYNTHESIS_VERSION

log = logging.getLogger(__name__)


class PlannedData:
    """A dataset, with a store for each of its videos."""

    def __init__(self, name: str, settings: Settings, root: Path, ledger: Ledger) -> None:
        self.name, self.root, self.ledger = name, root, ledger
        self.tuning_videos: list[str] = []  # that grids are tried on. The plan lists them if there is a grid
        self._origins: dict[str, Origin] = {}
        self.dataset = dataset = settings.datasets[name]
        self.stated_frames = (
            FrameSettings.parse({}, name, stored=True)
            if dataset.features_file
            else dataset.stated_frames(settings.frame_size)
        )
        self._keeps_outdated_stores = settings.stale == "accept"
        self.synthetic_id = None
        self.downloads: dict[Path, Download] = {}
        if dataset.synthetic:
            key = fingerprint(in_folder_name("synthesis", SYNTHESIS_VERSION), dataset.without_incidentals())
            self.synthetic_id = f"{name}-{key}"
            places = [str(root / "synthetic" / self.synthetic_id)]
        elif dataset.source:
            places = dataset.source
        else:
            folder = Path(settings.download_folder, name).expanduser()
            places = [str(folder)]
            self.downloads = {folder / download.file_name: download for download in dataset.downloads}
        advice = (
            f"{dataset.where_to_get} Put its folder or zip archive there, or name that in `datasets.{name}.source`. "
            "To go on without it, list the other datasets in `use_datasets`."
        )
        self.location = Location(places=places, advice=" ".join(advice.split()))
        if dataset.features_file:
            self.id = f"{name}-{fingerprint(dataset.without_incidentals().feature_format, dataset.features_file)}"
            self.folder = root / "features" / self.id
        else:
            self.id = f"{name}-{fingerprint(self.stated_frames, dataset.video_file, self.synthetic_id)}"
            self.folder = root / "frames" / self.id
        if dataset.random_splits and not dataset.random_splits.videos:
            drawn = dataset.random_splits.model_copy(update={"videos": self._all_videos()})
            self.dataset = dataset.model_copy(update={"random_splits": drawn})
        if dataset.corrections:
            reviewed = find_reviewed(self.dataset, self.source)
            self.dataset = self.dataset.model_copy(update={"reviewed": reviewed})
        for key, named in {"parts": list(dataset.parts), "extract_again": dataset.extract_again}.items():
            for video in named:
                if video not in self.videos:
                    raise InputError(f"datasets.{name}.{key}: unknown video {video!r}; {suggest(video, self.videos)}")

    @cached_property
    def source(self) -> Source:
        return self.location.open()

    @cached_property
    def frames(self) -> FrameSettings:
        """These settings make its frames. Once it has stores, all its videos keep the colours of those."""
        if self.dataset.features_file or self.dataset.states_colours:
            return self.stated_frames
        for store in map(self.store, self.videos):
            with suppress(InputError):  # It is not there, or its damage is reported with its digest.
                return self.stated_frames.model_copy(update=open_frames(store).settings.colour_settings)
            if (record := read_origin(source_record(store))) is not None:
                return self.stated_frames.model_copy(update=record.get("colours", {}))
        return self.dataset.new_frames(self.stated_frames.size)

    def _all_videos(self) -> list[str]:
        """List the videos with listed parts, and those in the source that hold none of these parts."""
        dataset, source = self.dataset, self.source
        listed = {file for name in self.input_names(dataset.parts) for file in source.matches(name)}
        videos = set(dataset.parts)
        for video in self._videos_in_source():
            if listed.isdisjoint(part for file in source.inputs(video, dataset) for part in file.parts or [file]):
                videos.add(video)
        if not videos:
            kind = "features" if dataset.features_file else "videos"
            raise InputError(f"datasets.{self.name}: {kind} like {dataset.input_file}: {source.why_missing()}")
        if source.gap:  # the splits would be drawn anew, from fewer videos
            raise InputError(f"datasets.{self.name}: some of its videos may be missing, {source.gap}")
        if left_out := [file for file in source.videos_with_other_extensions(dataset) if file not in listed]:
            log.warning(
                '%s leaves out %s, since its `video_file` is %s. To take every video, set `video_file: "{video}/*"`',
                self.name,
                list_some(left_out),
                dataset.video_file,
            )
        return sorted(videos)

    def _videos_in_source(self) -> list[str]:
        dataset, source = self.dataset, self.source
        if dataset.input_file.endswith(("{video}/", "{video}/*")) and source.operations:
            return list(source.operations)
        found = source.videos_like(dataset.input_file)
        # Tables of features and of labels may lie side by side, with the same extension.
        layouts = [dataset.labels, *(track.layout(dataset.labels) for track in dataset.all_tracks.values())]
        label_files = set()
        for video in found:
            files = {file for layout in layouts for file in source.matches(layout.file.replace("{video}", video))}
            label_files |= files.difference(source.matches(dataset.input_name(video)))
        videos = [video for video in found if not label_files.issuperset(source.matches(dataset.input_name(video)))]
        return videos if videos or dataset.features_file else source.image_folders()

    @property
    def videos(self) -> list[str]:
        return self.dataset.videos

    def list_tuning_videos(self) -> list[str]:
        """List the videos that some fold trains or validates on."""
        blind = {"subset": Subset(for_tuning=True), "reviewed": self.dataset.reviewed}
        folds = [self.dataset.of_fold(number).model_copy(update=blind) for number in self.dataset.chosen_folds]
        used = {video for fold in folds for video in used_videos(fold, self.source)}
        return [video for video in self.videos if video in used]

    def in_groups(self, videos: Sequence[str]) -> dict[str, list[str]]:
        """Divide videos so that no job which tuning waits for reads a test video. The keys begin the jobs' names."""
        tuned = set(self.tuning_videos)
        groups = {"tuning-": [v for v in videos if v in tuned], "": [v for v in videos if v not in tuned]}
        return {prefix: group for prefix, group in groups.items() if group}

    @property
    def parts(self) -> dict[Path, list[str]]:
        """Return the videos of each job that reads files of features, by the file which marks that job as done."""
        return {self.folder / f"{prefix}read.done": videos for prefix, videos in self.in_groups(self.videos).items()}

    def input_names(self, videos: Iterable[str]) -> list[str]:
        return [name for video in videos for name in self.source.input_names(video, self.dataset)]

    def input_at_hand(self, video: str) -> SourceFile | None:
        files = self.source.inputs(video, self.dataset)
        return files[0] if len(files) == 1 and files[0].exists else None

    def archives(self, names: Iterable[str], content: Content) -> list[str]:
        """List what must be downloaded or made up before `names` can be read. A job says what else is missing."""
        if self.synthetic_id:
            return self.location.places
        if all(self.source.matches(name) for name in names):
            return []
        return sorted(str(path) for path, download in self.downloads.items() if content in download.holds)

    def store(self, video: str) -> Path:
        return store_path(self.folder, video)

    @cached_property
    def digests(self) -> dict[str, str]:
        """This has each store's hash, or REPLACED if its video has changed. One that is just not there has none."""
        return {video: digest for video in self.videos if (digest := self._digest(video))}

    @cached_property
    def pending(self) -> list[str]:
        return [video for video in self.videos if self.digests.get(video, REPLACED) == REPLACED]

    def origins(self, videos: Sequence[str]) -> dict[str, Origin]:
        """Return what is known of these videos' content: from their stores if they are current, or from their files."""
        for video in set(videos).difference(self._origins):
            is_stored = video not in self.pending
            origin = read_origin(source_record(self.store(video))) if is_stored else None
            if origin is None and (file := self.input_at_hand(video)):
                origin = input_origin(file, self.dataset)
            self._origins[video] = (origin or {}) | ({"store": self.digests[video]} if is_stored else {})
        return {video: self._origins[video] for video in videos}

    def _digest(self, video: str) -> str | None:
        path = source_record(self.store(video))
        store, recorded = open_planned_store(self.store(video)), read_origin(path)
        if store is None and recorded is None:
            return None
        if recorded is None and self.dataset.features_file:  # its job was cut short before it wrote the record
            return None
        if store is not None and recorded is None:
            recorded = self.ledger.recorded(path, partial(origin_in_header, store))
        assert recorded is not None
        file = self.input_at_hand(video)
        if store is not None and file and self._was_misread(video, store, recorded, file):
            return REPLACED
        if holds_labels(recorded.get("columns", []), file, self.dataset):
            return REPLACED
        if file is None:
            self._require_no_other_file(video, recorded)
        expected = input_origin(file, self.dataset) if file else {}
        if self._keeps_outdated_stores:
            expected.pop("version", None)
        if file and was_made_from_images(recorded, file, self.dataset.input_name(video), self.source.matches(video)):
            expected = {}  # Such a store stays.
        if differences(recorded, expected):
            return REPLACED
        if not expected.keys() <= recorded.keys():  # it is from an earlier release, or its archive was unpacked since
            self.ledger.note(path, recorded | expected)
        return None if store is None else store.sha256

    def _require_no_other_file(self, video: str, recorded: Origin) -> None:
        """Refuse several files of a stored video's name, unless each is the one that the store was made from."""
        files = self.source.inputs(video, self.dataset)
        if len(files) > 1 and any(differences(recorded, input_origin(file, self.dataset)) for file in files):
            self.source.find(self.input_names([video]))

    def _was_misread(self, video: str, store: Store, recorded: Origin, file: SourceFile) -> bool:
        """Tell whether an earlier release made a wrong store. `extract_again` acts once, so the setting may stay."""
        is_asked_for = video in self.dataset.extract_again and not self.dataset.features_file
        return (is_asked_for and has_earlier_decoding(store)) or gained_seconds_at_joins(recorded, file)


def open_planned_store(path: Path) -> Store | None:
    try:
        return open_frames(path) if path.exists() else None
    except NewerFormatError:
        raise
    except InputError as error:
        raise InputError(f"{error}. Delete it, and it will be made again") from None
