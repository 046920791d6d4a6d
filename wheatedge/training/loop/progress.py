"""One bar for the whole run, whether epochs or minutes measure it."""

from typing import Any

import lightning
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from wheatedge.training.loop.learner import Learner

_SCORES = "val AP50 {ap50:.3f}, ADA {ada:.3f}, count error {count_mae:.2f}"


class ProgressDisplay(lightning.Callback):
    def __init__(self, learner: Learner, console: Console) -> None:
        self._learner = learner
        self._bar = Progress(
            *Progress.get_default_columns(),
            TimeElapsedColumn(),
            console=console,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("starting", total=1)

    def on_train_start(self, *_: Any) -> None:
        self._bar.console.print(repr(self._learner.loader))
        self._bar.start()

    def on_train_batch_end(self, *_: Any) -> None:
        state = self._learner.state
        self._bar.update(
            self._task, completed=state.progress, description=f"epoch {state.epochs + 1}"
        )

    def on_train_epoch_end(self, *_: Any) -> None:
        row = self._learner.state.history[-1]
        if "ap50" in row:
            line = "epoch {epoch}, {seconds:.0f} s: loss {loss:.2f}, " + _SCORES
            self._bar.console.print(line.format(**row))

    def on_train_end(self, *_: Any) -> None:
        state, say = self._learner.state, self._bar.console.print
        if not state.start:
            return
        say(f"The start: {_SCORES.format(**state.start)}")
        say(
            f"The result: {_SCORES.format(**state.kept)}"
            if state.kept
            else "No epoch clearly beat the start on val, so it is saved unchanged. More val "
            "photos can show a smaller gain, and --set keep=last always saves the last epoch."
        )

    def teardown(self, *_: Any, **__: Any) -> None:
        self._bar.stop()

    on_exception = teardown
