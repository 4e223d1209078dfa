"""The array type and the arithmetic of weights, which always live in logs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def array_stats() -> Any:
    """ArviZ's diagnostics for plain arrays. They are slow to import, and many fits need none."""
    from arviz_stats.base import array_stats

    return array_stats


def log_mean_exp(values: Array, axis: int | None = None) -> Any:
    """Like SciPy's logsumexp less log n, without a cost per call that would rival the work."""
    top = np.max(values, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).mean(axis=axis)) + top.squeeze(axis)


def log_normal(values: Any) -> Any:
    """The standard normal's log density."""
    return -(values * values + np.log(2 * np.pi)) / 2


def normalised(log_weights: Array) -> Array:
    """Weights that sum to 1 along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def effective_size(log_weights: Array) -> float:
    """Kish's effective sample size; 0 if every weight is 0."""
    if not np.any(log_weights > -np.inf):
        return 0.0
    weights = normalised(log_weights.ravel())
    return float(1 / (weights @ weights))


def resample(log_weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices by systematic resampling, in rising order."""
    cumulative = np.cumsum(normalised(log_weights))
    return np.searchsorted(cumulative, (rng.random() + np.arange(count)) / count * cumulative[-1])
