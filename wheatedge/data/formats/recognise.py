"""Telling which label files a path stands for, and reading them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from wheatedge.data.folders import DataFolder, fold, split_named, without_split
from wheatedge.data.formats.coco import holds_coco, read_coco
from wheatedge.data.formats.rows import holds_labels
from wheatedge.data.formats.table import TABLE_SUFFIXES, read_tables
from wheatedge.data.formats.voc import holds_voc, read_voc
from wheatedge.data.formats.yolo import labelled_images, read_yolo_config, read_yolo_folders
from wheatedge.data.formats.yolo_config import holds_config
from wheatedge.data.listing import Listing
from wheatedge.data.problems import Problems
from wheatedge.errors import WheatedgeError


class _Format(NamedTuple):
    suffixes: tuple[str, ...]
    holds: Callable[[Path], bool]
    read: Callable[[list[Path], DataFolder, Problems], Listing]


# Where a folder holds several at one depth, the earlier wins: tables alone know the domains.
_WHOLE_SET_FORMATS = (
    _Format(TABLE_SUFFIXES, holds_labels, read_tables),
    _Format((".yaml", ".yml"), holds_config, read_yolo_config),
    _Format((".json",), holds_coco, read_coco),
)
_VOC = _Format((".xml",), holds_voc, read_voc)
_LABEL_FOLDERS = ("annotations", "annotation", "labels", "xml", "xmls")
_OFFICIAL = ("competition_", "official_")
_KNOWN = "GWHD or Kaggle CSV, COCO JSON, YOLO or Pascal VOC"


def read_labels(path: Path) -> Listing:
    """Read a label file, or the one set of labels in a folder."""
    if not path.exists():
        raise WheatedgeError(f"{path} does not exist.")
    path = Path(os.path.abspath(path))  # noqa: PTH100  Resolving a link would lose its images.
    root = path if path.is_dir() else path.parent
    folder = DataFolder(root.parent if fold(root.name) in _LABEL_FOLDERS else root)
    problems = Problems()
    for error in folder.errors:
        problems.add("unread_labels", f"{error.filename} cannot be listed: {error.strerror}")
    listing = (_read_folder if path.is_dir() else _read_file)(path, folder, problems)
    for images in folder.unlisted_images(entry.path for entry in listing.entries).values():
        for image in images:
            problems.add("unlabelled_images", str(image))
    return listing


def _read_file(path: Path, folder: DataFolder, problems: Problems) -> Listing:
    for candidate in (*_WHOLE_SET_FORMATS, _VOC):
        if path.suffix.lower() in candidate.suffixes:
            return candidate.read([path], folder, problems)
    raise WheatedgeError(f"{path} is not a label file: give the folder, or a file of {_KNOWN}.")


def _read_folder(path: Path, folder: DataFolder, problems: Problems) -> Listing:
    def files_of(kind: _Format) -> list[Path]:
        files = folder.files(*kind.suffixes)
        return files if path == folder.root else [f for f in files if f.is_relative_to(path)]

    files = [(file, kind) for kind in _WHOLE_SET_FORMATS for file in files_of(kind)]
    found = [(file, kind) for file, kind in files if kind.holds(file)]
    if first_voc := next(filter(_VOC.holds, files_of(_VOC)), None):
        found.append((first_voc, _VOC))
    if found:
        nearest, kind = min(found, key=lambda item: len(item[0].parts))
        recognised = {file for file, _ in found}
        chosen = peers = files_of(kind)
        if kind is not _VOC:
            peers = [file for file in peers if len(file.parts) == len(nearest.parts)]
            chosen = _one_set(peers, recognised, folder)
        for file in sorted({*recognised, *peers} - {*chosen}):
            if file in recognised:
                problems.add("unread_labels", f"{file}, which is of another set or format")
            elif split_named(file.stem):
                problems.add("unread_labels", f"{file} is not laid out as {chosen[0].name} is")
        return kind.read(chosen, folder, problems)
    if images := labelled_images(folder):
        return read_yolo_folders(images, folder, problems)
    for file, kind in files:
        if split_named(file.stem):  # Meant as labels: its reader will say what is wrong with it.
            return kind.read([file], folder, problems)
    raise WheatedgeError(f"{path} holds no labels that can be recognised as {_KNOWN}.")


def _one_set(peers: list[Path], recognised: set[Path], folder: DataFolder) -> list[Path]:
    """Of the files at one depth with one suffix, those to read together."""
    # WILDS ships further splits of the same images beside its official ones.
    official = [f for f in peers if fold(f.name).startswith(_OFFICIAL) and split_named(f.stem)]
    names = {without_split(file.name) for file in peers if file in recognised}
    # A damaged val.csv beside train.csv is read too, so that its fault is named. A test.csv
    # may rightly have no boxes.
    return official or [
        file
        for file in peers
        if file in recognised
        or (without_split(file.name) in names and folder.split_of(file) in ("train", "val"))
    ]
