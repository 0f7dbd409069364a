"""TMRNet. Each stage sums up the last few seconds with a trunk and an LSTM of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mosformer.config.description import ModelDescription
from mosformer.formats.tensors import Weights
from mosformer.inference.stream import Recent, Stream
from mosformer.inference.videos import Video, in_chunks
from mosformer.layers.attention import attend
from mosformer.layers.checkpoints import numbered_phases
from mosformer.layers.device import upload
from mosformer.methods.common import CHOLEC80_MEAN, CHOLEC80_STD
from mosformer.methods.common.network import (
    CROPPED_FROM_250,
    Imported,
    OfficialFiles,
    PlateauTask,
    TrunkModel,
    TrunkStream,
    without_trunk,
)
from mosformer.methods.tmrnet import TMRNetSettings
from mosformer.training.task import Batch, Draw, Rows

_BANKED_AT_ONCE = 128  # seconds


def _linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    return layer


class ClipNetwork(TrunkModel):
    enlargement = CROPPED_FROM_250

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        self.window_frames = self.settings.clip
        self.lstm = nn.LSTM(self.feature_channels, self.settings.width, batch_first=True)
        for name in ("weight_ih_l0", "weight_hh_l0"):
            nn.init.xavier_normal_(self.lstm.get_parameter(name))

    def summarise(self, clips: Tensor) -> Tensor:  # B×clip×channels to B×width, each from a state of zeros
        return self.lstm(clips)[0][:, -1]


class Bank(ClipNetwork):
    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        self.dropout, self.fc = nn.Dropout(0.2), _linear(self.settings.width, len(self.phases))

    def classify(self, clips: Tensor) -> Tensor:
        return self.fc(self.dropout(self.summarise(clips)))


class TimeConvolution(nn.Module):
    """This convolves the bank at three scales. Its kernels are centred, but every slot is in the past."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.timeconv1, self.timeconv2, self.timeconv3 = (
            nn.Conv1d(width, width, kernel, padding=kernel // 2) for kernel in (3, 5, 7)
        )

    def forward(self, slots: Tensor) -> Tensor:  # B×slots×width, the newest first
        slots = slots.mT
        newer = functional.pad(slots, (1, -1))
        scales = [self.timeconv1(slots), self.timeconv2(slots), self.timeconv3(slots), slots, newer]
        return torch.stack(scales).max(dim=0).values.mT


class NonLocalBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear1, self.linear2, self.linear3, self.linear4 = (_linear(width, width) for _ in range(4))
        self.layer_norm, self.dropout = nn.LayerNorm([1, width]), nn.Dropout(0.2)

    def forward(self, summary: Tensor, memory: Tensor) -> Tensor:  # B×width and B×slots×width
        attended = attend(self.linear1(summary[:, None]), self.linear2(memory), self.linear3(memory), heads=1)
        return summary + self.dropout(self.linear4(self.layer_norm(attended).relu()))[:, 0]


class TMRNet(ClipNetwork):
    settings: TMRNetSettings
    encoder: Bank

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        width = self.settings.width
        self.time_conv, self.nl_block = TimeConvolution(width), NonLocalBlock(width)
        self.fc_h_c = _linear(2 * width, width)
        self.dropout = nn.Dropout(0.5)
        self.fc_c = _linear(width, len(self.phases))

    def adapt(self, training_videos: Sequence[Video]) -> None:
        self.trunk.load_state_dict(self.encoder.trunk.state_dict())
        self.lstm.load_state_dict(self.encoder.lstm.state_dict())

    def slots_of(self, seconds: Tensor) -> Tensor:
        """Return the seconds of each second's slots, newest first. None lies before the video's first whole clip."""
        earlier = seconds[:, None] - 1 - torch.arange(self.settings.slots)
        return earlier.maximum(seconds.clip(max=self.settings.clip - 1)[:, None])

    def forward(self, windows: Tensor, slots: Tensor) -> Tensor:  # type: ignore[override]
        return self.relate(self.embed(windows), slots)

    def relate(self, clips: Tensor, slots: Tensor) -> Tensor:  # B×clip×channels and B×slots×width to logits
        summary = self.summarise(clips)
        related = self.nl_block(summary, self.time_conv(slots))
        return self.fc_c(self.dropout(self.fc_h_c(torch.cat([summary, related], dim=1))).relu())

    def stream(self) -> Stream:
        return TMRNetStream(self)


