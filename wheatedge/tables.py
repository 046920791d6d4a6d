"""Tables of results: for pandas, and for the terminal with their abbreviations explained."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, overload

Row = dict[str, Any]

_MEANINGS = {
    "AP50": "average precision of boxes that overlap a label by at least half",
    "AP": "average precision over overlaps from 0.5 to 0.95",
    "ADA": "average domain accuracy: hits / (hits + misses + false boxes), averaged by site",
    "MAE": "mean absolute error of an image's count",
    "bias": "mean of counted minus labelled heads",
    "RMSE": "root mean square error of an image's count",
    "rRMSE": "RMSE over the mean labelled count",
    "R²": "share of the labelled counts' variance that the model's counts explain",
    "NMS": "non-maximum suppression, which drops a box that overlaps a better one",
    "IoU": "two boxes' intersection over their union",
    "p50": "the median",
    "p95": "the time within which 95% of runs ended",
    "p99": "the time within which 99% of runs ended",
}


class Table(Sequence[Row]):
    """A result that is also a list of rows, so that `pandas.DataFrame(result)` takes it."""

    rows: list[Row]

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]


def explained(text: str) -> str:
    """The text, followed by the meaning of each abbreviation in it."""
    words = set(re.findall(r"\w+", text))
    lines = [f"{term}: {meaning}" for term, meaning in _MEANINGS.items() if term in words]
    return "\n".join([text, textwrap.indent("\n".join(lines), "  ")]).rstrip()


def format_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Plain text. The first column names the rows, and the others are set to the right."""
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(title, justify="right") for title in titles[1:])
    table = Table(titles[0], *columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    # Wide, or a narrow terminal would have digits cut off.
    console = Console(markup=False, emoji=False, width=1000)
    lines = console.render_lines(table, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines)
