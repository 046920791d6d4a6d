"""The thin path: a pool of threads decodes and renders a few batches ahead of the caller."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from wheatedge.loader.batch import Batch
from wheatedge.loader.epoch import Epoch


def _depth(batch_size: int, threads: int) -> int:
    """Batches in hand: enough to give every thread a few images."""
    return max(2, -(-4 * threads // batch_size))


def _decoding_lead(threads: int) -> int:
    """Decoding runs this many images ahead, so that a render seldom waits for its sources."""
    return 2 * threads


def positions_ahead(batch_size: int, threads: int) -> int:
    return (_depth(batch_size, threads) + 1) * batch_size + _decoding_lead(threads)


def _after(admissions: list[Future[None]], job: Callable[[], Batch]) -> Batch:
    # These were queued first, so each is done or has a thread: the wait cannot deadlock.
    for admission in admissions:
        admission.result()
    return job()


def _collect(jobs: list[Future[Batch]]) -> Batch:
    # Last first: the caller then sleeps once for a batch, not once for each job.
    batches = [job.result() for job in reversed(jobs)]
    return batches[0]


def batches(epoch: Epoch, batch_size: int, threads: int) -> Iterator[Batch]:
    pool = ThreadPoolExecutor(threads, "wheatedge-loader", epoch.backend.start_thread)
    admissions: dict[int, Future[None]] = {}
    rendering: deque[list[Future[Batch]]] = deque()
    admitted = epoch.steps[0].reach.start
    try:
        for step in epoch.steps:
            horizon = min(step.reach.stop + _decoding_lead(threads), len(epoch.order))
            admissions = {at: future for at, future in admissions.items() if at >= step.reach.start}
            for position in epoch.missing(range(admitted, horizon)):
                admissions[position] = pool.submit(epoch.admit, position)
            admitted = horizon
            needed = [future for at, future in admissions.items() if at in step.reach]
            rendering.append([pool.submit(_after, needed, job) for job in epoch.jobs(step)])
            if len(rendering) > _depth(batch_size, threads):
                yield _collect(rendering.popleft())
        while rendering:
            yield _collect(rendering.popleft())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
