"""Users' own code, which the settings name as `module:name`: importing it, and telling when it has changed.

A run depends on the statements that its method can reach, which are found in the source without running it. Wherever
that leaves a doubt, more is taken, so a run may be called stale without need, but not current when it is not.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mosformer.config.section import fingerprint
from mosformer.errors import InputError
from mosformer.own_code.modules import Module, source_file, whole_digest
from mosformer.own_code.reach import Reach
from mosformer.own_code.settings import unread_settings

_answers: dict[tuple[str, ...], tuple[list[Module], dict[str, str]]] = {}


def import_own(name: str, origin: object) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{origin}: {name} cannot be imported ({error}); install it, or add its folder to PYTHONPATH"
        ) from None


def module_of(name: str) -> str:
    return name.partition(":")[0]


def own_code_digests(names: Iterable[str]) -> dict[str, str]:
    """Return, for each of the user's modules, a digest of what these `module:name`s can reach in it."""
    names = tuple(names)
    # Every run of a method asks, so the answer is kept for as long as the files stay as they were read.
    modules, digests = _answers.get(names, ([], {}))
    if not modules or not all(module.is_current() for module in modules):
        reach = Reach(names)
        _answers[names] = modules, digests = list(reach.modules.values()), _digests(names, reach)
    return dict(digests)


def _digests(names: Sequence[str], reach: Reach) -> dict[str, str]:
    if unread := unread_settings(reach):
        reach = Reach(names, without=unread)  # and so without what only their types and defaults name
    reached = {
        module: [statement.digest for statement in statements] for module, statements in reach.by_module().items()
    }
    in_order = [name for name, module in reach.modules.items() if any(s.has_side_effects for s in module.statements)]
    # A record is compared by the modules that it lists, so one of them must tell when another joins, and when those
    # with side effects are imported in another order.
    for first in list(reached)[:1]:
        reached[first] += [*sorted(reached), *in_order]
    return {module: fingerprint(digests) for module, digests in sorted(reached.items())}


def changed_modules(recorded: Mapping[str, str], digests: Mapping[str, str]) -> list[str]:
    """List the recorded modules that have changed. Earlier releases recorded a digest of each whole file."""
    differing = {name: source_file(name) for name in sorted(recorded) if recorded[name] != digests.get(name)}
    return [name for name, file in differing.items() if not file or whole_digest(file) != recorded[name]]


def source_files(modules: Iterable[str]) -> dict[str, Path]:
    """Return the files of these modules, and of all the user's modules that they import."""
    return {name: module.file for name, module in Reach(list(modules)).modules.items()}
