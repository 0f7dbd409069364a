"""Checkpoints under the names of each architecture's own code. timm's converters are the judge."""

import re

import pytest
import timm
import torch
from timm.layers import SwiGLUPacked
from timm.models import convnext, metaformer, pvt_v2, swin_transformer
from timm.models.metaformer import StarReLU
from transformers import Dinov2Config, Dinov2Model, ViTConfig, ViTForImageClassification

from mosformer import InputError
from mosformer.layers.checkpoints import Part
from mosformer.layers.image_encoders import create_image_network, load_image_weights
from tests.layers.support import SPARE, dino, drawn, holds, new_encoder, saved


def staged(name):
    name = re.sub(r"^stages\.(\d)\.downsample", r"downsample_layers.\1", name).replace("stem", "downsample_layers.0")
    return name.replace(".blocks.", ".").replace("head.norm", "norm")


def as_convnext(name, tensor):
    name = staged(name).replace("conv_dw", "dwconv").replace("mlp.fc", "pwconv")
    if ".grn." in name:
        name = name.replace("mlp.grn.weight", "grn.gamma").replace("mlp.grn.bias", "grn.beta")
        return name, tensor[None, None, None]
    return name, tensor.squeeze() if "pwconv" in name else tensor


def as_metaformer(name, tensor):
    name = staged(name).replace("layers.0.norm", "layers.0.post_norm")
    return re.sub(r"(layers\.\d)\.norm", r"\1.pre_norm", name), tensor.squeeze() if re.search(
        "pwconv|fc", name
    ) else tensor


def as_pvt(name, tensor):
    name = name.replace("patch_embed", "patch_embed1").replace("dwconv", "dwconv.dwconv")
    for stage in range(4):
        for ours, theirs in {"downsample": "patch_embed", "blocks": "block", "norm": "norm"}.items():
            name = name.replace(f"stages.{stage}.{ours}", f"{theirs}{stage + 1}")
    return name, tensor


def as_swin(name, tensor):
    return re.sub(r"(\d)\.downsample", lambda found: f"{int(found[1]) - 1}.downsample", name), tensor


def small_caformer():
    mixers = [metaformer.SepConv, metaformer.Attention]
    norms = [metaformer.LayerNorm2dNoBias, metaformer.LayerNormNoBias]
    return metaformer.MetaFormer(num_classes=0, depths=(2, 1), dims=(8, 32), token_mixers=mixers, norm_layers=norms)


SMALL = {"num_classes": 0, "depths": (1, 1, 2, 1)}
FAMILIES = {
    "convnext": (convnext, as_convnext, lambda: convnext.ConvNeXt(dims=(8,) * 4, **SMALL)),
    "convnext v2": (convnext, as_convnext, lambda: timm.create_model("convnextv2_atto", dims=(8,) * 4, **SMALL)),
    "caformer": (metaformer, as_metaformer, small_caformer),
    "pvt v2": (pvt_v2, as_pvt, lambda: pvt_v2.PyramidVisionTransformerV2(embed_dims=(8,) * 4, **SMALL)),
    "swin": (swin_transformer, as_swin, lambda: swin_transformer.SwinTransformer(embed_dim=6, **SMALL)),
}


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_authors_names(tmp_path, family, is_wrapped):
    module, rename, build = FAMILIES[family]
    network = build()
    theirs = dict(rename(name, tensor) for name, tensor in drawn(network).items())
    assert theirs.keys() != network.state_dict().keys()
    content = theirs | {"head.weight": SPARE}
    load_image_weights(network, saved(tmp_path, dino(content, content) if is_wrapped else content), Part())
    assert holds(network, module.checkpoint_filter_fn(theirs, network))


@pytest.mark.parametrize(
    "renames", [{"blocks.": "blocks.0."}, {"cls_token": "class_token", "pos_embed": "pos_embedding"}], ids=str
)
def test_a_vit_as_dinov2_and_vissl_train_it(tmp_path, renames):
    encoder = new_encoder("test_vit")
    theirs = wanted = drawn(encoder.network)
    for ours, other in renames.items():
        theirs = {name.replace(ours, other): tensor for name, tensor in theirs.items()}
    encoder.load_initial_weights(saved(tmp_path, theirs))
    assert holds(encoder.network, wanted)


def test_batch_norm_needs_no_counters(tmp_path):
    encoder = new_encoder("test_resnet")
    wanted = drawn(encoder.network)
    encoder.load_initial_weights(saved(tmp_path, {name: wanted[name] for name in wanted if "tracked" not in name}))
    assert holds(encoder.network, wanted)


def test_a_caformer_with_relu_has_a_name_of_its_own(tmp_path):
    network, _ = create_image_network("caformer_s18_relu", 32, "test")
    assert not any(isinstance(module, StarReLU) for module in network.modules())
    wanted = drawn(network)
    path = saved(tmp_path, dict(as_metaformer(name, tensor) for name, tensor in wanted.items()))
    load_image_weights(network, path, Part())
    assert holds(network, wanted)
    with pytest.raises(InputError, match="add `_relu` to the network's name"):
        new_encoder("caformer_s18").load_initial_weights(path)


@pytest.mark.parametrize("as_saved", [False, True], ids=["state_dict", "save_pretrained"])
@pytest.mark.parametrize("kind", ["ViT", "DINOv2", "DINOv2 with SwiGLU"])
def test_both_of_transformers_namings_give_its_own_features(tmp_path, kind, as_saved):
    sizes = {"image_size": 8, "patch_size": 4, "hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2}
    options = {"img_size": 8, "patch_size": 4, "embed_dim": 12, "depth": 2, "num_heads": 2, "num_classes": 0}
    torch.manual_seed(0)
    if kind == "ViT":
        theirs = ViTForImageClassification(ViTConfig(intermediate_size=48, layer_norm_eps=1e-6, **sizes))
    else:
        theirs = Dinov2Model(Dinov2Config(use_swiglu_ffn="SwiGLU" in kind, **sizes))
        options |= {"init_values": 1.0}
    if "SwiGLU" in kind:
        options |= {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU, "mlp_ratio": 64.5 / 12}
    for parameter in theirs.eval().parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    theirs.save_pretrained(tmp_path)
    ours, frames = timm.models.VisionTransformer(**options).eval(), torch.randn(2, 3, 8, 8)
    load_image_weights(
        ours, tmp_path / "model.safetensors" if as_saved else saved(tmp_path, theirs.state_dict()), Part()
    )
    torch.testing.assert_close(ours(frames), theirs.base_model(frames).last_hidden_state[:, 0])
