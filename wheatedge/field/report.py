"""`report.html`: one page that needs no other file and no network."""

import base64
import math
from collections.abc import Callable, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from wheatedge.field.layout import Layout
from wheatedge.field.photos import Photo, printable
from wheatedge.field.pieces import without_empty
from wheatedge.field.result import Counts, Failed, Result
from wheatedge.files import replacing
from wheatedge.trial.view import trial_view

_MOST_BARS = 16


def write_report(
    path: Path,
    layout: Layout,
    read: Callable[[Photo], Result],
    counts: Counts,
    record: dict[str, Any],
) -> None:
    """Results are read one at a time. `record` is what `run.json` holds."""
    page = files("wheatedge.field").joinpath("report.html").read_text(encoding="utf-8")
    head, tail = page.split("$cards")
    heads = counts.counts
    doubts_first = sorted(
        layout.photos, key=lambda p: (p.name in heads, p.name not in counts.checks)
    )
    parts = {
        "trial": trial_view(layout.trial, counts.plots, counts.means) if layout.trial else "",
        "figures": _figures(counts),
        "doubts": "".join(f"<li>{escape(sentence)}</li>" for sentence in counts.doubts()),
        "bars": _histogram([*heads.values()]),
        "model": escape(printable(Path(record["model"] or "unnamed").name)),
        "version": record["wheatedge"],
        "threshold": f"{record['options']['threshold']:.3g}",
    }
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(Template(head).substitute(parts))
        for photo in doubts_first:
            for result in without_empty(map(read, layout.parts[photo.name])):
                file.write(_card(result, layout.plot_of.get(result.photo.name, "")))
        file.write(tail)


def _figures(run: Counts) -> str:
    counts = [*run.counts.values()]
    figures = {
        "photos counted": f"{len(counts):,}",
        "to check": f"{len(run.checks):,}",
        "no count": f"{len(run) - len(counts):,}",
    }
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


def _card(result: Result, plot: str) -> str:
    of_plot = f' data-plot="{escape(plot)}"' * bool(plot)
    name = f'<span class="name">{escape(result.photo.name)}</span>'
    if isinstance(result, Failed):
        return (
            f'<figure class="failed" data-count="-1"{of_plot}><p>{escape(result.reason)}</p>'
            f"<figcaption><b>no count</b>{name}</figcaption></figure>\n"
        )
    count = -1 if result.withheld else len(result.detections)
    kind = "failed" if result.withheld else "doubted" * bool(result.checks)
    reasons = escape(result.withheld or "; ".join(result.checks))
    size = f"{result.width} &times; {result.height}"
    facts = [f"{result.area_m2:.2f} m&sup2;" if result.photo.piece else size]
    if result.frames is not None:
        facts.append("a video, of which this is one frame")
    if result.heads_per_m2 is not None:
        facts.append(f"{result.heads_per_m2:,g} heads/m&sup2;")
    if result.capture.taken:
        facts.append(escape(result.capture.taken.replace("T", " ")))
    source = "data:image/jpeg;base64," + base64.b64encode(result.thumbnail_jpeg).decode()
    return (
        f'<figure class="{kind}" data-count="{count}"{of_plot}><button aria-label="Enlarge">'
        f'<img alt="" src="{source}"></button><figcaption>'
        f"<b>{'no count' if result.withheld else f'{count:,}'}</b>{name}<em>{reasons}</em>"
        f"<small>{' &middot; '.join(facts)}</small></figcaption></figure>\n"
    )
