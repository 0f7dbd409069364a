"""What a model file says of its model."""

from typing import Literal, Self

from pydantic import Field, SerializeAsAny

from mosformer.config.dataset import Eye, FeatureFormat, FrameSettings
from mosformer.config.method import DEFAULT_METHOD, BaseNetworkSettings
from mosformer.config.section import Count, Positive, Section

Levels = tuple[float, float, float]  # red, green and blue, from 0 to 1
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ModelDescription(Section):
    """All that is needed, beside the weights, to use a model."""

    method: str = DEFAULT_METHOD
    settings: SerializeAsAny[BaseNetworkSettings]  # in the method's own class
    phases: list[str] = Field(min_length=1)
    steps: list[str] = []  # the dataset's, if the model learns them beside the phases
    tracks: dict[str, list[str]] = {}  # the classes of each track that its method lists in `tracks`
    frames: FrameSettings = FrameSettings()
    mean: Levels = IMAGENET_MEAN
    std: tuple[Positive, Positive, Positive] = IMAGENET_STD
    features: FeatureFormat | None = None  # if it takes files of features in place of video
    earlier: "ModelDescription | None" = None  # the stage before it
    channels: Count | None = None  # of the features that its network reads; none for pixels

    @property
    def caveat(self) -> str:
        """Return the remark that its outputs must make if their input is not video."""
        return f"{self.features.shown_as}, not video" if self.features else ""

    @property
    def has_trunk(self) -> bool:
        """Tell whether a stage of its own method reads the frames for it, and no pretrained encoder does."""
        return self.earlier is not None and not self.first_stage.settings.encoder

    @property
    def first_stage(self) -> "ModelDescription":
        return self.earlier.first_stage if self.earlier else self

    def with_eye(self, eye: Eye | Literal["both"] | None) -> Self:
        """Return this description for videos that are read with this value of `--eye`."""
        return self.model_copy(update={"frames": self.frames.with_eye(eye)})
