"""Mass that appears once an observation is left out, in places where no posterior draw has been.

Importance weights and their Pareto k speak only of the draws that there are. If one observation
alone rules a region out, its weights can be flat and its score far too high.
"""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.comparison.predictive.importance import ELEMENTS_AT_ONCE
from occam_pymc.evidences.fitting import Fit
from occam_pymc.inference.undefined import nearby

NEARBY_PROBES = 256
PRIOR_DRAWS = 2048
ENUMERATED_DRAWS = 64
MOST_VALUES = 16  # Of one discrete parameter, beyond those that the draws hold.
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
        self._without_data = fit.model.target(np.zeros(groups.shape[1], dtype=bool))
        self._affordable = max(4, ELEMENTS_AT_ONCE // groups.shape[1])

    def bounding(self) -> Array:
        """The groups that alone make nearby points impossible, as the fastest response does."""
        bases, probes = nearby(self._fit.points, min(NEARBY_PROBES, self._affordable), self._rng)
        probes[:, self._own] = bases[:, self._own]
        _, whole, without = self._densities(probes)
        return ((whole == -np.inf) & (without > -np.inf)).any(axis=1)

    def log_mass(self, lowest: Array) -> Array:
        """What each group's absence adds to the evidence, as a share of it; if anything too low.

        `lowest` is each group's lowest log likelihood in the posterior draws.
        """
        log_mass = np.full(len(lowest), -np.inf)
        for column in sorted(set(self._fit.model.layout.discrete) - set(self._own)):
            log_mass = np.logaddexp(log_mass, self._at_other_values(column))
        return log_mass if self._own else np.maximum(log_mass, self._in_the_prior(lowest))

    def _in_the_prior(self, lowest: Array) -> Array:
        fit = self._fit
        draws = self._without_data.draw_prior(min(PRIOR_DRAWS, self._affordable), self._rng)
        _, whole, without = self._densities(draws)
        is_apart = whole - without < lowest[:, None] - LOG_GAP
        log_mass = log_mean_exp(np.where(is_apart, without, -np.inf), axis=1)
        return log_mass - fit.result.estimate.value - fit.log_mass

    def _at_other_values(self, column: int) -> Array:
        """Move posterior draws to the values of one discrete parameter that none of them has."""
        points = self._fit.points
        seen, counts = np.unique(np.rint(points[:, column]), return_counts=True)
        usual = seen[counts.argmax()]
        others = np.setdiff1d(np.arange(-MOST_VALUES, MOST_VALUES + 1) + usual, seen)
        count = min(ENUMERATED_DRAWS, max(1, self._affordable // (len(others) + 1)))
        starts = self._rng.permutation(points[np.rint(points[:, column]) == usual])[:count]
        values = np.r_[usual, others[self._is_allowed(starts[0], column, others)]]
        moved = np.repeat(starts, len(values), axis=0)
        moved[:, column] = np.tile(values, len(starts))
        first, whole, without = self._densities(moved)
        before = (first + whole)[:: len(values), None]
        after = (first + without).reshape(-1, len(starts), len(values)) - before
        after[..., 0] = -np.inf
        return logsumexp(after, axis=(1, 2)) + np.log(counts.max() / len(points) / len(starts))

    def _is_allowed(self, point: Array, column: int, values: Array) -> Array:
        moved = np.tile(point, (len(values) + 1, 1))
        moved[1:, column] = values
        return self._fit.model.log_prior_terms(moved)[1:] > -np.inf

    def _densities(self, points: Array) -> tuple[Array, Array, Array]:
        """The target's first factor, its second, and its second without each group."""
        model = self._fit.model
        first, rest = np.full((2, len(points)), -np.inf)
        terms = np.zeros((self._groups.shape[0], len(points)))
        allowed = np.isfinite(points).all(axis=1)
        if allowed.any():
            first[allowed], rest[allowed] = self._without_data.log_density(points[allowed])
        if (allowed := np.isfinite(first + rest)).any():
            terms[:, allowed] = self._groups @ model.pointwise(points[allowed])
        is_impossible = ~(np.isfinite(terms) & (terms > IMPOSSIBLE))
        terms[is_impossible] = 0
        total = np.where(allowed, rest + terms.sum(axis=0), -np.inf)
        n_impossible = is_impossible.sum(axis=0)
        whole = np.where(n_impossible, -np.inf, total)
        without = np.where(n_impossible > is_impossible, -np.inf, total - terms)
        return np.where(allowed, first, -np.inf), whole, without
