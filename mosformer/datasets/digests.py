"""Digests of a dataset's files, by content and never by date. An archive's index gives them for nothing."""

import hashlib
import zlib
from collections.abc import Iterable

from mosformer.config.dataset import Dataset
from mosformer.config.section import fingerprint
from mosformer.datasets.source_files import SourceFile
from mosformer.formats.origins import Origin
from mosformer.formats.stores import Store
from mosformer.versions import DECODING_VERSION, FEATURES_VERSION, FRAMES_VERSION, JOINING_VERSION

_BLOCK_BYTES = 2**20


def whole_digest(file: SourceFile) -> Origin:
    """Of every byte, and the same whether the file is in an archive or not."""
    if file.member:
        return {"extent": file.extent, "crc32": file.member_crc}
    crc = 0
    with file.open() as stream:
        while block := stream.read(_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
    return {"extent": file.extent, "crc32": crc}


def footage_digest(footage: SourceFile) -> Origin:
    """Of evenly spread pieces of a video or of its images, since hundreds of gigabytes cannot be read to plan a run."""
    return whole_digest(footage) if footage.member and not footage.parts else _sample_digest(footage)


def recording_id(recording: SourceFile) -> str:
    """It stays the same wherever the recording is, and whatever it is called."""
    parts = recording.parts or [recording]
    return hashlib.sha256("".join(str(_sample_digest(part)) for part in parts).encode()).hexdigest()[:24]


def _sample_digest(footage: SourceFile) -> Origin:
    if footage.parts:
        return {"extent": footage.extent, "sample": fingerprint([footage_digest(part) for part in footage.parts])}
    return {"extent": footage.extent, "sample": footage.sample_sha256()}


def files_digest(files: Iterable[SourceFile]) -> str:
    return fingerprint([(file.name, whole_digest(file)) for file in dict.fromkeys(files)])


def input_origin(file: SourceFile, dataset: Dataset) -> Origin:
    """What the store of one of the dataset's videos is made from."""
    if dataset.features_file:
        return {**whole_digest(file), "version": FEATURES_VERSION}
    return {**footage_digest(file), "version": FRAMES_VERSION, **({"joining": JOINING_VERSION} if file.parts else {})}


def origin_to_record(file: SourceFile, dataset: Dataset) -> Origin:
    """With both kinds of digest, so that footage can be compared after it has moved into an archive, or out of one."""
    origin = input_origin(file, dataset)
    if dataset.features_file or file.parts:
        return origin
    if file.member:
        return origin | _sample_digest(file)
    return origin if file.images else origin | whole_digest(file)


def has_earlier_decoding(store: Store) -> bool:
    return bool(store.details.get("decoding_version", 1) < DECODING_VERSION)
