"""The pictures in a run folder."""

from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from wheatedge.data.images import read_image
from wheatedge.drawing import draw_boxes, save_figure
from wheatedge.evaluation.scoring import Evaluation
from wheatedge.metrics.matching import match
from wheatedge.metrics.scores import precision_recall_curve

_WORST_COLUMNS, _WORST_ROWS, _TILE, _CAPTION = 3, 2, 512, 24
_HIT, _FALSE, _MISSED = (255, 255, 255), (0, 200, 255), (255, 0, 0)


def curves(history: list[dict[str, float]], path: Path) -> None:
    figure = Figure((12, 3.6))
    figure.subplots_adjust(0.05, 0.14, 0.99, 0.92)
    losses = [name for name in history[0] if name.startswith("loss") and history[0][name]]
    panels = {
        "Training loss": losses,
        "Validation accuracy": ["ap50", "ap", "ada"],
        "Validation count error": ["count_mae"],
    }
    for axes, (title, names) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for name in names:
            rows = [row for row in history if name in row]
            axes.plot([row["seconds"] / 60 for row in rows], [row[name] for row in rows], ".-")
        axes.set(title=title, xlabel="minutes")
        axes.legend(names, fontsize="small")
        axes.grid(alpha=0.3)
    save_figure(figure, path)


def precision_recall(best: Evaluation, path: Path) -> None:
    precision, recall = precision_recall_curve(best.detections, best.dataset.samples)
    figure = Figure((5, 4.5))
    axes = figure.subplots()
    axes.plot(recall, precision, label=f"AP50 {best.overall.ap50:.3f}")
    axes.plot(
        best.overall.recall, best.overall.precision, "o", label=f"threshold {best.threshold:.2f}"
    )
    axes.set(title="Validation", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)
    save_figure(figure, path)


def worst_images(best: Evaluation, path: Path) -> None:
    """The images with most mistakes: hits in white, false detections in blue, misses in red."""
    judged = []
    for counted, sample in zip(best.counted, best.dataset.samples, strict=True):
        hits, missed = match(counted, sample)
        boxes = counted.boxes_xyxy
        judged.append((sample.path, boxes[hits], boxes[~hits], sample.boxes_xyxy[missed]))
    judged.sort(key=lambda image: -len(image[2]) - len(image[3]))

    sheet = Image.new("RGB", (_WORST_COLUMNS * _TILE, _WORST_ROWS * (_TILE + _CAPTION)))
    for index, (file, *kinds) in enumerate(judged[: _WORST_COLUMNS * _WORST_ROWS]):
        image: np.ndarray = read_image(file)
        scale = _TILE / max(image.shape)
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for boxes, colour in zip(kinds, (_HIT, _FALSE, _MISSED), strict=True):
            image = draw_boxes(image, boxes * scale, colour)
        image = np.pad(image, ((_CAPTION, 0), (0, 0), (0, 0)))
        caption = f"{len(kinds[2])} missed (red), {len(kinds[1])} false (blue): {file.name}"
        cv2.putText(image, caption, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _HIT, 1, cv2.LINE_AA)
        row, column = divmod(index, _WORST_COLUMNS)
        sheet.paste(Image.fromarray(image), (column * _TILE, row * (_TILE + _CAPTION)))
    save_figure(np.asarray(sheet), path)
