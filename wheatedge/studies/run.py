"""`wheatedge.run_study`: every arm over several seeds, then the report."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console

from wheatedge import bundled
from wheatedge.data.dataset import Dataset
from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.classes import in_model_classes
from wheatedge.evaluation.evaluate import read_truth
from wheatedge.model.architecture import BASELINES, PRESETS
from wheatedge.studies.definition import Study, TrainOptions, merged, read_study
from wheatedge.studies.replicate import HELD_OUT, Replicate
from wheatedge.studies.report import Report, check_room
from wheatedge.studies.summary import summarise

_MODELS = (*PRESETS, *BASELINES, bundled.NAME)
_MOST_SEEDS = 100


def run_study(
    name: str | Path,
    data: str | Path | Dataset,
    out: str | Path,
    *,
    seeds: int = 3,
    arms: Sequence[str] = (),
    models: Sequence[str] = (),
    paper: bool = False,
    score_on: str | Path | Dataset | None = None,
    jobs: int = 1,
    quiet: bool = False,
    **options: Any,
) -> Report:
    """Train whatever `out` still lacks of a study, and write the report there.

    `arms` and `models` choose what to train, and `paper` takes the paper's protocol, models and
    split. `options` go to `wheatedge.train` for every arm. `jobs` runs are trained at once.
    `score_on` is another labelled set, all of whose images are scored as the split `other`.
    """
    study, out = read_study(name), Path(out)
    if not 1 <= seeds <= _MOST_SEEDS or jobs < 1:
        raise WheatedgeError(f"seeds must be from 1 to {_MOST_SEEDS}, and jobs at least 1.")
    if unknown := set(arms) - set(study.arms):
        raise WheatedgeError(f"The arms are {', '.join(study.arms)}, not {unknown.pop()}.")
    if paper and not study.paper.protocol:
        raise WheatedgeError(f"The study {study.name} names no paper's protocol.")
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=quiet)
    dataset = replace(read_truth(data, console.print), notes=())
    if is_resplit := paper and study.paper.random_split > 0:
        dataset = _split_at_random(dataset, study.paper.random_split)
    if score_on:
        other = in_model_classes(read_truth(score_on, console.print), dataset.class_names)
        added = (replace(sample, split="other") for sample in other.samples)
        dataset = replace(dataset, samples=(*dataset.samples, *added))
    if not dataset.has_boxes:
        raise WheatedgeError("A study needs labelled boxes, and these are only counts.")

    given = {name: value for name, value in options.items() if value is not None}
    shared = merged(study.train, {"protocol": study.paper.protocol} if paper else {}, given)
    models = models or (study.paper.models if paper else ()) or study.models

    def replicates_on(models: Sequence[str]) -> list[Replicate]:
        planned = _arms(study, models, shared).items()
        return [
            Replicate(*names, seed, own, dataset, out)
            for names, own in planned
            for seed in range(seeds)
        ]

    check_room(out, study.name)
    chosen = [each for each in replicates_on(models) if each.arm in (arms or study.arms)]
    _check(chosen)
    # A seed of every arm at a time, so that a fault in any arm shows early.
    _run(sorted((r for r in chosen if not r.scores()), key=lambda r: r.seed), jobs, console)

    # The report also holds what earlier calls trained in the same way.
    every = replicates_on(list(dict.fromkeys([*models, *_MODELS])))
    finished = [replicate for replicate in every if _is_reusable(replicate)]
    _run([replicate for replicate in finished if not replicate.scores()], jobs, console)
    set_up = _set_up(dataset, shared, is_resplit)
    timed_on = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    rows = summarise(study, finished)
    report = Report(study.name, study.about, set_up, study.paper.figures, timed_on, rows)
    report.save(out)
    return report


def _arms(
    study: Study, models: Sequence[str], shared: TrainOptions
) -> dict[tuple[str, str], TrainOptions]:
    """The options of each model and arm."""
    arms = {}
    for model, (arm, own) in product(models, study.arms.items()):
        options = merged(shared, own)
        options.pop("paper", None)
        if (model := options.pop("model", model)) not in _MODELS:
            raise WheatedgeError(f"A study's models are {', '.join(_MODELS)}, not {model!r}.")
        if "seed" in options:
            raise WheatedgeError("A study chooses its own seeds: give their number with --seeds.")
        arms[model, arm] = options
    return arms


def _is_reusable(replicate: Replicate) -> bool:
    try:
        return replicate.is_trained() and not replicate.difference()
    except WheatedgeError:  # This call's options do not suit that model.
        return False


def _check(replicates: list[Replicate]) -> None:
    """Find what would stop the study before hours go into it."""
    for each in replicates:
        if difference := each.difference():
            raise WheatedgeError(
                f"{each.folder.path} is another run ({difference}): match it, or use a new --out."
            )
    unstarted = [each for each in replicates if not each.has_work()]
    for each in replicates:
        if each.earlier() and any(other.model == each.model for other in unstarted):
            raise WheatedgeError(
                f"{each.folder.path} began from an earlier {each.model}, so new runs cannot be "
                "compared with it: keep to its --seeds and --arm, or use a new --out."
            )
    runs = (each.plan() for each in unstarted if each.seed == 0)
    for run in list({repr(run.start): run for run in runs}.values())[1:]:
        run.network()


def _split_at_random(dataset: Dataset, share: float) -> Dataset:
    ranks = np.random.RandomState(0).permutation(len(dataset))
    samples = tuple(
        replace(sample, split="val" if rank < share * len(dataset) else "train")
        for sample, rank in zip(dataset.samples, ranks, strict=True)
    )
    return replace(dataset, samples=samples)


def _run(replicates: list[Replicate], jobs: int, console: Console) -> None:
    def announce(number: int, replicate: Replicate) -> None:
        console.print(f"Run {number} of {len(replicates)}: {replicate.folder.path}")

    if jobs == 1:
        for number, replicate in enumerate(replicates, 1):
            announce(number, replicate)
            replicate.run(console.quiet)
        return
    threads = max(1, torch.get_num_threads() // jobs)
    spawn, running = multiprocessing.get_context("spawn"), set[Future[None]]()
    with ProcessPoolExecutor(jobs, spawn, torch.set_num_threads, (threads,)) as pool:
        # Nothing is queued ahead, so a fault or Ctrl-C starts no further run.
        for number, replicate in enumerate(replicates, 1):
            announce(number, replicate)
            running.add(pool.submit(replicate.run, quiet=True))
            while len(running) >= (jobs if number < len(replicates) else 1):
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    if isinstance(future.exception(), BrokenExecutor):
                        raise WheatedgeError("A run was killed, perhaps for memory: lower --jobs.")
                    future.result()


def _set_up(dataset: Dataset, shared: TrainOptions, is_resplit: bool) -> str:
    splits = [sample.split for sample in dataset.samples]
    sizes = ", ".join(
        f"{splits.count(name)} {name}" for name in ("train", *HELD_OUT) if name in splits
    )
    options = ", ".join(f"{name}={value}" for name, value in shared.items()) or "the defaults"
    return f"Images: {sizes}{', split at random' * is_resplit}. Training: {options}."
