"""Changes of coordinates that make a posterior look more Gaussian.

`forward` gives the new points and the log Jacobian; `inverse` gives the old points.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri

from occam_pymc.arrays import Array

MAX_CELLS = 40  # A discrete variable with more values than this is smooth enough as it is.


class Warp(Protocol):
    def forward(self, points: Array) -> tuple[Array, Array]: ...

    def inverse(self, points: Array) -> Array: ...


@dataclass(frozen=True)
class CellWarp:
    """Makes each discrete coordinate standard normal, through its histogram."""

    columns: list[int]
    edges: list[Array]
    levels: list[Array]

    def forward(self, points: Array) -> tuple[Array, Array]:
        warped, log_jacobian = points.copy(order="F"), np.zeros(len(points))
        for column, edges, levels in zip(self.columns, self.edges, self.levels, strict=True):
            x = points[:, column]
            warped[:, column] = z = ndtri(np.interp(x, edges, levels).clip(1e-15, 1 - 1e-15))
            cell = np.searchsorted(edges[1:-1], x)
            log_jacobian += np.log(np.diff(levels) / np.diff(edges))[cell] + z * z / 2
        return warped, log_jacobian + len(self.columns) * np.log(2 * np.pi) / 2

    def inverse(self, points: Array) -> Array:
        points = points.copy(order="F")
        for column, edges, levels in zip(self.columns, self.edges, self.levels, strict=True):
            # Beyond this the map cannot be inverted, so the draw is void.
            level = np.where(np.abs(points[:, column]) < 7.5, ndtr(points[:, column]), np.nan)
            points[:, column] = np.interp(level, levels, edges)
        return points


def fit_cells(points: Array, weights: Array, discrete: tuple[int, ...]) -> CellWarp:
    columns, all_edges, all_levels = [], [], []
    widening = 4.0 ** np.arange(10)
    for column in discrete:
        values = np.rint(points[:, column])
        low, high = values.min(), values.max()
        if high - low >= MAX_CELLS:
            continue
        seen = np.bincount((values - low).astype(int), weights) / weights.sum() + 2e-3
        unseen = 2e-3 / np.sqrt(widening)
        inner = np.arange(low - 0.5, high + 1)
        columns.append(column)
        all_edges.append(np.r_[inner[0] - widening[::-1], inner, inner[-1] + widening])
        levels = np.cumsum(np.r_[0, unseen[::-1], seen, unseen])
        all_levels.append(levels / levels[-1])
    return CellWarp(columns, all_edges, all_levels)


@dataclass(frozen=True)
class HubFeatures:
    """A constant, the standardised hubs, and products of the first `n_curved` of them."""

    columns: list[int]
    is_discrete: Array
    centre: Array
    spread: Array
    n_curved: int

    @property
    def n_linear(self) -> int:
        return 1 + len(self.columns)

    def __call__(self, points: Array) -> Array:
        hubs = points[:, self.columns]
        hubs = (np.where(self.is_discrete, np.rint(hubs), hubs) - self.centre) / self.spread
        # Clipping keeps the features tame in the proposal's far tails.
        near = hubs[:, : self.n_curved].clip(-4, 4)
        first, second = np.triu_indices(self.n_curved)
        return np.c_[np.ones(len(points)), hubs.clip(-12, 12), near[:, first] * near[:, second]]


def hub_features(
    points: Array, weights: Array, smooth: list[int], discrete: list[int], curved: bool = True
) -> HubFeatures:
    columns = smooth + discrete
    is_discrete = np.arange(len(columns)) >= len(smooth)
    hubs = np.where(is_discrete, np.rint(points[:, columns]), points[:, columns])
    centre = np.average(hubs, axis=0, weights=weights)
    spread = np.sqrt(np.average((hubs - centre) ** 2, axis=0, weights=weights))
    spread = np.where(is_discrete, np.maximum(spread, 0.3), spread)
    return HubFeatures(columns, is_discrete, centre, spread, len(smooth) * curved)


@dataclass(frozen=True)
class FunnelWarp:
    """Shifts and scales the other coordinates by functions of the hubs.

    It can turn a centred hierarchy into a non-centred one, the reverse, or anything between.
    """

    features: HubFeatures
    columns: list[int]
    shifts: Array
    log_scales: Array

    def shift_and_log_scale(self, points: Array) -> tuple[Array, Array]:
        features = self.features(points)
        log_scale = features[:, : self.features.n_linear] @ self.log_scales
        return features @ self.shifts, log_scale.clip(-100, 100)

    def forward(self, points: Array) -> tuple[Array, Array]:
        shift, log_scale = self.shift_and_log_scale(points)
        warped = points.copy(order="F")
        warped[:, self.columns] = (points[:, self.columns] - shift) * np.exp(-log_scale)
        return warped, -log_scale.sum(axis=1)

    def inverse(self, points: Array) -> Array:
        shift, log_scale = self.shift_and_log_scale(points)
        unwarped = points.copy(order="F")
        unwarped[:, self.columns] = shift + points[:, self.columns] * np.exp(log_scale)
        return unwarped


def fit_funnel(
    points: Array, weights: Array, hubs: tuple[int, ...], discrete: tuple[int, ...]
) -> FunnelWarp:
    """Maximise the likelihood of a Gaussian on the warped points."""
    weights = weights / weights.sum()
    make_features = hub_features(points, weights, list(hubs), list(discrete))
    columns = [c for c in range(points.shape[1]) if c not in make_features.columns]
    features, values = make_features(points), points[:, columns]
    linear = features[:, : make_features.n_linear]
    slopes = linear[:, 1:] - weights @ linear[:, 1:]

    def projector(design: Array) -> Array:
        return np.linalg.pinv((design.T * weights) @ design, rcond=1e-9) @ (design.T * weights)

    first_shifts, onto_linear = projector(features) @ values, projector(linear)
    units = np.sqrt(weights @ (values - features @ first_shifts) ** 2)
    values = (values - features @ first_shifts) / units

    def loss(flat: Array) -> tuple[float, Array]:
        shifts, log_scales = np.split(flat.reshape(-1, len(columns)), [features.shape[1]])
        inverse_scale = np.exp(-(slopes @ log_scales).clip(-50, 50))
        warped = (values - features @ shifts) * inverse_scale
        residuals = warped - linear @ (onto_linear @ warped)
        weighted = residuals * weights[:, None]
        covariance = weighted.T @ residuals + 1e-12 * np.eye(len(columns))
        pull = weighted @ np.linalg.pinv(covariance, hermitian=True)
        gradient = -np.r_[features.T @ (pull * inverse_scale), slopes.T @ (pull * warped)]
        return np.linalg.slogdet(covariance)[1] / 2, gradient.ravel()

    start = np.zeros((features.shape[1] + slopes.shape[1]) * len(columns))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60, "ftol": 1e-4})
    shifts, log_scales = np.split(best.x.reshape(-1, len(columns)), [features.shape[1]])
    log_scales = np.r_[[np.log(units)], log_scales]
    return FunnelWarp(make_features, columns, first_shifts + shifts * units, log_scales)
