"""One training step, as Lightning runs it."""

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from itertools import chain
from typing import Any

import lightning
import torch
from torch import Tensor

from wheatedge.errors import WheatedgeError
from wheatedge.loader.batch import Batch
from wheatedge.loader.loader import Loader
from wheatedge.model.architecture import SIZE_MULTIPLE, Architecture
from wheatedge.model.backbones.vit import ViTBackbone
from wheatedge.model.build import Network
from wheatedge.model.network import WHDETR
from wheatedge.model.selection import P3_STRIDE
from wheatedge.training.loop.average import WeightAverage
from wheatedge.training.loop.optimizer import make_optimizer
from wheatedge.training.loop.schedule import RunState, rate_factor
from wheatedge.training.loop.step import ReplayedSteps, step_losses
from wheatedge.training.losses.denoising import noise
from wheatedge.training.losses.distillation import Teacher
from wheatedge.training.losses.targets import Targets
from wheatedge.training.settings.data_scale import boxes_per_pixel
from wheatedge.training.settings.run import Run

_MAX_GRADIENT_NORM = 1.0
_FEWEST_QUERIES, _QUERIES_TO_A_BOX = 32, 1.7
# Float16's loss scale overflows on purpose a few times in a row at the start.
_MAX_SKIPPED_STEPS = 30


class Learner(lightning.LightningModule):
    average: WeightAverage

    def __init__(self, model: Network, run: Run) -> None:
        super().__init__()
        self.model = model.train().to(memory_format=torch.channels_last)
        self.run, self.state = run, RunState()
        self._density = boxes_per_pixel(run.training, run.info)
        self._teachers = [Teacher(name, run.info) for name in run.teachers]
        self._saved_average: dict[str, Tensor] | None = None
        self._skipped_steps = 0
        self._replayed: ReplayedSteps | None = None
        if isinstance(model, WHDETR):
            model.decoder.noised_labels.requires_grad_(run.settings.denoising > 0)
        if run.start.weights != "random":
            # Pretrained statistics beat a small batch's, and the baselines' own recipes keep them.
            if run.settings.optimizer == "muon-head" or not isinstance(model, WHDETR):
                model.backbone.eval()
            if isinstance(model.backbone, ViTBackbone):
                model.backbone.freeze_first_third()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        precision = self.trainer.precision
        return make_optimizer(self.model, self.run.settings, precision, self._uses_graphs())

    def _uses_graphs(self) -> bool:
        # Float16's gradients need a loss scale that keeps changing.
        is_plain = self.trainer.precision != "16-mixed"
        return self.run.settings.cuda_graphs and self.device.type == "cuda" and is_plain

    def train_dataloader(self) -> "_Epochs":
        settings = self.run.settings
        self.loader = Loader(
            self.run.training,
            split=None,
            size=self.crop_size(),
            scale=self.run.info.source_scale,
            batch_size=settings.batch_size,
            recipe=self.run.recipe,
            seed=settings.seed,
            path=settings.loader,
            cache=settings.cache,
            device=self.device,
            # On a CPU the cores belong to torch, and one thread keeps well ahead of it.
            threads=1 if self.device.type == "cpu" else None,
            rank=self.global_rank,
            world_size=self.trainer.world_size,
        )
        return _Epochs(self.loader, self)

    def crop_size(self) -> int:
        # Batch norm needs more than one cell of the top level, even from a batch of one image.
        top_stride = P3_STRIDE << (self.run.info.architecture.get("levels", 3) - 1)
        return max(self.run.settings.crop_size(self.state.progress), top_stride + SIZE_MULTIPLE)

    def transfer_batch_to_device(self, batch: Batch, *_: Any, **__: Any) -> Batch:
        return batch  # The loader made it there.

    def prepare_steps(self) -> None:
        """Once the model is on its device, and any checkpoint has been read."""
        self.average = WeightAverage(self.model, self.run.settings.ema_share)
        if self._saved_average is not None:
            self.average.model.load_state_dict(self._saved_average)
        for teacher in self._teachers:
            teacher.network.to(self.device)
        # The number of noised queries changes from batch to batch.
        is_plain = not self.run.settings.denoising
        if self._uses_graphs() and isinstance(self.model, WHDETR) and is_plain:
            self._replayed = ReplayedSteps(self.model, self.run.settings, self._teachers)

    def training_step(self, batch: Batch, *_: Any) -> dict[str, Tensor]:
        model, settings, images = self.model, self.run.settings, batch.images
        seed = hash((settings.seed, self.state.batches, self.global_rank))
        if not isinstance(model, WHDETR):
            torch.manual_seed(seed)  # They sample and drop out, and a resumed run must do the same.
            loss = model.loss(images, batch.boxes_xyxy, batch.labels)
            return {"loss": loss, "parts": loss.detach()[None]}

        targets = Targets.pad(batch.boxes_xyxy, batch.labels, self.device)
        queries = partial(self._queries, model.architecture, math.prod(images.shape[2:]))
        if self._replayed is not None:
            loss, parts = self._replayed(images, targets, queries)
            return {"loss": loss, "parts": parts}
        noised = None
        if settings.denoising:
            noised = noise(targets, len(self.run.info.class_names), settings.denoising, seed)
        count = queries(max(targets.counts))
        parts = step_losses(model, images, targets, count, settings, noised, self._teachers)
        return {"loss": parts.sum(), "parts": parts.detach()}

    def _queries(self, architecture: Architecture, pixels: int, boxes: int) -> int:
        """Peaks are well spread, so a crop needs few more of them than it has boxes."""
        most = architecture.queries
        if architecture.selection == "tokens":
            return most
        # A shrunk photo holds far more boxes than the set's density suggests.
        wanted = math.ceil(max(_QUERIES_TO_A_BOX * self._density * pixels, 1.2 * boxes))
        return min(most, max(_FEWEST_QUERIES, wanted))

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        factor = rate_factor(self.run.settings, self.state)
        for group in optimizer.param_groups:
            group["lr"] = factor * group["peak_lr"]
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        # Gradients are already averaged over processes, so all of them decide alike.
        if torch.nn.utils.clip_grad_norm_(weights, _MAX_GRADIENT_NORM, foreach=True).isfinite():
            self._skipped_steps = 0
            return
        optimizer.zero_grad()
        self._skipped_steps += 1
        if self._skipped_steps > _MAX_SKIPPED_STEPS:
            raise diverged()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["run_state"] = asdict(self.state)
        checkpoint["average"] = self.average.model.state_dict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.state = RunState(**checkpoint["run_state"])
        self._saved_average = checkpoint["average"]


