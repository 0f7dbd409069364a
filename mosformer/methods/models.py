"""Building any method's model with all its stages, and saving and opening the one file that holds them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import torch

from mosformer.config.description import ModelDescription
from mosformer.config.files import read_usual_file
from mosformer.config.method import DEFAULT_METHOD, EncoderSettings
from mosformer.config.section import OWN_NAME
from mosformer.datasets.hub import HUB_PREFIX
from mosformer.errors import InputError, list_some, suggest
from mosformer.formats.model_file import MODEL_FILE, ModelCard, is_safetensors, read_details
from mosformer.formats.tensors import OFFLINE, Weights, checksum, for_saving, read_model_file, write_safetensors
from mosformer.inference.model import Model
from mosformer.layers.checkpoints import require_fit
from mosformer.layers.encoder import Encoder
from mosformer.layers.inputs import PixelInput
from mosformer.methods.catalogue import find_method
from mosformer.methods.stages import is_offline, own_code_of, parse_description
from mosformer.own_code import changed_modules, module_of
from mosformer.runs.folder import Basis, RunFolder, stale_error

File = str | os.PathLike[str]
Modules = str | Iterable[str]


def build_model(description: ModelDescription) -> Model:
    """Build a model and all its earlier stages, with random weights."""
    encoder: Encoder | None = None
    if description.earlier:
        encoder = build_model(description.earlier)
    elif description.settings.encoder and not description.settings.encoder.is_tuned_whole:
        encoder = frozen_encoder(description.settings.encoder, PixelInput.of(description))
    method = find_method(description.method)
    if runs_encoder := isinstance(encoder, Model) and method.runs_earlier_stage:
        description = description.model_copy(update={"channels": cast(Model, encoder).description.channels})
    elif encoder is not None:
        description = description.model_copy(update={"channels": encoder.feature_channels})
    model = method.network(description)
    for name, _ in model.named_children():
        if name in ("encoder", "settings", "description") or hasattr(Model, name):
            raise InputError(f"{description.method}: `{name}` is a part of every model; give your layer another name")
    if encoder is not None:
        model.encoder, model.runs_encoder = encoder.requires_grad_(False).eval(), runs_encoder
    return model


def frozen_encoder(settings: EncoderSettings, pixels: PixelInput) -> Encoder:
    from mosformer.layers.image_encoders import ImageEncoder, LowerPart  # timm takes seconds to import

    return (LowerPart if settings.tuned_blocks else ImageEncoder)(settings, pixels)


def model_with_weights(description: ModelDescription, weights: Weights, origin: object) -> Model:
    """Build a model in eval mode that takes every one of its weights from `weights`."""
    # Random weights would only be thrown away. But a module may have tensors that are not among its weights.
    is_all_weights = find_method(description.method).has_only_stored_tensors(description)
    with torch.device("meta" if is_all_weights else "cpu"):
        model = build_model(description)
    own = model.state_dict()
    weights = {name: own[name] for name in model.added_tensors if name in own} | weights
    require_fit(own, weights, origin)
    copies = {name: tensor.to(own[name].dtype, copy=True) for name, tensor in weights.items()}
    model.load_state_dict(copies, assign=is_all_weights)
    return model.eval()


def save(model: Model, path: Path, **provenance: Any) -> None:
    weights, description = for_saving(model.state_dict()), model.description.model_dump(mode="json")
    stamp = MODEL_FILE.stamp(model=description, checksum=checksum(weights, description), provenance=provenance)
    write_safetensors(path, weights, stamp)


def save_final(model: Model, offline: Model | None, card: ModelCard, path: Path) -> None:
    """Save a final model without the record of its runs or the paths of weights, which may name videos and people."""
    weights, description = for_saving(model.state_dict()), _without_paths(model.description.model_dump(mode="json"))
    details: dict[str, Any] = {"card": card.model_dump(mode="json")}
    details["code"] = own_code_of(model.description)
    if offline is not None:
        theirs = for_saving(offline.state_dict())
        shared = [name for name, tensor in theirs.items() if name in weights and torch.equal(tensor, weights[name])]
        weights |= {OFFLINE + name: tensor for name, tensor in theirs.items() if name not in shared}
        details["offline"] = {"model": _without_paths(offline.description.model_dump(mode="json")), "shared": shared}
        details["offline"]["code"] = own_code_of(offline.description)
    stamp = MODEL_FILE.stamp(model=description, checksum=checksum(weights, description), **details)
    write_safetensors(path, weights, stamp)


def _without_paths(description: dict[str, Any]) -> dict[str, Any]:
    if (encoder := description["settings"]["encoder"]) and not str(encoder["weights"]).startswith(HUB_PREFIX):
        encoder["weights"] = None
    if encoder and encoder["tuning"]:
        encoder["tuning"]["initial_weights"] = None
    if description["earlier"]:
        _without_paths(description["earlier"])
    return description


def load(model: File, offline: bool = False, *, trust: Modules = (), accept_stale: bool = False) -> Model:
    """Open one of our model files, on the CPU and in eval mode. With `offline`, open the form in it that looks ahead.

    A file that names a user's module is opened only if `trust` or this folder's `config.yaml` names that module too.
    It is refused if the module has changed since the training, unless `accept_stale` is set.
    """
    path = Path(model)
    if not is_safetensors(path):
        raise InputError(f"{path}: is not a mosformer model file. For an official checkpoint, see `import_checkpoint`")
    weights, values = read_model_file(path, offline)
    description = _trusted_description(values, path, trust)
    if offline and not is_offline(description):
        raise InputError(f"{path}: has no offline form. The target `final` writes a file with one, if E is on")
    if not accept_stale:
        _require_same_code(description, path, offline)
    return model_with_weights(description, weights, path)


def load_run(path: Path, accept_stale: bool = True) -> Model:
    """Open a model that the workflow trained. The configuration named its code, and the plan has judged it.

    The code may have been edited since, so a job whose outputs are kept with the run must not `accept_stale` unasked.
    """
    weights, values = read_model_file(path)
    description, run = parse_description(values, path, stored=True), RunFolder(path.parent)
    if not accept_stale and (changes := run.changes(Basis(versions={}, code=own_code_of(description), data={}))):
        raise stale_error({run: changes})
    return model_with_weights(description, weights, path)


def import_checkpoint(file: File | Sequence[File], method: str, **options: Any) -> Model:
    """Open a method's official weights as a model, on the CPU and in eval mode.

    They are one file, or one for each stage. Sizes come from their tensors, else their metadata, else `options`.
    """
    paths = [Path(file)] if isinstance(file, str | os.PathLike) else [Path(each) for each in file]
    found, origin = find_method(method), list_some(paths)
    known = found.official_options(found.model_settings())
    for option in options.keys() - known.keys():
        raise InputError(f"{origin}: {method} has no option {option!r}; {suggest(option, known)}")
    values, weights = found.read_official(paths, **options)
    return model_with_weights(parse_description({**values, "method": method}, origin), weights, origin)


def import_for_dataset(files: Sequence[Path], wanted: ModelDescription) -> Model:
    """Open an official checkpoint with a dataset's phases and its way of preparing the input."""
    options = find_method(wanted.method).official_options(wanted.settings, len(wanted.phases))
    model, checkpoint = import_checkpoint(files, wanted.method, **options), list_some(files)
    if len(model.phases) != len(wanted.phases):
        raise InputError(f"{checkpoint}: has {len(model.phases)} phases, but the dataset has {len(wanted.phases)}")
    if model.description.features and not wanted.features:
        raise InputError(f"{checkpoint}: has no image network, so it needs a dataset of features")
    if wanted.features and not model.description.features:
        raise InputError(f"{checkpoint}: reads pixels, but the dataset has features")
    stage: Encoder | None = model
    while isinstance(stage, Model):
        update: dict[str, Any] = {"phases": wanted.phases, "frames": wanted.frames, "features": wanted.features}
        stage.description = _throughout(stage.description, update)
        stage = stage.encoder
    return model


