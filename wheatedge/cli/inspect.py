"""`wheatedge inspect`: what a data set holds, and what is wrong with it."""

from typing import Annotated, Any

import typer

from wheatedge.cli.arguments import Data
from wheatedge.cli.progress import print_json, progress_bar
from wheatedge.tables import format_table

_CASES_SHOWN = 5


def inspect(
    data: Data,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every case.")] = False,
    decode: Annotated[
        bool, typer.Option("--decode", help="Decode every image, to find damage inside it too.")
    ] = False,
) -> None:
    """Count a data set's images and boxes, and list its problems."""
    from wheatedge.data.load import check_labels
    from wheatedge.data.summary import summarise

    with progress_bar("Checking images") as advance:
        summary = summarise(check_labels(data, decode_all=decode, advance=advance))
    if as_json:
        print_json(summary)
    else:
        _show(summary)


def _show(summary: dict[str, Any]) -> None:
    usable = summary["usable"]
    print(
        f"{summary['format']}: {summary['images']:,} images and {summary['boxes']:,} boxes, "
        f"of which {usable['images']:,} and {usable['boxes']:,} can be used."
    )
    titles = {"splits": "split", "domains": "domain", "classes": "class", "box_sizes": "box sizes"}
    for key, title in titles.items():
        if rows := summary[key]:
            headings = [name.replace("_", " ") for name in next(iter(rows.values()))]
            cells = (
                [name or "(none)", *(f"{value:,.10g}" for value in row.values())]
                for name, row in rows.items()
            )
            print(f"\n{format_table([title, *headings], cells)}")
    if summary["box_sizes"]:
        print("p5 and p95 are percentiles, and per_image counts the boxes in an image.\n")
    if sizes := [f"{size} ({count:,})" for size, count in summary["image_sizes"].items()]:
        print("Image sizes:", ", ".join(_first_few(sizes)))
    for note in summary["notes"]:
        print(note)
    for problem in summary["problems"].values():
        print(f"{problem['meaning']}: {problem['count']:,}")
        for case in _first_few(problem["cases"]):
            print(f"  {case}")
    if not summary["problems"]:
        print("No problems found.")


def _first_few(items: list[str]) -> list[str]:
    more = len(items) - _CASES_SHOWN
    return [*items[:_CASES_SHOWN], f"and {more:,} more"] if more > 0 else items
