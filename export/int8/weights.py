"""Rounding a convolution's weights."""

import numpy as np

from wheatedge.export.int8.calibration import Activations

_MOST_CHANNELS = 768
"""Rounding jointly takes the cube of this, and wider layers average their errors out."""


def peaks(weight: np.ndarray) -> np.ndarray:
    """The largest magnitude in each output channel."""
    return np.abs(weight).max(axis=(1, 2, 3))


def round_weights(
    weight: np.ndarray, bias: np.ndarray, steps: np.ndarray, largest: int, inputs: Activations
) -> tuple[np.ndarray, np.ndarray]:
    """The weights as multiples of each channel's step, and the bias that best goes with them.

    Rounding errors do not cancel on inputs that are mostly positive, so the bias undoes their mean.
    """
    steps = steps[:, None, None, None]
    is_dense = 1 < weight.shape[1] == inputs.cells.shape[1] <= _MOST_CHANNELS
    scaled = weight / steps
    levels = (
        _round_jointly(scaled, largest, inputs.cells)
        if is_dense
        else np.round(scaled).clip(-largest, largest)
    )
    errors = (levels * steps - weight).sum(axis=(2, 3))
    means_by_group = inputs.cells.mean(axis=0).reshape(-1, weight.shape[1])
    means = means_by_group.repeat(len(weight) // len(means_by_group), axis=0)
    return levels.astype(np.int8), (bias - (errors * means).sum(axis=1)).astype(np.float32)


def _round_jointly(scaled: np.ndarray, largest: int, cells: np.ndarray) -> np.ndarray:
    """Round an input channel at a time, and let the later ones that move with it undo its error.

    This is the update of GPTQ (Frantar et al. 2022), applied to each tap of the kernel alone.
    """
    covariance = np.cov(cells.T)
    damping = 0.02 * covariance.diagonal().mean() + 1e-12
    shares = np.linalg.cholesky(np.linalg.inv(covariance + damping * np.eye(len(covariance))))
    shares = (shares / shares.diagonal()).astype(np.float32)
    by_channel = scaled.swapaxes(0, 1)
    levels = by_channel.reshape(len(by_channel), -1).copy()
    errors = np.zeros_like(levels)
    for channel in range(len(levels)):
        wanted = levels[channel] - shares[channel, :channel] @ errors[:channel]
        levels[channel] = np.round(wanted).clip(-largest, largest)
        errors[channel] = wanted - levels[channel]
    return levels.reshape(by_channel.shape).swapaxes(0, 1)
