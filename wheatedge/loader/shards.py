"""An epoch's order, and each rank's batches of it."""

import numpy as np
from numpy.typing import NDArray


def epoch_key(seed: int, epoch: int) -> int:
    """The 64 bits from which all of an epoch's random decisions follow."""
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1, np.uint64)[0])


def batch_count(samples: int, batch_size: int, world_size: int) -> int:
    return -(-samples // (batch_size * world_size))


def shard(
    order: NDArray[np.int64], batch_size: int, rank: int, world_size: int
) -> tuple[NDArray[np.int64], list[int]]:
    """This rank's samples, and the positions at which its batches start and the last one ends.

    Every rank gets as many batches as the others, and none is empty. Only where that cannot be
    done with each sample used once (a batch size of 1, say) does a short rank repeat a sample.
    """
    batches = batch_count(len(order), batch_size, world_size)
    own = order[rank::world_size]
    if len(own) < batches:
        own = np.append(own, order[rank % len(order)])
    starts = [min(index * batch_size, len(own) - (batches - index)) for index in range(batches)]
    return np.ascontiguousarray(own), [*starts, len(own)]
