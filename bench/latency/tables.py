"""Results as rows of text, for the terminal and the page alike."""

from collections.abc import Callable, Sequence
from typing import Any

from wheatedge.tables import explained, format_table

LatencyResult = dict[str, Any]


def _at(path: str, layout: str) -> Callable[[LatencyResult], str | None]:
    def cell(result: LatencyResult) -> str | None:
        value: Any = result
        for key in path.split("."):
            value = value and value.get(key)
        return None if value is None else format(value, layout)

    return cell


def _spread(key: str) -> Callable[[LatencyResult], str | None]:
    def cell(result: LatencyResult) -> str | None:
        times = result.get(key) if key else "inference" in result and result
        return " / ".join(f"{times[f'p{p}_ms']:.2f}" for p in (50, 95, 99)) if times else None

    return cell


def _photo(result: LatencyResult) -> str | None:
    if not (photo := result.get("photo")):
        return None
    width, height = photo["size"]
    passes = f"{photo['passes']} pass{'es' * (photo['passes'] > 1)}"
    return f"{'drawn ' * photo['drawn']}{width}x{height}, {passes}"


_ROWS: dict[str, Callable[[LatencyResult], str | None]] = {
    "hardware": _at("hardware", ""),
    "device": _at("device", ""),
    "runtime": _at("library", ""),
    "settings": lambda r: ", ".join(f"{k} {v}" for k, v in r["settings"].items()) or None,
    "network ms, p50 / p95 / p99": _spread("network"),
    "  runs": _at("network.runs", "d"),
    "frame to boxes ms, p50 / p95 / p99": _spread(""),
    "  pre-processing, p50": _at("preprocess.p50_ms", ".2f"),
    "  inference, p50": _at("inference.p50_ms", ".2f"),
    "  post-processing, p50": _at("postprocess.p50_ms", ".2f"),
    "photo to boxes ms, p50 / p95 / p99": _spread("photo"),
    "  photo": _photo,
    "  decoding, p50": _at("photo.decode.p50_ms", ".2f"),
    "images a second": _at("images_per_second", ".1f"),
    "start-up, s": _at("startup_s", ".2f"),
    "peak memory, MB": _at("peak_memory_mb", ".0f"),
    "GPU memory, MB": _at("gpu_memory_mb", ".0f"),
    "watts": _at("power.watts", ".1f"),
    "joules an image": _at("power.joules_per_image", ".3f"),
    "hottest sensor, C": _at("power.peak_celsius", ".1f"),
    "last tenth over first": _at("slowdown", ".2f"),
}


def variant(result: LatencyResult) -> str:
    facts = [result["precision"], f"{result['size']:d} px", f"batch {result['batch']:d}"]
    facts.append("random weights" if result["trained"] is False else None)
    return ", ".join(filter(None, facts))


def rows(results: Sequence[LatencyResult]) -> list[list[str]]:
    """A column for each result. Rows that no result has a figure for are left out."""
    table = [[name, *map(cell, results)] for name, cell in _ROWS.items()]
    if len(results) > 1:
        per_image = [result["network"]["p50_ms"] / result["batch"] for result in results]
        table.append(
            ["network speed against the first", *(f"{per_image[0] / ms:.2f}x" for ms in per_image)]
        )
    return [[cell or "-" for cell in row] for row in table if any(row[1:])]


def as_text(results: Sequence[LatencyResult]) -> str:
    """Three results abreast, which a terminal can hold."""
    table = [["", *(r["model"] for r in results)], ["", *map(variant, results)]]
    table += rows(results)
    blocks = []
    for first in range(1, len(results) + 1, 3):
        titles, *part = ([row[0], *row[first : first + 3]] for row in table)
        blocks.append(format_table(titles, part))
    return explained("\n\n".join(blocks))
