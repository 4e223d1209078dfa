"""LOO by importance sampling, and WAIC, from draws of the pointwise log likelihood."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from occam_pymc.arrays import Array, array_stats, log_mean_exp

ELEMENTS_AT_ONCE = 2**22
ELEMENTS_IN_CACHE = 2**14
ALWAYS_SMOOTHED = 200
MOST_EFFICIENCIES = 64
LOG_MILD_WEIGHT = np.log(5)

type Chunks = Callable[[], Iterator[Array]]


def good_k(n_draws: int) -> float:
    """ArviZ's limit on Pareto k, which is stricter below 2,200 draws (Vehtari et al., 2024)."""
    return min(1 - 1 / float(np.log10(max(n_draws, 2))), 0.7)


def relative_efficiency(posterior: xr.DataTree) -> float:
    """As ArviZ has it: the mean ESS over the number of draws, here of a sample of the values."""
    arrays = [v.transpose("chain", "draw", ...).to_numpy() for v in posterior.data_vars.values()]
    if not arrays or len(arrays[0]) < 2:
        return 1.0
    step = 1 + sum(array[0, 0].size for array in arrays) // MOST_EFFICIENCIES
    values = np.concatenate([a.reshape(*a.shape[:2], -1)[..., ::step] for a in arrays], axis=-1)
    sizes = array_stats().ess(values.astype(float), chain_axis=0, draw_axis=1, method="mean")
    return float(np.mean(np.nan_to_num(sizes / values[..., 0].size, nan=1.0)))


def importance_scores(chunks: Chunks, n_draws: int, efficiency: float = 1.0) -> pd.DataFrame:
    """Scores for each row of the log likelihood, which `chunks` yields a few draws at a time.

    Where no weight exceeds five times the mean, there is no tail to smooth. In large data
    those observations skip ArviZ's smoothing, and their `pareto_k` is NaN. `lowest` is the
    lowest log likelihood of any draw.
    """
    scores, heaviest = _unsmoothed(chunks, n_draws)
    limit = LOG_MILD_WEIGHT if len(scores) > ALWAYS_SMOOTHED else 1e-9
    has_overflowed = ~np.isfinite(heaviest + scores["lppd"].to_numpy())
    rows = np.flatnonzero((heaviest > limit) | has_overflowed)
    step = max(1, 4 * ELEMENTS_AT_ONCE // n_draws)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        draws = np.concatenate([chunk[part] for chunk in chunks()], axis=1)
        scores.loc[part, ["elpd_loo", "pareto_k"]] = [smoothed_loo(x, efficiency) for x in draws]
        lost = has_overflowed[part]
        scores.loc[part[lost], "lppd"] = log_mean_exp(draws[lost], axis=1)
        scores.loc[part, "lowest"] = draws.min(axis=1)
    return scores


def smoothed_loo(log_likelihood: Array, efficiency: float = 1.0) -> tuple[float, float]:
    """One observation's elpd by Pareto smoothing, and its Pareto k."""
    try:
        log_weights, k = array_stats().psislw(log_likelihood, efficiency)
    except ValueError:  # The largest weights are all equal, as with a discrete parameter.
        k = np.nan
    if np.isnan(k):
        raw = float(-log_mean_exp(-log_likelihood))
        return raw, 0.0 if raw - log_likelihood.min() < LOG_MILD_WEIGHT else np.inf
    return float(log_mean_exp(log_weights + log_likelihood) + np.log(len(log_weights))), float(k)


def _unsmoothed(chunks: Chunks, n_draws: int) -> tuple[pd.DataFrame, Array]:
    """The scores under raw weights, and the log of each row's largest weight over the mean.

    Everything is relative to the first draw, so that one exponential serves both means. A row
    that spans more than a float can hold comes out infinite.
    """
    origin = sums = largest = np.empty(0)
    for chunk in chunks():
        if not origin.size:
            origin = chunk[:, 0].astype(float)
            sums, largest = np.zeros((4, len(chunk))), np.zeros(len(chunk))
        ones, step = np.ones(chunk.shape[1]), max(1, ELEMENTS_IN_CACHE // chunk.shape[1])
        for start in range(0, len(chunk), step):
            rows = slice(start, start + step)
            logs = chunk[rows] - origin[rows, None]
            likelihoods = np.exp(logs)
            weights = 1 / likelihoods
            sums[:, rows] += [terms @ ones for terms in (likelihoods, weights, logs, logs**2)]
            largest[rows] = np.maximum(largest[rows], weights.max(axis=1))
    likelihood, weight, mean, square = sums / n_draws
    scores = {
        "elpd_loo": origin - np.log(weight),
        "pareto_k": np.nan,
        "lppd": origin + np.log(likelihood),
        "p_waic": (square - mean**2) * n_draws / max(n_draws - 1, 1),
        "lowest": origin - np.log(largest),
    }
    return pd.DataFrame(scores), np.log(largest / weight)
