"""Work done in threads, a little ahead of whoever uses it."""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TypeVar

from wheatedge.data.images import image_size

_In = TypeVar("_In")
_Out = TypeVar("_Out")
Progress = Callable[[float, int], object]
"""Is told how many items are done, with a video's share as a fraction, and how many there are."""
_MOST_PIXELS = 200_000_000
_room = threading.Condition()
_pixels_held: list[int] = []


@contextmanager
def room_for(photo: Path | int) -> Iterator[None]:
    """Wait until the photo fits in memory beside other threads' photos, or would be alone there.

    A number stands for a photo of so many pixels.
    """
    pixels = photo if isinstance(photo, int) else math.prod(image_size(photo))
    with _room:
        _room.wait_for(lambda: not _pixels_held or sum(_pixels_held) + pixels <= _MOST_PIXELS)
        _pixels_held.append(pixels)
    try:
        yield
    finally:
        with _room:
            _pixels_held.remove(pixels)
            _room.notify_all()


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
