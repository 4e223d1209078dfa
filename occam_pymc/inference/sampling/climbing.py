"""Maximise a batched function from many starts at once, without its derivatives.

Each start keeps a basis in which the last Hessian was the identity. Differences are taken along
that basis, so they suit any scale and any correlation. The function is a log density in size:
a change of 1 matters, and one of 1e-8 does not. It is -inf wherever it has no value.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass

import numpy as np

from occam_pymc.arrays import Array

type Objective = Callable[[Array], Array]

TOLERANCE = 1e-8
MAX_STEPS = 80
NUDGE = 1e-3
LEAST_CURVATURE = 1e-7
ELEMENTS_AT_ONCE = 2**22
# Each step tries these multiples of Newton's, with each direction cut off at a reach.
MULTIPLES = np.array([1.0, 1.0, 0.5, 2.0, 1.0, 0.4, 0.15, 0.02])
REACHES = np.array([3.0, 0.4, 0.4, 0.2, 0.05, 0.05, 0.02, 0.01])
MAX_GENERATIONS = 400


@dataclass(frozen=True)
class Summits:
    """Where each start ended. The rows of a basis are about one standard error long.

    `smooth` marks those that ended on a level, rounded peak, not at a kink or a wall. `clear`
    marks those that met no wall.
    """

    points: Array
    heights: Array
    bases: Array
    smooth: Array
    clear: Array

    def joined(self, other: Summits) -> Summits:
        return Summits(*map(np.concatenate, zip(astuple(self), astuple(other), strict=True)))


def climb(objective: Objective, starts: Array, scale: Array, bounded: Array) -> Summits:
    """Saddle-free Newton steps (Dauphin et al., 2014), within about `scale` at a time.

    Far from 0, a coordinate's size is its scale, unless it is `bounded`. Each start may have a
    `scale` of its own.
    """
    count, d = starts.shape
    points, heights = starts.copy(), objective(starts)
    scales = np.broadcast_to(scale, starts.shape)
    bases = 0.3 * scales[..., None] * np.eye(d)
    smooth, failures = np.zeros(count, dtype=bool), np.zeros(count, dtype=int)
    clear = np.ones(count, dtype=bool)
    active = np.flatnonzero(np.isfinite(heights))
    # Cross terms cost d² evaluations, so large problems reuse their basis in between.
    period = 1 if d < 24 else d // 8
    for step in range(MAX_STEPS * period):
        if not len(active):
            break
        here, height, scale = points[active], heights[active], scales[active]
        is_full = (step + 1) % period == 0 or bool(smooth[active].all())
        units = np.where(bounded, scale, np.maximum(scale, np.abs(here)))[:, None]
        slope, curvature, is_clear = derivatives(objective, here, height, bases[active], is_full)
        basis, slope, curvature = _whitened(bases[active], slope, curvature, units, is_full)
        lengths = np.linalg.norm(basis / units, axis=2) + 1e-300
        limits = REACHES[:, None] / lengths[:, None]
        newton = (slope / (np.abs(curvature) + LEAST_CURVATURE))[:, None]
        # On a saddle there is no slope to follow, but either way leads up.
        newton = newton + np.copysign(0.3 * (curvature < -1e-3), slope)[:, None]
        tried = here[:, None] + (MULTIPLES[:, None] * newton.clip(-limits, limits)) @ basis
        values = objective(tried.reshape(-1, d)).reshape(len(active), -1)
        best, gain = values.argmax(axis=1), values.max(axis=1) - height
        better = gain > 0
        points[active[better]] = tried[better, best[better]]
        heights[active[better]] = values.max(axis=1)[better]
        bases[active] = basis
        clear[active] &= is_clear & np.isfinite(values[:, -1])

        tolerance = TOLERANCE + 1e-13 * np.abs(height)
        promise = (slope**2 / np.maximum(np.abs(curvature), 1e-2)).sum(axis=1)
        failures[active] = np.where(gain > 10 * tolerance, 0, failures[active] + 1)
        smooth[active] = is_clear & (promise < 100 * tolerance) & (gain < 10 * tolerance)
        # Only cross terms show that a peak is one, so the leader waits for them.
        is_done = smooth[active] & (is_full | (active != heights.argmax()))
        done = is_done | (failures[active] > 2 * period)
        if step >= 8 * period:  # Drop those that crawl far below the leader.
            done |= heights[active] + 20 * (gain.clip(0) + promise) < heights.max() - 0.01
        active = active[~done]
    return Summits(points, heights, bases, smooth, clear)


def derivatives(
    objective: Objective, points: Array, heights: Array, bases: Array, cross: bool = True
) -> tuple[Array, Array, Array]:
    """Gradients and negative Hessians along the bases, and whether all neighbours were finite."""
    count, d = points.shape
    rows, columns = np.triu_indices(d, 1) if cross else np.empty((2, 0), dtype=int)
    nudge = NUDGE * max(1.0, np.abs(heights).min() / 1e4) ** 0.5
    steps = nudge * bases

    def rises(offsets: Array) -> Array:
        around = (points[:, None] + offsets).reshape(-1, d)
        return objective(around).reshape(count, -1) - heights[:, None]

    size = max(1, ELEMENTS_AT_ONCE // (count * d))
    pairs = [(rows[k : k + size], columns[k : k + size]) for k in range(0, len(rows) + 1, size)]
    first = np.hstack([steps, -steps, steps[:, pairs[0][0]] + steps[:, pairs[0][1]]])
    found = [rises(first), *(rises(steps[:, i] + steps[:, j]) for i, j in pairs[1:] if len(i))]
    up, down, both = np.hsplit(np.hstack(found), [d, 2 * d])
    curvature = np.zeros((count, d, d))
    curvature[:, rows, columns] = curvature[:, columns, rows] = up[:, rows] + up[:, columns] - both
    curvature[:, range(d), range(d)] = -up - down
    is_clear = np.isfinite(curvature).all(axis=(1, 2))
    if not is_clear.all():  # Next to a wall: a steep curvature shortens the basis towards it.
        curvature[~np.isfinite(curvature)] = 0.0
        curvature[:, range(d), range(d)] += 1e3 * nudge**2 * ~np.isfinite(up + down)
    slope = np.nan_to_num((up - down) / (2 * nudge), posinf=0, neginf=0)
    return slope, curvature.clip(-1e100, 1e100) / nudge**2, is_clear


def _whitened(
    bases: Array, slope: Array, curvature: Array, units: Array, rotate: bool
) -> tuple[Array, Array, Array]:
    """New bases with curvatures of ±1 (less where that needs over a unit), and both along them."""
    values = np.einsum("nii->ni", curvature)
    if rotate:
        values, vectors = np.linalg.eigh(curvature)
        bases, slope = vectors.mT @ bases, np.einsum("nij,ni->nj", vectors, slope)
    longest = np.minimum(30, 1 / (np.linalg.norm(bases / units, axis=2) + 1e-300))
    stretch = np.minimum((np.abs(values) + 1e-300) ** -0.5, longest).clip(1e-4)
    return bases * stretch[..., None], slope * stretch, values * stretch**2


def evolve(
    objective: Objective, point: Array, height: float, spread: Array, rng: np.random.Generator
) -> tuple[Array, float, bool]:
    """Finish a climb at a kink or a wall, by a rank-μ evolution strategy (Hansen, 2016).

    Returns the best point, its height and whether the search came to rest.
    """
    d = len(point)
    size = 64 + 16 * d
    weights = np.log((size // 4 + 0.5) / np.arange(1, size // 4 + 1))
    weights /= weights.sum()
    centre, path = point, np.zeros(d)
    for _ in range(MAX_GENERATIONS):
        normals = rng.standard_normal((size, d))
        tried = centre + normals @ spread
        values = objective(tried)
        ranked = np.argsort(-values)[: len(weights)]
        if values[ranked[0]] > height:
            point, height = tried[ranked[0]], float(values[ranked[0]])
        if not np.isfinite(values[ranked[-1]]):
            centre, spread = point, spread / 2
            continue
        if values[ranked[0]] - values[ranked[-1]] < 100 * TOLERANCE + 1e-13 * abs(height):
            return point, height, True
        elite = normals[ranked]
        shift = weights @ elite
        centre, path = centre + shift @ spread, 0.7 * path + 0.5 * shift
        covariance = 0.35 * np.eye(d) + 0.6 * (elite.T * weights) @ elite
        spread = np.linalg.cholesky(covariance + 0.2 * np.outer(path, path)).T @ spread
    return point, height, False
