"""What `Detector` takes, and what can be done with its `Detections`."""

from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.inference.blobs import BlobRuntime, draw_blobs
from wheatedge import Detector, WheatedgeError
from wheatedge.drawing import MAGENTA

IMAGE, BOXES = draw_blobs(256, 152)
TENSOR = torch.from_numpy(IMAGE).permute(2, 0, 1)


def detect(image):
    return Detector(BlobRuntime(), scale=0.5)(image)


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(IMAGE),
        Image.fromarray(IMAGE).quantize(),
        Image.fromarray(IMAGE).convert("RGBA"),
        TENSOR,
        (TENSOR / 255).requires_grad_(),
        (TENSOR / 255).bfloat16(),
        torch.from_numpy(IMAGE),
        IMAGE[..., ::-1].copy()[..., ::-1],
    ],
)
def test_every_form_of_an_image_gives_the_same_boxes(image):
    assert np.array_equal(detect(image).boxes_xyxy, detect(IMAGE).boxes_xyxy)


def test_an_opened_photo_is_turned_and_masked_as_its_file_is(tmp_path):
    rgba = np.dstack([IMAGE, np.full(IMAGE.shape[:2], 255, np.uint8)])
    rgba[:, 96:, 3] = 0
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(rgba)).save(path := tmp_path / "turned.png", exif=exif)
    with Image.open(path) as image:
        assert np.array_equal(detect(image).boxes_xyxy, detect(path).boxes_xyxy)
    assert len(detect(path)) == (BOXES[:, 2] <= 96).sum()


def test_lists_and_batches_give_a_list_in_order():
    bare = np.zeros_like(IMAGE)
    batch = np.stack([IMAGE, bare, IMAGE])
    tensors = torch.from_numpy(batch).permute(0, 3, 1, 2)
    for images in (batch, tensors, [TENSOR, bare, Image.fromarray(IMAGE)], tuple(batch)):
        assert list(map(len, detect(images))) == [15, 0, 15]
    assert detect([]) == []


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (TENSOR.float(), "from 0 to 1"),
        (TENSOR / 255 - 0.5, "from 0 to 1"),
        (TENSOR * torch.nan, "from 0 to 1"),
        (TENSOR.long(), "uint8 RGB"),
        (TENSOR[:1], "uint8 RGB"),
        (Image.new("I;16", (9, 9)), "8 bits"),
        ([IMAGE, None], "uint8 RGB"),
    ],
)
def test_what_would_be_misread_is_refused(image, message):
    with pytest.raises(WheatedgeError, match=message):
        detect(image)


def test_a_detector_cannot_be_changed():
    with pytest.raises(FrozenInstanceError):
        Detector(BlobRuntime()).scale = 1


def test_detections_are_indexed_as_an_array_is():
    found = detect(IMAGE)
    for index in (0, -1, np.int64(3)):
        assert found[index].boxes_xyxy.tolist() == [found.boxes_xyxy[index].tolist()]
    assert [each.scores[0] for each in found] == found.scores.tolist()
    assert (len(found[[1, 2]]), len(found[5:]), found[0].class_names) == (2, 10, ("blob",))
    with pytest.raises(IndexError):
        found[15]


def test_detections_make_a_table_even_when_there_are_none():
    found = detect(IMAGE)
    table, empty = pd.DataFrame(found.table()), pd.DataFrame(found.above(1).table())
    assert list(table) == list(empty) == ["x1", "y1", "x2", "y2", "score", "label"]
    assert np.array_equal(table.iloc[:, :4], found.boxes_xyxy)
    assert (set(table.label), len(empty)) == ({"blob"}, 0)


def test_detections_are_drawn_on_a_copy():
    found, before = detect(IMAGE), IMAGE.copy()
    x, y = found.boxes_xyxy[0, :2].round().tolist()
    assert found.draw(TENSOR).getpixel((x, y)) == MAGENTA
    assert np.array_equal(IMAGE, before)
