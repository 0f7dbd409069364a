"""A study's folder, and the SQLite file in it that holds all that people have entered."""

import json
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mosformer.errors import InputError, NewerFormatError

_APPLICATION = int.from_bytes(b"MoSF")
_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value JSON TEXT NOT NULL);
CREATE TABLE phases (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, position INTEGER NOT NULL);
CREATE TABLE operations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    study_id TEXT NOT NULL UNIQUE COLLATE NOCASE,
    name TEXT NOT NULL,
    recording TEXT NOT NULL UNIQUE,
    parts JSON TEXT NOT NULL,
    seconds INTEGER NOT NULL DEFAULT 0,
    flags JSON TEXT NOT NULL DEFAULT '[]',
    problem TEXT NOT NULL DEFAULT '',
    excluded TEXT NOT NULL DEFAULT '',
    note TEXT NOT NULL DEFAULT '',
    covers JSON TEXT NOT NULL DEFAULT '[]',
    groups JSON TEXT NOT NULL DEFAULT '{}'
);
CREATE TABLE revisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    operation INTEGER NOT NULL REFERENCES operations,
    track TEXT NOT NULL,
    clash TEXT NOT NULL,
    model INTEGER,
    is_done INTEGER NOT NULL,
    reviewer TEXT NOT NULL,
    time TEXT NOT NULL,
    action TEXT NOT NULL,
    segments JSON TEXT
);
CREATE INDEX revisions_by_track ON revisions (clash, operation, track, id);
CREATE TABLE remarks (
    operation INTEGER NOT NULL REFERENCES operations ON DELETE CASCADE,
    reviewer TEXT NOT NULL,
    time TEXT NOT NULL,
    action TEXT NOT NULL
);
CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    made TEXT NOT NULL,
    checksum TEXT NOT NULL,
    learnt_from TEXT NOT NULL,
    phases JSON TEXT NOT NULL,
    card JSON TEXT NOT NULL
);
CREATE TABLE predictions (
    operation INTEGER PRIMARY KEY REFERENCES operations ON DELETE CASCADE,
    model INTEGER NOT NULL REFERENCES models,
    confidence REAL NOT NULL,
    flags JSON TEXT NOT NULL,
    segments JSON TEXT NOT NULL,
    confidences BLOB NOT NULL
);
CREATE TABLE exports (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    made TEXT NOT NULL,
    folder TEXT NOT NULL,
    summary TEXT NOT NULL
);
"""
# Each leads to the next version. An operation that is taken out stays, with the number of its turn.
_UPGRADES = ["ALTER TABLE operations ADD COLUMN taken_out INTEGER NOT NULL DEFAULT 0"]
VERSION = 1 + len(_UPGRADES)
sqlite3.register_converter("JSON", json.loads)
sqlite3.register_adapter(list, json.dumps)
sqlite3.register_adapter(dict, json.dumps)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Database(sqlite3.Connection):
    def insert(self, table: str, **row: object) -> int:
        columns, marks = ", ".join(row), ", ".join("?" * len(row))
        return self.execute(f"INSERT INTO {table} ({columns}) VALUES ({marks})", [*row.values()]).lastrowid or 0

    def update(self, table: str, id: int, **cells: object) -> None:
        columns = ", ".join(f"{column} = ?" for column in cells)
        self.execute(f"UPDATE {table} SET {columns} WHERE id = ?", [*cells.values(), id])

    def setting(self, name: str, default: Any = None) -> Any:
        row = self.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
        return row["value"] if row else default

    def set_setting(self, name: str, value: object) -> None:
        self.execute("REPLACE INTO settings VALUES (?, ?)", [name, json.dumps(value)])


class StudyFolder:
    """All of a study but its recordings lies in here, so a copy of this folder is a backup."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.file = self.path / "study.sqlite"
        self.models, self.exports = self.path / "models", self.path / "exports"
        self.training, self.cache = self.path / "training", self.path / "cache"  # which can be made again

    def prepare(self) -> None:
        """Begin a new study, or make sure that this release can go on with the one that is there."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with self.writing() as db:
                if not db.execute("SELECT * FROM sqlite_master").fetchone():
                    for statement in _SCHEMA.split(";"):
                        db.execute(statement)
                    db.set_setting("id", secrets.token_hex(8))
                    db.execute(f"PRAGMA application_id = {_APPLICATION}")
                    db.execute("PRAGMA user_version = 1")
                application, version = (
                    db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
                )
                if application == _APPLICATION and version < VERSION:
                    for statement in [*_UPGRADES[version - 1 :], f"PRAGMA user_version = {VERSION}"]:
                        db.execute(statement)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.file}: cannot be opened: {error}") from None
        if application != _APPLICATION:
            raise InputError(f"{self.file}: is not the database of a study")
        if version > VERSION:
            raise NewerFormatError(
                f"{self.file}: has version {version}, but this release reads up to {VERSION}; upgrade mosformer"
            )

    @contextmanager
    def reading(self) -> Iterator[Database]:
        with closing(self._connect()) as db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """When the block ends, all of it is on the disk, or none of it."""
        with closing(self._connect()) as db:
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.commit()

    def _connect(self) -> Database:
        # With SQLite's usual journal, unlike with its write-ahead log, the one file holds all that was committed.
        db = sqlite3.connect(self.file, 60, sqlite3.PARSE_DECLTYPES, isolation_level=None, factory=Database)
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA synchronous = EXTRA")
        return db

    def stored_path(self, path: Path) -> str:
        """A recording within this folder is found again when the folder is moved."""
        return str(path.relative_to(self.path) if path.is_relative_to(self.path) else path)
