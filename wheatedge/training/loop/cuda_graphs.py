"""Recording GPU work as a CUDA graph, while the loader's threads go on with theirs."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

_Result = TypeVar("_Result")


@cache
def _stream(device: int) -> torch.cuda.Stream:
    # torch deals streams out of a small pool for each priority; a loader never gets one of these.
    return torch.cuda.Stream(device, priority=-1)


@contextmanager
def rehearse() -> Iterator[None]:
    """Run work once here before recording it: libraries set themselves up on first use."""
    gc.collect()  # A dying graph of an earlier run frees what cuBLAS has set up for this stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(_stream(torch.cuda.current_device())):
        yield
    torch.cuda.synchronize()


def record(work: Callable[[], _Result], pool: Any = None) -> tuple[torch.cuda.CUDAGraph, _Result]:
    """The graph, and the tensors that each replay of it fills."""
    graph, stream = torch.cuda.CUDAGraph(), _stream(torch.cuda.current_device())
    with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
        return graph, work()


class Replayed:
    """A pure function of tensors of fixed shapes. Each call overwrites the last result."""

    def __init__(self, function: Callable[[list[Tensor]], list[Tensor]]) -> None:
        self._function = function
        self._inputs: list[Tensor] = []

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        if not self._inputs:
            self._inputs = [each.clone() for each in inputs]
            with rehearse():
                self._function(self._inputs)
            self._graph, self._outputs = record(lambda: self._function(self._inputs))
        torch._foreach_copy_(self._inputs, inputs)
        self._graph.replay()
        return self._outputs
