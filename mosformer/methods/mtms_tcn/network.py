"""MTMS-TCN. Each of its heads is one of a pair: for phases and, where the dataset has them, for steps."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.errors import InputError
from mosformer.formats.phases import UNLABELLED
from mosformer.inference.model import Model
from mosformer.inference.videos import LabelledVideos, Video, in_chunks
from mosformer.layers.checkpoints import numbered_phases
from mosformer.layers.device import upload
from mosformer.layers.temporal import Cache, CausalStack
from mosformer.methods.common.network import (
    CausalNetwork,
    Imported,
    OfficialFiles,
    SubsampledTask,
    TrunkModel,
    without_trunk,
)
from mosformer.methods.mtms_tcn import UNNORMALISED, MTMSSettings, MTMSTraining, TrunkTraining
from mosformer.training.augmentation import saturate, turn
from mosformer.training.losses import balanced_weights, weighted_cross_entropy
from mosformer.training.sampling import VideoTask
from mosformer.training.task import Batch, Draw, Rows, Task, VideoScore

# The fixed copies of every training frame.
_COPIES = (
    lambda frames: frames,
    lambda frames: frames.flip(-1),
    lambda frames: saturate(frames, 3),
    lambda frames: turn(frames, frames.new_full([len(frames)], 30)),
)
_LARGEST_CHANGE = 16  # of a squared log-probability from one second to the next, beyond which smoothing lets go


def _track_sizes(model: Model) -> list[int]:
    phases, steps = len(model.phases) + model.settings.spare_outputs, len(model.description.steps)
    return [phases, steps] if steps else [phases]


class Trunk(TrunkModel):
    altered_copies = len(_COPIES) - 1

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        self.heads = nn.ModuleList(nn.Linear(self.feature_channels, size) for size in _track_sizes(self))

    def classify(self, clips: Tensor) -> Tensor:
        return self.heads[0](clips[:, -1])[:, : len(self.phases)]

    def copy_of(self, pixels: Tensor, copy: int) -> Tensor:  # uint8 N×H×W×3 to N×3×size×size
        seen_as: Any = self.input
        return seen_as.normalise(_COPIES[copy](seen_as.resize(pixels)))

    def altered_features(self, seconds: Tensor) -> list[Tensor]:
        return [self.embed(self.copy_of(seconds, copy)[None])[0] for copy in range(1, len(_COPIES))]


class TrackLogits(NamedTuple):
    logits: Tensor  # ...×T×phases: the prediction, which is the last stack's
    stacks: Tensor  # stacks×...×T×phases
    steps: Tensor | None  # stacks×...×T×steps


class MTMSTCN(CausalNetwork):
    settings: MTMSSettings

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        sizes, settings = _track_sizes(self), self.settings
        inputs = [*self.input.shape, sum(sizes)][: settings.stacks]
        self.stacks = nn.ModuleList(
            CausalStack(channels, settings.width, settings.layers, settings.dropout) for channels in inputs
        )
        self.heads: Any = nn.ModuleList(
            nn.ModuleList(nn.Conv1d(settings.width, size, 1) for size in sizes) for _ in inputs
        )

    def forward(self, features: Tensor) -> TrackLogits:
        """Recognise whole videos from their features: T×channels, or B×T×channels."""
        phases, *steps = self.outputs(features)
        return TrackLogits(phases[-1, ..., : len(self.phases)], phases, steps[0] if steps else None)

    def forward_cached(self, features: Tensor, cache: Cache) -> tuple[list[Tensor], Cache]:
        inputs, by_stack, new_cache = features.transpose(1, 2), [], []
        for stack, heads, earlier in zip(self.stacks, self.heads, cache, strict=True):
            hidden, kept = stack(inputs, earlier)
            by_stack.append([head(hidden) for head in heads])
            inputs = torch.cat([logits.softmax(dim=1) for logits in by_stack[-1]], dim=1)
            new_cache.append(kept)
        return [torch.stack(track).mT for track in zip(*by_stack, strict=True)], new_cache


def _with_steps(batch: Batch, data: LabelledVideos) -> list[Batch]:
    """Return this batch and, where there are steps, the same with those as its labels."""
    return [batch, *map(batch.labelled_by, data.tracks)]


def _tracks(data: LabelledVideos) -> list[Sequence[Tensor]]:
    return [data.labels, *data.tracks.values()]


class MultiTask(Task):
    """This task weighs the classes of phases and of steps by themselves, and validates on both together."""

    pools_validation = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        is_balanced = self.settings.class_weights == "balanced"
        self.weights = [
            (balanced_weights(labels, size) if is_balanced else torch.ones(size)).to(self.model.device)
            for labels, size in zip(_tracks(self.data), _track_sizes(self.model), strict=True)
        ]

    def logits_of(self, video: Video) -> Iterable[Tensor]:
        """Return each track's logits for a video, as seconds × classes."""
        raise NotImplementedError

    @torch.no_grad()
    def score_videos(self, validation: LabelledVideos) -> list[VideoScore]:
        self.model.eval()
        scores = []
        for video, *truths in zip(validation.videos, *_tracks(validation), strict=True):
            pairs = zip(self.logits_of(video), truths, strict=True)
            of_tracks = [VideoScore.of(logits.softmax(dim=-1).cpu(), truth) for logits, truth in pairs]
            scores.append(VideoScore.together(of_tracks))
        return scores


