"""What is known of `model.engine`, kept beside it in `model.engine.json`.

The engine itself stays a plain TensorRT plan, which trtexec, DeepStream and Triton can load.
"""

from __future__ import annotations

import hashlib
import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path

from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.probe import Probe
from wheatedge.files import write_text
from wheatedge.model_info import ModelInfo


@dataclass(frozen=True)
class EngineRecord:
    info: ModelInfo
    probe: Probe
    source: str
    """The ONNX file's path from the engine's folder."""
    max_batch: int
    library: str
    """The TensorRT package and version that built it."""
    gpu: str | None
    """None if it was built without one, by tensorrt-rtx."""
    sha256: str
    checked_on: str | None = None
    """The GPU on which it gave the probe's expected outputs. None if it has never run."""

    def save(self, engine: Path) -> None:
        parts = {name: json.loads(getattr(self, name).to_json()) for name in ("info", "probe")}
        write_text(record_path(engine), json.dumps(asdict(self) | parts))

    @classmethod
    def load(cls, engine: Path, plan: bytes) -> EngineRecord:
        path = record_path(engine)
        if not path.is_file():
            raise WheatedgeError(
                f"{engine} has no {path.name} beside it: copy that too, or make both with "
                "`wheatedge build`."
            )
        try:
            fields = json.loads(path.read_bytes())
            fields["info"] = ModelInfo.from_json(json.dumps(fields["info"]), path)
            fields["probe"] = Probe.from_json(json.dumps(fields["probe"]), path)
            record = cls(**fields)
        except (ValueError, KeyError, TypeError) as error:
            raise WheatedgeError(f"{path} is damaged: build the engine again.") from error
        if record.sha256 != digest(plan):
            raise record.stale(engine, f"is damaged, or is not the one that {path.name} describes")
        return record

    def require_machine(self, engine: Path, library: str, gpu: str) -> None:
        if library != self.library:
            raise self.stale(engine, f"was built by {self.library}, and this is {library}")
        if self.gpu not in (None, gpu):
            raise self.stale(engine, f"was built for {self.gpu}, and this is {gpu}")

    def stale(self, engine: Path, reason: str) -> WheatedgeError:
        source = (engine.parent / self.source).resolve()
        command = ["wheatedge", "build", str(source), "--out", str(engine)]
        command += ["--max-batch", str(self.max_batch), "--overwrite"]
        return WheatedgeError(f"{engine} {reason}; rebuild it with: {shlex.join(command)}")


def record_path(engine: Path) -> Path:
    return engine.with_name(f"{engine.name}.json")


def digest(plan: bytes) -> str:
    return hashlib.sha256(plan).hexdigest()
