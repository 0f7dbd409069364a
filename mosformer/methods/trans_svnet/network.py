"""Trans-SVNet. Its last stage is as wide as there are phases: this frame asks, and the TCN's last logits answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mosformer.config.description import ModelDescription
from mosformer.inference.model import Model
from mosformer.inference.stream import BatchedStream, Recent, Stream, ending_at
from mosformer.layers.attention import attend
from mosformer.methods.common import CHOLEC80_MEAN, CHOLEC80_STD
from mosformer.methods.common.network import CROPPED_FROM_250, Imported, OfficialFiles, TrunkModel
from mosformer.methods.tecno.network import OF_STACKS, TeCNO, TeCNOTask, describe_stacks
from mosformer.methods.trans_svnet import TransSVNetSettings
from mosformer.training.losses import cross_entropy
from mosformer.training.sampling import VideoTask
from mosformer.training.task import Batch

_HEAD_WIDTH = 512


class Trunk(TrunkModel):
    enlargement = CROPPED_FROM_250

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        self.fc = nn.Sequential(
            nn.Linear(self.feature_channels, _HEAD_WIDTH), nn.ReLU(), nn.Linear(_HEAD_WIDTH, len(self.phases))
        )

    def classify(self, clips: Tensor) -> Tensor:
        return self.fc(clips[:, -1])


class TCNTask(TeCNOTask):
    shuffles, pools_validation, keeps_later_of_equals = False, True, False

    def stack_outputs(self, batch: Batch) -> Tensor:
        return self.model(batch.inputs).stacks


def _normalise(rows: Tensor) -> Tensor:
    """Normalise without a scale or a shift. The official code builds its norms anew at each call, so learns none."""
    return functional.layer_norm(rows, rows.shape[-1:])


class Block(nn.Module):
    def __init__(self, phases: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.W_Q, self.W_K, self.W_V = (nn.Linear(phases, heads * width, bias=False) for _ in range(3))
        self.fc = nn.Linear(heads * width, phases, bias=False)
        self.pos_ffn = nn.Sequential(
            nn.Linear(phases, width, bias=False), nn.ReLU(), nn.Linear(width, phases, bias=False)
        )

    def forward(self, rows: Tensor, context: Tensor) -> Tensor:  # N×rows×phases each
        rows = _normalise(rows + self.fc(attend(self.W_Q(rows), self.W_K(context), self.W_V(context), self.heads)))
        return _normalise(rows + self.pos_ffn(rows))


class Logits(NamedTuple):
    logits: Tensor  # ...×T×phases
    tcn: Tensor  # the second stage's, stacks×...×T×phases


class TransSVNet(Model):
    settings: TransSVNetSettings
    encoder: TeCNO

    def __init__(self, description: ModelDescription) -> None:
        super().__init__(description)
        settings, (channels,) = self.settings, self.input.shape
        self.outputs = len(self.phases) + settings.spare_outputs
        self.fc = nn.Linear(channels, self.outputs, bias=False)
        self.over_window, self.from_window = (Block(self.outputs, settings.width, settings.heads) for _ in range(2))

    def forward(self, features: Tensor) -> Logits:
        """Recognise whole videos from their features: T×channels, or B×T×channels."""
        tcn, window = self.encoder.outputs(features)[0], self.settings.window
        # The rows before the start are zeros, and are not masked.
        windows = functional.pad(tcn[-1], (0, 0, window - 1, 0)).unfold(-2, window, 1).mT
        logits = self.classify(features.flatten(end_dim=-2), windows.flatten(end_dim=-3))
        return Logits(logits.unflatten(0, features.shape[:-1]), tcn[..., : len(self.phases)])

    def classify(self, features: Tensor, windows: Tensor) -> Tensor:  # N×channels and N×window×outputs
        outputs = self.from_window(self.fc(features).tanh()[:, None], self.over_window(windows, windows))
        return outputs[:, 0, : len(self.phases)]

    def stream(self) -> Stream:
        return TransSVNetStream(self)


class TransSVNetStream(BatchedStream):
    def reset(self) -> None:
        self.tcn = self.model.encoder.stream()
        self.recent = Recent(self.model.settings.window - 1, [self.model.outputs], self.model.device)

    def state(self) -> dict[str, Tensor]:
        return self.tcn.state() | self.recent.state("logits")

    def advance(self, seconds: Tensor) -> Tensor:
        added = self.recent.add(self.tcn.last_logits(seconds))
        return self.model.classify(seconds, self.recent[ending_at(added, self.model.settings.window)]).softmax(dim=-1)


class TransSVNetTask(VideoTask):
    pools_validation, keeps_later_of_equals = True, False

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(self.model(batch.inputs).logits, batch)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.model.trained_parameters().values(), self.settings.learning_rate)


_OUR_NAMES = {
    r"transformer\.encoder\.layers\.0\.(enc_self_attn\.|(pos_ffn\.)fc\.)": r"over_window.\2",
    r"transformer\.decoder\.layers\.0\.(dec_enc_attn\.|(pos_ffn\.)fc\.)": r"from_window.\2",
    OF_STACKS: r"encoder.\g<0>",
    r"share\.": "encoder.encoder.trunk.",
    r"fc\.\d": r"encoder.encoder.\g<0>",
    r"fc_ant\.": None,  # the journal version's trunk also anticipates
}


def read_official(
    files: Sequence[Path],
    trunk: str | None = None,
    size: int | None = None,
    window: int | None = None,
    phases: int | None = None,
) -> Imported:
    official = OfficialFiles(files)
    tcn = describe_stacks(official, "second stage of Trans-SVNet", phases)
    tcn["method"] = "trans_svnet_tcn"
    queries = official.require("transformer.encoder.layers.0.enc_self_attn.W_Q.weight", "third stage of Trans-SVNet")
    of_trunk, names = official.settings({"trunk": trunk, "size": size}), tcn["phases"]
    if official.has(r"share\."):
        first = {"method": "trans_svnet_trunk", "settings": of_trunk, "mean": CHOLEC80_MEAN, "std": CHOLEC80_STD}
        tcn |= {"settings": tcn["settings"] | of_trunk, "features": None, "earlier": {**first, "phases": names}}
    own = {"heads": len(queries) // tcn["settings"]["width"], **official.settings({"window": window})}
    description = {"settings": tcn["settings"] | own, "phases": names, "features": tcn["features"], "earlier": tcn}
    return description, official.renamed(_OUR_NAMES)
