"""Finding the fields of a user's settings that nothing reads.

A field counts as read if its name appears anywhere else in the reached code. All of them count as read as soon as the
settings go anywhere as a whole, such as into `model_dump`, a loop or a library, since any might be read there.
"""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from mosformer.config.method import NetworkSettings, StageSettings
from mosformer.own_code.modules import FUNCTIONS, Fields, Statement, dotted, field_name
from mosformer.own_code.reach import Reach

_BASES = {("mosformer", base.__name__) for base in (NetworkSettings, StageSettings)}
_READ_BY_US = {*NetworkSettings.model_fields, *StageSettings.model_fields}
_OF_THE_WHOLE = {*dir(NetworkSettings), *dir(StageSettings), "__dict__"}  # such as `model_dump`
_HOLDERS = {"settings", "description"}
_LEAD_TO_SETTINGS = {"model", "training", "earlier", "first_stage"}  # from a stage or a description
_OUR_INNER_MODULES = re.compile(r"mosformer\.(config|methods)\b")  # whose classes read fields of their own choice


def unread_settings(reach: Reach) -> Fields:
    statements = [statement for reached in reach.by_module().values() for statement in reached]
    classes = _settings_classes(statements)
    if not classes or reach.takes_all or any(_hides_reading(each, classes, reach) for each in statements):
        return frozenset()
    if _Flow(statements).lets_settings_escape():
        return frozenset()
    nodes = [node for statement in statements for node in statement.nodes]
    read = _READ_BY_US | {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    read |= {word for statement in statements for word in statement.quoted_words}
    unread = set()
    for statement, node in classes.items():
        # In its own class, the default of another field can read it by its bare name.
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        in_defaults = {each.id for each in names if isinstance(each.ctx, ast.Load)}
        fields = {field_name(each) for each in node.body} - {""} - read - in_defaults
        unread |= {(statement.module.name, node.name, field) for field in fields}
    return frozenset(unread)


def _settings_classes(statements: Sequence[Statement]) -> dict[Statement, ast.ClassDef]:
    """Find the classes that derive from our settings alone, directly or through another in the same module."""
    bases, found = set(_BASES), {}
    for statement in statements:
        if isinstance(node := statement.node, ast.ClassDef) and statement.bases and bases.issuperset(statement.bases):
            bases.add(statement.module.full_name((node.name,)))  # type: ignore[arg-type]
            found[statement] = node
    return found


def _hides_reading(statement: Statement, classes: dict[Statement, ast.ClassDef], reach: Reach) -> bool:
    """Tell whether it reads settings in a way that `_Flow` does not follow."""
    names, nodes = {node.name for node in classes.values()}, statement.nodes
    # Settings that are made by hand, or are a field of others, can go by any name.
    made = [node.func for node in nodes if isinstance(node, ast.Call)]
    nested = [node.annotation for node in nodes if isinstance(node, ast.AnnAssign) and statement in classes]
    return (
        any(map(reach.is_unfamiliar, statement.bases))
        or any(map(_OUR_INNER_MODULES.match, statement.full_names))
        or any(names.intersection(re.findall(r"\w+", ast.unparse(node))) for node in (*made, *nested))
        or (statement in classes and any(isinstance(node, (*FUNCTIONS, ast.Lambda)) for node in nodes))
        or "__dict__" in statement.words
        or not _HOLDERS.isdisjoint(statement.strings)
    )


class _Flow:
    """Where the settings go in some code. Variables, parameters and attributes are told apart by their names alone."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.nodes = [node for statement in statements for node in statement.nodes]
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.classes = [node for node in self.nodes if isinstance(node, ast.ClassDef)]
        # We call these with a description, a stage or a model.
        called = [*self._functions_of(("Model", "Task"), "__init__"), *self._functions_of(("Method",))]
        self.holders = _HOLDERS | {parameter.arg for function in called for parameter in function.args.args[1:2]}

    def lets_settings_escape(self) -> bool:
        while True:
            uses = [self._new_holders(node) for node in self.nodes if self._holds_settings(node)]
            if None in uses:
                return True
            if not (new := {name for names in uses for name in names or ()} - self.holders):
                return False
            self.holders |= new

    def _holds_settings(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name, ctx=ast.Load()):
                return name in self.holders
            case ast.Attribute(value=value, attr=name, ctx=ast.Load()):
                return name in self.holders or (name in _LEAD_TO_SETTINGS and self._holds_settings(value))
        return False

    def _new_holders(self, node: ast.AST) -> Collection[str] | None:
        """Return the names that this use gives the settings, or None if they go where they cannot be followed."""
        parent = self.parents[node]
        match parent, self.parents.get(parent):
            case ast.Attribute(attr=name), _:
                return None if name in _OF_THE_WHOLE else ()
            case ast.Assign(targets=[target]), _:
                return dotted(target)[-1:] or None
            case ast.Tuple(elts=values), ast.Assign(targets=[ast.Tuple(elts=targets)]) if len(values) == len(targets):
                return dotted(targets[values.index(node)])[-1:] or None  # type: ignore[arg-type]
            case ast.keyword(arg=str(name)), ast.Call() as call:
                return [name] if self._parameters(call) else None
            case ast.Call(func=function, args=arguments) as call, _ if node is not function:
                position, signatures = arguments.index(node), self._parameters(call)  # type: ignore[arg-type]
                is_plain = not any(isinstance(each, ast.Starred) for each in arguments)
                if is_plain and signatures and all(position < len(names) for names in signatures):
                    return [names[position] for names in signatures]
        return None

    def _parameters(self, call: ast.Call) -> list[list[str]]:
        """Return the parameters of each function of the user's that a call may go to. There may be none."""
        if ast.unparse(call.func) == "super().__init__":
            owner: ast.AST = call
            while not isinstance(owner, ast.ClassDef):
                owner = self.parents[owner]
            names = [ast.unparse(base) for base in owner.bases]
            if [name.rpartition(".")[2] for name in names] == ["Model"]:
                return [["description"]]
        else:
            names = [ast.unparse(call.func)]
        functions = [node for node in self.nodes if isinstance(node, FUNCTIONS) and not node.args.kwarg]
        found = []
        for function in functions:
            parameters = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
            parent = self.parents.get(function)
            if parent is None and function.name in names:
                found.append(parameters)
            elif isinstance(parent, ast.ClassDef) and parent.name in names and function.name == "__init__":
                found.append(parameters[1:])
        return found

    def _functions_of(self, endings: tuple[str, ...], name: str = "") -> Iterator[ast.FunctionDef]:
        """Yield the functions, or those of this name, in the classes that descend from one with such an ending."""
        for node in [*self.classes, *self.classes]:  # twice, since a base may be in a module that comes later
            if any(ast.unparse(base).endswith(endings) for base in node.bases):
                endings += (node.name,)
                yield from (each for each in node.body if isinstance(each, ast.FunctionDef) and name in ("", each.name))
