"""Results as one HTML page that needs no other file and no network."""

import base64
import io
import json
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np
from matplotlib.figure import Figure

from wheatedge.bench.latency.tables import LatencyResult, rows, variant

_SERIES = {"p50_ms": "Network, ms", "watts": "Watts", "celsius": "°C", "gpu_mhz": "GPU MHz"}
_STAGES = ("decode", "preprocess", "inference", "postprocess")


def render(results: Sequence[LatencyResult]) -> str:
    heads = "".join(
        f"<th>{number}. {escape(r['model'])}<small>{escape(variant(r))}</small></th>"
        for number, r in enumerate(results, 1)
    )
    body = "".join(
        f"<tr><th>{escape(name)}</th>{''.join(f'<td>{escape(c)}</td>' for c in cells)}</tr>"
        for name, *cells in rows(results)
    )
    # A dollar sign would start mathematics.
    labels = [
        f"{number}. {r['model']}\n{variant(r)}".replace("$", r"\$")
        for number, r in enumerate(results, 1)
    ]
    machines = dict.fromkeys(json.dumps(result["machine"], indent=2) for result in results)
    page = files("wheatedge.bench.latency").joinpath("page.html").read_text(encoding="utf-8")
    return Template(page).substitute(
        heads=heads,
        body=body,
        bars=_embedded(_bars(results, labels)),
        timeline=_embedded(_timeline(results, labels)),
        method="".join(f"<p>{escape(m)}</p>" for m in dict.fromkeys(r["method"] for r in results)),
        machines="".join(f"<pre>{escape(machine)}</pre>" for machine in machines),
    )


def _bars(results: Sequence[LatencyResult], labels: list[str]) -> Figure:
    has_photos = any("photo" in result for result in results)
    figure = Figure(figsize=(10, 1.3 + 0.55 * len(results)), layout="constrained")
    network, *rest = figure.subplots(1, 1 + has_photos, sharey=True, squeeze=False)[0]
    middle, tail = (np.array([r["network"][key] for r in results]) for key in ("p50_ms", "p99_ms"))
    places = np.arange(len(results))
    colours = [f"C{place}" for place in places]
    bars = network.barh(
        places, middle, 0.6, xerr=[0 * tail, tail - middle], color=colours, capsize=3
    )
    network.bar_label(bars, fmt="%.2f", padding=4)
    network.margins(x=0.15)
    network.set(yticks=places, yticklabels=labels, xlabel="Network, ms: p50, with a line to p99")
    network.invert_yaxis()
    for photo in rest:
        left = np.zeros(len(results))
        for stage, colour in zip(
            _STAGES, ("#8c8c8c", "#5b8c5a", "#c8962e", "#3b3b58"), strict=True
        ):
            widths = [r["photo"][stage]["p50_ms"] if "photo" in r else 0 for r in results]
            photo.barh(places, widths, 0.6, left, label=stage, color=colour)
            left += widths
        photo.set(xlabel="Photo to boxes, ms: each stage's p50", xlim=(0, 1.05 * left.max()))
        figure.legend(loc="outside upper right", ncols=len(_STAGES), frameon=False)
    return figure


def _timeline(results: Sequence[LatencyResult], labels: list[str]) -> Figure:
    points = [point for result in results for point in result["timeline"]]
    shown = {key: name for key, name in _SERIES.items() if any(key in point for point in points)}
    figure = Figure(figsize=(10, 1 + 1.8 * len(shown)), layout="constrained")
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    for panel, (key, name) in zip(panels, shown.items(), strict=True):
        for result in results:
            known = [point for point in result["timeline"] if key in point]
            panel.plot([point["seconds"] for point in known], [point[key] for point in known])
        panel.set(ylabel=name, ylim=(0, 1.1 * max(point.get(key, 1) for point in points)))
    panels[-1].set_xlabel("Seconds")
    figure.legend(panels[0].lines, labels, loc="outside right upper", frameon=False, fontsize=8)
    return figure


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
