import runpy
import sys

import torch

from wheatedge.data.synthetic import write_synthetic_dataset
from wheatedge.model.file import load_model, save_model, untrained_model


def test_the_recipes_step_averages_its_models_and_keeps_one_decoder_layer(tmp_path, monkeypatch):
    model, info = untrained_model("wh-detr-n", 128)
    moved = model.dense.score.bias, model.dense.tower[0][1].running_mean
    first = [values.detach().clone() for values in moved]
    paths = [tmp_path / f"{number}.safetensors" for number in range(3)]
    for path, step in zip(paths, (0, 0.1, 0.4), strict=True):
        for values in moved:
            values.data += step
        save_model(model, info, path)
    data = write_synthetic_dataset(tmp_path / "data", 1, 2, 1, size=128)
    out = tmp_path / "mean.safetensors"

    monkeypatch.setattr(sys, "argv", list(map(str, ["bundle", *paths, data, out])))
    runpy.run_module("wheatedge.training.bundle", run_name="__main__")

    mean, info = load_model(out)
    torch.testing.assert_close(mean.dense.score.bias, first[0] + 0.2)
    torch.testing.assert_close(mean.dense.tower[0][1].running_mean, first[1] + 0.2)
    assert len(mean.decoder.layers) == 1
    assert info.usual["threshold"] == info.threshold
