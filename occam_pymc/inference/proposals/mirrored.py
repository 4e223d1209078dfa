"""A proposal for hundreds of dimensions: a mixture for the hubs, and one Gaussian given them.

Its draws come in mirrored pairs, which cancels skew. That is Warp-III (Meng & Schilling, 2002).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from occam_pymc.arrays import Array, log_normal
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.proposals.covariance import from_gradients, shrunk
from occam_pymc.inference.proposals.funnels import (
    HubWarp,
    fit_recentring,
    fit_regression,
    hub_features,
)
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal
from occam_pymc.reading.protocol import Target


@dataclass(frozen=True)
class Mirrored:
    """The other coordinates are `centre(hubs) + scale(hubs) * (mean + factor @ normals)`."""

    hubs: list[int]
    of_hubs: Proposal | None
    warps: tuple[HubWarp, HubWarp]
    mean: Array
    factor: Array

    def weigh_new(
        self, meter: Meter, uniforms: Array, normals: Array, rng: np.random.Generator
    ) -> Array:
        """Log weights of new pairs. The `normals` serve the hubs."""
        points, log_hubs = np.zeros((len(uniforms), meter.target.dimension)), np.zeros(1)
        if self.of_hubs:
            points[:, self.hubs], log_hubs = self.of_hubs.draw(uniforms, normals, rng)
        white = rng.standard_normal((len(points), len(self.mean)))
        return self._weigh(meter, points, white) - log_hubs

    def weigh_at(self, meter: Meter, points: Array) -> Array:
        centre, log_scale = _location(self.warps, points)
        residuals = (points[:, self.warps[0].columns] - centre) * np.exp(-log_scale) - self.mean
        white = solve_triangular(self.factor, residuals.T, lower=True).T
        log_hubs = self.of_hubs.log_density(points[:, self.hubs]) if self.of_hubs else 0.0
        return self._weigh(meter, points.copy(), white) - log_hubs

    def _weigh(self, meter: Meter, points: Array, white: Array) -> Array:
        (centre, log_scale), offsets = _location(self.warps, points), white @ self.factor.T
        heights = []
        for residuals in (self.mean + offsets, self.mean - offsets):
            points[:, self.warps[0].columns] = centre + np.exp(log_scale) * residuals
            heights.append(meter.evaluate(points).log_density())
        log_volumes = log_scale.sum(axis=1) + np.log(self.factor.diagonal()).sum()
        return np.logaddexp(*heights) - np.log(2) + log_volumes - log_normal(white).sum(axis=1)


def _location(warps: tuple[HubWarp, HubWarp], points: Array) -> tuple[Array, Array]:
    """The shift and log scale of both warps together."""
    (outer_shift, outer), (inner_shift, inner) = (w.shift_and_log_scale(points) for w in warps)
    return outer_shift + np.exp(outer) * inner_shift, outer + inner


def fit_mirrored(target: Target, points: Array, gradients: Array | None) -> Mirrored:
    """Fit to posterior draws and, if there are any, to the gradients there."""
    hubs = list(target.hubs) if len(target.hubs) < target.dimension else []
    weights = np.ones(len(points))
    features = hub_features(points, weights, hubs, [])
    recentring = fit_recentring(points, weights, features)
    recentred = recentring.forward(points)[0]
    warps = recentring, fit_regression(recentred, weights, features)
    residuals = warps[1].forward(recentred)[0][:, recentring.columns]
    mean, covariance = residuals.mean(axis=0), np.atleast_2d(np.cov(residuals.T))
    if gradients is None:
        covariance = shrunk(covariance, len(points))
    else:
        scores = gradients[:, recentring.columns] * np.exp(_location(warps, points)[1])
        covariance = from_gradients(covariance, np.atleast_2d(np.cov(scores.T)))
        mean = mean + covariance @ scores.mean(axis=0)
    of_hubs, among_hubs = None, replace(target, dimension=len(hubs), hubs=())
    if hubs:
        of_hubs = fit_proposal(among_hubs, points[:, hubs], weights / 2, 5, steps=8)
    return Mirrored(hubs, of_hubs, warps, mean, np.linalg.cholesky(covariance))
