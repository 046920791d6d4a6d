"""What `wheatedge inspect` reports of a data set."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from wheatedge.data.dataset import grouped
from wheatedge.data.listing import Entry, Listing
from wheatedge.data.load import why_unusable
from wheatedge.data.problems import MEANING_OF_KIND

_PERCENTILES = {"min": 0, "p5": 5, "median": 50, "p95": 95, "max": 100}


def summarise(listing: Listing) -> dict[str, Any]:
    """Plain values, fit for JSON. Totals are as the labels list them; `usable` is what remains."""
    entries, usable, problems = listing.entries, listing.usable, listing.problems
    sizes = Counter(entry.header.size for entry in entries if entry.header)
    return {
        "format": listing.format,
        **_totals(entries),
        "usable": {"images": len(usable), "boxes": sum(len(entry.labels) for entry in usable)},
        "splits": _totals_by(entries, lambda entry: entry.split),
        "domains": _totals_by(entries, lambda entry: entry.domain),
        "classes": _classes(listing),
        "box_sizes": _box_sizes(entries),
        "image_sizes": {f"{w}x{h}": count for (w, h), count in sizes.most_common()},
        "problems": {
            kind: {
                "count": problems.counts[kind],
                "meaning": meaning,
                "cases": problems.cases[kind],
            }
            for kind, meaning in MEANING_OF_KIND.items()
            if problems.counts[kind]
        },
        "notes": list(filter(None, [listing.split_note, why_unusable(listing)])),
    }


def _totals(entries: list[Entry]) -> dict[str, int]:
    counts = [len(entry.listed_labels) for entry in entries]
    return {"images": len(counts), "boxes": sum(counts), "empty_images": counts.count(0)}


def _totals_by(entries: list[Entry], key: Callable[[Entry], str]) -> dict[str, dict[str, int]]:
    groups = grouped(entries, key)
    if set(groups) == {""}:
        return {}
    return {name: _totals(groups[name]) for name in sorted(groups)}


def _classes(listing: Listing) -> dict[str, dict[str, int]]:
    totals = {name: {"images": 0, "boxes": 0} for name in listing.class_names}
    for entry in listing.entries:
        for label, count in Counter(entry.listed_labels.tolist()).items():
            totals[listing.class_names[label]]["images"] += 1
            totals[listing.class_names[label]]["boxes"] += count
    return totals


def _box_sizes(entries: list[Entry]) -> dict[str, dict[str, float]]:
    """Percentiles of width and height in pixels, and of the boxes in an image."""
    in_pixels = [entry.boxes_xyxy for entry in entries if not entry.in_fractions]
    boxes = np.concatenate([np.zeros((0, 4), np.float32), *in_pixels])
    measures = {
        "width": boxes[:, 2] - boxes[:, 0],
        "height": boxes[:, 3] - boxes[:, 1],
        "per_image": np.array([len(entry.listed_labels) for entry in entries]),
    }
    return {name: _percentiles(values) for name, values in measures.items() if len(values)}


def _percentiles(values: np.ndarray) -> dict[str, float]:
    found = np.percentile(values, list(_PERCENTILES.values()))
    return {name: round(float(value), 1) for name, value in zip(_PERCENTILES, found, strict=True)}
