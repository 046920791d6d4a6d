"""What happens between steps: pacing, averaging, validation, checkpoints and stopping."""

import statistics
from collections import deque
from dataclasses import asdict, replace
from typing import Any

import lightning
import torch

from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.scoring import Evaluation
from wheatedge.inference.trust import with_usual
from wheatedge.model.file import load_network
from wheatedge.training.loop.learner import Learner, diverged
from wheatedge.training.loop.schedule import Clock, advance_by_clock
from wheatedge.training.loop.validation import clearly_beats, merits, score_as_eval_does, validate
from wheatedge.training.losses.total import Losses
from wheatedge.training.run_folder import SCORE_COLUMNS, RunFolder

_CHECKPOINT_SECONDS = 30
# Until a validation has been timed: inference costs about this share of training on a pixel.
_INFERENCE_SHARE, _PLOT_SECONDS = 0.5, 2.0


class Supervisor(lightning.Callback):
    def __init__(self, learner: Learner, folder: RunFolder, clock: Clock) -> None:
        self._learner, self._folder, self._clock = learner, folder, clock
        self._settings = learner.run.settings
        self._validation_seconds: float | None = None
        self._paced_at: float | None = None
        self._seconds_a_pixel = deque[float](maxlen=21)

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        run, state = self._learner.run, self._learner.state
        if state.epochs and state.batches != state.epochs * trainer.num_training_batches:
            raise WheatedgeError(
                "Resume with the number of processes that the run began with: an epoch had "
                f"{state.batches // state.epochs} steps, not {trainer.num_training_batches}."
            )
        self._learner.prepare_steps()
        self._clock.add(state.seconds)
        if trainer.is_global_zero:
            self._folder.begin(run, resumed=state.epochs > 0)
        if run.start.knows(run.info.class_names) and state.epochs == 0:
            start, info = load_network(run.start.name)
            result = score_as_eval_does(start.to(self._learner.device), info, run)
            state.start, state.start_merits = _row(result), merits(result)
            if trainer.is_global_zero:
                self._folder.keep(start, info, result)
        self._saved_at = self._clock()

    def on_train_epoch_start(self, *_: Any) -> None:
        self._losses: list[torch.Tensor] = []
        self._waited = 0.0
        self._began_at = self._stepped_at = self._clock()

    def on_train_batch_start(self, *_: Any) -> None:
        self._step_began_at = self._clock()
        self._waited += self._step_began_at - self._stepped_at

    def on_train_batch_end(
        self, trainer: lightning.Trainer, _: Any, outputs: Any, batch: Any, *__: Any
    ) -> None:
        state, settings = self._learner.state, self._settings
        state.batches += 1
        self._losses.append(outputs["parts"])
        self._learner.average.update(state.batches)
        now = self._clock()
        if settings.minutes:
            self._seconds_a_pixel.append((now - self._step_began_at) / (batch.images.numel() / 3))
            # The first step compiles kernels. As progress, it would use up the rate's warm-up.
            passed = now - (self._paced_at or now)
            progress = advance_by_clock(
                state.progress, passed, now, settings.minutes, self._reserve()
            )
            state.progress, self._paced_at = trainer.strategy.broadcast(progress), now
        else:
            state.progress = state.batches / (trainer.num_training_batches * (settings.epochs or 1))
        trainer.should_stop = state.progress >= 1
        self._stepped_at = self._clock()

    def _reserve(self) -> float:
        """The time to keep back for the last validation."""
        if self._validation_seconds is not None:
            return self._validation_seconds
        run = self._learner.run
        width, height = run.info.source_size
        pixels = len(run.validation) * width * height * run.info.source_scale**2
        pixels *= 2 if self._learner.state.start else 1  # Once more, to compare it with the start.
        # A median, or one slow step could end the run early.
        return _INFERENCE_SHARE * statistics.median(self._seconds_a_pixel) * pixels + _PLOT_SECONDS

    def on_train_epoch_end(self, trainer: lightning.Trainer, _: Any) -> None:
        state, now = self._learner.state, self._clock()
        if not trainer.strategy.reduce_boolean_decision(self._learner.average.is_finite()):
            raise diverged()
        state.epochs += 1
        means = torch.stack(self._losses).nanmean(0).tolist()
        # A baseline reports only its total.
        parts = dict(zip(Losses._fields, means, strict=True)) if len(means) > 1 else {}
        state.history.append(
            {
                "epoch": state.epochs,
                "batches": state.batches,
                "seconds": now,
                "learning_rate": max(group["lr"] for group in trainer.optimizers[0].param_groups),
                "data_wait_share": self._waited / (now - self._began_at),
                "loss": sum(means),
                **{f"loss_{name}": mean for name, mean in parts.items()},
            }
        )
        validated = trainer.should_stop or state.epochs % (self._settings.validate_every or 1) == 0
        if validated:
            state.history[-1] |= self._validate(trainer)
            self._validation_seconds = self._clock() - now
        if trainer.is_global_zero:
            self._folder.log(state.history)
        due = trainer.strategy.broadcast(now - self._saved_at > _CHECKPOINT_SECONDS)
        if (validated or due) and not trainer.should_stop:
            state.seconds = self._saved_at = self._clock()
            trainer.save_checkpoint(self._folder.checkpoint, weights_only=False)

    def _validate(self, trainer: lightning.Trainer) -> dict[str, float]:
        learner, state = self._learner, self._learner.state
        model, run, keeps_last = learner.average.model, learner.run, self._settings.keep == "last"
        result = validate(model, run, state.start.get("threshold"))
        row, info = _row(result), replace(run.info, threshold=result.threshold)
        is_kept = state.record_validation(result.overall.fitness) or keeps_last
        if is_kept:
            info = with_usual(info, result.detections, [s.path for s in run.validation.samples])
        if is_kept and state.start:
            result = score_as_eval_does(model, info, run)
            is_no_worse = result.overall.ap50 >= state.start["ap50"]
            is_kept = keeps_last or (is_no_worse and clearly_beats(result, state.start_merits))
        if is_kept:
            state.kept = _row(result)
            if trainer.is_global_zero:
                self._folder.keep(model, info, result)
        if self._settings.patience and state.stale_validations >= self._settings.patience:
            trainer.should_stop = True
        return row


def _row(result: Evaluation) -> dict[str, float]:
    scores = {**asdict(result.overall), "threshold": result.threshold}
    return {name: scores[name] for name in SCORE_COLUMNS}
