"""What the outputs that follow from finished models are made from. Planning and the jobs must agree on it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from mosformer.config.labels import PredictionFormat
from mosformer.datasets.source_files import SourceFile, files_digest
from mosformer.formats.label_tables import of_splits
from mosformer.formats.origins import Origin
from mosformer.versions import LABELS_VERSION


def features_origin(source: str | None, weights: str | None) -> Origin:
    """Describe what features are made from: the digests of a video's store and of the weights, where known."""
    return {name: digest for name, digest in {"source": source, "weights": weights}.items() if digest}


def predictions_origin(checksum: str, hashes: Mapping[str, str]) -> Origin:
    """Describe what predictions are made from. Held-out labels count, as they set each timeline and M* reads them."""
    return {"model": checksum, **of_splits(hashes, ["val", "test"])}


def cases_origin(checksums: Iterable[str], hashes: Mapping[int, Mapping[str, str]]) -> Origin:
    """Describe what the cases are made from: the models of all runs, and the hashes of each fold."""
    of_folds = {f"fold {fold} {name}": digest for fold, named in hashes.items() for name, digest in named.items()}
    return {f"model {index}": checksum for index, checksum in enumerate(checksums)} | of_folds


def other_predictions_origin(folder: Path, layout: PredictionFormat, hashes: Mapping[str, str]) -> Origin:
    files = [SourceFile(path) for path in sorted(folder.glob("[!.]*")) if path.is_file()]
    return {
        "files": files_digest(files),
        "test labels": hashes.get("test labels"),
        "version": LABELS_VERSION,
        "fps": layout.fps,
        "column": layout.column,
    }
