"""`wheatedge study`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from wheatedge.cli.arguments import AsJson, Changes, Data, Weights


def _list(wanted: bool) -> None:
    if not wanted:
        return
    from wheatedge.studies.definition import read_study, shipped

    for name, path in shipped().items():
        study = read_study(name)
        typer.echo(f"{name}: {study.about}\n  arms: {', '.join(study.arms)}")
        if not all("model" in arm for arm in study.arms.values()):
            typer.echo(f"  on: {', '.join(study.models)}")
        typer.echo(f"  paper: {study.paper.figures}\n  file: {path}\n")
    raise typer.Exit


def study(
    name: Annotated[str, Argument(help="A study that --list shows, or a TOML file of your own.")],
    data: Data,
    out: Annotated[
        Path | None, Option(help="Repeat the command to go on. [default: runs/study-NAME]")
    ] = None,
    seeds: Annotated[int, Option(help="Runs of each arm.")] = 3,
    arm: Annotated[list[str] | None, Option(help="Train only these. Repeatable.")] = None,
    model: Annotated[list[str] | None, Option(help="In place of the study's. Repeatable.")] = None,
    paper: Annotated[
        bool, Option("--paper", help="The paper's protocol, models and split. Needs a GPU.")
    ] = False,
    score_on: Annotated[
        Path | None, Option(metavar="DATA", help="Also score every run on this labelled set.")
    ] = None,
    weights: Weights = None,
    size: int | None = None,
    epochs: int | None = None,
    changes: Changes = None,
    jobs: Annotated[int, Option(help="Runs at once. Several small ones can share a GPU.")] = 1,
    as_json: AsJson = False,
    _: Annotated[
        bool, Option("--list", callback=_list, is_eager=True, help="Describe the studies.")
    ] = False,
) -> None:
    """Test a paper's claim on your data: train every arm over several seeds, and compare them."""
    from wheatedge.options import as_changes
    from wheatedge.studies.definition import read_study
    from wheatedge.training.settings.fields import Settings

    # Slips are reported before torch has loaded.
    out = out or Path(f"runs/study-{read_study(name).name}")
    other = as_changes(changes or ())
    Settings().changed(**other)

    from wheatedge.studies.run import run_study

    options = {"weights": weights, "size": size, "epochs": epochs, **other}
    report = run_study(
        name,
        data,
        out,
        seeds=seeds,
        arms=arm or (),
        models=model or (),
        paper=paper,
        score_on=score_on,
        jobs=jobs,
        **options,
    )
    typer.echo(json.dumps(asdict(report), indent=2) if as_json else f"{report}\nSaved in {out}.")
