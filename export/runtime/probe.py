"""A drawn image and the outputs expected on it, carried by a model so that it can be checked."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from wheatedge.data.synthetic import LENGTH_TO_BOX_SIDE, draw_field
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.agreement import ROUNDED, disagreement
from wheatedge.export.runtime.base import RawOutputs, Runtime
from wheatedge.model_info import ModelInfo

# Prime, so that no two repeats of the tile lie alike on the network's grid and score the same.
_TILE_SIDE = 211


@dataclass(frozen=True, eq=False)
class Probe:
    tile: NDArray[np.uint8]
    """Stored rather than drawn again: other versions of NumPy and OpenCV draw other pixels."""
    expected: RawOutputs

    @classmethod
    def record(cls, runtime: Runtime) -> Probe:
        tile = draw_tile(runtime.info)
        return cls(tile, runtime.run(repeated(tile, runtime.info.input_size)))

    def fault(self, runtime: Runtime, batch: int = 1) -> str | None:
        """How `runtime` strays from the expected outputs by more than its precision explains."""
        images = repeated(self.tile, runtime.info.input_size).repeat(batch, axis=0)
        tolerance = ROUNDED[runtime.info.precision]
        if not runtime.info.trained:
            # Random weights rank cells by noise, which rounding reorders: only scores compare.
            tolerance = tolerance._replace(share=0)
        return disagreement(self.expected.of([0] * batch), runtime.run(images), tolerance)

    def to_json(self) -> str:
        png = cv2.imencode(".png", self.tile[..., ::-1])[1].tobytes()
        outputs = {name: output.tolist() for name, output in self.expected._asdict().items()}
        return json.dumps({"tile_png": base64.b64encode(png).decode(), **outputs})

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
            return cls(np.array(cv2.imdecode(png, cv2.IMREAD_COLOR), np.uint8)[..., ::-1], expected)
        except (ValueError, KeyError, TypeError, cv2.error) as error:
            raise WheatedgeError(f"{path} has lost its probe image: export it again.") from error


def draw_tile(info: ModelInfo, seed: int = 0) -> NDArray[np.uint8]:
    """A patch of synthetic wheat, with heads of the size that the model knows."""
    length = float(np.clip(LENGTH_TO_BOX_SIDE * info.object_size, 12, 80))
    return draw_field(_TILE_SIDE, round(0.6 * (_TILE_SIDE / length) ** 2), seed, length)[0]


def repeated(tile: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """A batch of one image (1, size, size, 3), filled with `tile`."""
    repeats = -(-size // len(tile))
    return np.ascontiguousarray(np.tile(tile, (1, repeats, repeats, 1))[:, :size, :size])
