"""A race's results as a table and a chart."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from rich.table import Table

from wheatedge.bench.loader.contenders import OURS
from wheatedge.bench.loader.race import Comparison
from wheatedge.drawing import save_figure


def _title(comparison: Comparison) -> str:
    cache = "cached" if comparison.cached else "uncached"
    cache = f"{comparison.disk} disk cache" if comparison.disk else cache
    return (
        f"{comparison.format.upper()}, {cache}, {comparison.size} px, batch {comparison.batch_size}"
    )


def table(comparison: Comparison) -> Table:
    leads = (("CPU", comparison.over_best_cpu_peer), ("GPU", comparison.over_best_gpu_peer))
    caption = "; ".join(f"{lead:.1f}x the best {kind} peer" for kind, lead in leads if lead)
    rows = Table(
        "loader", "on", "images/s", "peak MB", "lacks", title=_title(comparison), caption=caption
    )
    for result in comparison.results:
        rate, memory = f"{result.images_per_second:,.0f}", f"{result.peak_memory_mb:,.0f}"
        rows.add_row(result.name, "GPU" if result.on_gpu else "CPU", rate, memory, result.lacks)
    return rows


def save_chart(comparisons: Sequence[Comparison], hardware: str, path: Path) -> None:
    """A panel of bars for each comparison, two to a row."""
    columns, rows = min(len(comparisons), 2), -(-len(comparisons) // 2)
    height = rows * (1 + 0.28 * len(comparisons[0].results)) + 0.3
    figure = Figure(figsize=(5.5 * columns, height), layout="constrained")
    for number, comparison in enumerate(comparisons, 1):
        axes = figure.add_subplot(rows, columns, number, title=_title(comparison))
        results = sorted(comparison.results, key=lambda result: result.images_per_second)
        bars = axes.barh(
            [result.name for result in results],
            [result.images_per_second for result in results],
            color=["#c98a00" if OURS in result.name else "#8a97a3" for result in results],
        )
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(f"Images a second on {hardware}", fontsize="medium")
    save_figure(figure, path)
