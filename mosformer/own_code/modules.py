"""A module's source as a list of statements: what each one binds, what it mentions, and whether it has side effects."""

import ast
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import util
from importlib.machinery import ModuleSpec
from pathlib import Path
from pkgutil import iter_modules
from typing import NamedTuple

from mosformer.errors import InputError

Dotted = tuple[str, ...]  # such as ("torch", "nn", "Linear")
Fields = frozenset[tuple[str, str, str]]  # each as its module, its class and its name

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
IMPORTERS = {"import_module", "__import__"}
_DEFINITIONS = (*FUNCTIONS, ast.ClassDef, ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom)
# Calling these, or decorating with them, only makes a value.
_PURE = re.compile(
    r"builtins\.(classmethod|dict|float|frozenset|int|len|list|max|min|property|range|set|staticmethod|str|sum|tuple)"
    r"|(abc|dataclasses|enum|math|pydantic|typing)\.\w+"
    r"|functools\.(cache|cached_property|lru_cache|partial)"
    r"|contextlib\.contextmanager|logging\.getLogger|pathlib\.Path"
    r"|mosformer\.[A-Z]\w+"
    r"|torch\.(inference_mode|no_grad|tensor)"
)


class Import(NamedTuple):
    """One name of an import statement. `import a.b` and `from a import b` both start at `a`, and may load `a.b`."""

    alias: str  # that it binds
    start: Dotted  # a module
    attributes: Dotted  # that lead from there to what the alias stands for
    loads: Dotted


