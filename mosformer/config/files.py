"""Reading configuration files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from mosformer.config.section import merge
from mosformer.errors import InputError
from mosformer.formats.files import decode_text, require_file

USUAL_FILE = Path("config.yaml")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:  # YAML would keep the last, and drop the first without a word
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    require_file(path)
    text = decode_text(path.read_bytes(), path)
    try:
        content = yaml.load(text, _Loader) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: should hold `key: value` settings")
    return {key: value for key, value in content.items() if value is not None}  # a heading with nothing under it


def read_usual_file() -> dict[str, Any]:
    return read_yaml(USUAL_FILE) if USUAL_FILE.exists() else {}


def read_overrides(file: Path | None, pairs: Sequence[str] = ()) -> dict[str, Any]:
    """Read the user's configuration as the workflow does: `config.yaml`, then `--configfile`, then `--config`."""
    overrides = merge(read_usual_file(), read_yaml(file) if file else {})
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--config: {pair!r} should be KEY=VALUE")
        try:
            overrides = merge(overrides, {key: yaml.safe_load(value)})
        except yaml.YAMLError:
            raise InputError(f"--config: {value!r} is not valid YAML") from None
    return overrides
