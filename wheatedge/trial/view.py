"""The trial at the top of the report: a field map, and tables that lead to the photos."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from wheatedge.tables import Row
from wheatedge.trial.table import plot_values
from wheatedge.trial.trial import Trial

_RAMP = np.array([(250, 240, 190), (190, 205, 110), (80, 160, 110), (20, 85, 100)])
_TITLES = {
    "area_m2": "m²",
    "heads_per_m2": "heads/m²",
    "heads_per_photo": "heads a photo",
    "heads_per_m2_se": "standard error",
    "heads_per_photo_se": "standard error",
}
_CELL = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (0.94, 0.9)
_WIDTH, _HEIGHT, _WIDEST_CELL = 1200, 620, 110
Shapes = dict[str, list[np.ndarray]]
"""Each plot's rings of points."""


def trial_view(trial: Trial, rows: Sequence[Row], means: Sequence[Row]) -> str:
    """HTML for a page whose photos are `figure` elements, with their plots in `data-plot`."""
    name, values = plot_values(rows)
    known = [value for value in values if value is not None]
    marked = [row for row in rows if row["check"]]
    figures = {"plots": len(rows), "with a count": sum(row["count"] is not None for row in rows)}
    figures |= {"need a look": len(marked)}
    parts = []
    if known:
        figures[f"mean {_TITLES[name]}"] = round(sum(known) / len(known))
    if known and (shapes := _outlines(trial) or _grid(trial)):
        parts.append(_field_map(shapes, rows, values, _TITLES[name]))
    brief = ["plot", *trial.by, "check"]
    strays = [{"photo": photo, "check": reason} for photo, reason in trial.strays.items()]
    parts.append(_table("Plots that need a look", [{c: row[c] for c in brief} for row in marked]))
    parts.append(_table("Photos without a plot", strays))
    parts.append(_table(f"Means by {' and '.join(trial.by)}", means))
    parts.append(_table("All plots", rows))
    page = files("wheatedge.trial").joinpath("view.html").read_text(encoding="utf-8")
    return Template(page).safe_substitute(
        figures="".join(f"<div><dt>{a}</dt><dd>{b:,}</dd></div>" for a, b in figures.items()),
        parts="\n".join(parts),
    )


def _outlines(trial: Trial) -> Shapes:
    return {
        plot: [np.array(part.exterior.coords) for part in getattr(shape, "geoms", [shape])]
        for plot, shape in trial.outlines.items()
        if shape.area
    }


def _grid(trial: Trial) -> Shapes:
    """A cell for each plot, by the book's rows and columns. Empty if two plots would share one."""
    down = trial.book.column("row", "range")
    across = trial.book.column("column", "col", "pass", "range")
    if down is None or across is None or down == across:
        return {}
    places = {plot: (facts[across], facts[down]) for plot, facts in trial.book.plots.items()}
    places = {plot: place for plot, place in places.items() if all(place)}
    if len(set(places.values())) < len(places):
        return {}
    x, y = (_positions(place[axis] for place in places.values()) for axis in (0, 1))
    return {plot: [(_CELL + np.array([x[a], y[b]])) * (1, 0.6)] for plot, (a, b) in places.items()}


def _positions(labels: Iterable[str]) -> dict[str, int]:
    """R2 comes before R10."""
    ordered = sorted(set(labels), key=lambda text: re.sub(r"\d+", lambda n: n[0].zfill(12), text))
    return {label: position for position, label in enumerate(ordered)}


def _field_map(shapes: Shapes, rows: Sequence[Row], values: list[float | None], unit: str) -> str:
    points = np.vstack([ring for rings in shapes.values() for ring in rings])
    origin, size = points.min(axis=0), np.ptp(points, axis=0)
    sides = np.median([np.ptp(rings[0], axis=0) for rings in shapes.values()], axis=0)
    # A long field scrolls, so that its plots stay large enough to click.
    zoom = min(
        _WIDTH / size[0], max(_HEIGHT / size[1], 9 / sides.min()), _WIDEST_CELL / sides.min()
    )
    # A few wild plots must not leave all the others one colour.
    known = [(value, row) for value, row in zip(values, rows, strict=True) if value is not None]
    sound = [value for value, row in known if not row["check"]] or [value for value, _ in known]
    low, high = np.percentile(sound, (2, 98), method="nearest")
    drawn = []
    for row, value in zip(rows, values, strict=True):
        if not (rings := [(ring - origin) * zoom for ring in shapes.get(row["plot"], [])]):
            continue
        plot, (x, y) = escape(row["plot"]), (rings[0].min(axis=0) + rings[0].max(axis=0)) / 2
        share = 0 if value is None else (value - low) / (high - low) if high > low else 0.5
        path = "".join("M" + " ".join(f"{a:.1f},{b:.1f}" for a, b in ring) + "Z" for ring in rings)
        tip = f"Plot {plot}: " + ("no value" if value is None else f"{value:,.0f} {unit}")
        tip += f" ({escape(row['check'])})" if row["check"] else ""
        has_room = (sides * zoom > (7 * len(row["plot"]) + 6, 16)).all()
        label = (
            f'<text x="{x:.0f}" y="{y:.0f}" fill="#{"fff" if share > 0.6 else "111"}">{plot}</text>'
        )
        drawn.append(
            f'<g data-plot="{plot}"><title>{tip}</title><path d="{path}" '
            f'fill="{"#bbb" if value is None else _colour(share)}"'
            f"{' class=marked' * bool(row['check'])} />{label * bool(has_room)}</g>"
        )
    width, height = np.ceil(size * zoom + 4).astype(int)
    ramp = ",".join(_colour(share) for share in np.linspace(0, 1, len(_RAMP)))
    return (
        f'<p class="key">{low:,.0f}<i style="width:160px;background:linear-gradient(90deg,{ramp})">'
        f'</i>{high:,.0f} {unit}<i style="background:#bbb"></i>no value<i class="marked"></i>'
        f'needs a look</p><svg role="img" aria-label="Field map" width="{width}" '
        f'viewBox="-2 -2 {width} {height}">{"".join(drawn)}</svg>'
    )


def _colour(share: float) -> str:
    stops = np.linspace(0, 1, len(_RAMP))
    return "#" + "".join(f"{round(np.interp(share, stops, band)):02x}" for band in _RAMP.T)


def _table(title: str, rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    head = "".join(f"<th>{escape(_TITLES.get(name, name))}" for name in rows[0])
    body = "\n".join(
        (f'<tr data-plot="{escape(row["plot"])}">' if "plot" in row else "<tr>")
        + "".join(_cell(name, value) for name, value in row.items())
        for row in rows
    )
    return (
        f'<h2>{escape(title)}</h2><div class="rows"><table><thead><tr>{head}<tbody>{body}</table>'
        "</div>"
    )


def _cell(name: str, value: object) -> str:
    if isinstance(value, int | float):
        digits = 0 if isinstance(value, int) else 2 if name == "area_m2" else 1
        return f'<td class="number">{value:,.{digits}f}'
    text = escape(str(value or ""))
    return f"<td><button>{text}</button>" if name == "plot" else f"<td>{text}"
