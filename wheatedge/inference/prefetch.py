"""Work done in threads, a little ahead of whoever uses it."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")
Progress = Callable[[int, int], object]
"""Is told how many items are done, and how many there are."""


def prefetch(
    work: Callable[[_In], _Out],
    items: Sequence[_In],
    threads: int,
    progress: Progress | None = None,
) -> Generator[_Out, None, None]:
    """`work(item)` for each item, in order. Closing it drops what has not begun."""
    pool = ThreadPoolExecutor(threads)
    futures = (pool.submit(work, item) for item in items)
    try:
        queued = deque(islice(futures, 2 * threads))
        for done in range(1, len(items) + 1):
            queued.extend(islice(futures, 1))
            yield queued.popleft().result()
            if progress:
                progress(done, len(items))
    finally:
        pool.shutdown(cancel_futures=True)
