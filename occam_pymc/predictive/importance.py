"""LOO by importance sampling, and WAIC, from draws of the pointwise log likelihood."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from occam_pymc.arrays import Array, log_mean_exp

ELEMENTS_AT_ONCE = 2**22
ALWAYS_SMOOTHED = 200
LOG_MILD_WEIGHT = np.log(5)

type Chunks = Callable[[], Iterator[Array]]


def importance_scores(chunks: Chunks, n_draws: int) -> pd.DataFrame:
    """Scores for each row of the log likelihood, which `chunks` yields a few draws at a time.

    Where no weight exceeds five times the mean, there is no tail to smooth. In large data
    those observations skip ArviZ's smoothing, and their `pareto_k` is NaN.
    """
    log_mean, log_harmonic, lowest, variance = _summarise(chunks, n_draws)
    scores = pd.DataFrame(
        {"elpd_loo": log_harmonic, "pareto_k": np.nan, "lppd": log_mean, "p_waic": variance}
    )
    heaviest = log_harmonic - lowest
    rows = np.flatnonzero(heaviest > (LOG_MILD_WEIGHT if len(scores) > ALWAYS_SMOOTHED else 1e-9))
    step = max(1, 4 * ELEMENTS_AT_ONCE // n_draws)
    for part in np.split(rows, range(step, len(rows), step)) if len(rows) else []:
        draws = np.concatenate([chunk[part] for chunk in chunks()], axis=1)
        scores.loc[part, ["elpd_loo", "pareto_k"]] = [smoothed_loo(row) for row in draws]
    return scores


def smoothed_loo(log_likelihood: Array) -> tuple[float, float]:
    """One observation's elpd by Pareto smoothing, and its Pareto k."""
    raw = float(-log_mean_exp(-log_likelihood))
    try:
        log_weights, k = array_stats.psislw(log_likelihood)
    except ValueError:  # The largest weights are all equal, as with a discrete parameter.
        k = np.nan
    if np.isnan(k):
        return raw, 0.0 if raw - log_likelihood.min() < LOG_MILD_WEIGHT else np.inf
    return float(log_mean_exp(log_weights + log_likelihood) + np.log(len(log_weights))), float(k)


def _summarise(chunks: Chunks, n_draws: int) -> tuple[Array, Array, Array, Array]:
    """For each row: the log mean and harmonic mean likelihood, the lowest log, and its variance."""
    origin = np.empty(0)
    totals: Any = None
    for chunk in chunks():
        if not origin.size:
            origin, totals = (
                chunk[:, :1],
                np.tile([[-np.inf], [-np.inf], [np.inf], [0], [0]], len(chunk)),
            )
        size, centred = np.log(chunk.shape[1]), chunk - origin
        totals[:2] = np.logaddexp(
            totals[:2], [log_mean_exp(part, axis=1) + size for part in (chunk, -chunk)]
        )
        totals[2] = np.minimum(totals[2], chunk.min(axis=1))
        totals[3:] += centred.sum(axis=1), np.einsum("ij,ij->i", centred, centred)
    log_sum, log_inverse_sum, lowest, total, squares = totals
    variance = (squares - total**2 / n_draws) / max(n_draws - 1, 1)
    return log_sum - np.log(n_draws), np.log(n_draws) - log_inverse_sum, lowest, variance
