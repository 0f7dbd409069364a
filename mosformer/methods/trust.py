"""Whether the user's own code that a model file names may be imported, and is the code that it was trained with."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mosformer.config.description import ModelDescription
from mosformer.config.files import read_usual_file
from mosformer.errors import InputError, list_some
from mosformer.formats.files import METADATA_KEY
from mosformer.formats.model_header import MODEL_FILE, read_metadata
from mosformer.formats.origins import differences
from mosformer.methods.catalogue import find_method
from mosformer.methods.stages import own_code_of, parse_description
from mosformer.plugins import OWN_NAME, module_of

Modules = str | Iterable[str]


def trusted_description(values: Any, file: Path, trust: Modules) -> ModelDescription:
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


def require_same_code(description: ModelDescription, file: Path) -> None:
    """Refuse weights that were trained with other code of the user's than is installed now."""
    details = MODEL_FILE.check(read_metadata(file).get(METADATA_KEY), file)
    recorded = details.get("provenance", details).get("code", {})  # a final model has no run's record
    if changed := differences(recorded, own_code_of(description)):
        raise InputError(
            f"{file}: is stale, as {list_some(changed)} changed since it was trained. Train it again or, if the change "
            "leaves its answers as they were, add `--accept-stale`, or `accept_stale=True` in Python"
        )
