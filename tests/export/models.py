"""Models that several test files share. Tracing is slow, so each is traced once a session."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from wheatedge.data.synthetic import draw_field
from wheatedge.export.onnx_model import OnnxModel
from wheatedge.export.precision import convert
from wheatedge.export.source import load_source

SIZE = 160
_folder = tempfile.TemporaryDirectory(prefix="wheatedge-models-")


def exported(preset="wh-detr-n", precision="fp32", target="cpu", trained=False):
    """The file of a preset with random weights. `trained` only removes its mark."""
    path = Path(_folder.name, f"{preset}-{precision}-{target}-{trained}.onnx")
    if path.exists():
        return path
    if (precision, target, trained) == ("fp32", "cpu", False):
        model = load_source(preset, SIZE).model
    else:
        model = convert(OnnxModel.load(exported(preset)), precision, target, None)
    replace(model, info=replace(model.info, trained=trained)).save(path)
    return path


def fields(count, size=SIZE):
    return np.stack([draw_field(size, 12, seed)[0] for seed in range(count)])


def wheatedge(*arguments):
    command = [sys.executable, "-m", "wheatedge", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)
