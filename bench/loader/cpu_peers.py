"""Peers that augment in worker processes, one to a core, each on one thread."""

from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from wheatedge.bench.loader.workload import FULL, FittedImages, Workload
from wheatedge.kernels.records import PAD

Augment = Callable[[np.ndarray, np.ndarray], tuple[Tensor, Tensor]]


class _Augmented(torch.utils.data.Dataset):
    def __init__(self, images: FittedImages, augment: Augment) -> None:
        self.images, self.augment = images, augment

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.augment(*self.images[index])


def _collate(pairs: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Two tensors a batch, since each one that leaves a worker costs a shared-memory file."""
    images, boxes = zip(*pairs, strict=True)
    padded = torch.nn.utils.rnn.pad_sequence(list(boxes), batch_first=True)
    return torch.utils.data.default_collate(list(images)), padded


def in_workers(work: Workload, augment: Augment, pin_memory: bool = False) -> Iterable[Any]:
    cv2.setNumThreads(0)
    return torch.utils.data.DataLoader(
        _Augmented(FittedImages(work), augment),
        work.batch_size,
        shuffle=True,
        num_workers=work.cores,
        collate_fn=_collate,
        pin_memory=pin_memory,
        persistent_workers=True,
        prefetch_factor=max(2, 16 // work.batch_size),
        multiprocessing_context="fork",
    )


def ultralytics(work: Workload, mosaic: bool = True) -> Iterable[Any]:
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_dataloader, build_yolo_dataset

    options: Any = get_cfg()
    options.imgsz, options.mosaic = work.size, float(mosaic)
    options.cache = "disk" if work.disk else work.cached and "ram"
    options.degrees, options.flipud, options.scale = FULL.rotation, 0.5, FULL.rescale[1] - 1
    options.augmentations = []  # It would add Albumentations' blurs, as that is installed.
    names = dict(enumerate(work.dataset.class_names))
    folder = str(work.dataset.samples[0].path.parent)
    description = {"names": names, "nc": len(names), "channels": 3}
    dataset = build_yolo_dataset(options, folder, work.batch_size, description)
    return build_dataloader(dataset, work.batch_size, work.cores, pin_memory=False, device="cpu")


def albumentations(work: Workload) -> Iterable[Any]:
    import albumentations as a

    mask_side = (0.01, FULL.alpha_w)
    erased_side = tuple(share**0.5 for share in FULL.erase_area)
    steps = [
        a.ConstrainedCoarseDropout((1, 1), mask_side, mask_side, bbox_labels=[0], p=FULL.p_aug),
        a.Affine(FULL.rescale, rotate=(-FULL.rotation, FULL.rotation), keep_ratio=True, p=1),
        a.HorizontalFlip(p=0.5),
        a.VerticalFlip(p=0.5),
        a.RandomBrightnessContrast(FULL.brightness, FULL.contrast, p=1),
        a.HueSaturationValue(p=1),
        a.RandomShadow(num_shadows_limit=(1, 1), p=FULL.p_shadow),
        a.GaussNoise((0.01, 0.04), per_channel=False, noise_scale_factor=0.5, p=FULL.p_noise),
        a.CoarseDropout((1, 1), erased_side, erased_side, p=FULL.p_erase),
    ]
    box_rules = a.BboxParams(
        "pascal_voc", ["labels"], min_visibility=FULL.min_visible, check_each_transform=False
    )
    pipeline = a.Compose(steps, bbox_params=box_rules)

    def augment(image: np.ndarray, boxes: np.ndarray) -> tuple[Tensor, Tensor]:
        result = pipeline(image=image, bboxes=boxes, labels=np.zeros(len(boxes), np.int64))
        moved = np.asarray(result["bboxes"], np.float32).reshape(-1, 4)
        return torch.from_numpy(np.ascontiguousarray(result["image"])), torch.from_numpy(moved)

    return in_workers(work, augment)


def torchvision(work: Workload) -> Iterable[Any]:
    from torchvision import tv_tensors
    from torchvision.transforms import InterpolationMode, v2

    pipeline = v2.Compose(
        [
            v2.RandomAffine(
                FULL.rotation, None, FULL.rescale, None, InterpolationMode.BILINEAR, PAD
            ),
            v2.RandomHorizontalFlip(),
            v2.RandomVerticalFlip(),
            v2.ColorJitter(FULL.value, FULL.contrast, FULL.saturation, FULL.hue / 360),
            v2.RandomApply([v2.GaussianNoise(sigma=0.025)], FULL.p_noise),
            v2.RandomErasing(FULL.p_erase, FULL.erase_area),
            v2.SanitizeBoundingBoxes(labels_getter=None),
        ]
    )

    def augment(image: np.ndarray, boxes: np.ndarray) -> tuple[Tensor, Tensor]:
        pixels, moved = pipeline(
            tv_tensors.Image(torch.from_numpy(image).permute(2, 0, 1)),
            tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(work.size, work.size)),
        )
        return pixels.as_subclass(Tensor), moved.as_subclass(Tensor)

    return in_workers(work, augment)
