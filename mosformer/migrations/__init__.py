"""What it takes to carry on with a project folder of an earlier release. tests/golden holds one of each.

Release 9fd33ab judged results by digests of its own source, and kept no origin records. Release fdc567f had results
versions and origin records. Settings that a stored file lacks come from `config/baseline.yaml`.
"""

from pathlib import Path
from typing import Any

from mosformer.config.method import DEFAULT_METHOD
from mosformer.config.section import fingerprint
from mosformer.datasets.source_files import SourceFile
from mosformer.formats.origins import Origin
from mosformer.formats.stores import Store
from mosformer.versions import DECODING_VERSION

# The digests of release 9fd33ab's source, which stand for results version 1.
RELEASED_FRAMES_CODE = "6e1f2b8e81"
_RELEASED_RUN_CODE = "0e2faad07a"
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
    """Return what a results version adds to a folder's key. Version 1 adds those digests, so its folders stay."""
    return _RELEASED_DIGESTS[stage] if version == 1 else version


def with_results_versions(record: dict[str, Any]) -> dict[str, Any]:
    """Give a run's record the versions that its digests stand for. A run of any other source has none, and is stale."""
    if "versions" in record:
        return record
    ours = {name: digest for name, digest in record["code"].items() if name.startswith("mosformer/")}
    version = 1 if fingerprint(ours) == _RELEASED_RUN_CODE else None
    own = {name: digest for name, digest in record["code"].items() if name not in ours}
    return {**record, "versions": dict.fromkeys((DEFAULT_METHOD, "frames", "features"), version), "code": own}


def origin_in_header(store: Store) -> Origin:
    """Return what a store without an origin record says of itself."""
    is_released = store.details.get("code") == RELEASED_FRAMES_CODE
    return {
        "extent": store.details.get("extent"),
        "version": 1 if is_released else store.details.get("results_version"),
    }


def has_earlier_decoding(store: Store) -> bool:
    """Tell whether a store may hold other frames than its video gives now. `migrations.frames` finds out."""
    return bool(store.details.get("decoding_version", 1) < DECODING_VERSION)


def gained_seconds_at_joins(recorded: Origin, file: SourceFile) -> bool:
    """Tell whether release fdc567f decoded each piece of a split stream by itself. Its records lack `joining`."""
    if "joining" in recorded or len(file.parts) < 2:
        return False
    from mosformer.datasets.video.parts import has_split_stream  # Planning seldom needs PyAV.

    return has_split_stream(file)


def was_made_from_images(recorded: Origin, file: SourceFile, expected_name: str, folders: list[SourceFile]) -> bool:
    """Tell whether a folder of images was taken because the letter case of its extension hid the video."""
    if file.images or file.parts or file.name == Path(expected_name).name:
        return False
    return any(len(folder.images) == recorded.get("extent") for folder in folders)
