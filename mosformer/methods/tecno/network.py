"""TeCNO: a trunk that learns each frame's phase, then causal stacks that each refine the one before."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.errors import InputError
from mosformer.layers.checkpoints import numbered_phases
from mosformer.layers.device import upload
from mosformer.layers.temporal import Cache, CausalStack
from mosformer.methods.common import StackSettings
from mosformer.methods.common.network import (
    CausalNetwork,
    Imported,
    OfficialFiles,
    SubsampledTask,
    TrunkModel,
    without_trunk,
)
from mosformer.methods.tecno import MEAN, STD, TrunkTraining
from mosformer.training.augmentation import warp
from mosformer.training.losses import class_weights, weighted_cross_entropy
from mosformer.training.sampling import VideoTask
from mosformer.training.task import AUGMENTING, Batch, Draw

# The bounds of a warp: its shift across and down, its scale, and its angle in degrees.
_LEAST, _MOST = (-0.1, -0.1, 0.8, -15), (0.1, 0.1, 1.5, 15)
_NO_WARP = (0, 0, 1, 0)


class Trunk(TrunkModel):
    antialias = False

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        self.fc_phase = nn.Linear(self.feature_channels, len(self.phases))

    def classify(self, clips: Tensor) -> Tensor:
        return self.fc_phase(clips[:, -1])


class TrunkTask(SubsampledTask):
    settings: TrunkTraining

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.weights = class_weights(self, self.settings.class_weights)

    def augment(self, stored: Tensor, draw: Draw) -> Tensor:
        rng, size = self.rng(AUGMENTING, draw.step), len(draw.samples)
        is_warped = rng.random((size, 1)) < self.settings.warp
        drawn = np.where(is_warped, rng.uniform(_LEAST, _MOST, (size, len(_LEAST))), _NO_WARP)[draw.rows]
        shifts, scales, degrees = upload(drawn, stored.device).float().split([2, 1, 1], dim=1)
        frames = warp(self.model.input.resize(stored[:, 0]), shifts, scales[:, 0], degrees[:, 0])
        return self.model.input.normalise(frames)[:, None]

    def loss(self, batch: Batch) -> Tensor:
        return weighted_cross_entropy(self.model(batch.inputs), batch, self.weights)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.model.parameters(), self.settings.learning_rate)


class StackLogits(NamedTuple):
    logits: Tensor  # ...×T×phases: the prediction, which is the last stack's
    stacks: Tensor  # stacks×...×T×phases


class ClassifyingStack(CausalStack):
    def __init__(self, channels: int, outputs: int, settings: StackSettings) -> None:
        super().__init__(channels, settings.width, settings.layers, settings.dropout)
        self.conv_out_classes = nn.Conv1d(settings.width, outputs, 1)

    def forward(self, inputs: Tensor, cache: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        hidden, new_cache = super().forward(inputs, cache)
        return self.conv_out_classes(hidden), new_cache


class TeCNO(CausalNetwork):
    settings: StackSettings

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        (channels,), outputs = self.input.shape, len(self.phases) + self.settings.spare_outputs
        self.stage1 = ClassifyingStack(channels, outputs, self.settings)
        self.stages = nn.ModuleList(
            ClassifyingStack(outputs, outputs, self.settings) for _ in range(self.settings.stacks - 1)
        )

    @property
    def stacks(self) -> list[Any]:
        return [self.stage1, *self.stages]

    def forward(self, features: Tensor) -> StackLogits:
        """Recognise whole videos from their features: T×channels, or B×T×channels."""
        stacks = self.outputs(features)[0][..., : len(self.phases)]
        return StackLogits(stacks[-1], stacks)

    def forward_cached(self, features: Tensor, cache: Cache) -> tuple[list[Tensor], Cache]:
        inputs, all_logits, new_cache = features.transpose(1, 2), [], []
        for stack, earlier in zip(self.stacks, cache, strict=True):
            logits, kept = stack(inputs, earlier)
            inputs = logits.softmax(dim=1)
            all_logits.append(logits.transpose(1, 2))
            new_cache.append(kept)
        return [torch.stack(all_logits)], new_cache


class TeCNOTask(VideoTask):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.weights = class_weights(self, self.settings.class_weights)

    def stack_outputs(self, batch: Batch) -> Tensor:
        stacks = self.model(batch.inputs).stacks
        return stacks.softmax(dim=-1) if self.settings.softmax_twice else stacks

    def loss(self, batch: Batch) -> Tensor:
        stacks = self.stack_outputs(batch)
        return torch.stack([weighted_cross_entropy(logits, batch, self.weights) for logits in stacks]).mean()

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.model.trained_parameters().values(), self.settings.learning_rate)


OF_STACKS = r"(stage1|stages)\."
_JOURNALS_FIRST_STACK = "stage1_phase."


def describe_stacks(official: OfficialFiles, part: str, phases: int | None) -> dict[str, Any]:
    """Describe the stacks as a model that takes features, and give their tensors TeCNO's names.

    Trans-SVNet's journal version has a name of its own for the first stack. Half of its outputs anticipate the phases.
    """
    anticipates = official.has(_JOURNALS_FIRST_STACK)
    official.tensors = official.renamed({_JOURNALS_FIRST_STACK: "stage1."})
    width, channels = official.require("stage1.conv_1x1.weight", part).shape[:2]
    outputs = len(official.require("stage1.conv_out_classes.weight", part))
    if phases is None:
        phases = outputs // 2 if anticipates and outputs % 2 == 0 else outputs
    if phases not in range(1, outputs + 1):
        raise InputError(f"{official.origin}: has {outputs} outputs, which cannot be {phases} phases")
    return {
        "settings": {
            "width": width,
            "layers": official.count("stage1.layers."),
            "stacks": 1 + official.count("stages."),
            "spare_outputs": outputs - phases,
        },
        "phases": numbered_phases(phases),
        **without_trunk(channels),
    }


def read_official(
    files: Sequence[Path], trunk: str | None = None, size: int | None = None, phases: int | None = None
) -> Imported:
    official = OfficialFiles(files)
    stacks = describe_stacks(official, "second stage of TeCNO", phases)
    unused = r"fc_tool\.|fc\."  # the tools' head, and the trunk's own classifier
    weights = official.renamed({OF_STACKS: r"\g<0>", unused: None, "fc_phase": r"encoder.\g<0>", "": "encoder.trunk."})
    if not any(name.startswith("encoder.") for name in weights):
        return stacks, weights
    of_trunk, names = official.settings({"trunk": trunk, "size": size}), stacks["phases"]
    earlier = {"method": "tecno_trunk", "settings": of_trunk, "phases": names, "mean": MEAN, "std": STD}
    return {"settings": stacks["settings"] | of_trunk, "phases": names, "earlier": earlier}, weights
