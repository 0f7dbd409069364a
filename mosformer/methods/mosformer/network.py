"""MoSFormer: the backbone, with history fused before its blocks and impressions after them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mosformer.config.description import ModelDescription
from mosformer.config.model import ModelSettings
from mosformer.errors import InputError
from mosformer.inference.model import Model
from mosformer.inference.stream import Stream
from mosformer.inference.videos import Video
from mosformer.layers.checkpoints import DEFAULT_PART, Part
from mosformer.layers.device import upload
from mosformer.layers.inputs import PixelInput
from mosformer.methods.mosformer.backbones import Standardiser, build_backbone
from mosformer.methods.mosformer.checkpoints import start_from
from mosformer.methods.mosformer.compilation import compile_blocks, fastest_kernel
from mosformer.methods.mosformer.memory import HistoryEncoder, ImpressionEncoder, Memory, Output, Recall
from mosformer.methods.mosformer.stream import MoSFormerStream
from mosformer.methods.mosformer.surgformer import Surgformer

_OVER_TIME = "attention_over_time"

# Memories with their weights, which add up to 1. A clip has one memory, or under mixup two.
WeightedRecalls = Sequence[tuple[float, Recall]]


class MoSFormer(Model):
    """MoSFormer is a backbone with two memories. With both switched off, it is Surgformer."""

    mixes_precision = True
    settings: ModelSettings

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        settings, phases = self.settings, len(self.phases)
        self.window_frames, self.window_stride = settings.window.frames, settings.window.stride
        self.window_shape = (self.window_frames, *self.input.shape)
        # The memories come last, so that one seed gives all variants the same backbone and head.
        self.backbone = build_backbone(settings, description, self.window_shape)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(settings.backbone.width, phases)
        self.history = HistoryEncoder(settings, phases) if settings.history.enabled else None
        self.impressions = ImpressionEncoder(settings) if settings.impressions.enabled else None
        # Somebody else's backbone may use its weights in any way.
        self.mixed_layers = ("head", "history", "impressions", *([] if settings.backbone.build else ["backbone"]))
        self._has_chosen_kernels = False

    def forward(self, clips: Tensor, recalls: WeightedRecalls = ()) -> Output:
        """Recognise normalised B×T×3×H×W clips, or B×T×channels of features. Without `recalls`, the memory is empty."""
        windows = self._as_windows(clips)
        recalls = recalls or [(1.0, self._recall_nothing(len(clips)))]
        history = _encode(self.history, recalls) if self.history else clips.new_zeros(len(clips), self.head.in_features)
        features = self.backbone(windows, history)
        if self.impressions is not None:
            features = features + _encode(self.impressions, recalls)
        return Output(self.head(self.dropout(features)), features)

    def stream(self) -> Stream:
        return MoSFormerStream(self)

    def round_weights(self, dtype: torch.dtype) -> None:
        """Round the weights, and fold each block's last two temporal layers into one from their exact weights."""
        exact: Any = self.backbone
        super().round_weights(dtype)
        if isinstance(self.backbone, Surgformer):
            for block, exact_block in zip(self.backbone.blocks, exact.blocks, strict=True):
                block.folded = tuple(tensor.to(dtype) for tensor in exact_block.fold())  # type: ignore[assignment]
                block.temporal_fc = exact_block.temporal_fc  # only its bias is still read, and that in float32

    def adapt(self, training_videos: Sequence[Video]) -> None:
        for module in self.modules():
            if isinstance(module, Standardiser):
                module.measure(training_videos)

    def load_initial_weights(self, path: Path, part: Part = DEFAULT_PART) -> None:
        start_from(self, path, part)

    def choose_kernels(self, samples: int, training: bool) -> dict[str, str]:
        if self.device.type != "cuda" or not isinstance(self.backbone, Surgformer):
            return {}
        return {_OVER_TIME: fastest_kernel(self.settings, samples, self.device, training)}

    def use_kernels(self, choices: Mapping[str, str]) -> None:
        if _OVER_TIME in choices and isinstance(self.backbone, Surgformer):
            self.backbone.use_temporal_kernel(choices[_OVER_TIME])
            self._has_chosen_kernels = True

    def compile_for_training(self, inputs: Tensor) -> None:
        self._compile(inputs, training=True)

    def compile_for_inference(self, batch_size: int, video: Video | None = None) -> None:
        """Compile the backbone, and check it on a video's first clips or, without one, on noise."""
        if not isinstance(self.backbone, Surgformer):
            return
        if video is None:
            self._compile(torch.randn(batch_size, *self.window_shape, device=self.device), training=False)
        else:
            self._compile(self.first_clips(video, batch_size), training=False)

    def _compile(self, clips: Tensor, training: bool) -> None:
        if not self._has_chosen_kernels:
            self.use_kernels(self.choose_kernels(len(clips), training))
        compile_blocks(self, clips, training)

    def first_clips(self, video: Video, count: int) -> Tensor:
        windows = [video.window(second % len(video), self.window_frames, self.window_stride) for second in range(count)]
        return self.input.view(upload(np.stack(windows), self.device))

    def _as_windows(self, clips: Tensor) -> Tensor:
        """Check the clips, and encode them if a user gives pixels where a frozen encoder precedes the backbone."""
        of_pixels = (self.window_frames, *PixelInput.of(self.description).shape)
        if clips.is_floating_point() and clips.shape[1:] == self.window_shape:
            return clips
        if clips.is_floating_point() and clips.shape[1:] == of_pixels and self.encoder is not None:
            return self.encoder(clips)
        wanted = ", ".join(map(str, self.window_shape if self.description.features else of_pixels))
        kind = "floats" if self.description.features else "normalised floats"
        raise InputError(
            f"clips should be {kind} of shape (B, {wanted}), not {clips.dtype} of shape {tuple(clips.shape)}"
        )

    def _recall_nothing(self, clips: int) -> Recall:
        start = torch.zeros(clips, dtype=torch.long, device=self.device)
        return Memory(self, [1]).recall(start, start)


def _encode(encoder: nn.Module, recalls: WeightedRecalls) -> Tensor:
    return torch.stack([weight * encoder(recall) for weight, recall in recalls]).sum(dim=0)
