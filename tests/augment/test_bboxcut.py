import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from tests.kernels import reference
from tests.loader.devices import DEVICES, needs_dali
from wheatedge import WheatedgeError, bboxcut
from wheatedge.augment.torchvision import BBoxCut

ALWAYS = {"p_aug": 1, "p_mask": 1, "alpha_w": 0.9, "alpha_h": 0.9}
# Two apart, two that overlap, one of a single pixel, and one that leaves the frame.
BOXES = np.array(
    [
        [10.3, 20.6, 210.2, 180.7],
        [300, 20, 500, 300],
        [20, 400, 220, 600],
        [30, 410, 230, 610],
        [600, 600, 601, 601],
        [700, 500, 900, 800],
    ],
    np.float32,
)


@pytest.fixture(scope="module")
def image():
    """Big enough for two threads' bands, with a clipped mode that only the last rows hold."""
    pixels = np.random.default_rng(0).integers(1, 255, (701, 803, 3), np.uint8)
    pixels[-20:], pixels[:8] = (255, 49, 0), (60, 120, 30)
    return pixels


def assert_masked(masked, image, colour=(255, 49, 0)):
    changed = (masked != image).any(axis=2)
    allowed = [reference.centres_in(image.shape, b) for b in BOXES[reference.eligible(BOXES)]]
    assert changed.any() and not changed[~np.any(allowed, axis=0)].any()
    assert (masked[changed] == colour).all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(3))
def test_masks_lie_in_eligible_boxes_of_a_new_image(image, device, seed):
    tensor = torch.from_numpy(image.copy()).to(device)
    masked = bboxcut(tensor, torch.from_numpy(BOXES).to(device), **ALWAYS, seed=seed)
    assert masked.device == tensor.device
    np.testing.assert_array_equal(tensor.cpu(), image)
    np.testing.assert_array_equal(masked.cpu(), bboxcut(image, BOXES, **ALWAYS, seed=seed))
    assert_masked(masked.cpu().numpy(), image)


@pytest.mark.parametrize(
    ("name", "colour"),
    [("unclipped-dominant", (60, 49, 30)), ("black", 0), ("grey", 128), ("white", 255)],
)
def test_mask_colours(image, name, colour):
    assert_masked(bboxcut(image, BOXES, **ALWAYS, mask_colour=name, seed=0), image, colour)


def test_random_colours_differ_from_mask_to_mask(image):
    masked = bboxcut(image, BOXES[:2], **ALWAYS, mask_colour="random", seed=0)
    assert len(np.unique(masked[(masked != image).any(axis=2)], axis=0)) == 2


def test_a_pixel_is_masked_as_often_as_its_centre_is_covered():
    image = np.zeros((1, 3, 3), np.uint8)
    settings = {"p_aug": 1, "p_mask": 1, "alpha_w": 1, "alpha_h": 1, "mask_colour": "white"}
    rng = np.random.default_rng(0)
    # The first pixel is touched but its centre is outside; the second's is the box's own.
    runs = [bboxcut(image, [[0.6, 0, 2.4, 1]], **settings, seed=rng)[0, :, 0] for _ in range(3000)]
    np.testing.assert_allclose(np.mean(runs, axis=0) / 255, [0, np.log(2) ** 2, 0], atol=0.025)


def test_no_boxes_and_awkward_arrays(image):
    copy = bboxcut(image, [], **ALWAYS)
    assert copy is not image and (copy == image).all()
    flipped = image[:, ::-1]
    flipped.flags.writeable = False
    expected = bboxcut(flipped.copy(), BOXES, **ALWAYS, seed=1)
    np.testing.assert_array_equal(bboxcut(flipped, BOXES.tolist(), **ALWAYS, seed=1), expected)


def test_bad_input_is_explained(image):
    for arguments, message in [
        ((image / 255, BOXES), "uint8"),
        ((image.transpose(2, 0, 1), BOXES), "height, width, 3"),
        ((image, BOXES[:, :3]), r"\(n, 4\)"),
        ((image, [[50, 50, 10, 10]]), "xyxy"),
        ((image, [[0, 0, np.nan, 5]]), "finite"),
        ((image, [[0.1, 0.2, 0.4, 1.02]]), "fractions"),
        ((image, [[0.5, 0.5, 0.1, 0.2]]), "fractions"),
        ((image, BOXES, 30), "p_aug"),
    ]:
        with pytest.raises(WheatedgeError, match=message):
            bboxcut(*arguments)


@pytest.mark.parametrize("as_pil", [False, True])
def test_in_a_torchvision_pipeline(image, as_pil):
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=image.shape[:2])
    steps = [v2.ConvertBoundingBoxFormat("CXCYWH"), BBoxCut(**ALWAYS), v2.ToImage()]
    pipeline = v2.Compose(steps if as_pil else [v2.ToImage(), *steps])
    target = {"boxes": boxes, "labels": torch.arange(len(BOXES))}
    torch.manual_seed(0)
    masked, result = pipeline(Image.fromarray(image), target)
    assert_masked(masked.permute(1, 2, 0).numpy(), image)
    assert torch.equal(result["labels"], target["labels"]) and len(result["boxes"]) == len(BOXES)
    assert not torch.equal(pipeline(Image.fromarray(image), target)[0], masked)
    torch.manual_seed(0)
    assert torch.equal(pipeline(Image.fromarray(image), target)[0], masked)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_in_forked_workers_after_the_parent_has_used_its_threads(image):
    expected = bboxcut(image, BOXES, **ALWAYS, seed=0)
    workers = torch.utils.data.DataLoader(
        [image],
        num_workers=1,
        collate_fn=lambda images: bboxcut(images[0], BOXES, **ALWAYS, seed=0),
        multiprocessing_context="fork",
        timeout=60,
    )
    np.testing.assert_array_equal(next(iter(workers)), expected)


@needs_dali
@pytest.mark.parametrize("device", DEVICES)
def test_in_a_users_dali_graph(image, device, tmp_path):
    from nvidia.dali import fn, pipeline_def

    from wheatedge.augment.dali import bboxcut_operator

    Image.fromarray(image).save(tmp_path / "a.png", compress_level=0)
    on_gpu = device == "cuda"

    @pipeline_def(batch_size=2, num_threads=1, device_id=0 if on_gpu else None)
    def graph():
        files, _ = fn.readers.file(files=[str(tmp_path / "a.png")])
        images = fn.decoders.image(files, device="mixed" if on_gpu else "cpu")
        boxes = fn.external_source(lambda: [BOXES, BOXES[:0]])
        return fn.flip(bboxcut_operator(images, boxes, seed=0, **ALWAYS))

    masked, untouched = np.array(graph().run()[0].as_cpu().as_tensor())[:, :, ::-1]
    assert_masked(masked, image)
    np.testing.assert_array_equal(untouched, image)
