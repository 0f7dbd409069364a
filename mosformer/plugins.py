"""Users' own code, which the settings name as `module:name`."""

from pkgutil import resolve_name
from typing import Any

from mosformer.errors import InputError

OWN_NAME = r"^[A-Za-z]\w*(\.[A-Za-z]\w*)*:[A-Za-z]\w*$"


def import_own(name: str, origin: object) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{origin}: {name} cannot be imported ({error}); install it, or add its folder to PYTHONPATH"
        ) from None


def module_of(name: str) -> str:
    return name.partition(":")[0]