def _throughout(description: ModelDescription, update: Mapping[str, Any]) -> ModelDescription:
    earlier = description.earlier and _throughout(description.earlier, update)
    return description.model_copy(update={**update, "earlier": earlier})


def import_surgformer(file: File, heads: int | None = None) -> Model:
    """Open an official Surgformer checkpoint as a model without memory, on the CPU and in eval mode.

    Its form and sizes are read from its tensors. Only `heads` is not in them; it defaults to width / 64.
    """
    return import_checkpoint(file, DEFAULT_METHOD, heads=heads)


def _trusted_description(values: Any, file: Path, trust: Modules) -> ModelDescription:
    """Parse a model file's description. Importing a module runs it, so each one that it names must be trusted first."""
    trusted = [trust] if isinstance(trust, str) else list(trust)
    stage = values
    while isinstance(stage, Mapping):
        _require_trust(str(stage.get("method")), file, trusted)
        stage = stage.get("earlier")
    stage = description = parse_description(values, file, stored=True)
    while stage:
        for name in find_method(stage.method).own_code(stage.settings):
            _require_trust(name, file, trusted)
        stage = stage.earlier
    return description


def _require_trust(name: str, file: Path, trusted: list[str]) -> None:
    module = module_of(name)
    if ":" not in name or any(f"{module}.".startswith(f"{module_of(each)}.") for each in trusted):
        return
    configuration = read_usual_file()
    if module not in _named_modules([configuration.get("model"), configuration.get("variants")]):
        raise InputError(
            f"{file}: opening it would import the module {module}, and so run its code. If you know that module, "
            f"add `--trust {module}`, or `trust={module!r}` in Python"
        )


def _named_modules(settings: Any) -> Iterator[str]:
    if isinstance(settings, Mapping | list):
        for inner in settings.values() if isinstance(settings, Mapping) else settings:
            yield from _named_modules(inner)
    elif isinstance(settings, str) and re.fullmatch(OWN_NAME, settings):
        yield module_of(settings)


def _require_same_code(description: ModelDescription, file: Path, offline: bool) -> None:
    """Refuse weights that were trained with other code of the user's than is installed now."""
    details = read_details(file)
    recorded = details.get("provenance", details).get("code", {})  # a final model has no run's record
    if offline:
        recorded = details.get("offline", {}).get("code", recorded)
    digests = own_code_of(description)
    if changed := changed_modules({name: recorded[name] for name in recorded.keys() & digests}, digests):
        raise InputError(
            f"{file}: is stale, as {list_some(changed)} changed since it was trained. Train it again or, if the change "
            "leaves its answers as they were, add `--accept-stale`, or `accept_stale=True` in Python"
        )