@dataclass(frozen=True, eq=False)
class Statement:
    """A statement at the top level of a module."""

    node: ast.stmt
    module: "Module"

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.node))

    @cached_property
    def digest(self) -> str:
        return _digest(self.node)

    @cached_property
    def imports(self) -> list[Import]:
        """These are its imports, with those inside its functions."""
        return [each for node in self.nodes for each in _imports(node, self.module.package)]

    @cached_property
    def binds(self) -> set[str]:
        """These are the names that it gives a value at the top level."""
        if isinstance(self.node, (*FUNCTIONS, ast.ClassDef)):
            return {self.node.name}
        names = {node.id for node in self.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        return names | {each.alias for each in self.imports}

    @cached_property
    def mentions(self) -> list[Dotted]:
        """These are the names that it uses, each with all its attributes. Local names are among them."""
        inner = {node.value for node in self.nodes if isinstance(node, ast.Attribute)}
        return list(dict.fromkeys(name for node in self.nodes if node not in inner and (name := dotted(node))))

    @cached_property
    def full_names(self) -> set[str]:
        """These are its mentions with the imports spelled out, such as `torch.nn.Linear` for `nn.Linear`."""
        return {".".join(self.module.full_name(name)) for name in self.mentions}

    @cached_property
    def strings(self) -> list[str]:
        constants = (node.value for node in self.nodes if isinstance(node, ast.Constant))
        return [value for value in constants if isinstance(value, str)]

    @cached_property
    def quoted_words(self) -> set[str]:
        return set(re.findall(r"\w+", " ".join(self.strings)))

    @cached_property
    def modules_in_strings(self) -> list[Dotted]:
        """These are the modules that its strings might name. One like `heads.` stands for all in that package."""
        names = []
        for text in filter(re.compile(r"[\w.]+").fullmatch, self.strings):
            with suppress(ImportError):  # a relative name that leaves the package
                name = util.resolve_name(text, self.module.package).rstrip(".")
                inner = iter_modules(map(str, _folders_of(name))) if text.endswith(".") else []
                names += [name, *(f"{name}.{each.name}" for each in inner)]
        return [tuple(name.split(".")) for name in names]

    @cached_property
    def words(self) -> set[str]:
        """These are all names and attributes in it, with those of the functions that it defines."""
        names = (getattr(node, field, None) for node in self.nodes for field in ("id", "attr", "name"))
        return {name for name in names if name}

    @cached_property
    def bases(self) -> list[Dotted]:
        """These are the full names of the bases of its classes."""
        classes = (node for node in self.nodes if isinstance(node, ast.ClassDef))
        bases = (base.value if isinstance(base, ast.Subscript) else base for node in classes for base in node.bases)
        return [self.module.full_name(dotted(base)) for base in bases]

    @cached_property
    def has_side_effects(self) -> bool:
        """Tell whether running it may do more than bind its names."""
        return not isinstance(self.node, _DEFINITIONS) or any(map(self._has_side_effects, _run_on_import(self.node)))

    def _has_side_effects(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(func=function):
                return not self._is_pure(function)
            case ast.Attribute(ctx=context) | ast.Subscript(ctx=context):
                return not isinstance(context, ast.Load)
            case ast.AugAssign() | ast.Global() | ast.With() | ast.ClassDef(keywords=[_, *_]):
                return True
            case ast.FunctionDef(name="__getattr__") if node is self.node:
                return True
        decorators = getattr(node, "decorator_list", [])
        return not all(self._is_pure(each.func if isinstance(each, ast.Call) else each) for each in decorators)

    def _is_pure(self, function: ast.expr) -> bool:
        return bool(_PURE.fullmatch(".".join(self.module.full_name(dotted(function)))))


class Module:
    """A file of source, without its comments and docstrings, and without the fields in `without`."""

    def __init__(self, name: str, file: Path, source: bytes, without: Fields) -> None:
        self.name, self.file, self.source = name, file, source
        self.package = name if file.stem == "__init__" else name.rpartition(".")[0]
        tree = _parse(source, file)
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                node.body = [
                    each
                    for each in node.body
                    if not isinstance(each, ast.Pass) and (name, node.name, field_name(each)) not in without
                ]
        self.statements = [Statement(each, self) for node in tree.body for each in _as_imported(node)]
        self.binding: dict[str, list[Statement]] = {}
        self.imports: dict[str, list[Import]] = {}  # by their alias, with those inside functions
        for statement in self.statements:
            for bound in statement.binds:
                self.binding.setdefault(bound, []).append(statement)
            for each in statement.imports:
                self.imports.setdefault(each.alias, []).append(each)
        self.mentioned = {name[0] for statement in self.statements for name in statement.mentions}

    def is_current(self) -> bool:
        return source_file(self.name) == self.file and self.file.read_bytes() == self.source

    def full_name(self, name: Dotted) -> Dotted:
        """Return what a name like `nn.Linear` stands for. One that the module does not bind is taken as built in."""
        if not name:
            return ()
        for each in self.imports.get(name[0], [])[-1:]:
            return (*each.start, *each.attributes, *name[1:])
        return (*self.name.split("."), *name) if name[0] in self.binding else ("builtins", *name)


def source_file(name: str) -> Path | None:
    """Find a module. Below the top-level package that is done by hand, since `find_spec` would import its parents."""
    if "." in name:
        files = [file for path in _folders_of(name) for file in (path / "__init__.py", path.with_suffix(".py"))]
    else:
        files = [Path(spec.origin or "")] if (spec := _find_spec(name)) else []
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _folders_of(name: str) -> list[Path]:
    """List the folders that would hold a package of this name."""
    package, *inner = name.split(".")
    spec = _find_spec(package)
    return [Path(folder, *inner) for folder in (spec and spec.submodule_search_locations) or []]


def _find_spec(package: str) -> ModuleSpec | None:
    try:
        return util.find_spec(package)
    except (ImportError, ValueError):
        return None


def whole_digest(file: Path) -> str:
    return _digest(_parse(file.read_bytes(), file))


def _parse(source: bytes, file: Path) -> ast.Module:
    """Parse source, and drop its docstrings."""
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return tree


def read_module(name: str, file: Path, without: Fields = frozenset()) -> Module:
    return _parsed(name, file, file.read_bytes(), frozenset(field for field in without if field[0] == name))


_parsed = cache(Module)  # Several methods may share their files.


def dotted(node: ast.AST) -> Dotted:
    """Return the parts of an expression like `a.b.c`, or nothing for any other."""
    match node:
        case ast.Name(id=name):
            return (name,)
        case ast.Attribute(value=value, attr=attribute) if before := dotted(value):
            return (*before, attribute)
    return ()


def field_name(node: ast.stmt) -> str:
    """Return the name of a field with a default, as in `width: int = 32`, or nothing for any other statement."""
    match node:
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr()):
            return name
    return ""


def _as_imported(node: ast.stmt) -> list[ast.stmt]:
    """Give each imported name a statement of its own, and leave out what runs only when the file is a script."""
    match node:
        case ast.Import(names=names):
            return [ast.Import([name]) for name in names]
        case ast.ImportFrom(module=module, names=names, level=level):
            return [ast.ImportFrom(module, [name], level) for name in names]
        case ast.If(test=test, orelse=[]) if ast.unparse(test) == "__name__ == '__main__'":
            return []
    return [node]


def _imports(node: ast.AST, package: str) -> Iterator[Import]:
    match node:
        case ast.Import(names=names):
            for name in names:
                module = tuple(name.name.split("."))
                yield Import(name.asname or module[0], module if name.asname else module[:1], (), module)
        case ast.ImportFrom(module=written, names=names, level=level):
            with suppress(ImportError):  # a relative import that leaves the package
                base = tuple(util.resolve_name("." * level + (written or ""), package).split("."))
                for name in names:
                    attributes = () if name.name == "*" else (name.name,)
                    yield Import(name.asname or name.name, base, attributes, (*base, *attributes))
        case ast.Call(func=function, args=[ast.Constant(value=str(written)), *_]):
            if IMPORTERS.intersection(dotted(function)[-1:]):
                with suppress(ImportError):
                    module = tuple(util.resolve_name(written, package).split("."))
                    yield Import("", module, (), module)


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a tree without entering the bodies of functions."""
    yield node
    for child in ast.iter_child_nodes(node):
        in_lambda = isinstance(node, ast.Lambda) and child is node.body
        if not in_lambda and not (isinstance(node, FUNCTIONS) and child in node.body):
            yield from _run_on_import(child)


def _digest(tree: ast.AST) -> str:
    return hashlib.sha256(" ".join(map(_describe, ast.walk(tree))).encode()).hexdigest()[:12]


def _describe(node: ast.AST) -> str:
    """Unlike `ast.dump`, this leaves out empty fields, which differ from one version of Python to the next."""
    fields = [(name, value) for name, value in ast.iter_fields(node) if value is not None and value != []]
    shapes = [(name, [*map(_shape, value)] if isinstance(value, list) else _shape(value)) for name, value in fields]
    return f"{type(node).__name__}{shapes}"


def _shape(value: object) -> object:
    return type(value).__name__ if isinstance(value, ast.AST) else value
