"""Telling which label files a path stands for, and reading them."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from wheatedge.data.data_folder import DataFolder
from wheatedge.data.dataset import grouped
from wheatedge.data.folders import fold
from wheatedge.data.formats import coco, cvat, label_studio, labelme, roboflow, voc, yolo
from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.rows import columns_of
from wheatedge.data.formats.table import read_table_files
from wheatedge.data.formats.text import reading
from wheatedge.data.formats.yolo_files import pairs_by_folder
from wheatedge.data.listing import Listing
from wheatedge.data.split_names import split_named, split_word
from wheatedge.errors import WheatedgeError


class _Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    signs: tuple[str, ...] = ()
    """Patterns that are all found near the start of such a file."""
    read: Callable[[Path, Collector], None] | None = None
    file_per_image: bool = False


_JSON, _XML = (".json",), (".xml",)
_TABLE = _Format("Table", (".csv", ".tsv", ".xlsx", ".txt"))
_DOUBTFUL_TABLE = _TABLE._replace(name="Doubtful table")
"""A table that is broken, or has scores as a model's output does. It is read as a last resort."""
_YOLO = _Format(
    "YOLO",
    (".yaml", ".yml", ".data"),
    (
        r"""(?i)\b(names|nc|classes)["']?\s*[:=]""",
        r"""(?i)\b(train|val\w*|test)["']?\s*[:=]|\.txt""",
    ),
)
# A long list of categories may push the other lists out of the part that is searched. A short one
# is no sign of COCO, since Label Studio's notes.json has one too.
_COCO_LISTS = r'"(images|annotations)"\s*:\s*\[|"categories"\s*:\s*\[[^\0]{60000}'
_COCO = _Format("COCO", _JSON, (_COCO_LISTS,), coco.read_coco)
_VOC = _Format("Pascal VOC", _XML, (r"(?i)<(\w+:)?annotation[\s>]",), voc.read_voc, True)
# Where a folder holds several at one depth, the earlier wins: tables alone know the domains.
_FORMATS = (
    _TABLE,
    _YOLO,
    _COCO,
    _Format("CVAT", _XML, (r"<annotations[\s>]",), cvat.read_cvat),
    _Format("Datumaro", _JSON, (r'"categories"\s*:\s*\{', '"label"'), cvat.read_datumaro),
    _Format(
        "Label Studio",
        _JSON,
        (r'\A\W*\[|"data"\s*:\s*\{', '"(result|original_width|annotation_id|total_annotations)"'),
        label_studio.read_label_studio,
    ),
    _Format("Create ML", _JSON, (r"\A\W*\[", '"coordinates"', '"image'), roboflow.read_create_ml),
    _Format("YOLO for Keras", (".txt",), (roboflow.KERAS_BOX.pattern,), roboflow.read_keras_lines),
    _VOC,
    _Format("LabelMe", _JSON, (r'"shapes"\s*:\s*\[|"imageData"',), labelme.read_labelme, True),
    _DOUBTFUL_TABLE,
)
_START_BYTES = 1 << 16
_FEW_FILES, _MOST_TEXT_FILES = 50, 200
_LABEL_FOLDERS = ("annotations", "annotation", "labels", "xml", "xmls")
_OFFICIAL = ("competition_", "official_")
_BESIDE_INSTANCES = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "labels_", "image_")
_KNOWN = "a table of boxes, COCO, YOLO, Pascal VOC, CVAT, Label Studio or LabelMe"


class NoLabelsError(WheatedgeError):
    """Nothing in the folder is meant as labels."""


def read_labels(path: Path) -> Listing:
    """Read a label file, or the one set of labels in a folder."""
    if not path.exists():
        raise WheatedgeError(f"{path} does not exist.")
    path = Path(os.path.abspath(path))  # noqa: PTH100  Resolving a link would lose its images.
    root = path if path.is_dir() else path.parent
    try:
        found = Collector(root.parent if fold(root.name) in _LABEL_FOLDERS else root)
        with reading(path):
            name = _read_folder(path, found) if path.is_dir() else _read_file(path, found)
            return found.listing(name)
    except OSError as error:
        raise WheatedgeError(f"{error.filename} cannot be read: {error.strerror}.") from error


def _read_file(path: Path, found: Collector) -> str:
    by_suffix = (kind for kind in (_TABLE, _YOLO, _COCO, _VOC) if _suffix(path) in kind.suffixes)
    if (kind := _format_of(path) or next(by_suffix, None)) is None:
        raise WheatedgeError(f"{path} is not a label file: give the folder, or {_KNOWN}.")
    return _read(kind, [path], found)


