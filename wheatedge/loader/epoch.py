"""One pass over a shard: the work that the thin path and the DALI path both schedule."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from wheatedge.augment.levels import Levels
from wheatedge.augment.plan import WINDOW, Planner, reach
from wheatedge.augment.recipe import Recipe
from wheatedge.data.images import read_image
from wheatedge.errors import WheatedgeError
from wheatedge.loader.backend import Backend
from wheatedge.loader.batch import Batch
from wheatedge.loader.cache import Cache
from wheatedge.loader.cpu_backend import aligned_words
from wheatedge.loader.disk import DiskCache


class Step(NamedTuple):
    """A batch's positions in the epoch's order, and those of the images that it may read."""

    own: range
    reach: range


class Epoch:
    """Images are admitted by position, in order, and a batch is rendered once its reach is in.

    The kernels read the cache itself if it is on their device. Otherwise they read a ring, which
    holds the mosaic window and the `ahead` positions that may be admitted past the oldest batch
    not yet rendered.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        sizes: np.ndarray,
        levels: Levels,
        backend: Backend,
        recipe: Recipe,
        planner: Callable[..., Planner],
        order: np.ndarray,
        cache: Cache,
        bounds: list[int],
        ahead: int,
    ) -> None:
        self.backend, self.order = backend, order
        self.steps = [
            Step(range(start, end), reach(start, end, len(order), recipe))
            for start, end in pairwise(bounds)
        ]
        self._paths, self._sizes, self._levels, self._cache = paths, sizes, levels, cache
        self._direct = cache.kind == ("ram" if backend.gpu is None else "gpu")
        if self._direct:
            self._words, self._headers = cache.words, cache.headers[order]
        else:
            slots = np.arange(len(order)) % (WINDOW + ahead)
            lengths = np.zeros(slots.max() + 1, np.int64)
            np.maximum.at(lengths, slots, levels.words[order])
            self._words = backend.allocate(int(lengths.sum()))
            self._headers = (np.cumsum(lengths) - lengths)[slots]
        if cache.file:
            cache.file.reload()
        self._planner = planner(order=order, headers=self._headers)

    def path(self, position: int) -> Path:
        return self._paths[self.order[position]]

    def is_decoded_whole(self, position: int) -> bool:
        """Whether admitting it takes all of its file's pixels, which DALI could then supply."""
        sample = self.order[position]
        return not self._cache.ready[sample] and self._levels.reductions[sample] == 1

    def missing(self, positions: range) -> list[int]:
        """Those of these positions that must be admitted before the kernels can read them."""
        if not self._direct:
            return list(positions)
        ready = self._cache.ready[self.order[positions.start : positions.stop]]
        return (positions.start + np.flatnonzero(ready == 0)).tolist()

    def admit(self, position: int, image: Any = None) -> None:
        """Put an image where the kernels read it: from the cache, from `image` or from its file."""
        sample, cache = self.order[position], self._cache
        length = self._levels.words[sample]
        words = self._words[self._headers[position] :][:length]
        if cache.file:
            self._admit_by_disk(cache.file, sample, words, image)
            return
        mirrored = cache.words is not None and not self._direct
        mirror = (
            torch.from_numpy(cache.words[cache.headers[sample] :][:length]) if mirrored else None
        )
        if cache.ready[sample]:
            if mirror is not None:
                words.copy_(mirror)
            return
        self._ingest(sample, words, image)
        if mirror is not None:
            mirror.copy_(words)
        cache.ready[sample] = cache.words is not None

    def _admit_by_disk(self, file: DiskCache, sample: int, words: Any, image: Any) -> None:
        on_gpu = self.backend.gpu is not None
        host = aligned_words(len(words)) if on_gpu else words

        def decode() -> np.ndarray:
            words[:] = 0  # Padding too is then the same, whichever run writes it.
            self._ingest(sample, words, image)
            return words.cpu().numpy() if on_gpu else words

        if not file.fetch(sample, host):
            file.keep(sample, decode)
        elif on_gpu:
            words.copy_(torch.from_numpy(host))

    def _ingest(self, sample: int, words: Any, image: Any) -> None:
        path, size = self._paths[sample], self._sizes[sample]
        reduction = int(self._levels.reductions[sample])
        if image is None:
            image = read_image(path, reduction)
        if tuple(image.shape[1::-1]) not in (tuple(size), tuple(size // reduction)):
            raise WheatedgeError(f"{path} changed its size while it was being read.")
        self.backend.ingest(image, words, self._levels.steps(sample))

    def jobs(self, step: Step) -> list[Callable[[], Batch]]:
        plan = self._planner.plan(step.own.start, step.own.stop)
        return self.backend.jobs(self._words, plan, self._planner.size)
