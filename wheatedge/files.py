"""Writing files so that a crash or a careless command loses nothing."""

import hashlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wheatedge.errors import WheatedgeError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name with `path`'s suffix; it becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise WheatedgeError(f"{path} already exists: choose another place, or pass --overwrite.")


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("WHEATEDGE_CACHE") or home / "wheatedge")


def check_picture(
    path: Path, overwrite: bool, suffixes: tuple[str, ...] = (".png", ".jpg", ".jpeg")
) -> None:
    if path.suffix.lower() not in suffixes:
        raise WheatedgeError(f"{path} must end in {' or '.join(suffixes)}.")
    refuse_existing(path, overwrite)


def other_names(path: Path, word: str) -> Iterator[Path]:
    """`counts-old-1.csv`, `counts-old-2.csv` and so on, for `counts.csv` and `old`."""
    return (path.with_stem(f"{path.stem}-{word}-{number}") for number in itertools.count(1))


def unused_old_name(path: Path) -> Path:
    return next(name for name in other_names(path, "old") if not os.path.lexists(name))


def checksum(path: Path) -> str:
    """The file's SHA-256."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
