"""Which edits to a user's source can bear on a method, and so must make its runs stale."""

import importlib
import sys

import pytest

import mosformer
from mosformer.own_code import changed_modules, own_code_digests, source_files
from tests.support import documented

METHOD = """
import torch
from torch import nn

import mosformer
import helpers
from parts import Block

SCALE = 2

class Settings(mosformer.NetworkSettings):
    width: int = 32
    depth: int = 2

class Recipe(mosformer.StageSettings):
    epochs: int = 20
    spare: int = 1

class Network(mosformer.Model):
    def __init__(self, description):
        super().__init__(description)
        own = self.settings
        self.block = Block(own)
        self.head = nn.Linear(own.width, SCALE)

    def forward(self, windows):
        return self.head(helpers.flat(windows))

class Training(mosformer.WindowTask):
    def optimiser(self):
        return torch.optim.SGD(self.model.parameters(), 0.1)

class Mine(mosformer.Method):
    model_settings, training_settings = Settings, Recipe
    network, task = Network, Training
"""
FILES = {
    "mine.py": METHOD,
    "helpers.py": "def flat(x):\n    return x.flatten(1)\n\ndef other():\n    return 1\n",
    "parts/__init__.py": "from .blocks import *\n",
    "parts/blocks.py": "class Block:\n    def __init__(self, cfg):\n        self.count = cfg.depth\n",
    "heads/small.py": "def build():\n    return 1\n",
    "wave.py": "def length():\n    return 1\n",
    "calm.py": "def helper():\n    return 1\n",
    "patching.py": "import torch\ntorch.set_default_dtype(torch.float64)\n",
}
SECOND_METHOD = """
import math
import einops
from calm import helper
from dataclasses import dataclass
from torch.nn import functional

HEADS = 4

@dataclass
class Sizes:
    heads: int = HEADS

class Wider(Settings):
    heads: int = HEADS

class Attention(Network):
    @torch.no_grad()
    def forward(self, windows):
        return einops.rearrange(functional.relu(windows) * math.pi * helper(), self.settings.model_dump())

class Second(Mine):
    model_settings, network = Wider, Attention

if __name__ == "__main__":
    print(Second())
"""
NEW_FIELD = ("mine.py", "    width: int = 32\n", "    width: int = 32\n    dropout: float = 0.1\n")


def added(text, file="mine.py"):
    return file, "", text


def in_network(line):
    return "mine.py", "        own = self.settings\n", f"        own = self.settings\n        {line}\n"


