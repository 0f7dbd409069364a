"""The base of all settings: how they are checked, laid over each other, and turned into the names of folders."""

import hashlib
import inspect
import json
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from mosformer.errors import InputError, list_some, suggest

OWN_NAME = r"^[A-Za-z]\w*(\.[A-Za-z]\w*)*:[A-Za-z]\w*$"  # `module:name`, for the user's own code
_STORED = {"stored": True}


def _refuse_yes_and_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _refuse_repeats(items: list[Any]) -> list[Any]:
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise ValueError(f"lists {list_some(repeated)} more than once")
    return items


OneOrMore = BeforeValidator(_as_list)
Distinct = AfterValidator(_refuse_repeats)
_Number = BeforeValidator(_refuse_yes_and_no)
Count = Annotated[int, Field(ge=1), _Number]
CountOrZero = Annotated[int, Field(ge=0), _Number]
Positive = Annotated[float, Field(gt=0), _Number]
NonNegative = Annotated[float, Field(ge=0), _Number]
Probability = Annotated[float, Field(ge=0, le=1), _Number]
BelowOne = Annotated[float, Field(ge=0, lt=1), _Number]


class Section(BaseModel):
    """A group of settings. Outputs are named after what differs from `baseline.yaml`, so its defaults may change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any, info: ValidationInfo) -> Any:
        if isinstance(values, Mapping):
            if info.context == _STORED:
                values = {**baseline(cls), **values}
            faults = [
                f"unknown key {key!r}; {suggest(str(key), cls.model_fields)}"
                for key in values
                if key not in cls.model_fields
            ]
            if faults:
                raise ValueError(" Also: ".join(faults))
        return values

    @classmethod
    def parse(cls, values: Any, origin: object, under: str = "", stored: bool = False) -> Self:
        """Validate `values`, naming `origin` and the key of every fault. They stand there `under` a key, if given.

        Where `stored` values lack a setting, it takes its baseline, since today's default may mean something else.
        """
        try:
            return cls.model_validate(values, context=_STORED if stored else None)
        except ValidationError as error:
            raise InputError("\n".join(f"{origin}: {_explain(fault, under)}" for fault in error.errors())) from None

    def changes(self) -> dict[str, Any]:
        """Return the settings that differ from today's defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def to_json(self) -> str:
        return json.dumps(self.changes())


def _explain(fault: Mapping[str, Any], under: str) -> str:
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        cause = "is required"
    elif fault["type"] == "string_type" and isinstance(fault["input"], int | float):
        cause = f"should be text, not {fault['input']!r}; put it in quotes"
    elif fault["type"] == "model_type":
        cause = f"should be a group of `key: value` settings, not {fault['input']!r}"
    else:
        cause = f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r}"
    key = ".".join(map(str, [under, *fault["loc"]] if under else fault["loc"]))
    return f"{key}: {cause}" if key else cause


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `overrides` over `base`. Groups merge key by key; lists and single values are replaced."""
    merged = dict(base)
    for key, value in overrides.items():
        below = merged.get(key)
        if isinstance(below, Mapping) and isinstance(value, Mapping):
            value = merge(below, value)
        merged[key] = value
    return merged


def fingerprint(*parts: Any) -> str:
    """Return a short name for the settings that an output depends on."""
    plain = [_off_baseline(part, part.model_dump(mode="json")) if isinstance(part, Section) else part for part in parts]
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:10]


def _off_baseline(value: Any, dumped: Any) -> Any:
    """Return `dumped`, which is `value` as JSON, without the settings that are at their baseline."""
    if isinstance(value, BaseModel):
        usual, own_defaults = baseline(type(value)), _users_defaults(type(value))
        named = {
            name: _off_baseline(getattr(value, name), inner)
            for name, inner in dumped.items()
            if name not in own_defaults or getattr(value, name) != own_defaults[name]
        }
        return {name: inner for name, inner in named.items() if name not in usual or inner != usual[name]}
    if isinstance(value, Mapping):
        return {key: _off_baseline(inner, dumped[key]) for key, inner in zip(dumped, value.values(), strict=True)}
    if isinstance(value, list | tuple):
        return list(map(_off_baseline, value, dumped))
    return dumped


@cache
def baseline(section: type[BaseModel]) -> dict[str, Any]:
    """Return the entries of `baseline.yaml` that hold for a class."""
    entries: dict[str, Any] = {}
    for base in reversed(section.__mro__):
        entries |= _read_baseline().get(f"{base.__module__}.{base.__name__}".removeprefix("mosformer."), {})
    ours = section.model_fields.keys() - _users_defaults(section).keys()
    return {name: value for name, value in entries.items() if name in ours}


@cache
def _users_defaults(section: type[BaseModel]) -> dict[str, Any]:
    """Return the defaults that a user's classes set. They are their own baseline: editing one makes runs stale."""
    theirs = [base for base in section.__mro__ if not base.__module__.startswith("mosformer.")]
    declared = {name for base in theirs for name in inspect.get_annotations(base)}
    return {
        name: field.get_default(call_default_factory=True)
        for name, field in section.model_fields.items()
        if name in declared
    }


@cache
def _read_baseline() -> dict[str, dict[str, Any]]:
    return read_own_yaml(Path(__file__).with_name("baseline.yaml"))


def read_own_yaml(path: Path) -> dict[str, Any]:
    """Read a file that the package ships. It needs no checks, so the fast parser does, where PyYAML has it."""
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
