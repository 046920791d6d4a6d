"""`wheatedge.evaluate`: from a model and labelled images to scores and their pictures."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from wheatedge.bundled import locate
from wheatedge.data.dataset import Dataset
from wheatedge.data.load import load_boxes_or_counts
from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.evaluation.scoring import Evaluation, evaluate_detector, predict
from wheatedge.files import check_picture
from wheatedge.inference.detector import Detector
from wheatedge.inference.prefetch import Progress


def evaluate(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str] | Dataset,
    split: str | None = None,
    *,
    against: str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    scale: float | None = None,
    device: str = "auto",
    plot: str | os.PathLike[str] | None = None,
    confusion: str | os.PathLike[str] | None = None,
    heat_maps: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    say: Callable[[str], object] = lambda _: None,
) -> Evaluation:
    """Score a model against labels, as `wheatedge eval` does; `pandas.DataFrame` takes the result.

    `split` is train, val, test or all; by default it is test if there is one, else val.
    `against` is a model to compare with, at its own threshold and scale. `plot`, `confusion` and
    `heat_maps` name pictures to draw. `say` is given the command's notes.
    """
    pictures = [Path(path).resolve() for path in (plot, confusion, heat_maps) if path]
    if len(set(pictures)) < len(pictures):
        raise WheatedgeError("Give each picture a file of its own.")
    for path in filter(None, (plot, confusion)):
        check_picture(Path(path), overwrite, (".png", ".svg", ".pdf"))
    if heat_maps:
        check_picture(Path(heat_maps), overwrite)
        if locate(model, ".safetensors").suffix.lower() != ".safetensors":
            raise WheatedgeError("Heat maps need gradients: give the model's .safetensors file.")
        with explain_missing_extra():
            from wheatedge.evaluation.heat_maps import draw_heat_maps

    dataset = read_truth(data, say)
    if confusion and not dataset.has_boxes:
        raise WheatedgeError("A confusion matrix needs labelled boxes, and these are only counts.")
    chosen = dataset.split(split or usual_split(dataset))

    def scored(detector: Detector) -> Evaluation:
        say(detector.describe())
        names = dataset.class_names + detector.info.class_names
        if dataset.has_boxes and len(names) == len(set(names)) == 2:
            say(f"The class {names[0]} is taken to be the model's {names[1]}.")
        with detector:
            return evaluate_detector(detector, chosen, predict=partial(predict, progress=progress))

    other = scored(Detector(against, photos=len(chosen), device=device)) if against else None
    result = scored(Detector(model, threshold, scale, len(chosen), device))
    if other is not None:
        result = result.compared_with(other)

    if plot or confusion:  # Matplotlib takes a second to load.
        from wheatedge.evaluation.plots import plot_confusion, plot_counts
    if plot:
        plot_counts(result, Path(plot))
    if confusion:
        plot_confusion(result, Path(confusion))
    if heat_maps:
        draw_heat_maps(Path(model), chosen.samples, result.threshold, Path(heat_maps))
    return result


def read_truth(data: str | os.PathLike[str] | Dataset, say: Callable[[str], object]) -> Dataset:
    dataset = data if isinstance(data, Dataset) else load_boxes_or_counts(Path(data))
    for note in dataset.notes:
        say(note)
    return dataset


def usual_split(dataset: Dataset) -> str:
    splits = {sample.split for sample in dataset.samples}
    return next((name for name in ("test", "all") if name in splits), "val")