@pytest.fixture
def changes(tmp_path, monkeypatch):
    """Gives the modules that some edits change. The edits in `before` are made first, and do not count."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "helpers", raising=False)

    def apply(edits):
        for name, old, new in edits:
            text = (tmp_path / name).read_text()
            assert old in text
            (tmp_path / name).write_text(text.replace(old, new) if old else f"{text}\n{new}\n")
        return own_code_digests(["mine:Mine"])

    def find(*edits, before=()):
        for name, text in FILES.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        importlib.invalidate_caches()
        return changed_modules(apply(before), apply(edits))

    return find


HARMLESS = {
    "second method": added(SECOND_METHOD),
    "comment and docstring": ("mine.py", "(mosformer.Model):\n", '(mosformer.Model):  # Hm.\n    """A net."""\n'),
    "one more name in an import": ("mine.py", "import nn", "import nn, optim"),
    "new field": NEW_FIELD,
    "new field with a type": ("mine.py", "class Recipe", "    kind: Literal['a', 'b'] = 'a'\n\nclass Recipe"),
    "default of an unread field": ("mine.py", "spare: int = 1", "spare: float = 0.5"),
    "unread field removed": ("mine.py", "    spare: int = 1\n", ""),
    "unused function of a helper": ("helpers.py", "return 1", "return 2"),
    "new class in a package": added("class Other:\n    pass", "parts/blocks.py"),
}


@pytest.mark.parametrize("edit", HARMLESS.values(), ids=HARMLESS)
def test_what_a_method_cannot_reach_changes_nothing(changes, edit):
    assert changes(edit) == []


TELLING = {
    "its network": (("mine.py", "nn.Linear", "nn.Bilinear"), "mine"),
    "a constant": (("mine.py", "SCALE = 2", "SCALE = 3"), "mine"),
    "a constant set again": (added("SCALE = 3"), "mine"),
    "a field that it reads": (("mine.py", "= 32", "= 64"), "mine"),
    "a field that a part reads": (("mine.py", "depth: int = 2", "depth: int = 3"), "mine"),
    "a field that the loop reads": (("mine.py", "= 20", "= 30"), "mine"),
    "a new field that the loop reads": (("mine.py", "spare: int", "batch_size: int"), "mine"),
    "a field without a default": (("mine.py", "spare: int = 1", "spare: int"), "mine"),
    "a helper": (("helpers.py", "flatten(1)", "flatten(2)"), "helpers"),
    "a part behind a star": (("parts/blocks.py", "cfg.depth", "cfg.depth + 1"), "parts.blocks"),
    "where a name comes from": (("mine.py", "from torch import nn", "from torch.ao import nn"), "mine"),
    "a built-in name taken over": (added("def super():\n    pass"), "mine"),
    "a patch": (added("Network.forward = None"), "mine"),
    "a patch within a class": (added("class Other:\n    Network.window_frames = 2"), "mine"),
    "a call": (added("torch.manual_seed(1)"), "mine"),
    "a call for a value": (added("OLD = torch.set_default_dtype(torch.float64)"), "mine"),
    "a call for a default": (added("def other(x=torch.seed()):\n    pass"), "mine"),
    "a decorator": (added("@helpers.other\nclass Other:\n    pass"), "mine"),
    "a library's base class": (added("import einops\nclass Other(einops.Base):\n    pass"), "mine"),
    "a library that is only imported": (added("import einops"), "mine"),
    "a module with side effects": (added("import patching"), "mine"),
    "a side effect in a helper": (added("print()", "helpers.py"), "helpers"),
}


@pytest.mark.parametrize(("edit", "module"), TELLING.values(), ids=TELLING)
def test_what_can_bear_on_it_is_named(changes, edit, module):
    assert module in changes(edit)


@pytest.mark.parametrize(
    "line",
    [
        "globals()[own.name]()",
        "eval(own.name)",
        "getattr(helpers, own.name)",
        "helpers.__dict__[own.name]()",
        "import sys; sys.modules[__name__]",
        "Network.__subclasses__()",
        "import importlib; importlib.import_module(own.name)",
        "resolve('helpers:other')",
    ],
)
def test_code_that_is_looked_up_by_name_counts(changes, line):
    assert "helpers" in changes(("helpers.py", "return 1", "return 2"), before=[in_network(line)])


@pytest.mark.parametrize(
    "line",
    [
        "import importlib; importlib.import_module(f'heads.{own.name}')",
        "__import__('heads.' + own.name)",
        "from importlib import import_module; import_module(own.name or 'heads.small')",
        "import heads.small; getattr(heads, own.name)",
    ],
)
def test_a_module_that_is_chosen_by_name_counts(changes, line):
    assert changes(("heads/small.py", "return 1", "return 2"), before=[in_network(line)]) == ["heads.small"]


def test_a_module_with_the_name_of_one_of_pythons_counts(changes, monkeypatch):
    monkeypatch.delitem(sys.modules, "wave", raising=False)
    assert changes(("wave.py", "return 1", "return 2"), before=[in_network("import wave; wave.length()")]) == ["wave"]


def test_a_class_that_a_metaclass_may_register_counts(changes):
    registered = added("class Head(metaclass=helpers.other):\n    pass\nclass Small(Head):\n    size = 1")
    assert changes(("mine.py", "size = 1", "size = 2"), before=[registered]) == ["mine"]


def test_the_order_of_imports_counts_between_modules_with_side_effects(changes):
    swap = "mine.py", "import calm\nimport patching", "import patching\nimport calm"
    assert changes(swap, before=[added(swap[1])]) == []
    assert changes(swap, before=[added(swap[1]), added("print()", "calm.py")]) == ["mine"]


@pytest.mark.parametrize(
    "before",
    [
        in_network("nn.GRU(**own.model_dump())"),
        in_network("nn.GRU(**dict(own))"),
        in_network("getattr(own, own.name)"),
        in_network("[value for _, value in self.settings]"),
        in_network("import transformers; transformers.Bert(config=own)"),
        in_network("import transformers; transformers.Bert(description)"),
        in_network("everything = [own]"),
        in_network("own.dropout"),
        in_network("from mosformer.methods.tecno.network import TeCNO; TeCNO"),
        ("parts/blocks.py", "cfg.depth", "repr(cfg)"),
        ("parts/blocks.py", "self, cfg):", "self, cfg, /, first=0, second=0):\n        print(cfg)"),
        ("mine.py", "class Network(mosformer.Model)", "import kit\nclass Network(kit.Model)"),
        added("    def earlier_stage(self, last, has_features):\n        return mosformer.Stage('x', last.model, {})"),
    ],
    ids=lambda edit: edit[2].split("\n")[-2:][0].strip()[:40],
)
def test_a_new_field_counts_where_it_might_be_read(changes, before):
    assert changes(NEW_FIELD, before=[before]) == ["mine"]


def test_a_function_that_exports_its_own_name_does_not_lead_in_circles(changes):
    before = [added("from .blocks import Block as blocks", "parts/__init__.py"), in_network("import parts.blocks")]
    assert "parts.blocks" in changes(TELLING["a part behind a star"][0], before=[*before, in_network("parts.blocks.x")])


@pytest.mark.parametrize(("index", "name"), [(0, "Lstm"), (1, "Linear"), (2, "WithTools")])
def test_each_method_of_the_manual_can_take_a_second_one_and_a_setting_for_it(tmp_path, monkeypatch, index, name):
    monkeypatch.syspath_prepend(tmp_path)
    text, recipe = documented("own-method.md", "python")[index], "(mosformer.StageSettings):"
    (tmp_path / "manual.py").write_text(text)
    before = own_code_digests([f"manual:{name}"])
    second = "class Slow(Training):\n    def rate(self):\n        return self.settings.decay\n"
    second += f"class Second({name}):\n    task = Slow"
    (tmp_path / "manual.py").write_text(text.replace(recipe, f"{recipe}\n    decay: float = 0.1\n") + second)
    assert own_code_digests([f"manual:{name}"]) == before
    with_decay = own_code_digests(["manual:Second"])
    (tmp_path / "manual.py").write_text(text.replace(recipe, f"{recipe}\n    decay: float = 0.2\n") + second)
    assert changed_modules(with_decay, own_code_digests(["manual:Second"])) == ["manual"]


def test_imports_are_followed_in_every_form_without_running_them(tmp_path, monkeypatch):
    files = {
        "start.py": "import os, numpy, mosformer, absent\nimport spaced.inner.deep\n"
        "def later():\n    from kit import tool, VALUE\n    importlib.import_module('by_name')",
        "spaced/inner/deep.py": "import start",
        "kit/__init__.py": "raise SystemExit",
        "kit/tool.py": "from .parts.screw import *",
        "kit/parts/__init__.py": "",
        "kit/parts/screw.py": "from .. import glue",
        "kit/glue.py": "",
        "kit/unused.py": "",
        "by_name.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert set(source_files(["start"]).values()) == {tmp_path / name for name in files if name != "kit/unused.py"}
    (tmp_path / "kit/glue.py").write_text("def (")
    with pytest.raises(mosformer.InputError, match=r"glue\.py, line 1"):
        own_code_digests(["start:later"])
