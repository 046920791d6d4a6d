"""`wheatedge.train`: from labelled images to a run folder with a model in it."""

import errno
import logging
import signal
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from rich.console import Console

from wheatedge.errors import WheatedgeError
from wheatedge.system.device import name_device
from wheatedge.tables import explained
from wheatedge.training.data import Source, training_data, with_model_labels
from wheatedge.training.loop.learner import Learner
from wheatedge.training.loop.progress import ProgressDisplay
from wheatedge.training.loop.schedule import Clock
from wheatedge.training.loop.supervisor import Supervisor
from wheatedge.training.loop.trainer import is_first_process, keep_freed_memory, make_trainer
from wheatedge.training.model_labels import label_photos
from wheatedge.training.run_folder import RunFolder
from wheatedge.training.settings.run import resolve_run

Paths = str | Path | Sequence[str | Path]


def train(
    data: Source | Sequence[Source],
    out: str | Path,
    model: str | Path = "wh-detr-n",
    *,
    empty: Paths = (),
    unlabelled: Paths = (),
    teacher: Paths = (),
    protocol: str | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Path:
    """Train a named model, or fine-tune a file or run folder, and return the best model's path.

    `data` is one labelled set or several, and `empty` names photos with nothing to find.
    Each `teacher` is a trained model to learn from. They label the `unlabelled` photos; without
    a teacher, the model that is fine-tuned does.
    `options` are `weights`, `pretrained`, `recipe`, changes to it in `augment`, changes to the
    preset in `network`, and the fields of `Settings`, such as `size`, `epochs` or `minutes`. They
    override the protocol's; None leaves one at its default.
    """
    clock, folder = Clock(), RunFolder(Path(out))
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.quiet = quiet or not is_first_process()
    folder.check_usable(resume, overwrite)
    checkpoint = folder.checkpoint if resume and folder.checkpoint.exists() else None
    stored = folder.stored() if checkpoint else None
    resolve = partial(
        resolve_run, model=str(model), stored=stored, protocol=protocol, device=device
    )
    options["teachers"] = _listed(teacher)
    dataset = training_data(data, _listed(empty), _listed(unlabelled))
    run = resolve(dataset, **options)  # A slip in the options shows before any labelling.
    if unlabelled:
        teachers, before = _listed(teacher) or [model] * bool(run.start.tuned), clock()
        label = partial(label_photos, teachers=teachers, device=device, say=console.print)
        dataset = with_model_labels(dataset, folder.model_labels if checkpoint else label)
        run = resolve(dataset, **options)
        clock.add(before - clock())  # The minutes that were asked for are for training.
    for note in dataset.notes:
        console.print(note)
    if checkpoint and (difference := folder.difference(run)):
        raise WheatedgeError(f"Resume with the run's own data and options: {difference}.")

    keep_freed_memory()
    learner = Learner(run.network(resumed=checkpoint is not None), run)
    callbacks = [Supervisor(learner, folder, clock), ProgressDisplay(learner, console)]
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    trainer = make_trainer(run.settings, run.device, callbacks)
    processes = f", in {trainer.world_size} processes" * (trainer.world_size > 1)
    console.print(
        f"Training {run.start.name} ({run.start.weights} weights) on {len(run.training)} images "
        f"at {run.settings.size} px, on {name_device(run.device)}{processes} ({trainer.precision})."
    )
    console.print(explained(f"Each check on {len(run.validation)} val images gives AP50 and ADA."))
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            if is_first_process():
                stack.enter_context(folder.held())
                folder.check_usable(resume, overwrite)  # Another run may have ended meanwhile.
            # Lightning calls a torch function that is deprecated, which no user can mend.
            warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
            warnings.filterwarnings("ignore", "Found .* in eval mode")  # Frozen norms are meant.
            trainer.fit(learner, ckpt_path=checkpoint)
            if is_first_process():
                folder.finish()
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
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise WheatedgeError(
            f"The disk is full, so the run in {folder.path} stopped: make room, and repeat the "
            "command (train needs --resume)."
        ) from error
    return folder.model


def _listed(paths: Paths) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)
