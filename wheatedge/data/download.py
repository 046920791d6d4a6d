"""Fetching a public data set: resumed, checked, and unpacked inside its own folder."""

import hashlib
import http.client
import shutil
import time
import urllib.error
import urllib.request
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from wheatedge.errors import WheatedgeError

OnProgress = Callable[[str, int, int | None], None]
"""Told the stage, the bytes done, and the bytes in all where known."""


class Archive(NamedTuple):
    url: str
    md5: str
    credit: str = ""


ARCHIVES = {
    "gwhd2021": Archive(
        "https://zenodo.org/records/5092309/files/gwhd_2021.zip",
        "22b4b542c9ae7e056d7fcdeae9ecaed5",
        "Global Wheat Head Detection 2021, David et al., doi:10.34133/2021/9846158, CC BY 4.0.",
    )
}

_WORK_FOLDER = ".download"
_CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 60
_PAUSES_SECONDS = (0, 1, 4)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


def download(archive: Archive, out: Path, on_progress: OnProgress = lambda *_: None) -> None:
    """Fetch and unpack into `out`: a new or empty folder, or one where this was interrupted."""
    if not archive.url.startswith(("http://", "https://")):
        raise WheatedgeError(f"{archive.url} is not an http or https address.")
    if out.exists() and any(not path.name.startswith(".") for path in out.iterdir()):
        raise WheatedgeError(f"{out} already holds files: choose another --out.")
    work = out / _WORK_FOLDER
    work.mkdir(parents=True, exist_ok=True)
    whole, partial = work / "archive.zip", work / "archive.partial"
    if not whole.exists():
        _fetch(archive.url, partial, on_progress)
        partial.replace(whole)
    if (found := _md5(whole, on_progress)) != archive.md5.lower():
        whole.unlink()
        raise WheatedgeError(
            f"The download's MD5 checksum is {found}, not {archive.md5}, so it was deleted: "
            "run the command again."
        )
    unpacked = work / "unpacked"
    shutil.rmtree(unpacked, ignore_errors=True)
    _unpack(whole, unpacked, on_progress)
    contents = list(unpacked.iterdir())
    if len(contents) == 1 and contents[0].is_dir():
        contents = list(contents[0].iterdir())
    for path in contents:
        if not path.name.startswith("."):
            path.rename(out / path.name)
    shutil.rmtree(work)


def _fetch(url: str, partial: Path, on_progress: OnProgress) -> None:
    """Try again for as long as tries get further, and a few times more."""
    partial.touch()
    pauses, furthest = iter(_PAUSES_SECONDS), partial.stat().st_size
    while True:
        try:
            return _fetch_rest(url, partial, on_progress)
        except (OSError, http.client.HTTPException) as error:
            if partial.stat().st_size > furthest:
                pauses, furthest = iter(_PAUSES_SECONDS), partial.stat().st_size
            refused = isinstance(error, urllib.error.HTTPError)
            if refused and getattr(error, "code", None) not in _PASSING_STATUSES:
                raise WheatedgeError(f"{url} cannot be fetched: {error}.") from error
            if (pause := next(pauses, None)) is None:
                raise WheatedgeError(
                    f"Fetching {url} stopped ({getattr(error, 'reason', error)}): "
                    "run the command again to resume."
                ) from error
            time.sleep(pause)


def _fetch_rest(url: str, partial: Path, on_progress: OnProgress) -> None:
    done = partial.stat().st_size
    headers = {"User-Agent": "wheatedge", **({"Range": f"bytes={done}-"} if done else {})}
    try:
        request = urllib.request.Request(url, headers=headers)
        response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if done and error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing is left to fetch; the checksum will judge it.
        raise
    resumed = response.status == http.HTTPStatus.PARTIAL_CONTENT
    with response, partial.open("ab" if resumed else "wb") as file:
        done = file.tell()
        total = None if response.length is None else done + response.length
        if total:  # Photos hardly compress, so unpacking takes as much again.
            _require_space(partial.parent, 2 * total - done)
        while chunk := response.read1(_CHUNK_BYTES):
            done += file.write(chunk)
            on_progress("Downloading", done, total)
    if total and done < total:
        raise ConnectionError(f"the connection closed after {done:,} of {total:,} bytes")


def _md5(path: Path, on_progress: OnProgress) -> str:
    digest, total = hashlib.md5(usedforsecurity=False), path.stat().st_size
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
            on_progress("Checking", file.tell(), total)
    return digest.hexdigest()


def _unpack(path: Path, folder: Path, on_progress: OnProgress) -> None:
    """zipfile writes a link as a plain file, so only a member's own name could lead outside."""
    folder.mkdir()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.filename.startswith("__MACOSX")]
            for member in members:
                if not (folder / member.filename).resolve().is_relative_to(folder.resolve()):
                    fault = f"holds {member.filename!r}, which lies outside its folder"
                    raise WheatedgeError(f"The archive {fault}: nothing was unpacked.")
            done, total = 0, sum(member.file_size for member in members)
            _require_space(folder, total)
            for member in members:
                archive.extract(member, folder)
                done += member.file_size
                on_progress("Unpacking", done, total)
    except zipfile.BadZipFile as error:
        raise WheatedgeError(f"{path} is not a sound ZIP archive: {error}.") from error


def _require_space(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise WheatedgeError(
            f"This needs {needed / 1e9:.1f} GB more in {folder}, where {free / 1e9:.1f} GB are "
            "free: make room, or choose another --out."
        )
