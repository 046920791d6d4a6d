"""`model.onnx`: a graph with its description and its probe."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import Runtime
from wheatedge.export.runtime.onnx_runtime import PROBE_KEY, TARGET_KEY, open_onnx, probe_fault
from wheatedge.export.runtime.open import require_file
from wheatedge.export.runtime.probe import Probe
from wheatedge.files import replacing
from wheatedge.model_info import METADATA_KEY, ModelInfo, check_seal, sealed


@dataclass(frozen=True)
class OnnxModel:
    proto: onnx.ModelProto
    info: ModelInfo
    target: str = "cpu"
    """Which runtime an INT8 graph was quantised for. Other precisions suit both."""

    @classmethod
    def load(cls, path: Path) -> OnnxModel:
        """A file of format 1 has no checksum: `verify` it before saving it anew."""
        proto = read_proto(path)
        metadata = metadata_of(proto)
        info = ModelInfo.from_json(metadata.get(METADATA_KEY), path)
        check_seal(path, metadata[METADATA_KEY])
        return cls(proto, info, metadata.get(TARGET_KEY, "cpu"))

    def open(self) -> Runtime:
        return open_onnx(self._serialise({}))

    def verify(self, path: Path) -> None:
        """Refuse the file that this was loaded from, unless the graph still passes its probe."""
        probe = Probe.from_json(metadata_of(self.proto).get(PROBE_KEY), path)
        try:
            onnx.checker.check_model(self.proto, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            reason = str(error).splitlines()[0].rstrip(".")
            raise WheatedgeError(f"{path} is not a valid ONNX graph: {reason}.") from error
        if fault := probe_fault(probe, self.open(), path):
            raise WheatedgeError(
                f"{path} has changed since its export: on the probe image, {fault}; "
                "export it again."
            )

    def save(self, path: Path) -> None:
        probe = Probe.record(self.open())
        content = self._serialise({PROBE_KEY: probe.to_json()})
        onnx.checker.check_model(content, full_check=True)
        with replacing(path) as temporary:
            temporary.write_bytes(sealed(content))

    def _serialise(self, more: dict[str, str]) -> bytes:
        metadata = {METADATA_KEY: self.info.to_json(), TARGET_KEY: self.target, **more}
        onnx.helper.set_model_props(self.proto, metadata)
        return self.proto.SerializeToString()


def read_proto(path: Path) -> onnx.ModelProto:
    require_file(path, ".onnx")
    try:
        return onnx.load(path, format="protobuf")
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise WheatedgeError(f"{path} is damaged, or is not an ONNX file.") from error


def metadata_of(proto: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in proto.metadata_props}
