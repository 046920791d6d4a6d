"""A study's results, as text, as JSON and as a picture."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wheatedge.drawing import save_figure
from wheatedge.errors import WheatedgeError
from wheatedge.files import write_text
from wheatedge.metrics.comparison import Interval
from wheatedge.studies.summary import METRICS, ArmResult
from wheatedge.tables import explained, format_table

_FILES = ("study.txt", "study.json", "study.png")
_PLOTTED = ("ap50", "overlap_recall", "covered_recall")
_KEY = (
    "Scores are means over seeds, with 95% intervals for the chance in training. Val chose each "
    "run's epoch and threshold.\nDifferences are from the first arm, paired by seed and by image. "
    "Their 95% intervals cover the chance in both:\nan effect beyond either end is ruled out, and "
    "a * marks an interval that leaves out zero."
)


def check_room(folder: Path, study: str) -> None:
    """A report replaces only an earlier one of the same study."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((folder / "study.json").read_bytes())["study"] == study:
            return
    for name in _FILES:
        if (folder / name).exists():
            raise WheatedgeError(f"{folder / name} is not this study's: choose another --out.")


@dataclass(frozen=True)
class Report:
    study: str
    about: str
    set_up: str
    paper: str
    """What the rows' `paper` figures measure."""
    timed_on: str
    rows: list[ArmResult]

    def save(self, folder: Path) -> None:
        text, data, picture = (folder / name for name in _FILES)
        write_text(data, json.dumps(asdict(self), indent=2))
        write_text(text, str(self))
        save_figure(self._figure(), picture)

    def __str__(self) -> str:
        tables = [table for split in self._splits() for table in self._scores(split)]
        notes = [_KEY, f"Timed in torch, FP32, one image, on {self.timed_on}."]
        notes += [f"Paper: {self.paper}"] if self.paper else []
        parts = (
            f"{self.study}: {self.about}".removesuffix(": ") + f"\n{self.set_up}",
            self._arms(),
            *tables,
            "\n".join(notes),
        )
        return explained("\n\n".join(parts)) + "\n"

    def _splits(self) -> list[str]:
        return list(self.rows[0].scores)

    def _arms(self) -> str:
        titles = "model", "arm", "start", "training", "seeds", "M parameters", "ms", "paper"
        cells = []
        for row in self.rows:
            costs = str(len(row.seeds)), f"{row.parameters / 1e6:.2f}", f"{row.latency_ms:.1f}"
            paper = "" if row.paper is None else f"{row.paper:g}"
            cells.append([row.model, row.arm, row.weights, row.training, *costs, paper])
        return format_table(titles, cells)

    def _scores(self, split: str) -> Iterator[str]:
        titles, compared = ("arm", *METRICS.values()), [r for r in self.rows if r.differences]
        means = (_cells(row, row.scores[split], _with_margin) for row in self.rows)
        yield format_table([f"{split}: model", *titles], means)
        if compared:
            gains = (_cells(r, r.differences[split], Interval.as_difference) for r in compared)
            yield format_table([f"{split}, differences: model", *titles], gains)

    def _figure(self) -> Figure:
        has_paper = any(row.paper is not None for row in self.rows)
        figure = Figure((12, 1.9 + 0.4 * len(self.rows)), layout="constrained")
        panels = figure.subplots(1, len(_PLOTTED) + has_paper, sharey=True)
        for axes, metric in zip(panels, _PLOTTED, strict=False):
            self._draw(axes, metric)
        if has_paper:
            published = [(r.paper, at) for at, r in enumerate(self.rows) if r.paper is not None]
            panels[-1].plot(*zip(*published, strict=True), "D", color="grey")
            panels[-1].set_title("the paper, on its own data", fontsize="medium")
        for axes in panels:
            axes.grid(alpha=0.3)
            axes.locator_params("x", nbins=4)
        names = [", ".join(dict.fromkeys([row.model, row.arm])) for row in self.rows]
        panels[0].set_yticks(range(len(names)), names)
        panels[0].set_ylim(len(names) - 0.5, -0.5)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        title = f"{self.study}: differences from the first arm, with 95% intervals"
        figure.suptitle(title, parse_math=False)
        return figure

    def _draw(self, axes: Axes, metric: str) -> None:
        for number, split in enumerate(self._splits()):
            points = [
                (each.mean, at + 0.2 * (number - 1), each.margin or 0)
                for at, row in enumerate(self.rows)
                if (each := row.differences.get(split, {}).get(metric))
            ]
            if points:
                means, places, margins = zip(*points, strict=True)
                axes.errorbar(means, places, xerr=margins, fmt=f"oC{number}", label=split)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_title(METRICS[metric], fontsize="medium")


def _cells(
    row: ArmResult, scores: dict[str, Interval], show: Callable[[Interval], str]
) -> list[str]:
    return [row.model, row.arm, *(show(scores[name]) if name in scores else "" for name in METRICS)]


def _with_margin(score: Interval) -> str:
    return f"{score.mean:.3f}" + ("" if score.margin is None else f" ± {score.margin:.3f}")
