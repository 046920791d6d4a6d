"""`wheatedge.train`: from labelled images to a run folder with a model in it."""

import logging
import signal
import warnings
from pathlib import Path
from typing import Any

import torch
from rich.console import Console

from wheatedge.data.dataset import Dataset
from wheatedge.data.load import load_dataset
from wheatedge.errors import WheatedgeError
from wheatedge.training.machine import is_first_process, keep_freed_memory, make_trainer
from wheatedge.training.module import Learner
from wheatedge.training.prepare import as_begun, plan_job, read_request, starting_network
from wheatedge.training.progress import ProgressDisplay
from wheatedge.training.run_folder import RunFolder
from wheatedge.training.schedule import Clock
from wheatedge.training.supervisor import Supervisor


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
    """Train a named model, or fine-tune a `.safetensors` file, and return the best model's path.

    `options` are `weights`, `pretrained`, `recipe`, changes to it in `augment`, changes to the
    preset in `network`, and the fields of `Settings`, such as `size`, `epochs` or `minutes`. They
    override the protocol's; None leaves one at its default.
    """
    clock = Clock()
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.quiet = quiet or not is_first_process()
    request, folder = read_request(str(model), protocol, **options), RunFolder(Path(out))
    folder.check_usable(resume, overwrite)
    dataset = data if isinstance(data, Dataset) else load_dataset(Path(data))
    for note in dataset.notes:
        console.print(note)
    checkpoint = folder.checkpoint if resume and folder.checkpoint.exists() else None
    if checkpoint:
        request = as_begun(request, folder.saved())
    job = plan_job(dataset, request, folder.saved()["settings"] if resume else {})
    if resume and (difference := folder.difference(job)):
        raise WheatedgeError(f"Resume with the run's own data and options: {difference}.")
    network = starting_network(request, job)

    keep_freed_memory()
    learner = Learner(network, job)
    callbacks = [Supervisor(learner, folder, clock), ProgressDisplay(learner, console)]
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    trainer = make_trainer(job.settings, callbacks)
    console.print(
        f"Training {job.start} ({job.weights} weights) on {len(job.training)} images "
        f"at {job.settings.size} px: "
        f"{trainer.world_size} x {trainer.strategy.root_device.type}, {trainer.precision}."
    )
    finished = False
    try:
        with warnings.catch_warnings():
            # Lightning calls a torch function that is deprecated, which no user can mend.
            warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
            warnings.filterwarnings("ignore", "Found .* in eval mode")  # Frozen norms are meant.
            trainer.fit(learner, ckpt_path=checkpoint)
        finished = True
    except SystemExit as stop:  # How Lightning ends on Ctrl-C and on SIGTERM.
        console.print(
            "To go on from the last checkpoint, repeat the command (train needs --resume)."
        )
        # Its status after SIGTERM is that of success.
        raise SystemExit(stop.code or 128 + signal.SIGTERM) from stop
    except torch.OutOfMemoryError as error:
        raise WheatedgeError(
            "The GPU ran out of memory: lower batch_size with --set, and raise accumulate to match."
        ) from error
    finally:
        folder.close(finished)
    return folder.model
