"""The paper's equations and the rendering steps, one at a time, in plain NumPy and floats."""

import numpy as np

from wheatedge.kernels import pixel
from wheatedge.kernels.records import NOISE_CHANNEL_GAP, ONE, PAD, noise_table


def histograms(image):
    """Eq. 3."""
    return np.stack([np.bincount(image[..., c].ravel(), minlength=256) for c in range(3)])


def dominant_colour(image, unclipped=False):
    """Eq. 4 and 5."""
    counts = histograms(image)
    return counts[:, 1:255].argmax(axis=1) + 1 if unclipped else counts.argmax(axis=1)


def eligible(boxes, threshold=0.5):
    """Eq. 1 and 2."""
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
        boxes[:, None, :2], boxes[:, :2]
    )
    shared, areas = sides.clip(0).prod(axis=2), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    iou = shared / (areas[:, None] + areas - shared)
    np.fill_diagonal(iou, 0)
    return (iou <= threshold).all(axis=1)


def centres_in(shape, box):
    y, x = np.indices(shape[:2]) + 0.5
    return (box[0] <= x) & (x < box[2]) & (box[1] <= y) & (y < box[3])


def mask_colour(word, image):
    if word < 0:
        return dominant_colour(image, unclipped=word == -2)
    return np.array([word & 255, word >> 8 & 255, word >> 16 & 255])


def painted(image, masks):
    """Eq. 9 and 10."""
    result = image
    for mask in masks:
        inside = centres_in(
            image.shape, [mask[side] for side in ("left", "top", "right", "bottom")]
        )
        result = np.where(inside[..., None], mask_colour(mask["colour"], image), result)
    return result.astype(np.uint8)


def shrunk(image, width, height):
    """The mean of the source under each output pixel."""

    def shares(source_side, side):
        edges = np.linspace(0, source_side, side + 1)[:, None]
        pixels = np.arange(source_side)
        overlap = np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)
        return overlap.clip(0) * side / source_side

    rows, columns = shares(image.shape[0], height), shares(image.shape[1], width)
    return np.stack([rows @ image[..., c] @ columns.T for c in range(3)], axis=2)


def bilinear(image, u, v):
    height, width, _ = image.shape
    u, v = (u - 0.5).clip(0, width - 1), (v - 0.5).clip(0, height - 1)
    left, top = u.astype(int), v.astype(int)
    right, bottom = np.minimum(left + 1, width - 1), np.minimum(top + 1, height - 1)
    a, b = (u - left)[..., None], (v - top)[..., None]
    upper = image[top, left] * (1 - a) + image[top, right] * a
    lower = image[bottom, left] * (1 - a) + image[bottom, right] * a
    return upper * (1 - b) + lower * b


def sampled(tile, masks, image, dx, dy):
    """The masked source under these offsets from the tile's corner, and whether it reaches them."""
    x, y, width, height = dx + tile["left"], dy + tile["top"], tile["width"], tile["height"]
    u, v = (tile[name][0] + tile[name][1] * dx + tile[name][2] * dy for name in "uv")
    pixels = bilinear(shrunk(image, width, height), u / ONE, v / ONE)
    for m in masks[tile["first_mask"] : tile["end_mask"]]:
        in_level = (m["u0"] <= u) & (u < m["u1"]) & (m["v0"] <= v) & (v < m["v1"])
        in_output = (m["left"] <= x) & (x < m["right"]) & (m["top"] <= y) & (y < m["bottom"])
        pixels[in_level & in_output] = mask_colour(m["colour"], image)
    return pixels, (u >= 0) & (u < width * ONE) & (v >= 0) & (v < height * ONE)


def rendered(plan, images, size):
    """Shrink, warp, mask, blur, recolour, light, bend the tones, add noise and pad."""
    out = np.empty((len(plan.samples), size, size, 3))
    for tile in plan.tiles:
        source = tile, plan.masks, images[tile["sample"]]
        dy, dx = np.indices((tile["bottom"] - tile["top"], tile["right"] - tile["left"]))
        x, y = dx + tile["left"], dy + tile["top"]
        pixels, on_source = sampled(*source, dx, dy)
        if tile["blur"]:
            taps = zip(tile["tap_x"], tile["tap_y"], strict=True)
            mean = np.mean([sampled(*source, dx + a, dy + b)[0] for a, b in taps], axis=0)
            pixels += tile["blur"] * (mean - pixels)
        matrix = tile["colour"].reshape(3, 4)
        pixels = pixels @ matrix[:, :3].T + matrix[:, 3]
        for spot in (tile["shadow"], tile["highlight"]):
            on_disc = np.dstack([x, y, np.ones_like(x)]) @ spot[1:].reshape(2, 3).T
            depth = (pixel.LIGHT_EDGE * (1 - (on_disc**2).sum(axis=2))).clip(0, 1)
            pixels *= 1 + spot[0] * depth[..., None]
        if tile["camera"]:
            light, slope = pixels.clip(0, 255) / 255, 1 + tile["tone"]
            pixels = 255 * slope * light / (slope * light + 1 - light)
        starts = np.array([pixel.noise_start(tile["noise_seed"], row) for row in y[:, 0]])
        at = (starts[:, None] + x)[..., None] + NOISE_CHANNEL_GAP * np.arange(3)
        pixels += tile["noise"] * noise_table()[at]
        pixels[~on_source] = PAD
        out[tile["image"], y, x] = pixels
    return out.clip(0, 255)
