"""The benchmark's table: each measurement beside its target."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from mosformer.bench.networks import IMAGE_STAGES, encoders
from mosformer.bench.workloads import BATCH, Workloads
from mosformer.config.description import ModelDescription
from mosformer.config.model import ModelSettings, WindowSettings
from mosformer.errors import InputError
from mosformer.methods.mosformer.network import MoSFormer


class Row(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool | None = None


def at_least(work: str, value: float, bound: float, template: str) -> Row:
    return Row(work, template.format(value), f"at least {template.format(bound)}", value >= bound)


def at_most(work: str, value: float, bound: float, template: str) -> Row:
    return Row(work, template.format(value), f"at most {template.format(bound)}", value <= bound)


def official_operations(settings: ModelSettings) -> float:
    """Count one clip's operations in the official `hta` model, which skips nothing. A multiply-add is two."""
    backbone, frames = settings.backbone, settings.window.frames
    width, patches = backbone.width, (settings.window.size // backbone.patch_size) ** 2
    time = patches * (
        sum(4 * width * count + 2 * count**2 for count in (frames // 4, frames // 2, frames)) + frames * width
    )
    space = frames * (patches + 1) * (4 * width + 2 * (patches + 1))
    mlp = (frames * patches + 1) * 2 * backbone.mlp_ratio * width
    return 2 * width * (backbone.depth * (time + space + mlp) + frames * patches * 3 * backbone.patch_size**2)


def model_rows(work: Workloads, description: ModelDescription, peer: Callable[[], nn.Module] | None) -> Iterator[Row]:
    model = MoSFormer(description).to(work.device)
    on_gpu, settings = work.device.type == "cuda", model.settings
    limit = work.matrix_rate() / official_operations(settings)
    yield Row("The limit in inference; a third of it in training", f"{limit:,.0f} clips/s")

    plain = work.training(model, compiled=False).clips, work.many_videos(model, compiled=False), work.live(model, False)
    for_training, for_inference = (model.choose_kernels(BATCH, training) for training in (True, False))
    model.use_kernels(for_training)
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    training = work.training(model, compiled=on_gpu)
    yield Row("Training, batch 24", f"{training.clips:,.1f} clips/s ({training.clips / plain[0]:.2f}x plain eager)")
    yield at_least("  share of the limit", 3 * training.clips / limit, 0.55, "{:.0%}")
    yield at_most("  time lost to reading and augmenting", training.waiting, 0.03, "{:.1%}")
    if on_gpu:
        peak = torch.cuda.max_memory_allocated() / 2**30
        yield Row("  peak GPU memory", f"{peak:.1f} GiB, {training.micro_batch} clips at once")
    yield from _kernel_rows(for_training)
    model.use_kernels(for_inference)
    inference = work.many_videos(model, compiled=on_gpu)
    yield Row("Online inference, 24 videos", f"{inference:,.1f} clips/s ({inference / plain[1]:.2f}x plain eager)")
    yield at_least("  share of the limit", inference / limit, 0.65, "{:.0%}")
    yield from _kernel_rows(for_inference)
    yield at_least("One long video, share of that rate", work.one_video(model) / inference, 0.8, "{:.0%}")
    live = work.live(model, graphed=True)
    yield Row("One live frame", f"{1000 / live:.2f} ms ({live / plain[2]:.2f}x plain eager)")

    off = {part: getattr(settings, part).model_copy(update={"enabled": False}) for part in ("history", "impressions")}
    baseline = MoSFormer(description.model_copy(update={"settings": settings.model_copy(update=off)})).to(work.device)
    baseline.use_kernels(for_training)
    cost = work.training(baseline, on_gpu).clips / training.clips - 1
    yield at_most("The memory's cost in training", cost, 0.03, "{:.1%}")
    baseline.use_kernels(for_inference)
    yield at_most("The memory's cost in inference", work.many_videos(baseline, on_gpu) / inference - 1, 0.03, "{:.1%}")
    if peer:
        theirs = work.peer(peer(), model)
        yield at_least("Training, over the peer without its loader", training.clips / theirs[0], 3, "{:.2f}x")
        yield at_least("Inference, over the peer without its loader", inference / theirs[1], 2.5, "{:.2f}x")
        yield at_least("One live frame, over the peer", live / theirs[2], 4, "{:.2f}x")


def _kernel_rows(choices: Mapping[str, str]) -> Iterator[Row]:
    return (Row(f"  {work.replace('_', ' ')}", f"by `{way}`") for work, way in choices.items())


def image_rows(work: Workloads, small: bool) -> Iterator[Row]:
    """Time the rivals' image networks. Batch normalisation needs the whole batch, which a small card may refuse."""
    for stage in IMAGE_STAGES:
        model, title = stage.build(small).to(work.device), f"{stage.title}: training"
        try:
            rate = work.training(model)
        except InputError as error:
            yield Row(title, f"not measured: {error}")
        else:
            yield Row(title, f"{rate.clips * model.window_frames:,.0f} frames/s, {rate.waiting:.1%} lost to data")
    for title, encoder in encoders(small):
        yield Row(f"Extracting features: {title}", f"{work.feature_extraction(encoder.to(work.device)):,.0f} frames/s")


def data_rows(work: Workloads, folder: Path) -> Iterator[Row]:
    yield at_least("Reading clips on one core", work.clip_reading(WindowSettings()), 1000, "{:,.0f} clips/s")
    try:
        from mosformer.bench.extraction import extraction_over_decoding

        yield at_most("Frame extraction, over decoding alone", extraction_over_decoding(folder), 1.2, "{:.2f}x")
    except ImportError as error:
        yield Row("Frame extraction", f"not measured: {error.name} is not installed")
