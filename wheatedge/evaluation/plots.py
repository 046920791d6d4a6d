"""An evaluation's plots."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from wheatedge.drawing import save_figure
from wheatedge.evaluation.scoring import Evaluation


def plot_counts(evaluation: Evaluation, path: Path) -> None:
    """True against counted heads, one dot an image, in the format that the suffix names."""
    figure = Figure(figsize=(6.4, 5), dpi=130, layout="constrained")
    axes = figure.subplots()
    dots, most = [], 1
    for index, domain in enumerate(evaluation.by_domain):
        pairs = [
            (row["labelled"], row["count"])
            for row in evaluation.by_image
            if row["domain"] == domain
        ]
        true, counted = np.array(pairs).T
        dots.append(axes.scatter(true, counted, s=22, alpha=0.8, marker="os^Dv"[index // 10 % 5]))
        most = max(most, true.max(), counted.max())
    axes.axline((0, 0), slope=1, color="grey", linewidth=1, zorder=0)
    limits = -0.03 * most, 1.05 * most
    axes.set(xlabel="Labelled heads", ylabel="Counted heads", xlim=limits, ylim=limits, aspect=1)
    scores = evaluation.overall
    facts = [f"bias {scores.count_bias:+.1f}", f"RMSE {scores.count_rmse:.1f}"]
    if scores.count_relative_rmse is not None:
        facts.append(f"relative RMSE {scores.count_relative_rmse:.1%}")
    if scores.count_r2 is not None:
        facts.append(f"R² {scores.count_r2:.3f}")
    axes.set_title(f"{scores.images} images\n{', '.join(facts)}", fontsize=10)
    if len(dots) > 1:
        # A dollar sign would start mathematics.
        names = [name.replace("$", r"\$") or "no domain" for name in evaluation.by_domain]
        figure.legend(
            dots, names, loc="outside right center", fontsize=8, ncols=1 + len(dots) // 28
        )
    save_figure(figure, path)


def plot_confusion(evaluation: Evaluation, path: Path) -> None:
    """Each cell gives its count, and its share of the true class."""
    counts, names = evaluation.confusion, [*evaluation.dataset.class_names, "background"]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = min(20, 3.4 + 0.6 * len(names))
    figure = Figure(figsize=(side + 0.6, side), dpi=130, layout="constrained")
    axes = figure.subplots()
    shares[-1] = 0  # Bare ground cannot be counted, so its row has no shares.
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for true, found in np.argwhere(counts):
        share = f"\n{shares[true, found]:.1%}" * int(true < len(names) - 1)
        colour = "white" if shares[true, found] > 0.5 else "black"
        axes.text(found, true, f"{counts[true, found]}{share}", ha="center", va="center", c=colour)
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="Detected as", ylabel="Labelled as")
    axes.set_title(f"Threshold {evaluation.threshold:.2f}, IoU 0.5", fontsize=10)
    save_figure(figure, path)
