"""Networks with telling weights, and checkpoints laid out as other code bases write theirs."""

import argparse
from pathlib import Path

import numpy as np
import torch

from mosformer.config.method import EncoderSettings
from mosformer.layers.image_encoders import ImageEncoder
from mosformer.layers.inputs import PixelInput

SPARE = torch.ones(2, 2)


def new_encoder(name, **settings):
    return ImageEncoder(EncoderSettings(name=name, **settings), PixelInput(32, 32, (0.5,) * 3, (0.5,) * 3))


def drawn(network, seed=0):
    """Other values for all its tensors, so that none can be mistaken for another or for a new one."""
    generator = torch.Generator().manual_seed(seed)
    return {
        name: torch.rand(tensor.shape, generator=generator).to(tensor.dtype)
        for name, tensor in network.state_dict().items()
    }


def holds(network, weights):
    own = network.state_dict()
    return own.keys() == weights.keys() and all(torch.equal(own[name], weights[name]) for name in own)


def under(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


def saved(folder, content):
    torch.save(content, folder / "weights.pth")
    return folder / "weights.pth"


def masked_autoencoder(wanted, other):
    decoder = dict.fromkeys(["mask_token", "decoder_pos_embed", "decoder_blocks.0.norm1.weight"], SPARE)
    arguments = argparse.Namespace(output=Path("runs"), mean=np.array([0.3, 0.2, 0.2]))
    return {"model": wanted | decoder, "optimizer": {"state": {0: {"exp_avg": SPARE}}}, "args": arguments}


def dino(wanted, other):
    head = {"head.mlp.0.weight": SPARE}
    student = under("module.", under("backbone.", other) | head)
    return {"student": student, "teacher": under("backbone.", wanted) | head, "dino_loss": {"center": SPARE}}


def vissl(wanted, other):
    model = {"trunk": under("_feature_blocks.", wanted), "heads": {"0.clf.0.weight": SPARE}}
    loss = under("moco_encoder.trunk._feature_blocks.", other)
    return {"classy_state_dict": {"base_model": {"model": model}, "loss": loss}, "loss": loss, "phase_idx": 3}


def two_towers(wanted, other):
    """The text tower has as many of the image tower's names as it can, short of reading pixels."""
    text = {name: tensor for name, tensor in other.items() if tensor.ndim != 4}
    projection = {"backbone_img.global_embedder.weight": SPARE}
    return under("backbone_text.model.", text) | under("backbone_img.model.", wanted) | projection


LAYOUTS = {
    "plain": lambda wanted, other: wanted,
    "masked autoencoder": masked_autoencoder,
    "dino": dino,
    "vissl": vissl,
    "two towers": two_towers,
    "lightning": lambda wanted, other: {
        "state_dict": under("student_backbone.", other) | under("teacher_backbone.", wanted)
    },
    "compiled": lambda wanted, other: {"net": under("_orig_mod.module.", wanted | {"projection_head.0.bias": SPARE})},
    "segmenter": lambda wanted, other: under("0.", wanted) | {"1.p5.weight": SPARE},
    "model beside its average": lambda wanted, other: {"model_ema": other, "model": wanted},
}