class TrunkTask(MultiTask, SubsampledTask):
    settings: TrunkTraining

    def list_samples(self) -> Rows:  # video, second, phase, copy
        plain = super().list_samples()
        return np.concatenate([np.c_[plain, np.full(len(plain), copy)] for copy in range(len(_COPIES))])

    def augment(self, stored: Tensor, draw: Draw) -> Tensor:
        copies = draw.samples[draw.rows, 3]
        frames = torch.empty(len(stored), *self.model.input.shape, device=stored.device)
        for copy in np.unique(copies):
            rows = upload(np.flatnonzero(copies == copy), stored.device)
            frames[rows] = self.model.copy_of(stored[rows, 0], copy)
        return frames[:, None]

    def loss(self, batch: Batch) -> Tensor:
        features = self.model.embed(batch.inputs)[:, 0]
        tracks = zip(self.model.heads, _with_steps(batch, self.data), self.weights, strict=True)
        terms = [weighted_cross_entropy(head(features), labelled, weights) for head, labelled, weights in tracks]
        return torch.stack(terms).sum()

    def logits_of(self, video: Video) -> Iterable[Tensor]:
        chunks = in_chunks(video, self.recognised_at_once, self.model.device)
        features = torch.cat([self.model.features(chunk) for chunk in chunks])
        return [head(features) for head in self.model.heads]

    def optimiser(self) -> torch.optim.Optimizer:
        settings = self.settings
        return torch.optim.Adam(self.model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)


class MTMSTask(MultiTask, VideoTask):
    settings: MTMSTraining

    def __init__(self, model: Model, data: LabelledVideos, *arguments: Any) -> None:
        super().__init__(model, data.with_altered_copies(), *arguments)

    def loss(self, batch: Batch) -> Tensor:
        tracks = self.model.outputs(batch.inputs)
        terms = [
            weighted_cross_entropy(logits, labelled, weights) + self.settings.smoothing * smoothing(logits, batch)
            for stacks, labelled, weights in zip(tracks, _with_steps(batch, self.data), self.weights, strict=True)
            for logits in stacks
        ]
        return torch.stack(terms).sum()

    def logits_of(self, video: Video) -> Iterable[Tensor]:
        features = upload(np.array(video.whole()), self.model.device)
        return [stacks[-1] for stacks in self.model.outputs(features)]

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.model.trained_parameters().values(), self.settings.learning_rate)


def smoothing(logits: Tensor, batch: Batch) -> Tensor:
    """Return MS-TCN's penalty on change, for B×T×classes. Like padding, a second without a phase does not count."""
    log_probs, counts = logits.log_softmax(dim=-1), batch.phases[:, 1:] != UNLABELLED
    changes = (log_probs[:, 1:] - log_probs[:, :-1].detach()).square().clamp(max=_LARGEST_CHANGE).mean(dim=-1)
    return ((changes * counts).sum(dim=1) / counts.sum(dim=1).clamp(min=1)).mean()


_OUR_NAMES: dict[str, str | None] = {
    **{rf"stage{stack + 1}\.": f"stacks.{stack}." for stack in range(2)},
    **{rf"stage{stack + 1}_ph(ases)?\.": f"heads.{stack}.0." for stack in range(2)},
    **{rf"stage{stack + 1}_st(eps)?\.": f"heads.{stack}.1." for stack in range(2)},
    r"fc_phase\.": "encoder.heads.0.",
    r"fc_step\.": "encoder.heads.1.",
    r"fc\.": None,  # the trunk's own classifier
    "": "encoder.trunk.",
}


def read_official(
    files: Sequence[Path], trunk: str | None = None, size: int | None = None, phases: int | None = None
) -> Imported:
    """Read official weights. If `phases` is one fewer than the outputs, the last output is spare."""
    official, part = OfficialFiles(files), "second stage of MTMS-TCN"
    width, channels = official.require("stage1.conv_1x1.weight", part).shape[:2]
    stacks, weights = 2 if official.has(r"stage2\.") else 1, official.renamed(_OUR_NAMES)
    outputs = len(
        official.require("stage1_ph.weight" if official.has(r"stage1_ph\.") else "stage1_phases.weight", part)
    )
    if phases not in (None, outputs, outputs - 1):
        raise InputError(f"{official.origin}: has {outputs} outputs for phases, which cannot be {phases} phases")
    spare = {"spare_outputs": int(phases == outputs - 1)}

    def labels(prefix: str) -> dict[str, list[str]]:
        steps = [f"S{index + 1}" for index in range(len(weights.get(f"{prefix}.1.weight", ())))]
        return {"phases": numbered_phases(outputs - spare["spare_outputs"]), "steps": steps}

    settings = {"width": width, "layers": official.count("stage1.layers."), "stacks": stacks, **spare}
    if not any(name.startswith("encoder.") for name in weights):
        return {"settings": settings, **labels("heads.0"), **without_trunk(channels)}, weights
    of_trunk = official.settings({"trunk": trunk, "size": size})
    earlier = {"method": "mtms_tcn_trunk", "settings": of_trunk | spare, **labels("encoder.heads"), **UNNORMALISED}
    return {"settings": settings | of_trunk, **labels("heads.0"), "earlier": earlier}, weights
