"""The last step of the bundled model's recipe: `python -m wheatedge.training.trim MODEL DATA OUT`.

Its later decoder layers help in training, but cost a quarter of its time and add nothing on val.
"""

import sys
from dataclasses import asdict, replace
from pathlib import Path

from wheatedge.data.load import load_dataset
from wheatedge.evaluation.scoring import predict
from wheatedge.export.runtime.torch_runtime import TorchRuntime
from wheatedge.inference.detector import Detector
from wheatedge.metrics.threshold import choose_threshold
from wheatedge.model.file import load_model, save_model

_LAYERS, _QUERIES = 1, 800


def trim(weights: Path, data: Path, out: Path) -> None:
    model, info = load_model(weights)
    model.decoder.layers = model.decoder.layers[:_LAYERS]
    model.architecture = model.architecture.changed(decoder_layers=_LAYERS, queries=_QUERIES)
    info = replace(info, architecture=asdict(model.architecture))
    samples = load_dataset(data).split("val").samples
    found = predict(Detector(TorchRuntime(model, info), scale=info.source_scale), samples)
    save_model(model, replace(info, threshold=choose_threshold(found, samples)), out)


if __name__ == "__main__":
    trim(*map(Path, sys.argv[1:]))
