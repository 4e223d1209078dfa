"""Mass that appears once an observation is left out, in places where no posterior draw has been.

Importance weights and their Pareto k speak only of the draws that there are. If one observation
alone rules a region out, its weights can be flat and its score far too high.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import sparse

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.comparison.predictive.importance import ELEMENTS_AT_ONCE
from occam_pymc.evidences.fitting import Fit
from occam_pymc.inference.undefined import nearby

NEARBY_PROBES = 256
PRIOR_DRAWS = 2048
MOST_STARTS, MOST_PAIRS = 12, 400
REACH, STEPS_IN_RANGE = 24, 6  # A line goes four times the range of the draws to either side.
LOG_GAP = 3.0  # A log likelihood this far below that of every draw is another region, not a tail.
IMPOSSIBLE = -1e9  # A sum that holds such a term has lost the digits of the others.


class Unvisited:
    """Probes a fit for `groups`, a matrix that sums the pointwise terms into what is left out.

    The `own` coordinates have been integrated out, so they stay as the posterior has them.
    """

    def __init__(
        self, fit: Fit, groups: sparse.csr_array, own: list[int], rng: np.random.Generator
    ) -> None:
        self._fit, self._groups, self._own, self._rng = fit, groups, own, rng
        self._affordable = max(4, ELEMENTS_AT_ONCE // groups.shape[1])

    def bounding(self) -> Array:
        """The groups that alone make nearby points impossible, as the fastest response does."""
        bases, probes = nearby(self._fit.points, min(NEARBY_PROBES, self._affordable), self._rng)
        probes[:, self._own] = bases[:, self._own]
        whole, without, _ = self._densities(probes, self._fit.model.log_prior_terms(probes))
        return ((whole == -np.inf) & (without > -np.inf)).any(axis=1)

    def log_mass(self, lowest: Array) -> Array:
        """What each group's absence adds to the evidence, as a share of it; if anything too low.

        `lowest` is each group's lowest log likelihood in the posterior draws.
        """
        points, lines = self._fit.points, list(self._lines())
        n_starts = int(np.clip(self._affordable / (8 * len(lines) + 1), 1, MOST_STARTS))
        log_mass = np.full(len(lowest), -np.inf)
        for columns, offsets in lines:
            moved = np.repeat(self._rng.choice(points, n_starts), len(offsets), axis=0)
            moved[:, columns] += np.tile(offsets, (n_starts, 1))
            whole, without, own = self._densities(moved, self._fit.model.log_prior_terms(moved))
            apart = np.where(own < lowest[:, None] - LOG_GAP, without, -np.inf)
            sums = [log_mean_exp(x.reshape(-1, n_starts, len(offsets)), 2) for x in (apart, whole)]
            log_mass = np.logaddexp(log_mass, log_mean_exp(sums[0] - sums[1], axis=1))
        return log_mass if self._own else np.maximum(log_mass, self._in_the_prior(lowest))

    def _lines(self) -> Iterator[tuple[list[int], Array]]:
        """Coordinates, with the offsets to try on them: each alone, and discrete ones in pairs."""
        points, steps = self._fit.points, np.arange(-REACH, REACH + 1)[:, None]
        own = set(self._own)
        shared = sorted(set(range(points.shape[1])) - own)
        discrete = self._fit.model.layout.discrete
        for column in shared:
            width = 1 if column in discrete else np.ptp(points[:, column]) / STEPS_IN_RANGE
            yield [column], steps * width
        pairs = [pair for pair in combinations(discrete, 2) if not own.issuperset(pair)]
        for pair in sorted(pairs, key=lambda pair: pair[1] - pair[0])[:MOST_PAIRS]:
            yield list(pair), np.array([[0, 0], [1, 1], [1, -1], [-1, 1], [-1, -1]])

    def _in_the_prior(self, lowest: Array) -> Array:
        fit = self._fit
        without_data = fit.model.target(np.zeros(self._groups.shape[1], dtype=bool))
        draws = without_data.draw_prior(min(PRIOR_DRAWS, self._affordable), self._rng)
        draws = np.where(np.isfinite(draws), draws, fit.points[0])
        log_prior, log_weight = without_data.log_density(draws)
        _, without, own = self._densities(draws, np.where(log_prior > -np.inf, log_weight, -np.inf))
        log_mass = log_mean_exp(np.where(own < lowest[:, None] - LOG_GAP, without, -np.inf), axis=1)
        return log_mass - fit.result.estimate.value - fit.log_mass

    def _densities(self, points: Array, base: Array) -> tuple[Array, Array, Array]:
        """`base` plus the log likelihood, the same without each group, and each group's own."""
        own = np.zeros((self._groups.shape[0], len(points)))
        if (allowed := np.isfinite(base)).any():
            own[:, allowed] = self._groups @ self._fit.model.pointwise(points[allowed])
        is_impossible = ~(np.isfinite(own) & (own > IMPOSSIBLE))
        own[is_impossible] = 0
        total = np.where(allowed, base + own.sum(axis=0), -np.inf)
        n_impossible = is_impossible.sum(axis=0)
        without = np.where(n_impossible > is_impossible, -np.inf, total - own)
        return (
            np.where(n_impossible, -np.inf, total),
            without,
            np.where(is_impossible, -np.inf, own),
        )
