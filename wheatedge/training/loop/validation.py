"""Scoring the averaged weights on the validation split, shared out among processes."""

from collections.abc import Sequence
from typing import Any

from torch import distributed

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections
from wheatedge.evaluation.scoring import Evaluation, evaluate_detector, predict
from wheatedge.export.runtime.torch_runtime import TorchRuntime
from wheatedge.inference.detector import Detector
from wheatedge.model.build import Network
from wheatedge.training.settings.run import Run


def validate(model: Network, run: Run) -> Evaluation:
    """At the threshold that suits the validation split best."""
    is_shared = distributed.is_initialized()
    if is_shared:
        # Each process has batch-norm statistics of its own, and the first one's are saved.
        for buffer in model.buffers():
            distributed.broadcast(buffer, 0)
    detector = Detector.at_training_scale(TorchRuntime(model, run.info))
    return evaluate_detector(
        detector, run.validation, tune=True, predict=_predict_shared if is_shared else predict
    )


def _predict_shared(detector: Detector, samples: Sequence[Sample]) -> list[Detections]:
    ranks = distributed.get_world_size()
    shards: list[Any] = [None] * ranks
    distributed.all_gather_object(
        shards, predict(detector, samples[distributed.get_rank() :: ranks])
    )
    return [shards[index % ranks][index // ranks] for index in range(len(samples))]