def diverged() -> WheatedgeError:
    return WheatedgeError(
        "The loss turned NaN, so training stopped and kept any earlier model: "
        "start again with a lower --learning-rate."
    )


class _Epochs:
    """Points the loader at the run's own epoch, as late as Lightning allows.

    The next epoch is begun during this one's last step, so that a GPU need not wait for it.
    """

    def __init__(self, loader: Loader, learner: Learner) -> None:
        self._loader, self._learner = loader, learner
        self._begun: dict[tuple[int, int], Future[Iterator[Batch]]] = {}

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        epoch, size = self._learner.state.epochs, self._learner.crop_size()
        begun = {guess: future.result() for guess, future in self._begun.items()}
        self._begun = {}
        batches = begun.pop((epoch, size), None) or self._begin(epoch, size)
        begun.clear()
        for number, batch in enumerate(batches, 1):
            if number == len(self) and self._loader.path == "thin":
                guess, thread = (epoch + 1, self._learner.crop_size()), ThreadPoolExecutor(1)
                self._begun = {guess: thread.submit(self._begin, *guess)}
                thread.shutdown(wait=False)
            yield batch

    def _begin(self, epoch: int, size: int) -> Iterator[Batch]:
        self._loader.size = size
        self._loader.seek(epoch)
        batches = iter(self._loader)
        return chain([next(batches)], batches)
