"""Our engines, run on the GPU, and never before they have passed their check there."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import INPUT_NAME, RawOutputs, check_images
from wheatedge.export.runtime.engine_file import EngineRecord
from wheatedge.export.runtime.gpu import find_tensorrt, require_gpu


class TensorRTRuntime:
    device = "cuda"

    def __init__(self, plan: bytes, record: EngineRecord) -> None:
        # Imported only now, since pycuda cannot be imported without a driver.
        from wheatedge.export.runtime.engine import Engine

        self.engine = Engine(plan)
        self.info, self.concurrency, self.record = record.info, self.engine.lanes, record
        self.batch_size = record.max_batch
        gpu = str(require_gpu())
        if record.checked_on != gpu:
            self._check()
            self.record = replace(record, checked_on=gpu)

    @classmethod
    def open(cls, path: Path) -> TensorRTRuntime:
        plan = path.read_bytes()
        record = EngineRecord.load(path, plan)
        gpu = str(require_gpu())
        record.require_machine(path, find_tensorrt().name, gpu)
        runtime = cls(plan, record)
        if runtime.record is not record:
            with suppress(OSError):  # In a read-only folder, it is checked on every load.
                runtime.record.save(path)
        return runtime

    def run(self, images: NDArray[np.uint8]) -> RawOutputs:
        check_images(images, self.info)
        step = self.record.max_batch
        with self.engine.lane() as lane:
            parts = [
                lane.run({INPUT_NAME: images[first : first + step]})
                for first in range(0, len(images), step)
            ]
        return RawOutputs(
            *(np.concatenate([p[name] for p in parts]) for name in RawOutputs._fields)
        )

    def close(self) -> None:
        self.engine.close()

    def _check(self) -> None:
        # Each batch twice, on other images: the second run replays the CUDA graph.
        for batch, first in product(sorted({1, self.record.max_batch}, reverse=True), (0, 1)):
            if fault := self.record.probe.fault(self, batch, first):
                self.close()
                raise WheatedgeError(
                    f"The engine is wrong on this GPU: on the probe image, {fault}; try a higher "
                    "precision or another version of TensorRT."
                )
