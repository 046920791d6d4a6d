"""`report.html`: one page that needs no other file and no network."""

import base64
import math
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from wheatedge.field.result import Failed, Result
from wheatedge.files import replacing

_MOST_BARS = 16


def write_report(
    path: Path, results: Iterable[Result], counts: Sequence[int], failed: int, threshold: float
) -> None:
    """`counts` are those of the photos that did not fail; `results` are read one at a time."""
    page = files("wheatedge.field").joinpath("report.html").read_text(encoding="utf-8")
    head, tail = page.split("$cards")
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        figures, bars = _figures(counts, failed), _histogram(counts)
        file.write(
            Template(head).substitute(figures=figures, bars=bars, threshold=f"{threshold:.3g}")
        )
        file.writelines(map(_card, results))
        file.write(tail)


def _figures(counts: Sequence[int], failed: int) -> str:
    figures = {"photos counted": f"{len(counts):,}", "failed": f"{failed:,}"}
    if counts:
        figures |= {
            "heads": f"{sum(counts):,}",
            "mean a photo": f"{np.mean(counts):,.1f}",
            "median": f"{np.median(counts):,g}",
            "range": f"{min(counts):,} to {max(counts):,}",
        }
    return "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in figures.items())


def _histogram(counts: Sequence[int]) -> str:
    if not counts:
        return ""
    least_width = (max(counts) - min(counts) + 1) / _MOST_BARS
    decade = 10 ** max(0, math.floor(math.log10(least_width)))
    width = next(step * decade for step in (1, 2, 5, 10) if step * decade >= least_width)
    first = min(counts) // width
    photos = np.bincount(np.array(counts) // width - first)
    return "".join(
        f'<li><b>{number or ""}</b><i style="height:{110 * number / photos.max():.0f}px"></i>'
        f"<span>{start * width}{f'&ndash;<wbr>{(start + 1) * width - 1}' * (width > 1)}</span></li>"
        for start, number in enumerate(photos.tolist(), first)
    )


def _card(result: Result) -> str:
    name = f'<span class="name">{escape(result.photo.name)}</span>'
    if isinstance(result, Failed):
        return (
            f'<figure class="failed" data-count="-1"><p>{escape(result.reason)}</p>'
            f"<figcaption><b>no count</b>{name}</figcaption></figure>\n"
        )
    count = len(result.detections)
    facts = [f"{result.width} &times; {result.height}"]
    if result.heads_per_m2 is not None:
        facts.append(f"{result.heads_per_m2:,g} heads/m&sup2;")
    if result.capture.taken:
        facts.append(escape(result.capture.taken.replace("T", " ")))
    source = "data:image/jpeg;base64," + base64.b64encode(result.thumbnail_jpeg).decode()
    return (
        f'<figure data-count="{count}"><button aria-label="Enlarge">'
        f'<img alt="" src="{source}"></button><figcaption><b>{count:,}</b>{name}'
        f"<small>{' &middot; '.join(facts)}</small></figcaption></figure>\n"
    )
