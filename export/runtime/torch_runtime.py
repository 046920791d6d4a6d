"""A torch model, run on the device that holds it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray

from wheatedge.export.runtime.base import GPU_BATCH, RawOutputs, check_images
from wheatedge.model.build import Network
from wheatedge.model.deploy import deployable, fused_copy
from wheatedge.model.network import WHDETR
from wheatedge.model_info import ModelInfo

# cuDNN plans every convolution anew in each thread that runs it, which takes seconds.
_GPU_THREAD = ThreadPoolExecutor(1, "wheatedge-network")


class TorchRuntime:
    """Runs a copy of `model`, so training may go on with the original."""

    concurrency = 1

    def __init__(self, model: Network, info: ModelInfo) -> None:
        self.info = info
        self.device = str(next(model.parameters()).device)
        self.batch_size = 1 if self.device == "cpu" else GPU_BATCH
        self._network = deployable(model) if isinstance(model, WHDETR) else fused_copy(model)

    def run(self, images: NDArray[np.uint8]) -> RawOutputs:
        check_images(images, self.info)
        pixels = torch.from_numpy(images.copy()).to(self.device)
        if pixels.is_cuda:
            return _GPU_THREAD.submit(run_network, self._network, pixels).result()
        return run_network(self._network, pixels)

    def close(self) -> None:
        vars(self).pop("_network", None)


@torch.inference_mode()
def run_network(network: torch.nn.Module, images: torch.Tensor) -> RawOutputs:
    boxes_xyxy, scores, labels = network(images)
    return RawOutputs(boxes_xyxy.cpu().numpy(), scores.cpu().numpy(), labels.int().cpu().numpy())
