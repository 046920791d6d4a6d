"""Write a model as ONNX, at the precision asked for, unless that costs too much accuracy."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from wheatedge.errors import WheatedgeError
from wheatedge.export.accuracy import MAX_AP50_LOSS, check_accuracy
from wheatedge.export.field_data import FieldData
from wheatedge.export.precision import check_choices, convert
from wheatedge.export.source import load_source
from wheatedge.files import refuse_existing
from wheatedge.model_info import ModelInfo


def export_model(
    model: str | Path,
    out: Path,
    *,
    size: int | None = None,
    queries: int | None = None,
    decoder_layers: int | None = None,
    precision: str = "fp32",
    target: str = "cpu",
    calibrate: str | Path | None = None,
    max_loss: float = MAX_AP50_LOSS,
    overwrite: bool = False,
    say: Callable[[str], object] = lambda _: None,
) -> ModelInfo:
    """`model` is a `.safetensors` or FP32 `.onnx` file, or a preset's name for random weights."""
    check_choices([precision], target)
    if not 0 <= max_loss <= 1:
        raise WheatedgeError(f"--max-loss is a loss of AP50, from 0 to 1, not {max_loss}.")
    check_out(out, Path(model), overwrite)
    data = FieldData.load(Path(calibrate), say) if calibrate else None

    source = load_source(model, size, queries, decoder_layers)
    trained = source.model.info.trained
    if precision == "int8" and source.model.info.precision == "fp32" and trained and data is None:
        raise WheatedgeError("INT8 is calibrated on real photos: name some with --calibrate DATA.")
    if trained and data is None and source.is_shallower:
        raise WheatedgeError(
            "Fewer decoder layers give other scores, and so need another threshold: name some "
            "photos to find it on with --calibrate DATA."
        )
    result = convert(source.model, precision, target, data)
    if data and trained:
        threshold = check_accuracy(source.open_original(), result.open(), data, max_loss, say)
        result = replace(result, info=replace(result.info, threshold=threshold))
    result.save(out)

    kind = f"int8 for {target}" if precision == "int8" else precision
    say(f"Wrote {out} ({kind}, {result.info.input_size} px, {out.stat().st_size / 1e6:.1f} MB).")
    if not trained:
        say("Its weights are random: it is marked untrained, and is good only for timing.")
    return result.info


def check_out(out: Path, model: Path, overwrite: bool) -> None:
    if out.suffix.lower() != ".onnx":
        raise WheatedgeError(f"An ONNX file's name must end in .onnx, and {out} does not.")
    refuse_existing(out, overwrite)
    if out.exists() and model.exists() and out.samefile(model):
        raise WheatedgeError(
            f"{out} is the model itself, which would be lost: choose another --out."
        )
