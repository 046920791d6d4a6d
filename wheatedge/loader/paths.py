"""The choice between the DALI path and the thin one, and the way back if DALI goes wrong."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.loader import thin
from wheatedge.loader.batch import Batch
from wheatedge.loader.cache import Cache
from wheatedge.loader.epoch import Epoch

if TYPE_CHECKING:
    from wheatedge.loader.dali import Graph

PATHS = ("auto", "dali", "thin")
# nvJPEG rounds its own way. That moves most pixels a little, and may recolour a few small masks.
_ROUNDING, _MOST_CHANGED = 8, 0.1

_MakeEpoch = Callable[[Cache, list[int], int], Epoch]
"""From a cache, the batches' bounds, and how many positions are admitted ahead."""


def has_dali() -> bool:
    return bool(find_spec("nvidia") and find_spec("nvidia.dali"))


def require_alike(images: Tensor, expected: Tensor) -> None:
    changed = ((images.short() - expected).abs() > _ROUNDING).flatten(1).float().mean(1).max()
    if changed > _MOST_CHANGED:
        raise WheatedgeError(f"{changed:.0%} of an image differs from the thin path's")


class Paths:
    _dali_process: int | None = None
    """Where DALI was started. It hangs in a forked child, which has none of its threads."""

    def __init__(self, wanted: str, gpu: int | None, batch_size: int, threads: int) -> None:
        self._wanted, self._gpu, self._sizes = wanted, gpu, (batch_size, threads)
        self._prefers_dali, self._checked = gpu is not None and has_dali(), False
        self._idle: list[Graph] = []

    def choose(self, undecoded: Iterable[Path]) -> str:
        if self._dali_process not in (None, os.getpid()):
            return "thin"
        if self._wanted != "auto":
            return self._wanted
        has_work = (path.suffix.lower() in (".jpg", ".jpeg", ".png") for path in undecoded)
        return "dali" if self._prefers_dali and any(has_work) else "thin"

    def batches(
        self, path: str, epoch: _MakeEpoch, cache: Cache, bounds: list[int]
    ) -> Iterator[Batch]:
        if path == "thin":
            if self._dali_process == os.getpid():
                self._idle.clear()
            return self._thin(epoch, cache, bounds)
        return (self._dali if self._wanted == "dali" else self._guarded)(epoch, cache, bounds)

    def _thin(self, epoch: _MakeEpoch, cache: Cache, bounds: list[int]) -> Iterator[Batch]:
        return thin.batches(epoch(cache, bounds, thin.positions_ahead(*self._sizes)), *self._sizes)

    def _dali(
        self, epoch: _MakeEpoch, cache: Cache, bounds: list[int]
    ) -> Generator[Batch, None, None]:
        with explain_missing_extra():
            from wheatedge.loader.dali import Graph

        Paths._dali_process = os.getpid()
        graph = self._idle.pop() if self._idle else Graph(self._gpu, *self._sizes)
        yield from graph.batches(epoch(cache, bounds, self._sizes[0]), self._idle.append)

    def _guarded(self, epoch: _MakeEpoch, cache: Cache, bounds: list[int]) -> Iterator[Batch]:
        """DALI's batches, and the thin path's from wherever DALI fails or its first one differs."""
        done = 0
        try:
            with closing(self._dali(epoch, cache, bounds)) as batches:
                for batch in batches:
                    if not self._checked:
                        ready = np.zeros_like(cache.ready)
                        no_cache = replace(cache, kind="stream", words=None, ready=ready, file=None)
                        (expected,) = self._thin(epoch, no_cache, bounds[:2])
                        require_alike(batch.images, expected.images)
                        self._checked = True
                    yield batch
                    done += 1
            return
        except Exception as error:  # A broken library may raise anything.
            reason = (str(error).strip().splitlines() or [repr(error)])[0].rstrip(".:")
        cache.ready[:] = 0  # What DALI decoded is in doubt.
        if cache.file:
            cache.file.forget()
        rest = self._thin(epoch, cache, bounds[done:])
        batch = next(rest)  # If a photo is at fault, this says so, and DALI is not blamed.
        self._prefers_dali = False
        logging.getLogger(__name__).warning("The loader goes on without DALI: %s.", reason)
        yield batch
        yield from rest
