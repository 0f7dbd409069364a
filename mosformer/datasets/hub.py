"""Obtaining the checkpoints that `training.initial_weights` and a variant's `checkpoint` name."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mosformer.errors import InputError, first_line
from mosformer.formats.files import atomic

HUB_PREFIX = "hf:"
_HUB_FILES = ("model.safetensors", "pytorch_model.bin")
_CONFIGURATIONS = ("preprocessor_config.json", "open_clip_config.json", "config.json")  # the last one is timm's


def weights_path(name: str, download_folder: str) -> Path:
    """Return where a local file is, or where the copy of a repository on the Hugging Face hub goes."""
    if name.startswith(HUB_PREFIX):
        return Path(
            download_folder, "weights", name.removeprefix(HUB_PREFIX).replace("/", "--") + ".weights"
        ).expanduser()
    return Path(name).expanduser()


def configurations_of(weights: Path) -> list[Path]:
    """List the files that may describe a checkpoint. A folder's own are only for the checkpoint that is its model."""
    is_the_folders = weights.name.removeprefix("open_clip_") in _HUB_FILES
    return [weights.with_suffix(".json"), *(weights.with_name(name) for name in _CONFIGURATIONS if is_the_folders)]


def fetch_weights(name: str, target: Path) -> None:
    """Copy a repository's weights and configuration. Links would not do: compute nodes may not see the hub's cache."""
    repository = name.removeprefix(HUB_PREFIX)
    files = {target: _download(repository, _HUB_FILES)}
    with suppress(InputError):  # only an encoder needs one, and it asks for what is missing
        files[configurations_of(target)[0]] = _download(repository, _CONFIGURATIONS)
    for copy, original in reversed(files.items()):
        with atomic(copy) as partial:
            shutil.copyfile(original, partial)


def _download(repository: str, choices: Sequence[str]) -> Path:
    from huggingface_hub import hf_hub_download

    cause = ""
    for file in choices:
        try:
            return Path(hf_hub_download(repository, file))
        except Exception as error:  # the hub, its HTTP client and the cache each have errors of their own
            cause = first_line(error)
    raise InputError(
        f"{repository}: cannot be fetched from the Hugging Face hub ({cause}). "
        "Where the settings name it, give a local checkpoint or, for `initial_weights`, null for a random start"
    )
