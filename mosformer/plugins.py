"""Users' own code, named as `module:name`: importing it, and telling when it has changed."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import util
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mosformer.errors import InputError

OWN_NAME = r"^[A-Za-z]\w*(\.[A-Za-z]\w*)*:[A-Za-z]\w*$"
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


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
    """Return a digest of the module of each `module:name`, and of every module of the user's that those import.

    A module is the user's if it is in the same package as a named one, or is not installed as a library.
    Only source is read: nothing is imported.
    """
    waiting = [module_of(name) for name in names]
    named_packages = {module.partition(".")[0] for module in waiting} - {__package__}
    digests, seen = {}, set()
    while waiting:
        if (module := waiting.pop()) in seen:
            continue
        seen.add(module)
        package, parent = module.partition(".")[0], module.rpartition(".")[0]
        is_named = package in named_packages
        if package == __package__ or (package in sys.stdlib_module_names and not is_named):
            continue
        waiting += [parent] if parent else []  # whose `__init__.py` runs first
        if (file := _source_file(module)) and (is_named or _LIBRARY_FOLDERS.isdisjoint(file.parts)):
            digests[module], imported = _examine(file.read_bytes(), file, module if file.stem == "__init__" else parent)
            waiting += imported
    return dict(sorted(digests.items()))


def _source_file(module: str) -> Path | None:
    """Find it by hand below the top-level package, since `find_spec` would import the packages on the way."""
    package, *inner = module.split(".")
    try:
        spec = util.find_spec(package)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    files = [] if inner else [Path(spec.origin or "")]
    for path in (Path(folder, *inner) for folder in spec.submodule_search_locations or [] if inner):
        files += [path / "__init__.py", path.with_suffix(".py")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


@cache  # every run of a method asks for the same files
def _examine(source: bytes, file: Path, package: str) -> tuple[str, list[str]]:
    """Return a module's digest, and what it imports."""
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None
    return _digest(tree), list(_imported(tree, package))


def _imported(tree: ast.Module, package: str) -> Iterator[str]:
    """Yield the names that may be modules which this source imports, also within its functions."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                with suppress(ImportError):  # a relative import that leaves the package
                    base = util.resolve_name("." * level + (module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in names)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith("import_module"):
                    with suppress(ImportError):
                        yield util.resolve_name(name, package)


def _digest(tree: ast.Module) -> str:
    """Comments, docstrings and layout make no difference to it."""
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return hashlib.sha256(" ".join(map(_describe, ast.walk(tree))).encode()).hexdigest()[:12]


def _describe(node: ast.AST) -> str:
    """Unlike `ast.dump`, this leaves out empty fields, which differ from one version of Python to the next."""
    fields = [(name, value) for name, value in ast.iter_fields(node) if value is not None and value != []]
    shapes = [(name, [*map(_shape, value)] if isinstance(value, list) else _shape(value)) for name, value in fields]
    return f"{type(node).__name__}{shapes}"


def _shape(value: object) -> object:
    return type(value).__name__ if isinstance(value, ast.AST) else value
