"""The checkpoint from which a run resumes."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from wheatedge.errors import WheatedgeError
from wheatedge.files import replacing


class SafeCheckpointIO(TorchCheckpointIO):
    """A kill in the middle of a save leaves the last checkpoint whole, and loading runs no code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        torch.save(checkpoint, content := io.BytesIO())  # On a full disk, torch would not say why.
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise WheatedgeError(f"{path} is damaged: start again with --overwrite.") from error
