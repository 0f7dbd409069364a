"""Results versions. Raise one by hand when its stage comes to give other results; the golden tests tell when.

Each method has one too, in its class. Source text decides nothing, so code can move and messages can be reworded.
"""

from functools import cache
from hashlib import sha256
from pathlib import Path

FRAMES_VERSION = 1  # the frames that are taken from a video
JOINING_VERSION = 2  # how an operation's parts follow one another
FEATURES_VERSION = 1  # what a frozen encoder makes of frames, and how files of features are read
LABELS_VERSION = 3  # how label and prediction files are read
SYNTHESIS_VERSION = 1
SKIMMING_VERSION = 1  # which seconds of a recording an offline model is shown
CASES_VERSION = 1  # Table 3's

# Each store of frames records this. Unlike FRAMES_VERSION it replaces no store, since most videos give the same frames
# as before: `mosformer check` finds those that do not. Stores that record none are of version 1.
DECODING_VERSION = 2


@cache
def report_code_digest() -> str:
    """Scores, tables and figures take seconds, so any change to their code simply makes them again."""
    files = sorted(path for part in ("evaluation", "report") for path in Path(__file__).with_name(part).rglob("*.*"))
    return sha256(b"".join(path.read_bytes() for path in files if path.suffix != ".pyc")).hexdigest()
