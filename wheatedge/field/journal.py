"""The results so far, on disk: a run resumes from them, and memory does not grow with it."""

import json
import logging
import sqlite3
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import numpy as np

from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.field.capture import Capture
from wheatedge.field.photos import Photo, version_of
from wheatedge.field.result import Counted
from wheatedge.field.settings import Settings, how_to_match, parse_settings
from wheatedge.files import unused_old_name

JOURNAL_NAME = "unfinished.sqlite"
_ROW = np.dtype([("box", "<f4", 4), ("score", "<f4"), ("label", "<i8")])
_FIRST_FACTS = ("width", "height", "scale", "heads_per_m2", "capture")
"""Release 0.1.0 stored these as a list."""
# The exclusive lock keeps a second run out, and lets the write-ahead log work on network drives.
_SET_UP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS run (settings TEXT);
    CREATE TABLE IF NOT EXISTS photos
        (name TEXT PRIMARY KEY, version TEXT, facts TEXT, detections BLOB, thumbnail BLOB);
"""


class Journal:
    def __init__(self, path: Path, settings: Settings, overwrite: bool) -> None:
        """Open the journal of a run with these settings, or begin one.

        The counts of a run with other settings are never lost: `overwrite` sets them aside.
        """
        self._path = path
        self._database = sqlite3.connect(path, timeout=0)
        try:
            self._adopt(settings, overwrite)
        except BaseException:
            self.close()
            raise

    def _adopt(self, settings: Settings, overwrite: bool) -> None:
        self._database.executescript(_SET_UP)
        counted = len(self)
        changes = how_to_match(self._begun_with(), settings) if counted else ""
        if changes:
            held = (
                f"an unfinished run of another model or other options, with {counted:,} "
                f"photo{'s' * (counted != 1)} counted"
            )
            if not overwrite:
                raise WheatedgeError(
                    f"{self._path.parent} holds {held}. To finish it, repeat the command with "
                    f"{changes}. Or count afresh into another --out."
                )
            kept = self._set_aside()
            logging.getLogger(__name__).warning(
                f"Counting afresh: {self._path.parent} held {held}, which is kept in {kept}. "
                f"To finish it, repeat the command with that folder as --out, and {changes}."
            )
        with self._database:
            if changes:
                self._database.execute("DELETE FROM photos")
            self._database.execute("DELETE FROM run")
            self._database.execute("INSERT INTO run VALUES (?)", (json.dumps(settings),))

    def _begun_with(self) -> Settings:
        try:
            return parse_settings(self._database.execute("SELECT settings FROM run").fetchone()[0])
        except (ValueError, SyntaxError, AttributeError, TypeError) as error:
            raise sqlite3.DatabaseError("its settings are unreadable") from error

    def _set_aside(self) -> Path:
        """Copy the journal to a folder of its own: renaming it would mean giving up the lock."""
        folder = unused_old_name(self._path.with_suffix(""))
        folder.mkdir()
        with closing(sqlite3.connect(folder / self._path.name)) as copy:
            copy.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._database.backup(copy)
        return folder

    def __len__(self) -> int:
        return self._database.execute("SELECT COUNT(*) FROM photos").fetchone()[0]

    def holds(self, photo: Photo) -> bool:
        query = "SELECT version FROM photos WHERE name = ?"
        row = self._database.execute(query, (photo.name,)).fetchone()
        if row is None:
            return False
        try:
            status = photo.path.stat()
            in_first_release = f"{status.st_size} {status.st_mtime_ns} {photo.stem}"
            return row[0] == in_first_release or row[0] == version_of(photo)
        except OSError:  # Counting it will name the fault.
            return False

    def add(self, counted: Counted) -> None:
        found = counted.detections
        rows = np.empty(len(found), _ROW)
        rows["box"], rows["score"], rows["label"] = found.boxes_xyxy, found.scores, found.labels
        facts = {f.name: getattr(counted, f.name) for f in fields(counted) if f.kw_only}
        row = (
            counted.photo.name,
            counted.version,
            json.dumps(facts),
            rows.tobytes(),
            counted.thumbnail_jpeg,
        )
        with self._database:
            self._database.execute("INSERT OR REPLACE INTO photos VALUES (?, ?, ?, ?, ?)", row)

    def read(self, photo: Photo) -> Counted:
        query = "SELECT version, facts, detections, thumbnail FROM photos WHERE name = ?"
        row = self._database.execute(query, (photo.name,)).fetchone()
        version, text, packed, thumbnail = row
        facts = json.loads(text)
        if isinstance(facts, list):
            facts = dict(zip(_FIRST_FACTS, facts, strict=True))
            facts["checks"] = ["counted by wheatedge 0.1.0, which made no checks"]
        facts |= {"capture": Capture(*facts["capture"]), "checks": tuple(facts["checks"])}
        rows = np.frombuffer(packed, _ROW)
        found = Detections(rows["box"], rows["score"], rows["label"])
        return Counted(photo, version, found, thumbnail, **facts)

    def close(self) -> None:
        self._database.close()
