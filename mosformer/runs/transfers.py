"""What only the files tell about testing a model on another dataset. Planning and the jobs must agree on it."""

from collections.abc import Mapping
from pathlib import Path

from mosformer.config.section import Section
from mosformer.config.splits import Split
from mosformer.datasets.features.reading import FeatureLayout
from mosformer.errors import InputError, list_some
from mosformer.formats.origins import Origin, contents


class Transfer(Section):
    """The test of a model on another dataset than it was trained on."""

    variant: str
    source: str
    target: str
    source_stores: Path
    target_stores: Path
    source_labels: Path  # the fold's folder
    learnt_from: tuple[Split, ...] = ("train",)

    def refusal(self, cause: str) -> InputError:
        return InputError(
            f"variants.{self.variant}: cannot be trained on {self.source} and tested on {self.target}: {cause}"
        )

    def require_unseen(self, trained: Mapping[str, Origin], tested: Mapping[str, Origin]) -> None:
        """Refuse test videos that were trained on. Digests decide, since many datasets have a `video01`."""
        seen = {content: video for video, origin in trained.items() for content in contents(origin)}
        twins = {video: seen[each] for video, origin in tested.items() for each in contents(origin) if each in seen}
        if twins:
            pairs = [f"{video} is {twin}" for video, twin in twins.items()]
            raise self.refusal(f"some test videos are training videos of {self.source} ({list_some(pairs)})")

    def require_same_features(self, source: FeatureLayout, target: FeatureLayout) -> None:
        if source.channels != target.channels:
            raise self.refusal(f"{source.file} has {source.channels} channels, but {target.file} has {target.channels}")
        if source.columns and target.columns and source.columns != target.columns:
            raise self.refusal(
                f"{source.file} has the columns {list_some(source.columns)}, but {target.file} has "
                f"{list_some(target.columns)}; list them in `features.columns`, and they are taken by name"
            )
