"""What a command shows: notes and a progress bar on standard error, and JSON on the output."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict


def note(text: str) -> None:
    print(text, file=sys.stderr)


def print_json(value: object) -> None:
    """A dataclass, at any depth, becomes an object."""
    print(json.dumps(value, indent=2, default=asdict))


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, int], None]]:
    """Yield `advance(done, total)`. The bar shows only on a terminal, and never on stdout."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
