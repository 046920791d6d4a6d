"""`wheatedge.train`: from labelled images to a run folder with a model in it."""

import logging
import signal
import warnings
from pathlib import Path
from typing import Any

import torch
from rich.console import Console

from wheatedge.augment.recipe import Recipe, resolve_recipe
from wheatedge.data.dataset import Dataset
from wheatedge.data.load import load_dataset
from wheatedge.errors import WheatedgeError
from wheatedge.model.network import WHDETR
from wheatedge.training.job import Job
from wheatedge.training.machine import is_first_process, keep_freed_memory, make_trainer
from wheatedge.training.module import Learner
from wheatedge.training.progress import ProgressDisplay
from wheatedge.training.run_folder import RunFolder
from wheatedge.training.schedule import Clock
from wheatedge.training.settings import PROTOCOLS, Settings, suited_to
from wheatedge.training.start import example_crops, starting_model
from wheatedge.training.supervisor import Supervisor
from wheatedge.training.survey import describe, fitted_to


def train(
    data: str | Path | Dataset,
    out: str | Path,
    model: str | Path = "wh-detr-n",
    *,
    protocol: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Path:
    """Train a preset, or fine-tune a `.safetensors` file, and return the best model's path.

    `options` are `recipe`, `pretrained` and the fields of `Settings`, such as `size`, `epochs` or
    `minutes`. They override the protocol's; None leaves one at its default.
    """
    clock = Clock()
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.quiet = quiet or not is_first_process()
    folder = RunFolder(Path(out))
    folder.check_usable(resume, overwrite)
    dataset = data if isinstance(data, Dataset) else load_dataset(Path(data))
    for note in dataset.notes:
        console.print(note)
    network, job = _prepare(dataset, str(model), _with_protocol(protocol, options))
    if resume:
        folder.check_same(job)

    keep_freed_memory()
    learner = Learner(network, job)
    callbacks = [Supervisor(learner, folder, clock), ProgressDisplay(learner, console)]
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    trainer = make_trainer(job.settings, callbacks)
    console.print(
        f"Training {job.start} on {len(job.training)} images at {job.settings.size} px: "
        f"{trainer.world_size} x {trainer.strategy.root_device.type}, {trainer.precision}."
    )
    checkpoint = folder.checkpoint if resume and folder.checkpoint.exists() else None
    finished = False
    try:
        with warnings.catch_warnings():
            # Lightning calls a torch function that is deprecated, which no user can mend.
            warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
            trainer.fit(learner, ckpt_path=checkpoint)
        finished = True
    except SystemExit as stop:  # How Lightning ends on Ctrl-C and on SIGTERM.
        console.print("To go on from the last checkpoint, repeat the command with --resume.")
        # Its status after SIGTERM is that of success.
        raise SystemExit(stop.code or 128 + signal.SIGTERM) from stop
    except torch.OutOfMemoryError as error:
        raise WheatedgeError(
            "The GPU ran out of memory: lower --batch-size, and raise --accumulate to match."
        ) from error
    finally:
        folder.close(finished)
    return folder.model


def _with_protocol(protocol: str | None, options: dict[str, Any]) -> dict[str, Any]:
    if protocol is not None and protocol not in PROTOCOLS:
        raise WheatedgeError(f"The protocols are {' and '.join(PROTOCOLS)}, not {protocol!r}.")
    given = {name: value for name, value in options.items() if value is not None}
    return {
        **PROTOCOLS.get(protocol or "", {}),
        **({"epochs": None} if "minutes" in given else {}),
        **given,
    }


def _prepare(dataset: Dataset, start: str, options: dict[str, Any]) -> tuple[WHDETR, Job]:
    pretrained: bool = options.pop("pretrained", True)
    recipe: Recipe = resolve_recipe(options.pop("recipe", "quick"), options.pop("augment", ()))
    training, validation = dataset.split("train"), dataset.split("val")
    if not any(len(sample.labels) for sample in validation.samples):
        raise WheatedgeError("The val split has no boxes to choose a model by: add some to it.")
    torch.manual_seed(Settings().changed(**options).seed)
    network, tuned = starting_model(start, dataset.class_names)
    if tuned is not None:
        options.setdefault("size", tuned.input_size)
    suited = suited_to(network.architecture, pretrained, torch.cuda.is_available())
    settings = fitted_to(Settings().changed(**suited | options), training, validation)
    info = describe(training, network.architecture, settings.size)
    if pretrained and tuned is None:
        network.backbone.load_pretrained(example_crops(training, info))
    return network, Job(start, pretrained, settings, recipe, info, training, validation)