def _read_folder(path: Path, found: Collector) -> str:
    folder = found.folder
    files = folder.files(*dict.fromkeys(suffix for kind in _FORMATS for suffix in kind.suffixes))
    files = files if path == folder.root else [f for f in files if f.is_relative_to(path)]
    kinds = _formats_of(files, folder)
    # What `wheatedge count` found is not labels, unless the user names the file.
    kinds = {f: k for f, k in kinds.items() if (f.name, k) != ("detections.csv", _DOUBTFUL_TABLE)}
    if set(kinds.values()) <= {_DOUBTFUL_TABLE} and (pairs := pairs_by_folder(found)):
        for file in kinds:
            found.problems.add("unread_labels", f"{file}, which is of another set or format")
        yolo.read_pairs(pairs, found)
        return _YOLO.name
    if not kinds:
        for file in files:  # Meant as labels: its reader will say what is wrong with it.
            if split_named(file.stem) and _suffix(file) != ".txt":
                return _read_file(file, found)
        raise NoLabelsError(f"{path} holds no labels that can be recognised as {_KNOWN}.")

    rank = {kind: index for index, kind in enumerate(_FORMATS)}
    nearest = min(kinds, key=lambda f: (kinds[f] is _DOUBTFUL_TABLE, len(f.parts), rank[kinds[f]]))
    kind = kinds[nearest]
    chosen, peers = [file for file in kinds if kinds[file] is kind], []
    if not kind.file_per_image:
        chosen = [file for file in chosen if len(file.parts) == len(nearest.parts)]
        suffixes = set(map(_suffix, chosen))
        peers = [f for f in files if _suffix(f) in suffixes and len(f.parts) == len(nearest.parts)]
        chosen = _one_set(chosen, sorted({*peers} - {*chosen}), folder)
    for file in sorted({*kinds, *peers} - {*chosen}):
        if file in kinds:
            found.problems.add("unread_labels", f"{file}, which is of another set or format")
        elif kind is not _YOLO and folder.split_of_name(file):
            found.problems.add("unread_labels", f"{file} is not laid out as {chosen[0].name} is")
    return _read(kind, chosen, found)


def _read(kind: _Format, files: list[Path], found: Collector) -> str:
    if kind is _YOLO:
        yolo.read_described(files, found)
    elif kind.read is None:
        others = sorted(set(found.folder.files(*_TABLE.suffixes)).difference(files), key=str)
        alone = _TABLE not in _formats_of(others, found.folder).values()
        return read_table_files(files, found, covers_folder=alone)
    else:
        for file in files:
            with reading(file):
                kind.read(file, found)
    return kind.name


def _suffix(path: Path) -> str:
    return path.suffix.lower()


def _format_of(path: Path) -> _Format | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        # Text in another encoding is recognised too, so that its reader can name that as the fault.
        start = file.read(_START_BYTES).replace(b"\0", b"").decode(errors="ignore")
    try:
        if _suffix(path) in _TABLE.suffixes and (columns := columns_of(path, start)):
            return _DOUBTFUL_TABLE if "score" in columns.index_of else _TABLE
    except WheatedgeError:
        return _DOUBTFUL_TABLE
    # COCO's signs are also those of others, whose own signs are tried first.
    for kind in sorted(_FORMATS, key=lambda kind: kind is _COCO):
        fits = kind.signs and _suffix(path) in kind.suffixes
        if fits and all(re.search(sign, start) for sign in kind.signs):
            return kind
    return None


def _formats_of(files: list[Path], folder: DataFolder) -> dict[Path, _Format]:
    """Each label file's format. Of many that are named after images, only a few are opened."""
    groups = grouped(files, lambda f: (os.path.dirname(f), _suffix(f)))  # noqa: PTH120  For speed.
    kinds = {}
    for (_, suffix), group in groups.items():
        many = len(group) > _FEW_FILES
        alike = {file: None for file in group if many and folder.has_image(file.stem)}
        if shared := next(filter(None, map(_format_of, list(alike)[:5])), None):
            kinds.update(dict.fromkeys(alike, shared))
        others = [file for file in group if file not in alike]
        for file in others[: _MOST_TEXT_FILES if suffix == ".txt" else None]:
            if kind := _format_of(file):
                kinds[file] = kind
    return kinds


def _one_set(recognised: list[Path], others: list[Path], folder: DataFolder) -> list[Path]:
    """Of the files at one depth, those to read together."""
    # A damaged val.csv beside train.csv is read too, so that its fault is named. A test.csv
    # may rightly have no boxes.
    families = {_family(file) for file in recognised}
    damaged = [
        f for f in others if _family(f) in families and folder.split_of(f) in ("train", "val")
    ]
    files = sorted(recognised + damaged)
    # WILDS ships further splits of the same images beside its official ones.
    official = [f for f in files if fold(f.name).startswith(_OFFICIAL) and split_named(f.stem)]
    if any(fold(file.name).startswith("instances_") for file in files):
        files = [file for file in files if not fold(file.name).startswith(_BESIDE_INSTANCES)]
    # A workbook beside a text table of its name is the same table.
    texts = {file.with_suffix("") for file in files if _suffix(file) != ".xlsx"}
    return official or [f for f in files if _suffix(f) != ".xlsx" or f.with_suffix("") not in texts]


def _family(file: Path) -> object:
    """The same for `wheat_train.csv` and `wheat_val.csv`."""
    mentioned = split_word(file.stem)
    return mentioned[1] if mentioned else fold(file.stem), _suffix(file)
