"""Rounding a convolution's weights."""

import numpy as np

from wheatedge.export.int8.calibration import Activations


def peaks(weight: np.ndarray) -> np.ndarray:
    """The largest magnitude in each output channel."""
    return np.abs(weight).max(axis=(1, 2, 3))


def round_weights(
    weight: np.ndarray, bias: np.ndarray, steps: np.ndarray, inputs: Activations
) -> tuple[np.ndarray, np.ndarray]:
    """The weights as multiples of each channel's step, and the bias that best goes with them.

    Rounding errors do not cancel on inputs that are mostly positive, so the bias undoes their mean.
    """
    steps = steps[:, None, None, None]
    levels = np.round(weight / steps).clip(-127, 127)
    errors = (levels * steps - weight).sum(axis=(2, 3))
    means_by_group = inputs.cells.mean(axis=0).reshape(-1, weight.shape[1])
    means = means_by_group.repeat(len(weight) // len(means_by_group), axis=0)
    return levels.astype(np.int8), (bias - (errors * means).sum(axis=1)).astype(np.float32)
