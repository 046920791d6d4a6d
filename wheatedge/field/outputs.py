"""The files that counts wrote in a folder, which are the only ones that a count may remove."""

import json
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from wheatedge.field.photos import Photo
from wheatedge.files import checksum, other_names, unused_old_name, write_text

RECORD_NAME = ".wheatedge-written"
"""Holds a line of JSON for each file written: its path, its checksum, and its photo's stem."""
PICTURES = "annotated"
_log = logging.getLogger(__name__)


class Outputs:
    """A file is ours while it has bytes that we recorded under its name, and is not an input."""

    def __init__(self, out: Path, inputs: Sequence[Photo]) -> None:
        self._out, self._record = out, out / RECORD_NAME
        self._inputs = {os.path.realpath(photo.path) for photo in inputs}
        self._stems: dict[str, dict[str, str]] = defaultdict(dict)
        """By path, then by checksum: a kill may come between recording a file and replacing it."""
        self._latest: dict[str, str] = {}
        """The path of each stem's last picture."""
        self._lock = threading.Lock()
        self._diverted: list[Path] = []
        for line in self._record.read_bytes().splitlines() if self._record.exists() else ():
            with suppress(ValueError, TypeError):  # A line that a power cut left short.
                self._note(*json.loads(line))

    def write_picture(self, photo: Photo, jpeg: bytes) -> None:
        with self.picture(photo, ".jpg") as draft:
            draft.write_bytes(jpeg)

    @contextmanager
    def picture(self, photo: Photo, suffix: str) -> Iterator[Path]:
        """Yield a path to write, which then gets the photo's stem or else the next free name."""
        usual = self._out / PICTURES / f"{photo.stem}{suffix}"
        draft = usual.with_name(f".{photo.stem}.partial{suffix}")
        try:
            yield draft
            self._place(draft, usual, photo)
        finally:
            draft.unlink(missing_ok=True)

    def _place(self, draft: Path, usual: Path, photo: Photo) -> None:
        digest = checksum(draft)
        with self._lock:
            for path in chain([usual], other_names(usual, "new")):
                if not os.path.lexists(path) or self._stem_of(path) == photo.stem:
                    break
                if self._stem_of(path) is None and path.is_file() and checksum(path) == digest:
                    # Release 0.1.0 wrote this very picture, but kept no record of its files.
                    self._latest[photo.stem] = self._name(path)
                    return
            self._add(path, digest, photo.stem)
            draft.replace(path)
            if path != usual:
                self._diverted.append(path)

    @contextmanager
    def claiming(self, name: str) -> Iterator[Path]:
        """Yield the path for a result with a fixed name. A user's file there is renamed first."""
        path = self._out / name
        if os.path.lexists(path) and self._stem_of(path) is None:
            kept = path.rename(unused_old_name(path))
            _log.warning(f"{path} may hold work of yours, so it is kept as {kept.name}.")
        yield path
        self._add(path, checksum(path), "")

    def discard(self, name: str) -> None:
        """Remove a result of an earlier run, which would pass for this one's."""
        if self._stem_of(self._out / name) is not None:
            (self._out / name).unlink()

    def remove_pictures_except(self, photos: Sequence[Photo]) -> None:
        """Remove our other pictures, since an earlier run's boxes would pass for this one's."""
        current = {self._latest.get(photo.stem) for photo in photos}
        others = 0
        for path in [*self._out.glob(f"{PICTURES}/*.jpg"), *self._out.glob(f"{PICTURES}/*.mp4")]:
            if self._stem_of(path) is None:
                others += 1
            elif self._name(path) not in current:
                path.unlink()
        if others:
            _log.warning(
                f"Pictures in {self._out / PICTURES} that may be yours, or show an earlier "
                f"count's boxes, were left as they are: {others:,}."
            )

    def finish(self) -> None:
        """Tell of pictures under other names, and forget files that are gone or are not ours."""
        if self._diverted:
            _log.warning(
                f"Pictures whose names were taken have other names, such as {self._diverted[0]}: "
                f"{len(self._diverted):,}."
            )
        lines = []
        # A stem's last picture stays last.
        for name in sorted(self._stems, key=set(self._latest.values()).__contains__):
            if (digest := self._own_checksum(self._out / name)) is not None:
                lines.append(_line(name, digest, self._stems[name][digest]))
        write_text(self._record, "".join(lines))

    def _own_checksum(self, path: Path) -> str | None:
        recorded = self._stems.get(self._name(path))
        if recorded and not path.is_symlink() and os.path.realpath(path) not in self._inputs:
            with suppress(OSError):
                return digest if (digest := checksum(path)) in recorded else None
        return None

    def _stem_of(self, path: Path) -> str | None:
        """None if the file is not ours, and empty if it is no photo's picture."""
        digest = self._own_checksum(path)
        return None if digest is None else self._stems[self._name(path)][digest]

    def _name(self, path: Path) -> str:
        return path.relative_to(self._out).as_posix()

    def _add(self, path: Path, digest: str, stem: str) -> None:
        with self._record.open("a", encoding="utf-8") as file:
            file.write(_line(self._name(path), digest, stem))
        self._note(self._name(path), digest, stem)

    def _note(self, name: str, digest: str, stem: str) -> None:
        self._stems[name][digest], self._latest[stem] = stem, name


def _line(*entry: str) -> str:
    # The break comes first, so that an entry never runs on from one that was cut short.
    return "\n" + json.dumps(entry)
