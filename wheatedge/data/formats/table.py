"""Tables with a row for each image (GWHD 2021), or for each box (Kaggle 2020, and most others)."""

import json
import re
from collections.abc import Iterator
from itertools import compress, repeat
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.dataset import grouped
from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.label_studio import add_flat_task
from wheatedge.data.formats.rows import Sheet, read_tables
from wheatedge.data.formats.text import bad_line, quote, reading
from wheatedge.data.listing import DEFAULT_CLASS, NO_BOXES, Entry, boxes_array
from wheatedge.data.split_names import split_named

_NO_BOX = frozenset({"", "no_box", "no box", "nobox"})
_BRACKETS_AND_COMMAS = str.maketrans("[](),", "     ")
_SURELY_DECIMAL_COMMA = re.compile(r"\d,(\d\d?|\d{4,})\b|\b(0|\d{4}),\d")
_NAME_OF_LAYOUT = {
    "boxes of an image": "GWHD 2021",
    "bbox": "Kaggle 2020",
    "Label Studio": "Label Studio",
}


class _Image(NamedTuple):
    """An image's first row, and the line, text and class of each of its boxes."""

    cells: list[str]
    lines: list[int]
    texts: list[str]
    classes: list[str]


def read_table_files(files: list[Path], found: Collector, covers_folder: bool) -> str:
    """Gives the format's name. `covers_folder` is false if the folder has further tables."""
    layouts = []
    for file in files:
        before, tables = len(found.entries), read_tables(file)
        for table in tables:
            layouts.append(table.columns.layout)
            if layouts[-1] == "Label Studio":
                _read_label_studio(file, table, found)
            else:
                _read(file, table, split_named(table.sheet, [t.sheet for t in tables]), found)
        if len(found.entries) == before:
            found.problems.add("unread_labels", f"{file} has no rows")
    # If a spreadsheet has spoilt an id, its image looks unlisted, and must not be taken as empty.
    box_a_row = set(layouts) - {"boxes of an image", "Label Studio"}
    if box_a_row and covers_folder and all(entry.path for entry in found.entries):
        _add_empty_images(found)
    return _NAME_OF_LAYOUT.get(layouts[0], "Table of boxes")


def _read_label_studio(file: Path, table: Sheet, found: Collector) -> None:
    for line, cells in table.rows:
        with reading(where := f"{table.where}, line {line}"):
            values = [json.loads(cell) if cell.startswith("[{") else cell for cell in cells]
            task = dict(zip(table.columns.headings, values, strict=False))
            add_flat_task(task | {"annotation_id": task["annotationid"]}, file, where, found)


def _read(file: Path, table: Sheet, split: str | None, found: Collector) -> None:
    layout, index_of = table.columns.layout, table.columns.index_of
    images, first = list(_images(table)), len(found.entries)
    in_cells = len(table.columns.box) > 1
    # 1,024 may be a thousand or a fraction; other numbers of the table can tell.
    commas = in_cells and any(_SURELY_DECIMAL_COMMA.search(" ".join(i.texts)) for i in images)
    splits = {image.cells[index_of["split"]] for image in images} if "split" in index_of else ()
    for image in images:
        row = {column: image.cells[index].strip() for column, index in index_of.items()}
        line, texts = image.lines[0], image.texts
        if layout == "bbox" or commas:
            change = str.maketrans(",", ".") if commas else _BRACKETS_AND_COMMAS
            texts = "\n".join(texts).translate(change).split("\n")
        lines, classes = image.lines, image.classes
        if min(map(len, map(str.strip, texts))) <= len("no_box"):
            drawn = [text.strip().lower() not in _NO_BOX for text in texts]
            lines, texts = list(compress(lines, drawn)), list(compress(texts, drawn))
            classes = list(compress(classes, drawn))
        boxes = _boxes(table, lines, texts)
        classes = list(map(str.strip, classes))
        if "" in classes:
            raise bad_line(table.where, lines[classes.index("")], "the box has no class")
        labels = found.labels(classes or [DEFAULT_CLASS] * len(boxes))
        named = split_named(row["split"], splits) if row.get("split") else split
        if row.get("split") and not named:
            fault = f"the split {quote(row['split'])} is not train, val or test"
            raise bad_line(table.where, line, fault)
        where, size = f"{table.where}, line {line}", _size(table, line, row, boxes)
        entry = found.add(
            row["image"], file, boxes, labels, where=where, split=named, stated_size=size
        )
        entry.domain, entry.from_sizes = row.get("domain", ""), layout == "bbox"
        if not in_cells and not "".join(image.texts).strip():
            found.problems.add("assumed_empty", f"{row['image']}, in {where}")
    # With a column for each coordinate, numbers that never pass 1 are fractions of the image.
    entries = found.entries[first:]
    if in_cells and all(entry.boxes_xyxy.max(initial=0) < 1.1 for entry in entries):
        for entry in entries:
            entry.in_fractions, entry.stated_size = True, None


