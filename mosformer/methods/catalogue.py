"""The dictionary of methods. Outside this package, methods are known only through it."""

import re

from mosformer.config.section import OWN_NAME
from mosformer.errors import InputError, suggest
from mosformer.methods.evidence import EvidenceMethod, HMMMethod, OfflineEvidenceMethod
from mosformer.methods.lovit import LoViTMethod, LoViTTrunk
from mosformer.methods.mosformer import MoSFormerMethod
from mosformer.methods.mtms_tcn import MTMSMethod, MTMSTrunk
from mosformer.methods.protocol import Method
from mosformer.methods.skit import SKiTMethod
from mosformer.methods.tecno import TeCNOMethod, TeCNOTrunk
from mosformer.methods.testra import TeSTraMethod
from mosformer.methods.tmrnet import TMRNetBank, TMRNetMethod
from mosformer.methods.trans_svnet import TransSVNetMethod, TransSVNetTCN, TransSVNetTrunk
from mosformer.methods.tuned import TUNED_ENCODER, TunedEncoderMethod
from mosformer.own_code import import_own

METHODS: dict[str, Method] = {
    "mosformer": MoSFormerMethod(),
    "tecno": TeCNOMethod(),
    "mtms_tcn": MTMSMethod(),
    "trans_svnet": TransSVNetMethod(),
    "tmrnet": TMRNetMethod(),
    "testra": TeSTraMethod(),
    "lovit": LoViTMethod(),
    "skit": SKiTMethod(),
    "hmm": HMMMethod(),
    "evidence": EvidenceMethod(),
    "evidence_offline": OfflineEvidenceMethod(),
    # Earlier stages, which can be rows too.
    TUNED_ENCODER: TunedEncoderMethod(),
    "tecno_trunk": TeCNOTrunk(),
    "mtms_tcn_trunk": MTMSTrunk(),
    "trans_svnet_trunk": TransSVNetTrunk(),
    "trans_svnet_tcn": TransSVNetTCN(),
    "tmrnet_bank": TMRNetBank(),
    "lovit_trunk": LoViTTrunk(),
}
# The methods whose live step `mosformer export` writes, beside the users' own.
EXPORTED = ("mosformer", "tecno", "hmm", "evidence", TUNED_ENCODER)


def find_method(name: str, origin: object = "method") -> Method:
    """Return a shipped method by its name, or the user's own by `module:name`."""
    if name in METHODS:
        return METHODS[name]
    if not re.fullmatch(OWN_NAME, name):
        raise InputError(f"{origin}: unknown method {name!r}; {suggest(name, METHODS)} (or `module:name`, for yours)")
    found = import_own(name, origin)
    # A model file names this class, so it must not be just any.
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise InputError(f"{origin}: {name} should be a subclass of `mosformer.Method`")
    if lacking := [part for part in ("network", "task") if getattr(found, part) is getattr(Method, part)]:
        raise InputError(f"{origin}: {name} has no `{lacking[0]}`")
    if isinstance(found.tracks, str):
        raise InputError(f"{origin}: the `tracks` of {name} should be a list, as in [{found.tracks!r}]")
    return found()
