"""Reading other people's checkpoints, and finding in them the weights of one network.

A file may hold more: a teacher and a student, two towers, heads and decoders. A network is recognised by the names of
its tensors, so no list of prefixes is needed.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mosformer.errors import InputError, list_some
from mosformer.formats.model_file import is_safetensors
from mosformer.formats.tensors import Weights, read_pytorch_file, read_safetensors
from mosformer.layers.tensor_names import translate

log = logging.getLogger(__name__)

_WRAPPERS = ("model", "module", "model_state", "model_state_dict", "state_dict")

# What may lie among a network's own tensors and be left. Any other would mean that it is another network.
NOT_OF_A_BACKBONE = re.compile(
    r"(\w+_)?(heads?|classifier|decoder|pooler|pre_logits|proj|projector|projection|predictor|prototypes|embedder)"
    r"\d*(_\w+)?(\.|$)"
    r"|(fc|fc_phase|fc_tool|neck|loss|criterion|optimizer)\."
    r"|(backbone_)?text(_\w+)?\."
    r"|(embeddings\.)?(mask_token|masked_embed)$"
    r"|(logit_scale|logit_bias|center|queue|queue_ptr)$"
    r"|.*\.(relative_position_index|attn_mask)$"  # Swin's, which timm computes
)
_TRAINING_STATE = {"loss", "criterion", "optimizer"}  # VISSL keeps a second copy of the network with its loss


def read_checkpoint(path: Path) -> Weights:
    """Read the tensors of a file that holds one network, without their wrappers. No code in the file is run."""
    _, content = _unwrap(_read(path))
    if not isinstance(content, Mapping) or not all(map(torch.is_tensor, content.values())):
        raise InputError(f"{path}: holds no weights, neither at the top nor under {', '.join(_WRAPPERS)}")
    return {without_wrappers(str(name)): tensor for name, tensor in content.items()}


def without_wrappers(name: str) -> str:
    return re.sub(r"^(module\.|model\.)+", "", name)


def _read(path: Path) -> Any:
    return read_safetensors(path)[0] if is_safetensors(path) else read_pytorch_file(path, path)


def _unwrap(content: Any) -> tuple[str, Any]:
    """Return the start of the names under which training scripts usually keep their model, and what lies there."""
    prefix = ""
    for wrapper in _WRAPPERS:
        if isinstance(content, Mapping) and isinstance(content.get(wrapper), Mapping):
            prefix, content = f"{prefix}{wrapper}.", content[wrapper]
    return prefix, content


def _named_tensors(content: Mapping[Any, Any], prefix: str, outer: tuple[int, ...]) -> Iterator[tuple[str, Tensor]]:
    """Yield all tensors by name. `outer` has the ids of the enclosing dictionaries, as a pickle may hold itself."""
    if id(content) in outer:
        return
    for key, value in content.items():
        if torch.is_tensor(value):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping):
            yield from _named_tensors(value, f"{prefix}{key}.", (*outer, id(content)))


def numbered_phases(count: int) -> list[str]:
    """Name phases P1, P2 and so on, since a checkpoint does not name them."""
    return [f"P{index + 1}" for index in range(count)]


def require_fit(
    expected: Mapping[str, Tensor], weights: Mapping[str, Tensor], origin: object, advice: str = ""
) -> None:
    """Refuse weights that are not exactly those `expected`, in name and shape."""
    faults = {
        "lacks": [name for name in expected if name not in weights],
        "has no place for": [name for name in weights if name not in expected],
        "has the wrong shape for": [
            f"{name} ({list(weights[name].shape)}, not {list(tensor.shape)})"
            for name, tensor in expected.items()
            if name in weights and weights[name].shape != tensor.shape
        ],
    }
    if found := [f"{fault} {list_some(names, most=3)}" for fault, names in faults.items() if names]:
        raise InputError(f"{origin}: does not fit the model: it {'; '.join(found)}{f'. {advice}' if advice else ''}")


class Part(NamedTuple):
    """This names the part of a checkpoint that the user asks for."""

    name: str | None = None
    setting: str = "training.initial_weights_part"  # for messages


DEFAULT_PART = Part()


@dataclass(frozen=True)
class FoundNetwork:
    prefix: str
    weights: Weights  # under the names expected, as far as they could be translated
    left: list[str]  # the names in the file of all other tensors
    advice: str  # how to choose another, if the file holds any

    def report(self, path: Path) -> None:
        groups = defaultdict(list)
        for name in self.left:
            groups[_outermost_left(name, self.prefix)].append(name)
        left = [f"{start} ({len(names)} tensors)" if len(names) > 1 else names[0] for start, names in groups.items()]
        log.info(
            "%s: took %d tensors from %s; left %s%s",
            path,
            len(self.weights),
            _shown(self.prefix),
            list_some(left, most=20) or "nothing",
            f". {self.advice}" if self.advice else "",
        )


class _Candidate(NamedTuple):
    prefix: str
    matches: int  # how many of the names expected it has
    reads_pixels: bool  # whether the first convolution is among them, which a text tower lacks

    @property
    def keys(self) -> list[str]:
        return self.prefix.split(".")[:-1]


def find_network(
    path: Path, expected: Mapping[str, Tensor], part: Part, spare: re.Pattern[str] = NOT_OF_A_BACKBONE
) -> FoundNetwork:
    """Find the part of a checkpoint that is most like `expected`. Whether it fits is for the caller to check."""
    content = _read(path)
    tensors = dict(_named_tensors(content, "", ())) if isinstance(content, Mapping) else {}
    if not tensors:
        raise InputError(f"{path}: holds no weights")
    (wrapper, _), groups = _unwrap(content), _by_prefix(tensors)
    candidates = _candidates(groups, expected, spare)
    eligible = _named(candidates, part, path) if part.name else _taken_by_default(candidates, wrapper)
    networks = _whole_networks(eligible)
    if len(networks) > 1:
        raise InputError(f"{path}: holds several networks ({_listed(networks)}); choose one with `{part.setting}`")
    prefix = networks[0].prefix if networks else wrapper
    weights, spared = _sorted_out(groups.get(prefix, {}), expected, spare)
    outside = [name for name in tensors if not name.startswith(prefix)]
    others = [each for each in _whole_networks(candidates) if each.prefix != prefix]
    advice = f"Beside {_shown(prefix)}, `{part.setting}` can choose {_listed(others)}" if others else ""
    return FoundNetwork(prefix, weights, [*outside, *(prefix + name for name in spared)], advice)


def refuse_part(path: Path, part: Part) -> None:
    """Refuse a request for a part of one of our own model files, which have none."""
    if part.name:
        raise InputError(f"{path}: is a mosformer model file, which has no parts; set `{part.setting}` to null")


def _by_prefix(tensors: Weights) -> dict[str, Weights]:
    """Group the tensors under every prefix of their names that ends in a dot, and under the empty one."""
    groups: dict[str, Weights] = defaultdict(dict)
    for name, tensor in tensors.items():
        for end in [0, *(dot.end() for dot in re.finditer(r"\.", name))]:
            groups[name[:end]][name[end:]] = tensor
    return groups


def _sorted_out(group: Weights, expected: Mapping[str, Tensor], spare: re.Pattern[str]) -> tuple[Weights, list[str]]:
    """Return the network's tensors under our names, and the names of the spare ones."""
    kept, spared = {}, []
    for name, tensor in group.items():
        plain = name if name in expected else without_wrappers(name).replace("_orig_mod.", "")  # from torch.compile
        if plain not in expected and spare.match(plain):
            spared.append(name)
        else:
            kept[name if plain in kept else plain] = tensor
    return translate(kept, expected), spared


