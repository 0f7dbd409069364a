"""The three ways to split a dataset: by lists, by the makers' files, or by a seeded draw. Always by video."""

import hashlib
import re
from collections.abc import Iterable
from itertools import combinations
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from mosformer.config.section import BelowOne, Count, CountOrZero, Distinct, OneOrMore, Section
from mosformer.errors import InputError, list_some

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


def expand_ranges(names: list[str]) -> list[str]:
    """Spell out entries such as `video01..video40`."""
    videos = []
    for name in names:
        if not re.fullmatch(r"[^./{}][^/{}]*", name):
            raise ValueError(f"{name!r} cannot name a video: it becomes part of a path")
        if not re.search(r"\d\.\.", name):
            videos.append(name)
        elif (ends := re.fullmatch(r"(.*?)(\d{1,5})\.\.\1(\d{1,5})", name)) and int(ends[2]) <= int(ends[3]):
            prefix, first, last = ends.groups()
            videos += [f"{prefix}{number:0{len(first)}}" for number in range(int(first), int(last) + 1)]
        else:
            raise ValueError(f"{name!r} is not a range like 'video01..video40'")
    return videos


Videos = Annotated[list[str], OneOrMore, AfterValidator(expand_ranges), Distinct]


def _shuffled(videos: Iterable[str], seed: object) -> list[str]:
    """Order videos by hashes, because a library's shuffle may change from one of its versions to the next."""
    return sorted(videos, key=lambda video: hashlib.sha256(f"{seed} {video}".encode()).digest())


class UsedSplits(Section):
    """As the jobs use them. A final model's have only training videos."""

    train: Videos = Field(min_length=1)
    val: Videos = []
    test: Videos = []

    @model_validator(mode="after")
    def _keep_apart(self) -> Self:
        for first, second in combinations(SPLITS, 2):
            if shared := [video for video in self.of(first) if video in self.of(second)]:
                raise ValueError(f"{list_some(shared)} cannot be in both {first} and {second}")
        return self

    def of(self, split: Split) -> list[str]:
        return getattr(self, split)

    @property
    def videos(self) -> list[str]:
        return [video for split in SPLITS for video in self.of(split)]


class Splits(UsedSplits):
    test: Videos = Field(min_length=1)


class SplitFiles(Section):
    """Splits that the makers publish as pickles. `{fold}` in a name stands for the fold."""

    videos: Videos
    train: str
    val: str
    test: str

    def of_fold(self, fold: int) -> "SplitFiles":
        return self.model_copy(update={split: getattr(self, split).replace("{fold}", str(fold)) for split in SPLITS})


class RandomSplits(Section):
    videos: Videos = []  # all that the source holds
    val: BelowOne = 0.0  # shares of all videos
    test: BelowOne = 0.25
    k_fold: Annotated[Count, Field(ge=2)] | None = None  # each video is then tested once, and `test` is unused
    seed: CountOrZero = 0

    def draw(self, fold: int) -> dict[Split, list[str]]:
        videos = _shuffled(self.videos, self.seed)
        test = videos[fold :: self.k_fold] if self.k_fold else videos[: self._count(self.test)]
        others = [video for video in videos if video not in test]
        validated = self._count(self.val)
        return {"train": sorted(others[validated:]), "val": sorted(others[:validated]), "test": sorted(test)}

    def _count(self, share: float) -> int:
        return max(round(share * len(self.videos)), 1) if share else 0


class Subset(Section):
    """The part of a fold that some runs are confined to: fewer training videos, or no test videos."""

    training_videos: Count | None = None  # A draw holds every smaller one with the same seed.
    seed: CountOrZero = 0
    for_tuning: bool = False  # whether the test videos are left out
    held_out: BelowOne = 0.0  # the share of the training videos on which a grid's points are scored

    def held_out_among(self, videos: int) -> int:
        return max(round(self.held_out * videos), 1) if self.held_out else 0

    def count_trained(self, available: int) -> int:
        """Return how many videos are trained on, and refuse a fold that has too few."""
        drawn = self.training_videos or available
        if drawn > available:
            raise InputError(f"training_videos: {drawn} cannot be drawn from the {available} that the dataset has")
        if drawn <= self.held_out_among(drawn):
            raise InputError(f"tuning.held_out: no training video would be left of {drawn}")
        return drawn - self.held_out_among(drawn)

    def of(self, splits: UsedSplits) -> UsedSplits:
        """Narrow a fold. Held-out videos become its validation videos or, if it has some, its test videos."""
        drawn = _shuffled(splits.train, f"training {self.seed}")[: self.training_videos]
        trained = _shuffled(drawn, "tuning")[: self.count_trained(len(splits.train))]
        train = [video for video in splits.train if video in trained]
        if not self.for_tuning:
            return UsedSplits(train=train, val=splits.val, test=splits.test)
        held_out = [video for video in splits.train if video in drawn and video not in trained]
        return UsedSplits(train=train, val=splits.val or held_out, test=held_out if splits.val else [])


class Part(Section):
    """Every `of`-th training video, from the one at `index`."""

    index: CountOrZero
    of: Count

    def among(self, videos: int) -> list[int]:
        return list(range(self.index, videos, self.of))
