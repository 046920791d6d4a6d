"""A field book: a trial's plots, and what its keeper recorded of each."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from wheatedge.data.folders import fold
from wheatedge.data.formats.columns import Columns
from wheatedge.data.formats.rows import read_tables
from wheatedge.data.formats.text import quote
from wheatedge.errors import WheatedgeError

MOST_PLOTS = 100_000
OWN_COLUMNS = ("plot", "photos", "count", "area_m2", "heads_per_m2", "heads_per_m2_se", "check")
"""Those of `plots.csv`, which puts the field book's after the first."""
_PLOT_HEADINGS = ("plot", "plotid", "plotname", "plotnumber", "plotno", "plotnr", "plotnum")
_IMAGE_HEADINGS = ("image", "images", "imagename", "photo", "filename")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


class Book(NamedTuple):
    plots: dict[str, dict[str, str]]
    """Each plot's other cells by their headings, in the file's order. All have the same keys."""
    images: dict[str, list[str]]
    """The file names that an `image` column gives a plot."""

    def column(self, *names: str) -> str | None:
        """The first of these headings that the book has, as it spells it."""
        headings = list(next(iter(self.plots.values())))
        index = _index(headings, names)
        return None if index is None else headings[index]


def read_book(path: Path) -> Book:
    tables = read_tables(path, _find_columns, "a column called plot")
    return book_of(
        path,
        (
            (f"{table.where}, line {line}", table.columns.headings, cells)
            for table in tables
            for line, cells in table.rows
        ),
    )


def plot_column(headings: Sequence[str]) -> int | None:
    return _index(headings, _PLOT_HEADINGS)


def book_of(path: Path, rows: Iterable[tuple[str, Sequence[str], Sequence[str]]]) -> Book:
    """From each row's place, headings and cells. A plot may have several rows, if they agree."""
    plots: dict[str, dict[str, str]] = {}
    images: dict[str, list[str]] = {}
    columns: dict[str, None] = {}
    unnamed, last_headings = [], None
    for where, headings, cells in rows:
        if headings is not last_headings:
            last_headings, names = headings, _free_names(headings)
            plot_at, image_at = plot_column(headings) or 0, _index(headings, _IMAGE_HEADINGS)
        if not (plot := cells[plot_at].strip()) or _SUMMARY.fullmatch(plot):
            unnamed.append(where)
            continue
        facts = plots.setdefault(plot, {})
        if len(plots) > MOST_PLOTS:
            raise WheatedgeError(f"{path} is past the limit of {MOST_PLOTS:,} plots.")
        for index, (name, cell) in enumerate(zip(names, map(str.strip, cells), strict=False)):
            if index == plot_at or not (cell or headings[index].strip()):
                continue
            columns[name] = None
            if index == image_at:
                listed = images.setdefault(plot, [])
                listed += filter(None, map(str.strip, re.split(r"[;|\n]|(?<=\.\w{3}),", cell)))
                facts[name] = "; ".join(listed)
            elif cell and facts.setdefault(name, cell) != cell:
                raise WheatedgeError(
                    f"{where}: plot {quote(plot)} has {quote(cell)} as its {name}, but "
                    f"{quote(facts[name])} in an earlier row. Give each plot a name of its own."
                )
    if not plots:
        raise WheatedgeError(f"{path} names no plots.")
    if unnamed:
        logging.getLogger(__name__).warning(
            f"Left out rows that name no plot: {len(unnamed):,} (first: {unnamed[0]})."
        )
    return Book({plot: dict.fromkeys(columns, "") | facts for plot, facts in plots.items()}, images)


def _find_columns(cells: list[str]) -> Columns | None:
    index = plot_column(cells)
    return None if index is None else Columns("field book", cells, [], {"plot": index})


def _index(headings: Sequence[str], names: Sequence[str]) -> int | None:
    """A heading that is spelt the same wins over one that only looks alike: `N` over `N %`."""
    for name, plain in product(names, (fold, _alphanumeric)):
        if plain(name) in (spellings := [plain(heading) for heading in headings]):
            return spellings.index(plain(name))
    return None


def _alphanumeric(heading: str) -> str:
    return "".join(filter(str.isalnum, fold(heading)))


def _free_names(headings: Sequence[str]) -> list[str]:
    """A book's own `count` or `check` must not pass for ours, nor two columns share a name."""
    taken, names = set(OWN_COLUMNS), []
    for number, text in enumerate(headings, 1):
        name = " ".join(text.split()) or f"column_{number}"
        while name.lower() in taken:
            name += "_book"
        taken.add(name.lower())
        names.append(name)
    return names
