"""The loader: labelled images in, augmented batches out."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from pathlib import Path

import numba
import numpy as np
import torch

from wheatedge.augment.levels import Levels, lay_out, reductions_for
from wheatedge.augment.plan import Planner, Sources
from wheatedge.augment.recipe import Recipe, resolve_recipe
from wheatedge.data.dataset import Dataset
from wheatedge.data.images import image_size
from wheatedge.data.load import load_dataset
from wheatedge.errors import WheatedgeError
from wheatedge.kernels.records import MAX_LEVEL_SIDE, MAX_OUTPUT_SIDE
from wheatedge.loader import shards
from wheatedge.loader.backend import Backend, open_backend
from wheatedge.loader.batch import Batch
from wheatedge.loader.cache import CACHES, are_jpeg, fingerprint, open_cache
from wheatedge.loader.epoch import Epoch
from wheatedge.loader.paths import PATHS, Paths

_MOST_THREADS = 16


class Loader:
    """Iterates over augmented `Batch`es. Each pass is a new epoch and holds every sample once.

    `scale` is output pixels to a source pixel, before the recipe's rescale; None fits each image's
    long side to `size`. `split=None` takes every sample. The stream depends on `seed`, and never on
    `threads`, `cache` or `path`. `size` and `recipe` may be reassigned between passes.
    """

    _levels: Levels

    def __init__(
        self,
        data: Dataset | Path | str,
        split: str | None = "train",
        *,
        size: int = 640,
        batch_size: int = 16,
        recipe: Recipe | Path | str = "full",
        seed: int = 0,
        scale: float | None = None,
        shuffle: bool = True,
        device: torch.device | str | None = None,
        rank: int = 0,
        world_size: int = 1,
        cache: str = "auto",
        path: str = "auto",
        threads: int | None = None,
    ) -> None:
        if threads is None:
            threads = min(numba.config.NUMBA_NUM_THREADS, _MOST_THREADS)  # type: ignore[attr-defined]
        _check_whole("batch_size", batch_size, 1)
        _check_whole("seed", seed, 0)
        _check_whole("threads", threads, 1)
        _check_whole("world_size", world_size, 1)
        _check_whole("rank", rank, 0, world_size - 1)
        for name, value, choices in (("cache", cache, CACHES), ("path", path, PATHS)):
            if value not in choices:
                raise WheatedgeError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
        if scale is not None and not 0 < scale <= 16:
            raise WheatedgeError(f"scale must be above 0 and at most 16, not {scale}.")
        dataset = data if isinstance(data, Dataset) else load_dataset(data)
        self.dataset = dataset if split is None else dataset.split(split)
        if not self.dataset.samples:
            raise WheatedgeError("The data holds no images.")
        self.size, self.recipe = size, recipe
        self.batch_size, self.seed, self.shuffle, self.threads = batch_size, seed, shuffle, threads
        self._scale, self._rank, self._world_size = scale, rank, world_size
        self._backend = open_backend(device)
        self._wanted_cache = cache
        self._paths = Paths(path, self._backend.gpu, batch_size, threads)
        self._photos = [sample.path for sample in self.dataset.samples]
        self._are_jpeg = are_jpeg(self._photos)
        # Levels stay at the first size's scale, so that a later size can read them too.
        self._level_size = size
        self._files = ""
        self._refresh()
        self.seek(0)

    @property
    def size(self) -> int:
        return self._size

    @size.setter
    def size(self, size: int) -> None:
        _check_whole("size", size, 4, MAX_OUTPUT_SIDE)
        self._size = int(size)

    @property
    def recipe(self) -> Recipe:
        return self._recipe

    @recipe.setter
    def recipe(self, recipe: Recipe | Path | str) -> None:
        self._recipe = resolve_recipe(recipe)

    @property
    def cache(self) -> str:
        """Where decoded images are kept: gpu, ram, disk, or stream for nowhere."""
        return self._cache.kind

    @property
    def path(self) -> str:
        """What will drive the kernels in the next pass: dali or thin."""
        return self._path_for((self._cache.ready == 0) & (self._levels.reductions == 1))

    def _path_for(self, undecoded: np.ndarray) -> str:
        return self._paths.choose(self._photos[at] for at in np.flatnonzero(undecoded))

    def __repr__(self) -> str:
        processor = "the CPU" if self._backend.gpu is None else f"GPU {self._backend.gpu}"
        return (
            f"Loader({len(self.dataset)} images at {self.size} px, rendered on {processor}, "
            f"path={self.path}, cache={self.cache}, threads={self.threads})"
        )

    def __len__(self) -> int:
        return shards.batch_count(len(self.dataset), self.batch_size, self._world_size)

    def seek(self, epoch: int, batch: int = 0) -> None:
        """Start the next pass at this batch of this epoch. Later passes follow on from it."""
        _check_whole("epoch", epoch, 0)
        _check_whole("batch", batch, 0, len(self))
        self._next = int(epoch), int(batch)

    def __iter__(self) -> Iterator[Batch]:
        number, first_batch = self._next
        self._next = number + 1, 0
        if first_batch == len(self):
            return iter(())
        self._refresh()
        epoch, bounds = self._epoch(number)
        batches = self._paths.batches(self.path, epoch, self._cache, bounds[first_batch:])
        return _Pass(batches, self._backend)

    def _epoch(self, number: int) -> tuple[partial[Epoch], list[int]]:
        key, order = shards.epoch_key(self.seed, number), np.arange(len(self.dataset))
        if self.shuffle:
            np.random.default_rng(key).shuffle(order)
        order, bounds = shards.shard(order, self.batch_size, self._rank, self._world_size)
        planner = partial(
            Planner,
            self._sources,
            self._levels,
            self.recipe,
            size=self.size,
            scales=self._scales(self.size),
            level_zoom=self._level_zoom(),
            key=key,
        )
        parts = self._photos, self._sources.sizes, self._levels, self._backend
        return partial(Epoch, *parts, self.recipe, planner, order), bounds

    def _scales(self, size: int) -> np.ndarray:
        long_sides = self._sources.sizes.max(axis=1)
        return np.full(len(long_sides), float(self._scale)) if self._scale else size / long_sides

    def _level_zoom(self) -> float:
        return 1.0 if self._scale else self.size / self._level_size

    def _refresh(self) -> None:
        """Start a new cache if a file has changed, or the recipe needs levels that it lacks."""
        zooms = [self._level_zoom() * zoom for zoom in self.recipe.zooms()]
        files = fingerprint(self._photos)
        if files != self._files:
            self._sources = Sources.of(self.dataset.samples, [*map(image_size, self._photos)])
        # The paper's dominant colour is that of all the pixels.
        may_reduce = self.recipe.reduce_jpeg and self.recipe.mask_colour != "dominant"
        sizes, scales = self._sources.sizes, self._scales(self._level_size)
        reducible = self._are_jpeg & may_reduce
        if files == self._files and self._levels.serves(*zooms):
            reductions = reductions_for(sizes, scales, zooms[1], reducible)
            if np.array_equal(reductions, self._levels.reductions):
                return
        levels = lay_out(sizes, scales, zooms[0], zooms[1], reducible)
        sides = np.maximum(levels.table["width"], levels.table["height"])[:, 0]
        if sides.max() > MAX_LEVEL_SIDE:
            raise WheatedgeError(
                f"{self._photos[sides.argmax()]} is over {MAX_LEVEL_SIDE} px long at this scale: "
                "cut it into pieces, or lower the scale."
            )
        shared, dali = self._world_size > 1, self._path_for(levels.reductions == 1) == "dali"
        parts = self._photos, files, sizes, levels, self._backend
        self._cache = open_cache(self._wanted_cache, *parts, shared=shared, dali=dali)
        self._levels, self._files = levels, files


class _Pass(Iterator[Batch]):
    def __init__(self, batches: Iterator[Batch], backend: Backend) -> None:
        self._batches, self._backend, self._process = batches, backend, os.getpid()

    def __next__(self) -> Batch:
        if os.getpid() != self._process:
            raise WheatedgeError(
                "A pass cannot go on after a fork, which leaves its threads behind: "
                "start a new one in this process."
            )
        return self._backend.hand_over(next(self._batches))


def _check_whole(name: str, value: int, least: int, most: float = math.inf) -> None:
    if not isinstance(value, Integral) or not least <= value <= most:
        wanted = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
        raise WheatedgeError(f"{name} must be a whole number {wanted}, not {value!r}.")
