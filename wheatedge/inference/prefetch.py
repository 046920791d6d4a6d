"""Work done in threads while the network runs."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(4, max(1, (os.cpu_count() or 1) // 2))
"""Enough decoders to feed a GPU, and few enough that their photos fit a small board's memory."""


def prefetch(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Future[Result]]:
    """`work(item)` for each item in order, begun only a few items ahead of the caller."""
    with ThreadPoolExecutor(THREADS) as pool:
        begun: deque[Future[Result]] = deque()
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > THREADS:
                yield begun.popleft()
        while begun:
            yield begun.popleft()
