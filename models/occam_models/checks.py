"""Notices about a finished table: levels that nobody saw, and data against their order."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm

from occam_models.columns import listed
from occam_models.factors import Factor
from occam_models.notices import notify
from occam_models.table import Table

# About the chance of a false notice for a factor that has no effect at all.
FALSE_ALARM = 2e-5


def report(table: Table) -> None:
    """Warn about whatever would make a comparison mean something else than the user expects."""
    for factor in table.factors:
        trials = _by_level(table.trials, table, factor)
        if unseen := [factor.levels[i] for i in np.flatnonzero(trials.sum(axis=1) == 0)]:
            notify(
                f"Factor {factor.name!r} has no responses at {listed(unseen)}. Such levels are "
                "kept, and the number of levels shapes an ordered prior. Remove any that were "
                "not part of the design."
            )
        if factor.direction and (fall := _fall(_by_level(table.counts, table, factor), trials)):
            levels = factor.levels[:: -1 if factor.direction == "decreasing" else 1]
            notify(
                f"The data run against the order of {factor.name!r}: the response should be "
                f"at least as common at {levels[fall[1]]!r} as at {levels[fall[0]]!r}, and is "
                "plainly rarer. A comparison would mostly be about that prior. Check how the "
                f"response is coded, or reverse, list or drop the order with "
                f"order={{{factor.name!r}: ...}}."
            )


def _by_level(cells: NDArray, table: Table, factor: Factor) -> NDArray:
    """Return a row for each level, from least to most support, and a column for each context."""
    rows = np.moveaxis(cells, table.axis(factor), 0)[: len(factor.levels)]
    rows = rows[::-1] if factor.direction == "decreasing" else rows
    return rows.reshape(len(rows), -1).astype(float)


def _fall(counts: NDArray, trials: NDArray) -> tuple[int, int] | None:
    """Return the two levels of the clearest fall, if a trend or a pair falls beyond chance.

    Levels are compared within contexts (Mantel-Haenszel), so unbalanced designs raise no
    alarm. Each trial is given the largest possible variance, 1/4.
    """
    share = trials / np.maximum(trials.sum(axis=0), 1)
    rank = np.arange(len(trials))[:, None]
    score = rank - (share * rank).sum(axis=0)
    trend = (score * counts).sum() / np.sqrt((score**2 * trials).sum() / 4 + 1e-9)

    gain, variance = share @ counts.T, share**2 @ trials.T / 4
    pairs = np.triu((gain - gain.T) / np.sqrt(variance + variance.T + 1e-9))
    if trend > norm.ppf(FALSE_ALARM) and pairs.min() > norm.ppf(FALSE_ALARM / pairs.size):
        return None
    low, high = np.unravel_index(pairs.argmin(), pairs.shape)
    return int(low), int(high)