class TMRNetStream(TrunkStream):
    def reset(self) -> None:
        super().reset()
        self.of_bank = TrunkStream(self.model.encoder)
        self.bank = Recent(self.model.settings.slots, [self.model.settings.width], self.model.device)

    def state(self) -> dict[str, Tensor]:
        return super().state() | self.of_bank.recent.state("the bank's features") | self.bank.state("summaries")

    def advance(self, seconds: Tensor) -> Tensor:
        added = self.bank.add(self.model.encoder.summarise(self.of_bank.clips(seconds)))
        return self.model.relate(self.clips(seconds), self.bank[self.model.slots_of(added)]).softmax(dim=-1)


class ClipTask(PlateauTask):
    def list_samples(self) -> Rows:
        """List only the seconds at which a whole clip ends."""
        samples = super().list_samples()
        return samples[samples[:, 1] >= self.model.window_frames - 1]


@dataclass(frozen=True)
class BankBatch(Batch):
    slots_of_all: Tensor


class TMRNetTask(ClipTask):
    """This task fills the bank of the training videos whenever a job starts, at a thirtieth of an epoch's cost."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.banks = [self._bank_of(video) for video in self.data.videos]

    @torch.no_grad()
    def _bank_of(self, video: Video) -> Tensor:
        stream, chunks = TrunkStream(self.model.encoder), in_chunks(video, _BANKED_AT_ONCE, self.model.device)
        return torch.cat([self.model.encoder.summarise(stream.clips(chunk)) for chunk in chunks]).cpu()

    def assemble(self, draw: Draw, stored: Tensor) -> BankBatch:
        videos, slots = draw.samples[:, 0], self.model.slots_of(torch.tensor(draw.samples[:, 1]))
        banked = torch.stack([self.banks[video][seconds] for video, seconds in zip(videos, slots, strict=True)])
        return BankBatch(**vars(super().assemble(draw, stored)), slots_of_all=upload(banked, stored.device))

    def logits(self, batch: BankBatch) -> Tensor:
        return self.model(batch.inputs, batch.slots_of_all[batch.rows])

    def pretrained_layers(self) -> list[nn.Module]:
        return [self.model.trunk, self.model.lstm]


def _mark_bank(tensors: Weights) -> Weights:
    """Put `bank.` before the first stage's names, as a file with both has it. Both have a `share` and an `lstm`."""
    is_bank = not any(name.startswith(("nl_block.", "bank.")) for name in tensors)
    return {f"bank.{name}": tensor for name, tensor in tensors.items()} if is_bank else tensors


def read_official(
    files: Sequence[Path],
    trunk: str | None = None,
    size: int | None = None,
    clip: int | None = None,
    slots: int | None = None,
) -> Imported:
    official = OfficialFiles(files, _mark_bank)
    phases, width = official.require("fc_c.weight", "second stage of TMRNet").shape
    channels = official.require("bank.lstm.weight_ih_l0", "first stage of TMRNet, which fills its bank").shape[1]
    settings = {"width": width, **official.settings({"trunk": trunk, "size": size, "clip": clip})}
    of_input = {"mean": CHOLEC80_MEAN, "std": CHOLEC80_STD} if official.has(r"share\.") else without_trunk(channels)
    both = {"phases": numbered_phases(phases), **of_input}
    earlier = {"method": "tmrnet_bank", "settings": settings, **both}
    weights = official.renamed({r"bank\.share\.": "encoder.trunk.", r"bank\.": "encoder.", r"share\.": "trunk."})
    return {"settings": settings | official.settings({"slots": slots}), **both, "earlier": earlier}, weights
