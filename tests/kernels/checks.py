"""One battery for the kernels on any processor: the CPU, Numba's CUDA simulator, or a GPU."""

import cv2
import numpy as np
import torch

from tests.augment.planning import EVERYTHING, WITH_CAMERA, planned, random_boxes
from tests.kernels import reference
from wheatedge.kernels import cpu_image, cpu_render, cpu_shrink
from wheatedge.kernels.records import MASK, noise_table


def on_cpu(name, *arguments):
    """Run a kernel, and leave its results in the NumPy arrays that it was given."""
    if name == "dominant_colours":
        image, counts, header = arguments
        counts[:] = cpu_image.histograms(image)
        cpu_image.dominant_colours(counts, header)
    else:
        kernels = {"paint": cpu_image, "shrink": cpu_shrink, "render": cpu_render}
        getattr(kernels[name], name)(*arguments)


def on_cuda(name, *arguments):
    from wheatedge.kernels import gpu

    gpu.prepare_numba()
    sent = [gpu.cuda.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]
    options = {"camera": arguments[1]["camera"].any()} if name == "render" else {}
    getattr(gpu, name)(*sent, 0, **options)
    for argument, on_device in zip(arguments, sent, strict=True):
        if isinstance(argument, np.ndarray):
            argument[...] = on_device.copy_to_host()


def _noise(rng, width, height):
    return rng.integers(0, 256, (height, width, 3), np.uint8)


def _rgb(words):
    return np.ascontiguousarray(words)[..., None].view(np.uint8)[..., :3]


def check_dominant_colours(run, side):
    rng = np.random.default_rng(0)
    clipped = _noise(rng, side + 3, side // 2)
    clipped[:2], clipped[2, :6] = (255, 49, 0), (9, 49, 200)
    tied = np.array([[[7, 200, 0], [3, 100, 255]]], np.uint8)
    for image in (clipped, tied):
        counts, header = np.zeros((3, 256), np.int32), np.zeros(2, np.int32)
        run("dominant_colours", image, counts, header)
        np.testing.assert_array_equal(counts, reference.histograms(image))
        expected = [reference.dominant_colour(image, unclipped) for unclipped in (False, True)]
        np.testing.assert_array_equal(_rgb(header), expected)


def check_paint(run, side):
    image = _noise(np.random.default_rng(1), side + 1, side - 3)
    masks = np.zeros(4, MASK)
    masks[["left", "top", "right", "bottom", "colour"]] = [
        (0, 0, 5, 4, -1),
        (3, 2, 9, 7, 0x102030),
        (8, 1, 9, 2, -2),
        (side - 2, side - 5, side + 1, side - 3, -1),
    ]
    expected, header = reference.painted(image, masks), np.zeros(2, np.int32)
    on_cpu("dominant_colours", image, np.zeros((3, 256), np.int32), header)
    run("paint", image, masks, header)
    np.testing.assert_array_equal(image, expected)


def check_shrink(run, side):
    """Within rounding of the true mean, and the very pixels that the CPU's short cuts give."""
    image = _noise(np.random.default_rng(2), side, side - 4)
    words = np.dstack([image, np.zeros_like(image[..., 0])])
    shapes = [(side, side - 4), (side // 2, side // 2 - 2), (side * 5 // 8, 7), (1, 1)]
    for source, (width, height) in [*((image, shape) for shape in shapes), (words, shapes[1])]:
        level, cpu_level = np.zeros((2, height, width + 2), np.int32)
        run("shrink", source, side, level, width)
        on_cpu("shrink", source, side, cpu_level, width)
        np.testing.assert_array_equal(level, cpu_level)
        expected = reference.shrunk(image, width, height)
        np.testing.assert_allclose(_rgb(level[:, :width]), expected, atol=0.6)


def check_render(run, side, seeds=1, recipe=EVERYTHING, limits=(3, 0.4)):
    from wheatedge.loader.cpu_backend import CpuBackend

    rng = np.random.default_rng(3)
    sizes = [(3 * side, 2 * side + 1), (side - 3, side + 6), (2 * side, 2 * side)]
    # Smooth, so that the kernels' 8-bit weights stay within a grey level of the true ones.
    images = [cv2.resize(_noise(rng, w // 4, h // 4), (w, h)) for w, h in sizes]
    boxes = [random_boxes(rng, 6, size) for size in sizes]
    for seed in range(seeds):
        plan, levels, headers = planned(recipe, sizes, boxes, side + 1, seed=seed)
        assert len(plan.masks) > 3
        words = np.full(levels.words.sum(), -1, np.int32)
        for index, image in enumerate(images):
            own = words[headers[index] :][: levels.words[index]]
            CpuBackend(torch.device("cpu")).ingest(image, own, levels.steps(index))
        out, cpu_out = np.zeros((2, len(images), side + 1, side + 1, 3), np.uint8)
        run("render", words, plan.tiles, plan.masks, noise_table().copy(), out)
        on_cpu("render", words, plan.tiles, plan.masks, noise_table(), cpu_out)
        assert np.abs(out.astype(int) - cpu_out).max() <= 1
        direct = levels.table[:, levels.finest]["width"][plan.tiles["sample"]]
        assert (plan.tiles["width"] >= direct).all(), "the reference shrinks in one step"
        error = np.abs(out - reference.rendered(plan, images, side + 1))
        assert error.max() < limits[0] and error.mean() < limits[1], (error.max(), error.mean())


def check_camera(run, side, seeds=1):
    """Sharpening and a steep tone curve magnify the rounding of a few pixels."""
    check_render(run, side, seeds, WITH_CAMERA, limits=(14, 0.6))


CHECKS = (check_dominant_colours, check_paint, check_shrink, check_render, check_camera)

if __name__ == "__main__":
    from wheatedge.kernels import gpu

    # The simulator starts a Python thread for each CUDA one. Small blocks need fewer of them, and
    # make these tiny images span several.
    gpu.BLOCK, gpu.ROWS_A_THREAD, gpu._HISTOGRAM_THREADS = (4, 2), 4, 8
    for check in CHECKS:
        check(on_cuda, 16)
        print(check.__name__)
