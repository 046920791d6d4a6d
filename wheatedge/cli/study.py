"""`wheatedge study`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from wheatedge.cli.arguments import AsJson, Changes, Data, Weights, given, training_changes
from wheatedge.cli.progress import print_json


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
    context: typer.Context,
    name: Annotated[str, Argument(help="A study that --list shows, or a TOML file of your own.")],
    data: Data,
    out: Annotated[
        Path | None, Option(help="Repeat the command to go on. [default: runs/study-NAME]")
    ] = None,
    seeds: Annotated[int, Option(help="Runs of each arm.")] = 3,
    arms: Annotated[list[str] | None, Option("--arm", help="Train only these. Repeatable.")] = None,
    models: Annotated[
        list[str] | None, Option("--model", help="In place of the study's. Repeatable.")
    ] = None,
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
    from wheatedge.studies.definition import read_study

    options = given(context, "changes", "as_json", "_") | training_changes(changes)
    out = options.setdefault("out", Path(f"runs/study-{read_study(name).name}"))

    from wheatedge.studies.run import run_study

    report = run_study(**options)
    if as_json:
        print_json(report)
    else:
        typer.echo(f"{report}\nSaved in {out}.")
