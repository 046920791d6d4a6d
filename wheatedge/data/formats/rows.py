"""The rows of a table, however a spreadsheet saved it."""

import csv
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from wheatedge.data.formats.columns import Columns, find_columns, heading
from wheatedge.data.formats.text import bad_line, read_text
from wheatedge.errors import WheatedgeError

_TITLE_LINES = 50
_EXCELS_ROWS, _EXCELS_CELL = 1_048_576, 32_767
_WORKBOOK_BYTES, _WORKBOOK_PACKING = 10**7, 100
# Roboflow's table for RetinaNet has no header.
_BARE_ROW = re.compile(r"[^,]+(,[-\d.]*){4},[^,]*")
_BARE_HEADINGS = ["image", "xmin", "ymin", "xmax", "ymax", "class"]
_LABELS = (
    "a column for the image (image_name, filename) and columns for its boxes (BoxesString, bbox, "
    "or xmin, ymin, xmax and ymax)"
)

Rows = Iterator[tuple[int, list[str]]]
"""Each row's line number and cells."""
FindColumns = Callable[[list[str]], Columns | None]
"""Gives None unless the cells are the header of the kind of table that is wanted."""


class NoHeaderError(WheatedgeError):
    """No row of the table has the headings that were looked for."""


class Sheet(NamedTuple):
    where: str
    columns: Columns
    rows: Rows
    sheet: str = ""


def columns_of(path: Path, start: str) -> Columns | None:
    """The columns of a file that starts with this text, if it is a label table."""
    if path.suffix.lower() != ".xlsx":
        header = _find_header(path, start.splitlines(), find_columns)
        return header[2] if header else None
    tables = _sheets(path, _TITLE_LINES, find_columns) if start.startswith("PK") else ()
    return next((table.columns for table in tables), None)


def read_tables(path: Path, find: FindColumns = find_columns, wanted: str = _LABELS) -> list[Sheet]:
    """The file's one table, or one for each sheet that has the `wanted` columns."""
    tables = []
    if path.suffix.lower() == ".xlsx":
        tables = list(_sheets(path, _EXCELS_ROWS, find))
    elif header := _find_header(path, lines := read_text(path).split("\n"), find):
        line, delimiter, columns = header
        rows = _text_rows(path, lines, line, delimiter, columns)
        tables = [Sheet(str(path), columns, _full_rows(str(path), rows, columns))]
    if not tables:
        raise NoHeaderError(f"{path} has no header row with {wanted}.")
    return tables


def _find_header(
    path: Path, lines: list[str], find: FindColumns
) -> tuple[int, str, Columns] | None:
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        start = line[:10_000].replace("\0", "")
        for delimiter in ",;\t|":
            cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))
            if columns := find(cells):
                return number, delimiter, columns
    is_bare = path.name.lower() == "_annotations.csv" and lines and _BARE_ROW.fullmatch(lines[0])
    if is_bare and (columns := find(_BARE_HEADINGS)):
        return 0, ",", columns
    return None


def _text_rows(path: Path, lines: list[str], end: int, delimiter: str, columns: Columns) -> Rows:
    header_line, width, boxes = end, len(columns.headings), columns.box[0] if columns.box else 0
    body = (f"{line}\n" for line in lines[header_line:])
    # One cell holds all of an image's boxes, and the module's default stops at about 7,000.
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        number, end = end + 1, header_line + reader.line_num
        if end > number and (
            any("\n" in cell for i, cell in enumerate(cells) if i in columns.used)
            or (end == len(lines) and cells[-1].endswith("\n"))
        ):
            raise bad_line(path, number, "a quotation mark is not closed on this line")
        while len(cells) > width and not cells[-1].strip():
            cells.pop()
        if (surplus := len(cells) - width) > 0:
            if len(columns.box) != 1:
                raise bad_line(path, number, f"the row has {surplus} more cells than the header")
            # Boxes hold the delimiter, and were not quoted.
            pieces = slice(boxes, boxes + surplus + 1)
            cells[pieces] = [delimiter.join(cells[pieces])]
        yield number, cells


def _full_rows(where: str, rows: Iterable[tuple[int, list[str]]], columns: Columns) -> Rows:
    needed, width = max(columns.used) + 1, len(columns.headings)
    key = columns.index_of.get("plot", columns.index_of.get("image", 0))
    title = heading(columns.headings[key])
    for number, cells in rows:
        if len(cells) < needed or not cells[key].strip():
            if not any(map(str.strip, cells)):
                continue
            if len(cells) < needed:
                fault = f"the row has {len(cells)} of the header's {width} cells"
                raise bad_line(where, number, fault)
        # Joined files repeat the header. Comparing lengths first is for speed.
        if abs(len(cells[key]) - len(title)) > 2 or heading(cells[key]) != title:
            yield number, cells


def _sheets(path: Path, most_rows: int, find: FindColumns) -> Iterator[Sheet]:
    for name, rows in _workbook(path, most_rows):
        for _, cells in islice(rows, _TITLE_LINES):
            if columns := find(cells):
                where, padding = f"{path}, sheet {name}", [""] * len(columns.headings)
                padded = ((number, row + padding) for number, row in rows)
                yield Sheet(where, columns, _full_rows(where, padded, columns), name)
                break


def _workbook(path: Path, most_rows: int) -> list[tuple[str, Rows]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        if unpacked > max(_WORKBOOK_BYTES, _WORKBOOK_PACKING * path.stat().st_size):
            raise ValueError(f"it unpacks to over {_WORKBOOK_PACKING} times its size")
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # Of styles and extensions that it does not keep.
            sheets = []
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs state them wrongly.
                rows = enumerate(islice(sheet.iter_rows(), most_rows), 1)
                filled = [(number, list(map(_cell_text, row))) for number, row in rows if row]
                sheets.append((sheet.title, iter(filled)))
            return sheets
    except Exception as error:  # Zip, XML and the library each have their own.
        raise WheatedgeError(f"{path} cannot be read as an Excel workbook: {error}.") from error


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int) and cell.number_format.startswith("00"):  # 7, shown as 007.
        return str(value).zfill(cell.number_format.partition(".")[0].count("0"))
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    text = "" if value is None else str(value)
    if len(text) == _EXCELS_CELL:
        raise ValueError(f"a cell was cut at Excel's limit of {_EXCELS_CELL:,} characters")
    return text.removesuffix(".0") if isinstance(value, float) else text