def _candidates(
    groups: Mapping[str, Weights], expected: Mapping[str, Tensor], spare: re.Pattern[str]
) -> list[_Candidate]:
    first_convolution = next((name for name, tensor in expected.items() if tensor.ndim == 4), None)
    found = []
    for prefix, group in groups.items():
        names = _sorted_out(group, expected, spare)[0].keys() & expected.keys()
        if names:
            found.append(_Candidate(prefix, len(names), first_convolution in names))
    return [each for each in found if not any(_is_better_view(other, each) for other in found)]


def _is_better_view(one: _Candidate, other: _Candidate) -> bool:
    """Compare two views of one network. That from inside `module.` is better, unless some of it lies outside."""
    outer, inner = sorted((one.prefix, other.prefix), key=len)
    if not inner.startswith(outer) or not re.fullmatch(r"((module|model|_orig_mod)\.)+", inner[len(outer) :]):
        return False
    return (one.matches, len(one.prefix)) > (other.matches, len(other.prefix))


def _whole_networks(candidates: list[_Candidate]) -> list[_Candidate]:
    """Leave out single blocks and text towers, which share some names with an image network."""
    most = max((each.matches for each in candidates), default=0)
    large = [each for each in candidates if each.matches > most / 2]
    return [each for each in large if each.reads_pixels] or large


def _named(candidates: list[_Candidate], part: Part, path: Path) -> list[_Candidate]:
    from_the_top = [each for each in candidates if each.prefix.startswith(f"{part.name}.")]
    if named := from_the_top or [each for each in candidates if f".{part.name}." in each.prefix]:
        return named
    networks = _whole_networks(candidates)
    found = f"it has one in {_listed(networks)}" if networks else "nor has it elsewhere"
    raise InputError(
        f"{path}: has no such network as the model's in {part.name!r}, which `{part.setting}` names; {found}"
    )


def _taken_by_default(candidates: list[_Candidate], wrapper: str) -> list[_Candidate]:
    """Prefer the file's plain model, and then its teacher. A teacher that does not fit never yields to its student."""
    trained = [each for each in candidates if _TRAINING_STATE.isdisjoint(each.keys)]
    wrapped = [each for each in _whole_networks(trained) if each.prefix.startswith(wrapper)]
    plain = [each for each in wrapped if _is_plain(each.prefix.removeprefix(wrapper))]
    teachers = [each for each in trained if "teacher" in re.split(r"[._]", each.prefix.lower())]
    return plain or teachers or wrapped or trained


def _is_plain(prefix: str) -> bool:
    return without_wrappers(prefix) in ("", "timesformer.", "vit.", "dinov2.")  # the last three are transformers'


def _outermost_left(name: str, taken: str) -> str:
    """Return the start of a name, up to the first key in which it differs from the prefix that was taken."""
    keys = name.split(".")
    for count in range(1, len(keys)):
        if not taken.startswith((start := ".".join(keys[:count])) + "."):
            return start
    return name


def _shown(prefix: str) -> str:
    return prefix.removesuffix(".") or "the top level"


def _listed(candidates: Iterable[_Candidate]) -> str:
    return list_some([_shown(each.prefix) for each in candidates])
