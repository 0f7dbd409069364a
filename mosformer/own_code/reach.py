"""Following names through the user's modules, to find the statements that can bear on them."""

import ast
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from mosformer.config.section import OWN_NAME
from mosformer.own_code.modules import IMPORTERS, Dotted, Fields, Module, Statement, dotted, read_module, source_file

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = Path(ast.__file__).parent
# Importing these, or deriving a class from one of theirs, is known to register and to patch nothing.
_FAMILIAR = {*sys.stdlib_module_names, "mosformer", "numpy", "pydantic", "timm", "torch", "torchvision"}
# With these, code can get at what it does not name.
_REFLECTION = re.compile(r"builtins\.(eval|exec|globals|locals|vars)$|sys\.modules|(importlib|inspect|pkgutil|runpy)\b")
_SPECIAL_NAMES = {"__getattr__", "__globals__", "__import__", "__init_subclass__", "__subclasses__"}


class Reach:
    """The statements that some `module:name`s can reach. A module without a name stands for all that is in it.

    A module is the user's if it is in the same package as a named one, or is not installed as a library.
    """

    def __init__(self, names: Sequence[str], without: Fields = frozenset()) -> None:
        roots = [_parts(name) for name in names]
        self.modules: dict[str, Module] = {}  # that are imported on the way, in that order
        self.statements: set[Statement] = set()
        self.takes_all = False  # whether the source leaves open what it reaches
        self._named_packages, self._without = {module[0] for module, _ in roots}, without
        self._found: dict[Dotted, Module | None] = {}
        self._followed: set[tuple[Dotted, Dotted]] = set()
        self._waiting: list[Statement] = []
        for root in roots:
            self._follow(*root)
        while self._waiting or (self.takes_all and self._take_all()):
            self._visit(self._waiting.pop())

    def by_module(self) -> dict[str, list[Statement]]:
        """Return the reached statements of each module that has any, in their order."""
        reached = {
            name: [statement for statement in module.statements if statement in self.statements]
            for name, module in self.modules.items()
        }
        return {name: statements for name, statements in reached.items() if statements}

    def is_unfamiliar(self, name: Dotted) -> bool:
        """Tell whether a full name is from a library whose ways are not known."""
        is_own = any(self._own(name[:length]) for length in range(1, len(name) + 1))
        return not is_own and (not name or name[0] not in _FAMILIAR)

    def _own(self, name: Dotted) -> Module | None:
        if name not in self._found:
            file = None if name[0] == "mosformer" else source_file(".".join(name))
            is_own = file and (name[0] in self._named_packages or not _is_library(file))
            self._found[name] = read_module(".".join(name), file, self._without) if file and is_own else None
        return self._found[name]

    def _import(self, name: Dotted) -> Module | None:
        """Take what importing a module, and the packages around it, does beside defining names."""
        module = None
        for length in range(1, len(name) + 1):
            if (module := self._own(name[:length])) and module.name not in self.modules:
                self.modules[module.name] = module
                for statement in module.statements:
                    self._run(statement)
        return module

    def _run(self, statement: Statement) -> None:
        libraries = list(statement.bases) if isinstance(statement.node, ast.ClassDef) else []
        if isinstance(statement.node, ast.Import | ast.ImportFrom):
            for each in statement.imports:
                self._import(each.loads)
                if each.alias not in statement.module.mentioned:  # Then it is there for its side effects.
                    libraries.append(each.loads)
        if statement.has_side_effects or any(map(self.is_unfamiliar, libraries)):
            self._take(statement)

    def _follow(self, start: Dotted, name: Dotted) -> None:
        """Take what a name stands for in the module `start`. In a package, it may lead into one of its modules."""
        if (start, name) in self._followed:
            return
        self._followed.add((start, name))
        module = self._import(start)
        if name[:1] in ((), ("__dict__",)):  # A module that is passed around may be asked for anything.
            # A package without an `__init__.py` is known only by the modules in it.
            self.takes_all |= any(tuple(known.split("."))[: len(start)] == start for known in self.modules)
        elif module:
            self._look_up(module, name)
        if name:
            self._follow((*start, name[0]), name[1:])

    def _look_up(self, module: Module, name: Dotted) -> None:
        for alias, rest in ((name[0], name[1:]), ("*", name)):
            for statement in module.binding.get(alias, []):
                self._take(statement)
            for each in module.imports.get(alias, []):
                self._follow(each.start, (*each.attributes, *rest))

    def _take(self, statement: Statement) -> None:
        if statement not in self.statements:
            self.statements.add(statement)
            self._waiting.append(statement)

    def _take_all(self) -> bool:
        """Take every statement of the modules so far, and tell whether any was new."""
        if any(statement.words & IMPORTERS for statement in self.statements):
            for statement in [each for module in self.modules.values() for each in module.statements]:
                for name in statement.modules_in_strings:
                    self._import(name)
        for module in self.modules.values():
            for statement in module.statements:
                self._take(statement)
        return bool(self._waiting)

    def _visit(self, statement: Statement) -> None:
        module = statement.module
        self.takes_all |= _uses_reflection(statement)
        for each in statement.imports:
            self._import(each.loads)
        for name in statement.mentions:
            self._look_up(module, name)
        for text in statement.strings:
            if re.fullmatch(OWN_NAME, text):
                self._follow(*_parts(text))
        # A string may name a class or a function, as a forward reference does.
        for word in sorted(statement.quoted_words):
            for other in module.binding.get(word, []):
                if isinstance(other.node, ast.ClassDef | ast.FunctionDef):
                    self._take(other)


def _is_library(file: Path) -> bool:
    """This goes by the file's place, since a user's `sched.py` is found before Python's own."""
    return file.is_relative_to(_STANDARD_LIBRARY) or not _LIBRARY_FOLDERS.isdisjoint(file.parts)


def _parts(name: str) -> tuple[Dotted, Dotted]:
    module, _, inner = name.partition(":")
    return tuple(module.split(".")), tuple(inner.split(".")) if inner else ()


def _uses_reflection(statement: Statement) -> bool:
    # A metaclass is told of every class that derives from its own, and may register them.
    metaclasses = (node.value for node in statement.nodes if isinstance(node, ast.keyword) and node.arg == "metaclass")
    return (
        bool(statement.words & _SPECIAL_NAMES)
        or any(map(_REFLECTION.match, statement.full_names))
        or any(statement.module.full_name(dotted(each)) != ("abc", "ABCMeta") for each in metaclasses)
    )
