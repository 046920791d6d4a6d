"""Peers that augment whole batches, on the GPU if the workload has one."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from wheatedge.bench.loader.cpu_peers import in_workers
from wheatedge.bench.loader.workload import FULL, FittedImages, Workload
from wheatedge.data.images import image_size
from wheatedge.kernels.records import PAD


def _shuffled(work: Workload) -> list[list[int]]:
    return [part.tolist() for part in torch.randperm(len(work.dataset)).split(work.batch_size)]


class StockDali:
    """DALI's own warp and colour operators. It has none that turns boxes, so NumPy does that."""

    def __init__(self, work: Workload) -> None:
        from nvidia.dali import Pipeline, fn, types

        self._work, self._rng = work, np.random.default_rng(0)
        samples = work.dataset.samples
        if work.cached:
            fitted = FittedImages(work)
            pairs = [fitted[index] for index in range(len(fitted))]
            self._images = [torch.from_numpy(x).cuda() if work.gpu else x for x, _ in pairs]
            self._boxes, self._sides = [boxes for _, boxes in pairs], [work.size] * len(pairs)
        else:
            self._boxes = [sample.boxes_xyxy for sample in samples]
            self._sides = [max(image_size(sample.path)) for sample in samples]

        self._pipeline = Pipeline(work.batch_size, work.cores, 0 if work.gpu else None)
        with self._pipeline:
            where = "gpu" if work.gpu and work.cached else "cpu"
            images = fn.external_source(name="images", device=where, no_copy=work.cached)
            matrices, boxes = fn.external_source(name="matrices"), fn.external_source(name="boxes")
            if not work.cached:
                images = fn.decoders.image(images, device="mixed" if work.gpu else "cpu")
            images = fn.warp_affine(
                images, matrix=matrices, size=(work.size,) * 2, inverse_map=False, fill_value=PAD
            )
            images = fn.color_twist(
                images,
                hue=fn.random.uniform(range=(-FULL.hue, FULL.hue)),
                saturation=fn.random.uniform(range=(1 - FULL.saturation, 1 + FULL.saturation)),
                contrast=fn.random.uniform(range=(1 - FULL.contrast, 1 + FULL.contrast)),
                brightness=fn.random.uniform(range=(1 - FULL.value, 1 + FULL.value)),
                dtype=types.DALIDataType.UINT8,
            )
            self._pipeline.set_outputs(images, boxes)
        self._pipeline.build()
        self._waiting = (indices for _ in count() for indices in _shuffled(work))
        self._feed()  # DALI works a batch ahead.

    def _feed(self) -> None:
        work, indices = self._work, next(self._waiting)
        matrices, boxes = zip(*map(self._move, indices), strict=True)
        if work.cached:
            images: list[Any] = [self._images[index] for index in indices]
        else:
            images = [np.fromfile(work.dataset.samples[index].path, np.uint8) for index in indices]
        self._pipeline.feed_input("images", images, layout="HWC" if work.cached else None)
        self._pipeline.feed_input("matrices", list(matrices))
        self._pipeline.feed_input("boxes", list(boxes))

    def _move(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        size, side, boxes = self._work.size, self._sides[index], self._boxes[index]
        angle, zoom = self._rng.uniform(0, 360), self._rng.uniform(*FULL.rescale) * size / side
        turn = cv2.getRotationMatrix2D((0, 0), angle, zoom)[:, :2] * self._rng.choice([-1, 1], 2)
        shift = size / 2 - turn.sum(axis=1) * side / 2
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ turn.T + shift
        reach = (boxes[:, 2:] - boxes[:, :2]) / 2 @ np.abs(turn).T
        moved = np.hstack([centres - reach, centres + reach]).clip(0, size)
        return np.column_stack([turn, shift]).astype(np.float32), moved.astype(np.float32)

    def __iter__(self) -> Iterator[Any]:
        for _ in range(0, len(self._work.dataset), self._work.batch_size):
            self._feed()
            yield self._pipeline.run()


class Kornia:
    """Cached, its images and boxes lie on the device. Otherwise workers decode them."""

    def __init__(self, work: Workload) -> None:
        from kornia import augmentation as k

        self._work, self._device = work, torch.device("cuda" if work.gpu else "cpu")
        self._augment = k.AugmentationSequential(
            k.RandomAffine(FULL.rotation, scale=FULL.rescale, p=1),
            k.RandomHorizontalFlip(),
            k.ColorJiggle(FULL.brightness, FULL.contrast, FULL.saturation, FULL.hue / 360),
            k.RandomGaussianNoise(std=0.025, p=FULL.p_noise),
            k.RandomErasing(FULL.erase_area, p=FULL.p_erase),
            data_keys=["input", "bbox_xyxy"],
        )
        if work.cached:
            fitted = FittedImages(work)
            images, boxes = zip(*(_tensors(*fitted[i]) for i in range(len(fitted))), strict=True)
            self._images = torch.stack(images).to(self._device)
            padded = torch.nn.utils.rnn.pad_sequence(list(boxes), batch_first=True)
            self._boxes = padded.to(self._device)
        else:
            self._decoded = in_workers(work, _tensors, pin_memory=work.gpu)

    def _sources(self) -> Iterable[tuple[Tensor, Tensor]]:
        if not self._work.cached:
            return self._decoded
        return ((self._images[indices], self._boxes[indices]) for indices in _shuffled(self._work))

    def __iter__(self) -> Iterator[Any]:
        for images, boxes in self._sources():
            pixels = images.to(self._device, non_blocking=True).permute(0, 3, 1, 2) / 255
            padded = torch.nn.functional.pad(boxes, (0, 0, 0, 1))  # Kornia needs at least one box.
            yield self._augment(pixels, padded.to(self._device, non_blocking=True))


def _tensors(image: np.ndarray, boxes: np.ndarray) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(image), torch.from_numpy(boxes)
