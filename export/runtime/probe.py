"""A drawn image and the outputs expected on it, carried by a model so that it can be checked."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from wheatedge.data.synthetic import LENGTH_TO_BOX_SIDE, draw_field
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.agreement import ROUNDED, Tolerance, disagreement, fitted
from wheatedge.export.runtime.base import RawOutputs, Runtime
from wheatedge.model_info import ModelInfo

# Prime, so that no two repeats of the tile lie alike on the network's grid and score the same.
_TILE_SIDE = 211
MOST_IMAGES = 8
"""A square can be turned and mirrored in this many ways."""


@dataclass(frozen=True, eq=False)
class Probe:
    tile: NDArray[np.uint8]
    """Stored rather than drawn again: other versions of NumPy and OpenCV draw other pixels."""
    expected: RawOutputs
    """For one image or several, each made of the tile laid another way."""
    tolerances: list[Tolerance]
    """Fitted to the model. Without any, the precision's own is used."""

    @classmethod
    def record(cls, runtime: Runtime, images: int = 1) -> Probe:
        info, tile = runtime.info, draw_tile(runtime.info)

        def outputs(tile: NDArray[np.uint8]) -> RawOutputs:
            runs = [runtime.run(_image(tile, way, info.input_size)) for way in range(images)]
            return RawOutputs(*map(np.concatenate, zip(*runs, strict=True)))

        expected = outputs(tile)
        if not info.trained:
            return cls(tile, expected, [])
        # By two grey levels, since INT8 may round one away.
        nudged = np.where(np.random.default_rng(0).random(tile.shape) < 0.01, tile ^ 2, tile)
        return cls(tile, expected, fitted(expected, outputs(nudged)))

    def fault(self, runtime: Runtime, batch: int = 1, first: int = 0) -> str | None:
        """How `runtime` strays by more than rounding explains, on the images from `first` on."""
        ways = [(first + slot) % len(self.expected.scores) for slot in range(batch)]
        images = np.concatenate([_image(self.tile, way, runtime.info.input_size) for way in ways])
        tolerance = ROUNDED[runtime.info.precision]
        if not runtime.info.trained:
            # Random weights rank cells by noise, which rounding reorders: only scores compare.
            tolerance = tolerance._replace(share=0)
        compare = partial(disagreement, self.expected.of(ways), runtime.run(images))
        return next(filter(None, map(compare, self.tolerances or [tolerance])), None)

    def to_json(self) -> str:
        png = cv2.imencode(".png", self.tile[..., ::-1])[1].tobytes()
        outputs = {name: output.tolist() for name, output in self.expected._asdict().items()}
        tile = base64.b64encode(png).decode()
        return json.dumps({"tile_png": tile, "tolerances": self.tolerances, **outputs})

    @classmethod
    def from_json(cls, text: str | None, path: Path) -> Probe:
        try:
            fields = json.loads(text or "")
            png = np.frombuffer(base64.b64decode(fields["tile_png"]), np.uint8)
            expected = RawOutputs(
                np.array(fields["boxes_xyxy"], np.float32),
                np.array(fields["scores"], np.float32),
                np.array(fields["labels"], np.int32),
            )
            tile = np.array(cv2.imdecode(png, cv2.IMREAD_COLOR), np.uint8)[..., ::-1]
            return cls(tile, expected, [Tolerance(*each) for each in fields.get("tolerances", ())])
        except (ValueError, KeyError, TypeError, cv2.error) as error:
            raise WheatedgeError(f"{path} has lost its probe image: export it again.") from error


def draw_tile(info: ModelInfo, seed: int = 0) -> NDArray[np.uint8]:
    """A patch of synthetic wheat, with heads of the size that the model knows."""
    length = float(np.clip(LENGTH_TO_BOX_SIDE * info.object_size, 12, 80))
    return draw_field(_TILE_SIDE, round(0.6 * (_TILE_SIDE / length) ** 2), seed, length)[0]


def _image(tile: NDArray[np.uint8], way: int, size: int) -> NDArray[np.uint8]:
    return repeated(np.rot90(tile if way < 4 else tile[::-1], way), size)


def repeated(tile: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """A batch of one image (1, size, size, 3), filled with `tile`."""
    repeats = -(-size // len(tile))
    return np.ascontiguousarray(np.tile(tile, (1, repeats, repeats, 1))[:, :size, :size])
