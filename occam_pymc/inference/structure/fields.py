"""Integrate a Gaussian field out exactly, which leaves a small model of its hubs.

Given the hubs, the field's gradient is linear. So one gradient for each coordinate gives its
precision, and with that its mean and its integral.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.lapack import dpotrf

from occam_pymc.arrays import Array
from occam_pymc.inference.checks import Check, at_most
from occam_pymc.inference.meter import Meter
from occam_pymc.reading.protocol import Field

ELEMENTS_AT_ONCE = 2**20
FEWEST_DRAWS = 30_000  # Of the hubs, that the budget must allow.
LARGEST_MISFIT = 1e-3  # In the log density. Rounding stays far below this.


@dataclass(frozen=True)
class Reduction:
    field: Field
    whole: Meter

    @cached_property
    def meter(self) -> Meter:
        """The hubs' posterior, on the budget of the whole."""
        price, hubs = len(self.field.columns) + 2, self.field.hubs

        def log_density(points: Array) -> tuple[Array, Array]:
            log_prior = hubs.log_density(points)[0]
            return log_prior, self._integrated(points)[0] - log_prior

        cost = price * self.whole.target.cost
        target = replace(hubs, log_density=log_density, cost=cost, log_terms=None)

        def charge(count: int) -> None:
            self.whole.charge(price * count)

        # The draws are completed afterwards, which needs its share.
        return Meter(target, 0.8 * self.whole.remaining / price, charge)

    def completed(self, hubs: Array, rng: np.random.Generator) -> tuple[Array, Check]:
        """Draws of the hubs with a draw of the field for each, and whether it is Gaussian there."""
        k = len(self.field.columns)
        self.whole.charge((k + 2) * len(hubs))
        normals = rng.standard_normal((len(hubs), k))
        _, points, expected = self._integrated(hubs, normals)
        misfit = np.abs(self.whole.evaluate(points).log_density() - expected).mean()
        doubt = "The latent variables are not normal given the others, as they seemed to be."
        return points, at_most("Gaussian field", float(misfit), LARGEST_MISFIT, doubt)

    def _integrated(self, hubs: Array, normals: Array | None = None) -> tuple[Array, Array, Array]:
        """The log integrals; and points that `normals` place, with the density expected there."""
        target, columns = self.whole.target, self.field.columns
        k, d = len(columns), target.dimension
        points = np.zeros((len(hubs), d))
        points[:, np.setdiff1d(np.arange(d), columns)] = hubs
        log_volumes, offsets = np.full(len(hubs), np.nan), np.zeros((len(hubs), k))
        steps = np.r_[np.zeros((1, d)), np.eye(d)[columns]]
        for rows in np.array_split(np.arange(len(hubs)), 1 + points.size * k // ELEMENTS_AT_ONCE):
            slopes = self.field.gradient((points[rows, None] + steps).reshape(-1, d))
            assert slopes is not None
            for row, slope in zip(rows, slopes.reshape(len(rows), k + 1, k), strict=True):
                factor, has_failed = dpotrf(slope[0] - slope[1:], lower=True)
                if has_failed or not np.isfinite(slope).all():
                    continue
                points[row, columns] = cho_solve((factor, True), slope[0], check_finite=False)
                log_volumes[row] = k / 2 * np.log(2 * np.pi) - np.log(factor.diagonal()).sum()
                if normals is not None:
                    offsets[row] = solve_triangular(factor, normals[row], trans="T", lower=True)
        tops = np.add(*target.log_density(points))
        points[:, columns] += offsets
        drops = 0 if normals is None else (normals**2).sum(axis=1) / 2
        return tops + log_volumes, points, tops - drops


def can_reduce(field: Field | None, meter: Meter) -> bool:
    if field is None or meter.remaining < FEWEST_DRAWS * len(field.columns):
        return False
    return field.gradient(np.zeros((1, meter.target.dimension))) is not None
