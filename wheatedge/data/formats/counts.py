"""A table of manual counts, with a row for each image and no boxes."""

import re
from pathlib import Path

from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.columns import Columns, heading
from wheatedge.data.formats.rows import read_tables
from wheatedge.data.formats.text import bad_line, quote
from wheatedge.data.listing import NO_BOXES, Listing
from wheatedge.errors import WheatedgeError

# Not 1.000 or 1,000, which may be one or a thousand.
_WHOLE = re.compile(r"(\d{1,9})([.,]00?)?")
_NOT_COUNTED = ("", "-", "na", "n/a", "#n/a", "nan")
_IMAGE = re.compile(r"(image|img|photo|picture|file)(file)?(name|id|path)?|path")
_COUNT = re.compile(
    r"(manual|hand|true|labell?ed|total|n|no|num|number)?(of)?(wheat)?(head|ear|spike)s"
    r"|.*count(?!r|y|er|edby).*|manual|labell?ed"
)
_BY_HAND = re.compile("manual|hand|true|label|my")
_WANTED = "a column for the image (image, filename), and columns for its boxes or its count (count)"


def read_counts(path: Path) -> Listing:
    found, count_of = Collector(path.absolute().parent), dict[object, int]()
    for table in read_tables(path, _find_columns, _WANTED):
        for line, cells in table.rows:
            row = {column: cells[index].strip() for column, index in table.columns.index_of.items()}
            name, where = row["image"], f"{table.where}, line {line}"
            if row["count"].lower() in _NOT_COUNTED:
                found.problems.add("uncounted_images", f"{name}, in {where}")
                continue
            if not name:
                raise bad_line(table.where, line, "the row names no image")
            if not (number := _WHOLE.fullmatch(row["count"])):
                fault = f"the count {quote(row['count'])} is not a whole number in plain digits"
                raise bad_line(table.where, line, fault)
            entry = found.add(name, path.absolute(), *NO_BOXES, where=where, split="all")
            entry.count, entry.domain = int(number[1]), row.get("domain", "")
            if count_of.setdefault(entry.path or entry, entry.count) != entry.count:
                raise bad_line(table.where, line, f"{name} already has another count")
    if not found.entries:
        raise WheatedgeError(f"{path} holds no counts.")
    return found.listing("Table of counts")


def _find_columns(cells: list[str]) -> Columns | None:
    headings = list(map(heading, cells))
    images = [index for index, name in enumerate(headings) if _IMAGE.fullmatch(name)]
    counts = [index for index, name in enumerate(headings) if _COUNT.fullmatch(name)]
    if not images or not counts:
        return None
    # People add their own column to the table that `wheatedge count` wrote.
    count, *others = [index for index in counts if _BY_HAND.search(headings[index])] or counts
    if others:
        raise WheatedgeError(
            f"The counts could be in the column {quote(cells[count])} or "
            f"{quote(cells[others[0]])}: call the right one, and no other, manual_count."
        )
    domain = {"domain": headings.index("domain")} if "domain" in headings else {}
    return Columns("counts", headings, [], {"image": images[0], "count": count, **domain})