def _images(table: Sheet) -> Iterator[_Image]:
    layout, _, box, index_of = table.columns
    name, kind, turn = index_of["image"], index_of.get("class"), index_of.get("rotation")
    # The same name in two splits stands for two photos.
    key = itemgetter(*(index_of[column] for column in ("image", "split") if column in index_of))
    text_of, images = itemgetter(*box), dict[object, _Image]()
    for line, cells in table.rows:
        cells[name] = cells[name].strip()
        if not cells[name]:
            raise bad_line(table.where, line, "the row names no image")
        if turn is not None and len(box) == 4 and cells[turn].strip(" -0.,"):
            raise bad_line(table.where, line, "the box is turned, about a point that is not stated")
        # Two rows of GWHD for one image are two labellings, unless each is for a class.
        whose = line if layout == "boxes of an image" and kind is None else key(cells)
        image = images.get(whose) or images.setdefault(whose, _Image(cells, [], [], []))
        if layout == "boxes of an image":
            texts = text_of(cells).split(";")
            names = [] if kind is None else cells[kind].split(";")
            if len(names) not in (0, 1, len(texts)):
                raise bad_line(table.where, line, "its boxes and classes differ in number")
            image.lines.extend(repeat(line, len(texts)))
            image.texts.extend(texts)
            image.classes.extend(names * len(texts) if len(names) == 1 else names)
        else:
            image.lines.append(line)
            image.texts.append(text_of(cells) if len(box) == 1 else " ".join(text_of(cells)))
            if kind is not None:
                image.classes.append(cells[kind])
    yield from images.values()


def _boxes(table: Sheet, lines: list[int], texts: list[str]) -> NDArray[np.float32]:
    """One image's boxes, from each box's line number and text."""
    layout = table.columns.layout
    try:
        numbers = np.loadtxt(texts, ndmin=2, comments=None) if texts else np.zeros((0, 4))
        if numbers.shape[1] == len(table.columns.box) == 8:
            corners = numbers.reshape(-1, 4, 2)
            numbers = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        boxes = boxes_array(numbers)
    except ValueError as error:
        for line, text in zip(lines, texts, strict=True) if len(texts) > 1 else ():
            _boxes(table, [line], [text])
        fault = f"the box {quote(texts[0].strip())} is not four numbers"
        raise bad_line(table.where, lines[0], fault) from error
    if layout == "centre":
        boxes[:, :2] -= boxes[:, 2:] / 2
    if layout in ("bbox", "centre", "corner and size"):
        boxes[:, 2:] += boxes[:, :2]
    return boxes


def _size(
    table: Sheet, line: int, row: dict[str, str], boxes: np.ndarray
) -> tuple[float, float] | None:
    sides = (row.get("width", ""), row.get("height", ""))
    if not all(sides):
        return None
    try:
        width, height = (float(side.replace(",", ".")) for side in sides)
    except ValueError as error:
        fault = f"the image size {quote(sides)} is not two numbers"
        raise bad_line(table.where, line, fault) from error
    # In some tables these columns are the box's own sides.
    left, top, right, bottom = boxes[0].tolist() if len(boxes) else (0, 0, 0, 0)
    own = abs(right - left - width) <= 1 and abs(bottom - top - height) <= 1
    return None if own else (width, height)


def _add_empty_images(found: Collector) -> None:
    """A table of boxes has no row for an image without heads: it just lies among the others.

    Where such images outnumber the listed ones the table covers only part of the folder, and
    calling them empty would teach a model to miss heads.
    """
    listed = grouped(found.entries, lambda entry: entry.path and entry.path.parent)
    unlisted = found.folder.unlisted_images(entry.path for entry in found.entries)
    for parent, paths in grouped(unlisted, lambda path: path.parent).items():
        splits = {entry.split for entry in listed[parent]}
        split = splits.pop() if len(splits) == 1 else "train"
        for path in paths if len(paths) <= len(listed[parent]) else ():
            found.problems.add("assumed_empty", str(path))
            found.entries.append(Entry(path.name, str(parent), path, *NO_BOXES, split))
