"""Results versions. Raise one by hand when its stage comes to give other results; the golden tests tell when.

Each method has one too, in its class. Source text decides nothing, so code can move and messages can be reworded.
"""

FRAMES_VERSION = 1  # the frames that are taken from a video
JOINING_VERSION = 2  # how an operation's parts follow one another
FEATURES_VERSION = 1  # what a frozen encoder makes of frames, and how files of features are read
LABELS_VERSION = 3  # how label and prediction files are read
SYNTHESIS_VERSION = 1
CASES_VERSION = 1  # Table 3's

# Each store of frames records this. Unlike FRAMES_VERSION it replaces no store, since most videos give the same frames
# as before: `mosformer check` finds those that do not. Stores that record none are of version 1.
DECODING_VERSION = 2

# Release 9fd33ab judged results by digests of its source, and wrote them into its files. These stand for version 1.
RELEASED_FRAMES_CODE = "6e1f2b8e81"
RELEASED_RUN_CODE = "0e2faad07a"
_RELEASED_DIGESTS = {
    "synthesis": {
        "mosformer/data/synthetic/__init__.py": "da5c69840047",
        "mosformer/data/synthetic/layouts.py": "3d27e0413040",
        "mosformer/data/synthetic/operations.py": "2aa7f9cad2e1",
    },
    "features": {
        "mosformer/data/clips.py": "0effb4f3d02a",
        "mosformer/model/encoder.py": "9928a50c3c5d",
        "mosformer/model/pretrained.py": "4575286914fa",
    },
    "cases": {
        "mosformer/evaluation/cases.py": "dc2540ac126f",
        "mosformer/evaluation/counterfactuals.py": "5c62ccb45dca",
    },
}


def in_folder_name(stage: str, version: int) -> object:
    """What a results version adds to a folder's key. Version 1 adds what that release did, so its folders stay."""
    return _RELEASED_DIGESTS[stage] if version == 1 else version
