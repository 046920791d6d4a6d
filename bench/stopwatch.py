"""Timing the network inside a detector, so that the work around it can be told apart."""

from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from wheatedge.export.runtime.base import RawOutputs, Runtime


class Stopwatch:
    """A runtime that notes when each run of another begins and ends."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.info, self.device = runtime, runtime.info, runtime.device
        self.concurrency, self.batch_size = runtime.concurrency, runtime.batch_size
        self.spans: list[tuple[float, float]] = []

    def run(self, images: NDArray[np.uint8]) -> RawOutputs:
        entered = perf_counter()
        outputs = self._runtime.run(images)
        self.spans.append((entered, perf_counter()))
        return outputs

    def close(self) -> None:
        self._runtime.close()
