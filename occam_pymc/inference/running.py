"""How an estimate settled as draws came in."""

import numpy as np

from occam_pymc.arrays import Array

POINTS = 60


def running_estimate(log_weights: Array, n_evaluations: int, cost: int = 1) -> Array:
    """Rows of evaluations, log mean weight and its error, after more and more replicates.

    Each row of `log_weights` is one replicate, and they were the last evaluations made, at
    `cost` for each weight.
    """
    top = log_weights.max()
    means = np.exp(log_weights - top).mean(axis=1)
    counts = np.unique(np.geomspace(min(4, len(means)), len(means), POINTS).round().astype(int))
    mean = np.cumsum(means)[counts - 1] / counts
    variance = np.maximum(np.cumsum(means**2)[counts - 1] / counts - mean**2, 0) / (counts - 1)
    evaluations = n_evaluations - (len(means) - counts) * log_weights.shape[1] * cost
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.c_[evaluations, top + np.log(mean), np.sqrt(variance) / mean]
