"""The rows of a label table, however a spreadsheet saved it."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wheatedge.data.formats.text import bad_line, read_text
from wheatedge.errors import WheatedgeError

_COLUMN_OF_HEADING = {
    **dict.fromkeys(("imagename", "imageid", "image", "filename"), "image"),
    **dict.fromkeys(("boxesstring", "bbox"), "boxes"),
    **dict.fromkeys(("domain", "source"), "domain"),
    **{name: name for name in ("width", "height", "split")},
}
_TITLE_LINES = 50

Row = dict[str, str]

# One cell holds all of an image's boxes, and the module's default stops at about 7,000.
csv.field_size_limit(2**31 - 1)


class Layout(NamedTuple):
    header_line: int
    delimiter: str
    headings: list[str]

    @property
    def box_a_row(self) -> bool:
        """Kaggle's layout, where GWHD 2021's has a row for each image."""
        return "boxesstring" not in self.headings


def holds_labels(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        return _find_layout(lines) is not None


def read_rows(path: Path) -> tuple[Layout, Iterator[tuple[int, Row]]]:
    """The layout, and each row's line number with its cells by column: image, boxes and so on."""
    text = read_text(path)
    if "\0" in text:
        raise bad_line(path, text.count("\n", 0, text.index("\0")) + 1, "this is not UTF-8 text")
    lines = text.split("\n")
    layout = _find_layout(lines)
    if layout is None:
        raise WheatedgeError(
            f"{path} has no header row with image_name and BoxesString (GWHD 2021), "
            "or with image_id and bbox (Kaggle)."
        )
    return layout, _rows(path, lines, layout)


def _find_layout(lines: Iterable[str]) -> Layout | None:
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for delimiter in ",;\t|":
            headings = _headings(line.split(delimiter))
            if {"image", "boxes"} <= {_COLUMN_OF_HEADING.get(name) for name in headings}:
                return Layout(number, delimiter, headings)
    return None


def _headings(cells: list[str]) -> list[str]:
    headings = [re.sub("[^a-z0-9]", "", cell.lower()) for cell in cells]
    while headings and not headings[-1]:
        headings.pop()
    return headings


def _rows(path: Path, lines: list[str], layout: Layout) -> Iterator[tuple[int, Row]]:
    headings, width = layout.headings, len(layout.headings)
    index_of: dict[str, int] = {}
    for heading, column in _COLUMN_OF_HEADING.items():
        if heading in headings:
            index_of.setdefault(column, headings.index(heading))
    boxes, needed = index_of["boxes"], max(index_of.values()) + 1
    body = (f"{line}\n" for line in lines[layout.header_line :])
    reader = csv.reader(body, delimiter=layout.delimiter, skipinitialspace=True)
    previous_end = layout.header_line
    for cells in reader:
        number, previous_end = previous_end + 1, layout.header_line + reader.line_num
        if not any(map(str.strip, cells)):
            continue
        while len(cells) > width and not cells[-1].strip():
            cells.pop()
        if (surplus := len(cells) - width) > 0:  # Boxes hold the delimiter, and were not quoted.
            pieces = slice(boxes, boxes + surplus + 1)
            cells[pieces] = [layout.delimiter.join(cells[pieces])]
        if len(cells) < needed:
            raise bad_line(path, number, f"the row has {len(cells)} of the header's {width} cells")
        row = {column: cells[index].strip() for column, index in index_of.items()}
        if previous_end > number and any("\n" in cell for cell in row.values()):
            raise bad_line(path, number, "a quotation mark is not closed on this line")
        if row["boxes"].lower() in ("boxesstring", "bbox"):  # The header again, in joined files.
            continue
        if not row["image"]:
            raise bad_line(path, number, "the row names no image")
        yield number, row
