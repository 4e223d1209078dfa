"""Warps that shift and scale most coordinates by functions of a few others, the hubs."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from occam_pymc.arrays import Array

POWERS = (1.0, 0.5)  # A scale is a standard deviation, or the root of a variance.
MAX_CURVED_HUBS = 8
RECENTRING_ELEMENTS = 12_000

_pairs = cache(np.triu_indices)


@dataclass(frozen=True)
class HubFeatures:
    """A constant, the standardised hubs, and products of the first `n_curved` of them.

    The hubs are clipped at `reach`, which keeps the features tame in a proposal's far tails.
    """

    columns: list[int]
    is_discrete: Array
    centre: Array
    spread: Array
    n_curved: int
    reach: float = 4.0

    @property
    def n_linear(self) -> int:
        return 1 + len(self.columns)

    def __call__(self, points: Array) -> Array:
        hubs = points[:, self.columns]
        hubs = (np.where(self.is_discrete, np.rint(hubs), hubs) - self.centre) / self.spread
        hubs = hubs.clip(-2 * self.reach, 2 * self.reach)
        near = hubs[:, : self.n_curved].clip(-self.reach, self.reach)
        first, second = _pairs(self.n_curved)
        return np.hstack([np.ones((len(points), 1)), hubs, near[:, first] * near[:, second]])


def hub_features(
    points: Array, weights: Array, smooth: list[int], discrete: list[int]
) -> HubFeatures:
    columns = smooth + discrete
    is_discrete = np.arange(len(columns)) >= len(smooth)
    hubs = np.where(is_discrete, np.rint(points[:, columns]), points[:, columns])
    centre = weights @ hubs / weights.sum()
    spread = np.sqrt(weights @ (hubs - centre) ** 2 / weights.sum()) + 1e-300
    spread = np.where(is_discrete, np.maximum(spread, 0.3), spread)
    # Each feature needs its share of the draws, or the fit is mostly noise.
    can_curve = len(smooth) <= MAX_CURVED_HUBS and 20 * len(smooth) ** 2 < weights.sum()
    return HubFeatures(columns, is_discrete, centre, spread, len(smooth) * can_curve)


@dataclass(frozen=True)
class HubWarp:
    """y = (x - shift) / scale for `columns`, with both regressed on the features."""

    features: HubFeatures
    columns: list[int]
    shifts: Array
    log_scales: Array

    def shift_and_log_scale(self, points: Array) -> tuple[Array, Array]:
        features = self.features(points).T
        log_scale = self.log_scales.T @ features[: len(self.log_scales)]
        return (self.shifts.T @ features).T, log_scale.clip(-200, 200).T

    def forward(self, points: Array) -> tuple[Array, Array]:
        shift, log_scale = self.shift_and_log_scale(points)
        warped = points.copy(order="F")
        warped[:, self.columns] = (points[:, self.columns] - shift) * np.exp(-log_scale)
        return warped, -log_scale.sum(axis=1)

    def inverse(self, points: Array) -> tuple[Array, Array]:
        shift, log_scale = self.shift_and_log_scale(points)
        unwarped = points.copy(order="F")
        unwarped[:, self.columns] = shift + points[:, self.columns] * np.exp(log_scale)
        return unwarped, -log_scale.sum(axis=1)


def fit_recentring(points: Array, weights: Array, features: HubFeatures) -> HubWarp:
    """For each coordinate, the centred or non-centred form if that is plainly more Gaussian.

    These forms are exact, so unlike a regression they hold all the way down a funnel's neck.
    """
    features = replace(features, n_curved=0, reach=20.0)
    columns, design = _others(points, features), features(points)
    # The tails decide, since a mixture can mend the middle. A choice needs few draws.
    weights = weights * (1 + (design[:, 1:] ** 2).max(axis=1, initial=0).clip(max=25))
    count = max(20 * design.shape[1], 200, RECENTRING_ELEMENTS // len(columns))
    marks = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count * weights.sum())
    rows, repeats = np.unique(marks, return_counts=True)
    design, values, weights = design[rows], points[rows][:, columns], repeats / count
    onto_hubs = _projector(design, weights)

    def loss(shifts: Array, log_scale: Array) -> Array:
        warped = (values - design @ shifts) * np.exp(-log_scale)[:, None]
        residuals = warped - design @ (onto_hubs @ warped)
        return np.log(weights @ residuals**2 + 1e-300) / 2 + weights @ log_scale

    no_shifts = np.zeros((design.shape[1], len(columns)))
    shifts, log_scales = no_shifts.copy(), no_shifts.copy()
    best = loss(no_shifts, np.zeros(len(rows))) - 0.05
    for hub in np.flatnonzero(
        ~features.is_discrete & (features.spread > 0.02) & (features.spread < 6)
    ):
        for slope in np.outer([1, -1], POWERS).ravel() * features.spread[hub]:
            log_scale = (slope * design[:, 1 + hub]).clip(-30, 30)
            in_the_neck = _projector(design, weights * np.exp(-2 * log_scale)) @ values
            for candidate in (no_shifts, in_the_neck):
                better = (score := loss(candidate, log_scale)) < best
                best[better], shifts[:, better] = score[better], candidate[:, better]
                log_scales[:, better] = 0
                log_scales[1 + hub, better] = slope
    return HubWarp(features, columns, shifts, log_scales)


def fit_regression(points: Array, weights: Array, features: HubFeatures) -> HubWarp:
    """Regress each coordinate's mean on all the features, and its log scale on the linear ones."""
    columns, design = _others(points, features), features(points)
    values, linear = points[:, columns], design[:, : features.n_linear]
    weights = weights / weights.sum()
    shifts = _projector(design, weights) @ values
    squares = (values - design @ shifts) ** 2 + 1e-300
    log_scales = np.zeros((features.n_linear, len(columns)))
    log_scales[0] = np.log(weights @ squares) / 2
    onto_linear = _projector(linear, weights)
    for _ in range(3):  # Fisher scoring, with the step bounded against outliers.
        surprise = (squares * np.exp(-2 * linear @ log_scales)).clip(max=20) - 1
        log_scales += (onto_linear @ surprise / 2).clip(-0.5, 0.5)
    return HubWarp(features, columns, shifts, log_scales)


def _others(points: Array, features: HubFeatures) -> list[int]:
    return sorted(set(range(points.shape[1])) - set(features.columns))


def _projector(design: Array, weights: Array) -> Array:
    """The matrix that turns values into their weighted least-squares coefficients."""
    weighted = design.T * weights
    return np.linalg.pinv(weighted @ design, rcond=1e-12, hermitian=True) @ weighted
