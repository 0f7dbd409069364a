"""The commands that take one model: `export` and `explain`."""

import json
from argparse import Namespace
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from mosformer.config.description import ModelDescription
from mosformer.config.settings import phase_ids
from mosformer.datasets.video.playback import Colouring
from mosformer.errors import InputError
from mosformer.formats.files import require_suffix, require_writable
from mosformer.formats.model_file import is_safetensors
from mosformer.formats.stores import FrameStore, open_frames
from mosformer.inference.videos import Second
from mosformer.layers.device import choose_device
from mosformer.methods.models import load
from mosformer.methods.mosformer.network import MoSFormer
from mosformer.methods.mosformer.stream import Erasure, Outcome, outcome, predict_without
from mosformer.predict import read_seconds

_USUAL_CLIP_SECONDS = 30


def export(arguments: Namespace) -> None:
    from mosformer.export import export_model  # only this command needs ONNX

    require_suffix(arguments.output, [".onnx"])
    model = load(arguments.model, trust=arguments.trust, accept_stale=arguments.accept_stale)
    require_writable(arguments.output)
    steps, difference = export_model(model, arguments.model, arguments.output, arguments.eye)
    print(f"{arguments.output}: follows Recognizer within {difference:.1e} over {steps:,} steps of made-up input")


def explain(arguments: Namespace) -> None:
    begin, start = arguments.begin, arguments.start
    end = start + _USUAL_CLIP_SECONDS if arguments.end is None else arguments.end
    if not 0 <= begin <= start < end:
        raise InputError(f"a clip cannot run from {start} s to {end} s on a timeline that begins at {begin} s")
    model = load(arguments.model, trust=arguments.trust, accept_stale=arguments.accept_stale).to(choose_device())
    if not isinstance(model, MoSFormer) or model.history is None:
        raise InputError(f"{arguments.model}: this model has no history to erase phases from")
    together = tuple(sorted(set(phase_ids(arguments.erase, model.phases, "--erase"))))
    erasures = list(dict.fromkeys([(), *((phase,) for phase in range(len(model.phases))), together]))
    frames = model.observed(islice(_seconds(arguments.video, model.description), begin, None))
    try:
        beliefs = predict_without(model, frames, start - begin, end - begin, erasures)
    except EOFError as error:
        raise InputError(f"{arguments.video}: ends at {begin + error.args[0]} s, before the clip does") from None
    outcomes = {erasure: outcome(found) for erasure, found in beliefs.items()}
    if arguments.json:
        edits = [{"erased": erasure, **each._asdict()} for erasure, each in outcomes.items()]
        print(json.dumps({"start": start, "end": end, "phases": model.phases, "edits": edits}, indent=2))
    else:
        print(
            f"{arguments.video.name}, {start}-{end} s: mean probabilities in percent, and how each erasure moves them"
        )
        _print_table(outcomes, model.phases)


def _seconds(path: Path, model: ModelDescription) -> Iterable[Second]:
    if model.features or path.is_dir() or not is_safetensors(path):
        return read_seconds(path, model)
    store = open_frames(path)
    if not isinstance(store, FrameStore):
        raise InputError(f"{path}: holds features, but the model takes frames")
    in_models_colours = store.settings.model_copy(update=model.frames.colour_settings)
    if in_models_colours != model.frames or Colouring.of_store(store).differs(store.settings, model.frames):
        raise InputError(
            f"{path}: was extracted with {store.settings}, but the model needs {model.frames}; give the video itself"
        )
    return store[:]


def _print_table(outcomes: dict[Erasure, Outcome], phases: list[str]) -> None:
    codes, unedited = [f"P{index + 1}" for index in range(len(phases))], outcomes[()].probabilities
    names = {erasure: ",".join(codes[phase] for phase in erasure) or "nothing" for erasure in outcomes}
    width = max(map(len, names.values()))
    print(f"{'erased':<{width}}  answer", *(f"{code:>6}" for code in codes))
    for erasure, (phase, probabilities) in outcomes.items():
        moves = (f"{100 * (after - before):+6.1f}" for after, before in zip(probabilities, unedited, strict=True))
        print(
            f"{names[erasure]:<{width}}  {codes[phase]:<6}",
            *(moves if erasure else (f"{100 * each:6.1f}" for each in unedited)),
        )
    print(*(f"{code} {name}" for code, name in zip(codes, phases, strict=True)), sep="; ")
