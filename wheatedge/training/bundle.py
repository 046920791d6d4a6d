"""A step of the bundled model's recipe: `python -m wheatedge.training.bundle MODEL... DATA OUT`.

It averages the models' weights, and keeps only the first decoder layer, since the later ones help
in training but add nothing on val. Then it chooses a threshold for sites that the model has not
seen, and records what is usual in the val photos.
"""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from wheatedge.data.dataset import Dataset
from wheatedge.data.images import read_image
from wheatedge.data.load import load_dataset
from wheatedge.evaluation.degradations import DEGRADATIONS
from wheatedge.export.runtime.torch_runtime import TorchRuntime
from wheatedge.inference.detector import Detector
from wheatedge.inference.trust import with_usual
from wheatedge.metrics.threshold import choose_threshold
from wheatedge.model.file import load_model, save_model
from wheatedge.model.network import WHDETR
from wheatedge.model_info import ModelInfo

_LAYERS = 1


def threshold_for_new_sites(detector: Detector, validation: Dataset) -> float:
    """Scores fall away from home, as they do on degraded photos, so it is chosen on those."""
    found, samples = [], []
    for sample in validation.samples:
        image = read_image(sample.path)
        found += detector([degrade(image) for degrade in DEGRADATIONS.values()], threshold=0)
        samples += [sample] * len(DEGRADATIONS)
    return choose_threshold(found, samples)


def averaged(paths: Sequence[Path]) -> tuple[WHDETR, ModelInfo]:
    """For models tuned from one start, whose mean is nearly as good as running them all."""
    models, infos = zip(*map(load_model, paths), strict=True)
    states = [model.state_dict() for model in models]
    means = {name: sum(state[name] for state in states) / len(states) for name in states[0]}
    models[0].load_state_dict(means)
    return models[0], infos[0]


def bundle(models: Sequence[Path], data: Path, out: Path) -> None:
    model, info = averaged(models)
    model.decoder.layers = model.decoder.layers[:_LAYERS]
    model.architecture = model.architecture.changed(decoder_layers=_LAYERS)
    info = replace(info, architecture=asdict(model.architecture))
    detector = Detector.at_training_scale(TorchRuntime(model, info))
    validation = load_dataset(data).split("val")
    info = replace(info, threshold=threshold_for_new_sites(detector, validation))
    photos = [sample.path for sample in validation.samples]
    save_model(model, with_usual(info, detector(photos, threshold=0), photos), out)


if __name__ == "__main__":
    *models, data, out = map(Path, sys.argv[1:])
    bundle(models, data, out)
