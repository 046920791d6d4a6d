"""The description that every model file carries, whatever its format."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wheatedge.errors import WheatedgeError

FORMAT_VERSION = 2
METADATA_KEY = "wheatedge"
_UNSEALED = "sha256:" + "0" * 64
"""Stands in a file's description, in place of its checksum, while the checksum is taken."""


@dataclass(frozen=True)
class ModelInfo:
    architecture: dict[str, Any]
    """The fields of `wheatedge.model.architecture.Architecture`."""
    input_size: int
    """Side of the network's square input, in pixels."""
    class_names: tuple[str, ...]
    source_size: tuple[int, int]
    """Median width and height of the training images."""
    source_scale: float
    """Network pixels to one pixel of such an image: 0.5 for 1024 px images seen at 512 px."""
    object_size: float
    """Median square root of a training box's area, in network pixels."""
    threshold: float
    """The score from which a detection counts, chosen on validation data."""
    trained: bool = True
    precision: str = "fp32"
    usual: dict[str, float] | None = None
    """How validation photos look to the model, from `inference.trust`. Format 1 has none."""

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self), "checksum": _UNSEALED})

    @classmethod
    def from_json(cls, text: str | None, path: Path) -> ModelInfo:
        """Parse the text stored under `METADATA_KEY` in the file at `path`."""
        try:
            fields = json.loads(text or "")
            if fields.pop("format_version") > FORMAT_VERSION:
                raise WheatedgeError(f"{path} comes from a newer wheatedge: upgrade to open it.")
            fields.pop("checksum", None)
            for name in ("class_names", "source_size"):
                fields[name] = tuple(fields[name])
            return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise WheatedgeError(f"{path} is not a wheatedge model file.") from error


def sealed(content: bytes) -> bytes:
    """A model file's bytes, with their checksum written into the description that they hold."""
    checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return content.replace(_UNSEALED.encode(), checksum.encode())


def check_seal(path: Path, description: str) -> bool:
    """Refuse a file that has changed since it was written. False if it has no checksum to tell."""
    if (checksum := json.loads(description).get("checksum")) is None:
        return False
    content = path.read_bytes()
    unsealed = content.replace(str(checksum).encode(), _UNSEALED.encode())
    if checksum != f"sha256:{hashlib.sha256(unsealed).hexdigest()}":
        raise WheatedgeError(
            f"{path} is damaged, or has changed since wheatedge wrote it: copy or export it again."
        )
    return True
