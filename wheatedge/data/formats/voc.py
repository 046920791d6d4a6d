"""Pascal VOC: an XML file for each image."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from wheatedge.data.folders import DataFolder, fold, image_key, split_named
from wheatedge.data.formats.text import bad_line, quote, read_text
from wheatedge.data.listing import DEFAULT_CLASS, LARGEST_COORDINATE, Entry, Listing, boxes_array
from wheatedge.data.problems import Problems
from wheatedge.errors import WheatedgeError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def holds_voc(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<annotation>" in (start := file.read(4096).lower()) or b"<annotation " in start


def read_voc(files: list[Path], folder: DataFolder, problems: Problems) -> Listing:
    """Classes are numbered in alphabetical order. Corners are taken as written."""
    split_of_key = _image_sets(folder)
    entries, names_of_entry = [], []
    for file in files:
        root = _parse(file)
        if root.tag != "annotation":
            problems.add("unread_labels", f"{file} is not Pascal VOC")
            continue
        split = split_of_key.get(image_key(file.stem)) or folder.split_of_folder(file.parent)
        entry, names = _entry(file, root, split or "train", folder)
        entries.append(entry)
        names_of_entry.append(names)
    class_names = sorted(set().union(*names_of_entry))
    class_of_name = {name: index for index, name in enumerate(class_names)}
    for entry, names in zip(entries, names_of_entry, strict=True):
        entry.labels[:] = [class_of_name[name] for name in names]
    return Listing("Pascal VOC", entries, tuple(class_names) or (DEFAULT_CLASS,), problems)


def _parse(file: Path) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(file.read_bytes())
    except ElementTree.ParseError as error:
        raise bad_line(file, error.position[0], f"this is not valid XML ({error})") from error
    except (ValueError, LookupError) as error:
        raise WheatedgeError(f"{file} is not UTF-8 text: save it as UTF-8.") from error
    if root.tag != "annotation":  # In a namespace, or in another letter case.
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _entry(
    file: Path, root: ElementTree.Element, split: str, folder: DataFolder
) -> tuple[Entry, list[str]]:
    names, corners = [], []
    for index, item in enumerate(root.findall("object")):
        names.append(item.findtext("name", "").strip())
        box = item.find("bndbox")
        texts = [] if box is None else [box.findtext(corner, "") for corner in _CORNERS]
        try:
            x1, y1, x2, y2 = map(float, texts)
            if not names[-1] or not abs(x1) + abs(y1) + abs(x2) + abs(y2) < LARGEST_COORDINATE:
                raise ValueError("no name, or not finite")
        except ValueError as error:
            fault = f"the object needs a name and four numbers, not {quote([names[-1], *texts])}"
            raise bad_line(file, _line_of_object(file, index), fault) from error
        corners.append((x1, y1, x2, y2))
    try:
        width, height = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
        size = (float(width or 0), float(height or 0))
    except ValueError as error:
        raise WheatedgeError(f"{file}: its <size> is not two numbers.") from error

    # <filename> goes stale when files are renamed in pairs, so the XML file's own name leads.
    name = root.findtext("filename", "").strip() or file.stem
    if image_key(name) == image_key(file.stem):
        path = folder.find_image(name, file, split)
    else:
        path = folder.find_image(file.stem, file, split) or folder.find_image(name, file, split)
    labels = np.zeros(len(names), np.int64)
    return Entry(name, str(file), path, boxes_array(corners), labels, split, "", size), names


def _line_of_object(file: Path, index: int) -> int:
    content = file.read_bytes()
    starts = [tag.start() for tag in re.finditer(rb"<object\b", content, re.IGNORECASE)]
    return content.count(b"\n", 0, starts[index]) + 1 if index < len(starts) else 1


def _image_sets(folder: DataFolder) -> dict[str, str]:
    """Each image's split by `ImageSets/Main/val.txt` and `test.txt`; the rest are for training."""
    split_of_key = {}
    for file in folder.files(".txt"):
        held_out = fold(file.stem) in ("val", "valid", "validation", "test")
        if held_out and fold(file.parent.name) in ("main", "imagesets"):
            for line in read_text(file).splitlines():
                split_of_key[image_key(line.strip())] = split_named(file.stem) or ""
    return split_of_key
