"""GWHD's CSV files: a row for each image (2021), or for each box (Kaggle 2020)."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.folders import DataFolder, split_named
from wheatedge.data.formats.rows import read_rows
from wheatedge.data.formats.text import bad_line, quote
from wheatedge.data.listing import DEFAULT_CLASS, Entry, Listing, boxes_array
from wheatedge.data.problems import Problems

_NO_BOX = frozenset({"", "no_box", "no box", "nobox", "[]"})
_BRACKETS_AND_COMMAS = str.maketrans("[](),", "     ")


def read_tables(files: list[Path], folder: DataFolder, problems: Problems) -> Listing:
    entries: list[Entry] = []
    box_a_row = False
    for file in files:
        layout, rows = read_rows(file)
        split = folder.split_of(file) or "train"
        box_a_row |= layout.box_a_row
        if not layout.box_a_row:
            for line, row in rows:
                boxes = _parse(file, [(line, text) for text in row["boxes"].split(";")])
                entries.append(_entry(file, line, row, boxes, split, folder))
            continue
        first_rows, texts = {}, defaultdict(list)
        for line, row in rows:
            first_rows.setdefault(row["image"], (line, row))
            texts[row["image"]].append((line, row["boxes"].translate(_BRACKETS_AND_COMMAS)))
        for name, (line, row) in first_rows.items():
            boxes = _parse(file, texts[name])
            boxes[:, 2:] += boxes[:, :2]
            entries.append(_entry(file, line, row, boxes, split, folder))
    if box_a_row:
        entries += _empty_images(entries, folder, problems)
    return Listing("Kaggle 2020" if box_a_row else "GWHD 2021", entries, (DEFAULT_CLASS,), problems)


def _parse(file: Path, texts: list[tuple[int, str]]) -> NDArray[np.float32]:
    """One image's boxes, from each box's line number and text."""
    wanted = [text for _, text in texts if text.strip().lower() not in _NO_BOX]
    try:
        return boxes_array(np.loadtxt(wanted, ndmin=2, comments=None) if wanted else ())
    except ValueError as error:
        if len(texts) > 1:
            for box in texts:
                _parse(file, [box])
        line, text = texts[0]
        raise bad_line(file, line, f"the box {quote(text.strip())} is not four numbers") from error


def _entry(
    file: Path,
    line: int,
    row: dict[str, str],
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
