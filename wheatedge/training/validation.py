"""Scoring the averaged weights on the validation split, shared out among processes."""

from dataclasses import replace
from typing import Any, NamedTuple

from torch import distributed

from wheatedge.detections import Detections
from wheatedge.evaluation.scoring import predict
from wheatedge.export.runtime.torch_runtime import TorchRuntime
from wheatedge.inference.detector import Detector
from wheatedge.metrics.scores import Scores, score
from wheatedge.metrics.threshold import choose_threshold
from wheatedge.model.build import Network
from wheatedge.model_info import ModelInfo
from wheatedge.training.job import Job


class Validation(NamedTuple):
    info: ModelInfo
    """The job's, with the threshold chosen here."""
    detections: list[Detections]
    scores: Scores


def validate(model: Network, job: Job) -> Validation:
    samples = job.validation.samples
    if distributed.is_initialized():
        # Each process has batch-norm statistics of its own, and the first one's are saved.
        for buffer in model.buffers():
            distributed.broadcast(buffer, 0)
    detector = Detector(TorchRuntime(model, job.info), scale=job.info.source_scale)
    if distributed.is_initialized():
        ranks = distributed.get_world_size()
        shards: list[Any] = [None] * ranks
        mine = predict(detector, samples[distributed.get_rank() :: ranks])
        distributed.all_gather_object(shards, mine)
        detections = [shards[index % ranks][index // ranks] for index in range(len(samples))]
    else:
        detections = predict(detector, samples)
    threshold = choose_threshold(detections, samples)
    return Validation(
        replace(job.info, threshold=threshold), detections, score(detections, samples, threshold)
    )
