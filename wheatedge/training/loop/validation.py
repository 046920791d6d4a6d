"""Scoring the averaged weights on the validation split, shared out among processes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import distributed

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.evaluation.scoring import Evaluation, evaluate_detector, predict
from wheatedge.export.runtime.torch_runtime import TorchRuntime
from wheatedge.inference.detector import Detector
from wheatedge.metrics.comparison import error_of_sum
from wheatedge.metrics.tally import Tally
from wheatedge.model.build import Network
from wheatedge.model_info import ModelInfo
from wheatedge.training.settings.run import Run

_USUAL_CHANGE_IN_MERIT = 0.1


def validate(model: Network, run: Run, start_threshold: float | None) -> Evaluation:
    """Score at a threshold tuned on val. A fine-tune only corrects its starting model's."""
    # Each process has batch-norm statistics of its own, and the first one's are saved.
    for buffer in model.buffers() if distributed.is_initialized() else ():
        distributed.broadcast(buffer, 0)
    detector = Detector.at_training_scale(TorchRuntime(model, run.info))
    tune = start_threshold is None
    result = evaluate_detector(detector, run.validation, tune=tune, predict=_predict_shared)
    return result if start_threshold is None else result.calibrated(start_threshold)


def score_as_eval_does(model: Network, info: ModelInfo, run: Run) -> Evaluation:
    detector = Detector(TorchRuntime(model, info))
    return evaluate_detector(detector, run.validation, predict=_predict_shared)


def merits(result: Evaluation) -> list[float]:
    tally = Tally.of(result.detections, result.dataset.samples, np.array([result.threshold]))
    return tally.merit()[:, 0].tolist()


def clearly_beats(result: Evaluation, other_merits: list[float]) -> bool:
    gains = np.subtract(merits(result), other_merits)
    return bool(gains.sum() > 2 * error_of_sum(gains - gains.mean(), _USUAL_CHANGE_IN_MERIT))


def _predict_shared(detector: Detector, samples: Sequence[Sample]) -> list[Detections]:
    if not distributed.is_initialized():
        return predict(detector, samples)
    ranks = distributed.get_world_size()
    shards: list[Any] = [None] * ranks
    distributed.all_gather_object(
        shards, predict(detector, samples[distributed.get_rank() :: ranks])
    )
    return [shards[index % ranks][index // ranks] for index in range(len(samples))]
