"""GWHD's CSV files: a row for each image (2021), or for each box (Kaggle 2020)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.folders import DataFolder, split_named
from wheatedge.data.formats.rows import Row, holds_labels, read_rows
from wheatedge.data.formats.text import bad_line, quote
from wheatedge.data.listing import DEFAULT_CLASS, Entry, Listing, boxes_array
from wheatedge.data.problems import Problems

TABLE_SUFFIXES = (".csv", ".tsv")
_NO_BOX = frozenset({"", "no_box", "no box", "nobox"})
_BRACKETS_AND_COMMAS = str.maketrans("[](),", "     ")
_Images = Iterator[tuple[int, Row, NDArray[np.float32]]]


def read_tables(files: list[Path], folder: DataFolder, problems: Problems) -> Listing:
    entries: list[Entry] = []
    box_a_row = False
    for file in files:
        layout, rows = read_rows(file)
        split = folder.split_of(file) or "train"
        box_a_row |= layout.box_a_row
        before = len(entries)
        for line, row, boxes in (_kaggle_images if layout.box_a_row else _gwhd_images)(file, rows):
            entries.append(_entry(file, line, row, boxes, split, folder))
            if not row["boxes"] and not len(boxes):
                problems.add("assumed_empty", f"{row['image']}, in {entries[-1].where}")
        if len(entries) == before:
            problems.add("unread_labels", f"{file} has no rows")
    # An image that was not found may be an unlisted one, its id spoilt by a spreadsheet.
    # Nor is one empty if another table, which was not asked for, may hold its boxes.
    others = (file for file in folder.files(*TABLE_SUFFIXES) if file not in files)
    if box_a_row and all(entry.path for entry in entries) and not any(map(holds_labels, others)):
        entries += _empty_images(entries, folder, problems)
    return Listing("Kaggle 2020" if box_a_row else "GWHD 2021", entries, (DEFAULT_CLASS,), problems)


def _gwhd_images(file: Path, rows: Iterator[tuple[int, Row]]) -> _Images:
    for line, row in rows:
        yield line, row, _parse(file, repeat(line), row["boxes"].split(";"))


def _kaggle_images(file: Path, rows: Iterator[tuple[int, Row]]) -> _Images:
    first_rows, lines, texts = dict[str, Row](), defaultdict(list), defaultdict(list)
    for line, row in rows:
        first_rows.setdefault(name := row["image"], row)
        lines[name].append(line)
        texts[name].append(row["boxes"])
    for name, row in first_rows.items():
        spaced = "\n".join(texts[name]).translate(_BRACKETS_AND_COMMAS).split("\n")
        boxes = _parse(file, lines[name], spaced)
        boxes[:, 2:] += boxes[:, :2]
        yield lines[name][0], row, boxes


def _parse(file: Path, lines: Iterable[int], texts: list[str]) -> NDArray[np.float32]:
    """One image's boxes, from each box's line number and text."""
    wanted = [text for text in texts if text.strip().lower() not in _NO_BOX]
    try:
        return boxes_array(np.loadtxt(wanted, ndmin=2, comments=None) if wanted else ())
    except ValueError as error:
        for line, text in zip(lines, texts, strict=False):
            if len(texts) > 1:
                _parse(file, [line], [text])
        raise bad_line(file, line, f"the box {quote(text.strip())} is not four numbers") from error


def _entry(
    file: Path,
    line: int,
    row: Row,
    boxes: NDArray[np.float32],
    split: str,
    folder: DataFolder,
) -> Entry:
    if row.get("split"):
        split = split_named(row["split"]) or ""
        if not split:
            raise bad_line(file, line, f"the split {quote(row['split'])} is not train, val or test")
    sides = (row.get("width", ""), row.get("height", ""))
    try:
        size = (float(sides[0]), float(sides[1])) if all(sides) else None
    except ValueError as error:
        raise bad_line(file, line, f"the image size {quote(sides)} is not two numbers") from error
    name, labels = row["image"], np.zeros(len(boxes), np.int64)
    path = folder.find_image(name, file, split)
    where = f"{file}, line {line}"
    return Entry(name, where, path, boxes, labels, split, row.get("domain", ""), size)


def _empty_images(entries: list[Entry], folder: DataFolder, problems: Problems) -> list[Entry]:
    """Kaggle's table has no row for an image without heads: it just lies among the others.

    Where such images outnumber the listed ones the table covers only part of the folder, and
    calling them empty would teach a model to miss heads.
    """
    listed: dict[Path, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.path:
            listed[entry.path.parent].append(entry)
    empty = []
    for parent, paths in folder.unlisted_images(entry.path for entry in entries).items():
        if len(paths) <= len(listed[parent]):
            splits = {entry.split for entry in listed[parent]}
            split = splits.pop() if len(splits) == 1 else "train"
            for path in paths:
                problems.add("assumed_empty", str(path))
                no_labels = np.zeros(0, np.int64)
                empty.append(Entry(path.name, str(parent), path, boxes_array(), no_labels, split))
    return empty
