"""`mosformer predict` recognises the phases of recordings, or of a live stream."""

import json
from argparse import Namespace
from itertools import chain

from mosformer.datasets.corrections import read_corrections
from mosformer.errors import InputError
from mosformer.formats.model_file import model_checksum, read_card
from mosformer.layers.device import named_device
from mosformer.live import Recognizer
from mosformer.methods.models import load
from mosformer.study.destinations import Destinations
from mosformer.study.ids import with_study_ids
from mosformer.study.operations import Operation, find_operations, require_one_series
from mosformer.study.run import Study


def main(arguments: Namespace) -> None:
    if arguments.live:
        _follow(arguments)
        return
    model = load(arguments.model, arguments.offline, trust=arguments.trust, accept_stale=arguments.accept_stale)
    model, key = model.to(named_device(arguments.device)), arguments.study_ids
    model.description = model.description.with_eye(arguments.eye)
    operations, is_cohort = find_operations(arguments.video, model.description, arguments.join, arguments.cohort)
    destinations = Destinations(list(dict.fromkeys(arguments.output)), is_cohort, arguments.overwrite)
    destinations.check(arguments.video, model.description.features is not None, arguments.join or arguments.cohort, key)
    if arguments.corrections and not arguments.corrections.is_dir():
        raise InputError(f"{arguments.corrections}: no such folder")
    places = ([arguments.corrections], []) if arguments.corrections else destinations.places_for_corrections()
    corrections = read_corrections(*places)
    if key:
        destinations.clear_of_names([operation.name for operation in operations], chain(*corrections.values()))
        operations = with_study_ids(operations, key)
    destinations.protect(operations, [arguments.model, key] if key else [arguments.model])
    checksum, card = model_checksum(arguments.model), read_card(arguments.model)
    Study(model, checksum, card, operations, destinations, corrections, arguments.compile, arguments.exact).run()


def _follow(arguments: Namespace) -> None:
    if arguments.offline:
        raise InputError("--offline needs the whole video, so it does not go with --live")
    if arguments.cohort:
        raise InputError("--live follows one operation, so it does not go with --cohort")
    recognizer = Recognizer(
        arguments.model,
        device=arguments.device,
        compile=arguments.compile,
        trust=arguments.trust,
        accept_stale=arguments.accept_stale,
    )
    operation = Operation("", "", arguments.video, is_joined=arguments.join and arguments.video.is_dir())
    require_one_series(operation.recording)
    for second in operation.read(recognizer.description.with_eye(arguments.eye)):
        found = recognizer.step(second)
        line = {"second": found.second, "phase": found.phase, "phase_name": found.phase_name}
        print(json.dumps({**line, "confidence": found.confidence}), flush=True)
