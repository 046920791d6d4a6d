"""Small real jobs, each compared with a result got another way. Each says what it showed."""

import tempfile
from pathlib import Path

import numpy as np

from wheatedge.errors import WheatedgeError
from wheatedge.system.device import find_gpu, resolve_device

_SIDE = 64


def photos() -> str:
    import cv2

    from wheatedge.data.images import read_image

    pixels = np.full((_SIDE, _SIDE, 3), (200, 160, 40), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, "photo.jpg"), Path(folder, "photo.png")):
            cv2.imwrite(str(path), pixels[..., ::-1])
            _require_close(read_image(path), pixels, 3, f"a decoded {path.suffix} file")
    return "decoded a JPEG and a PNG"


def onnx_runtime() -> str:
    graph, images, expected = _tiny_network()
    from wheatedge.export.runtime.onnx_runtime import open_session

    (sampled,) = open_session(graph).run(None, {"images": images})
    _require_close(sampled, expected, 0.01, "a tiny network's output")
    return "ran a tiny network as NumPy does"


def training() -> str:
    import lightning  # noqa: F401
    import onnxscript  # noqa: F401
    import timm  # noqa: F401
    import torch
    import torchvision

    device = resolve_device("cuda" if find_gpu() else "cpu")
    boxes = torch.tensor([[0.0, 0, 2, 2]] * 2, device=device)
    kept = torchvision.ops.nms(boxes, boxes[:, 2], 0.5)
    _require_close(np.array(len(kept)), np.array(1), 0, "torchvision's compiled code")
    return f"ran torch and torchvision on {device}"


def kernels() -> str:
    import torch

    from wheatedge.augment.bboxcut import bboxcut
    from wheatedge.data.synthetic import draw_field

    image, boxes = draw_field(4 * _SIDE, 12)
    masked = bboxcut(image, boxes, p_aug=1, p_mask=1, seed=0)
    if np.array_equal(masked, image):
        raise WheatedgeError("the CPU kernels masked nothing")
    if not find_gpu():
        return "ran on the CPU; the CUDA kernels were not run"
    on_gpu = bboxcut(torch.from_numpy(image).cuda(), boxes, p_aug=1, p_mask=1, seed=0)
    _require_close(on_gpu.cpu().numpy(), masked, 0, "the CUDA kernels' image")
    return "the CUDA kernels match the CPU's"


def dali() -> str:
    from wheatedge.data.synthetic import write_synthetic_dataset
    from wheatedge.loader.loader import Loader
    from wheatedge.loader.paths import require_alike

    device = "cuda" if find_gpu() else "cpu"
    with tempfile.TemporaryDirectory() as folder:
        write_synthetic_dataset(folder, train=4, val=1, test=0, size=2 * _SIDE)
        actual, expected = (
            next(iter(Loader(folder, size=_SIDE, batch_size=4, device=where, path=path))).images
            for where, path in ((device, "dali"), ("cpu", "thin"))
        )
    require_alike(actual.cpu(), expected)
    return f"a batch on {device} matches the plain CPU loader's"


def engine_build() -> str:
    from wheatedge.export.compile import compile_plan
    from wheatedge.export.runtime.gpu import find_tensorrt

    compile_plan(_tiny_network()[0], {})
    return f"{find_tensorrt().name} built a tiny engine"


def engine_run() -> str:
    from wheatedge.export.compile import compile_plan
    from wheatedge.export.runtime.engine import Engine

    graph, images, expected = _tiny_network()
    engine = Engine(compile_plan(graph, {}))
    with engine.lane() as lane:
        for _ in range(2):
            _require_close(
                lane.run({"images": images})["sampled"], expected, 1, "an engine's output"
            )
        how = "with" if lane.replays_graph else "without"
    engine.close()
    return f"a tiny engine matches the CPU, {how} a CUDA graph"


def _tiny_network() -> tuple[bytes, np.ndarray, np.ndarray]:
    """A graph, its input and its output. It samples between pixels, as our engines do."""
    import onnx
    from onnx import TensorProto, helper

    from wheatedge.export.grid_sample import without_grid_sample

    half = _SIDE // 2
    centres = (np.arange(half, dtype=np.float32) + 0.5) / half * 2 - 1
    grid = np.stack(np.meshgrid(centres, centres), axis=-1)[None]
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["images"], ["pixels"], to=TensorProto.FLOAT),
            helper.make_node("GridSample", ["pixels", "grid"], ["sampled"]),
        ],
        "tiny",
        [helper.make_tensor_value_info("images", TensorProto.UINT8, (1, 3, _SIDE, _SIDE))],
        [helper.make_tensor_value_info("sampled", TensorProto.FLOAT, (1, 3, half, half))],
        [onnx.numpy_helper.from_array(grid, "grid")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)
    images = np.random.default_rng(0).integers(0, 256, (1, 3, _SIDE, _SIDE), np.uint8)
    expected = images.reshape(1, 3, half, 2, half, 2).mean((3, 5))
    return without_grid_sample(model).SerializeToString(), images, expected


def _require_close(actual: np.ndarray, expected: np.ndarray, most: float, what: str) -> None:
    gap = np.abs(actual.astype(float) - expected).max()
    if not gap <= most:
        raise WheatedgeError(f"{what} is wrong by {gap:g}")
