"""What happens between steps: pacing, averaging, validation, checkpoints and stopping."""

import statistics
from collections import deque
from typing import Any

import lightning
import torch

from wheatedge.training.loop.learner import Learner, diverged
from wheatedge.training.loop.schedule import Clock, advance_by_clock
from wheatedge.training.loop.validation import validate
from wheatedge.training.losses.total import Losses
from wheatedge.training.run_folder import RunFolder

_CHECKPOINT_SECONDS = 30
# Until a validation has been timed: inference costs about this share of training on a pixel.
_INFERENCE_SHARE, _PLOT_SECONDS = 0.5, 2.0


class Supervisor(lightning.Callback):
    def __init__(self, learner: Learner, folder: RunFolder, clock: Clock) -> None:
        self._learner, self._folder, self._clock = learner, folder, clock
        self._settings = learner.run.settings
        self._validation_seconds: float | None = None
        self._seconds_a_pixel = deque[float](maxlen=21)

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        self._learner.prepare_steps()
        self._clock.add(self._learner.state.seconds)
        if trainer.is_global_zero:
            self._folder.begin(self._learner.run, resumed=self._learner.state.epochs > 0)
        run = self._learner.run
        if run.start.knows(run.info.class_names) and self._learner.state.epochs == 0:
            self._validate(trainer)  # So that tuning never ends with a worse model than it began.
        self._paced_at = self._saved_at = self._clock()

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
            progress = advance_by_clock(
                state.progress, now - self._paced_at, now, settings.minutes, self._reserve()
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
        result = validate(learner.average.model, learner.run)
        scores = result.overall
        is_kept = state.record_validation(scores.fitness) or self._settings.keep == "last"
        if is_kept and trainer.is_global_zero:
            self._folder.keep_best(learner.average.model, result, learner.run)
        if self._settings.patience and state.stale_validations >= self._settings.patience:
            trainer.should_stop = True
        return {
            "ap50": scores.ap50,
            "ap": scores.ap,
            "ada": scores.ada,
            "count_mae": scores.count_mae,
            "threshold": result.threshold,
        }
