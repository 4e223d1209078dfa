"""A Laplace approximation of every block at once, for each draw of the hubs.

Correlated effects depend on their hubs in a way that no regression follows. Newton steps do.
Their derivatives come from differences as wide as the block, so they see its whole shape.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from occam_pymc.arrays import Array

REACH = 1.5  # Of a difference, in standard deviations.
SMALLEST_CURVATURE = 0.3  # One step widens a block by at most its root.


@dataclass(frozen=True)
class Frames:
    """Maps standard draws, as `(coordinates, points)`, to `mean + whitener⁻¹ @ standard`.

    Inside, arrays end in `(blocks, points)`, and smaller blocks are padded to the largest.
    """

    places: tuple[Array, Array]  # Of each coordinate: its position in its block, and that block.
    mean: Array
    whitener: Array  # Upper triangular.

    @property
    def centre(self) -> Array:
        return self.mean[self.places]

    @property
    def log_volume(self) -> Array:
        return -np.log(np.einsum("ii...->i...", self.whitener)).sum(axis=0)

    def coloured(self, standard: Array) -> Array:
        return _solve_upper(self.whitener, self._padded(standard))[self.places]

    def whitened(self, offsets: Array) -> Array:
        return np.einsum("ij...,j...->i...", self.whitener, self._padded(offsets))[self.places]

    def _padded(self, values: Array) -> Array:
        padded = np.zeros_like(self.mean)
        padded[self.places] = values
        return padded


def step_cost(size: int) -> int:
    """The evaluations of one Newton step, for blocks of this size."""
    return 1 + size * (size + 1)


def fit_frames(
    log_parts: Callable[[Array], Array], labels: Array, count: int, steps: int
) -> Frames:
    """`log_parts` gives each block's log density, and `labels` each coordinate's block."""
    sizes, order = np.bincount(labels), np.argsort(labels, kind="stable")
    positions = np.empty_like(labels)
    positions[order] = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[order]]
    mean = np.zeros((sizes.max(), len(sizes), count))
    frames = Frames((positions, labels), mean, np.eye(len(mean))[..., None, None] + mean)
    top = log_parts(frames.centre)
    for _ in range(steps):
        moved, promised = _newton_step(frames, *_derivatives(log_parts, frames, top, sizes))
        reached = log_parts(moved.centre)
        # A block that is far from Gaussian breaks the promise, and keeps its frame.
        is_kept = np.abs(reached - top - promised) < 0.5 + promised / 4
        frames = Frames(
            frames.places,
            np.where(is_kept, moved.mean, frames.mean),
            np.where(is_kept, moved.whitener, frames.whitener),
        )
        top = np.where(is_kept, reached, top)
    return frames


def _derivatives(
    log_parts: Callable[[Array], Array], frames: Frames, top: Array, sizes: Array
) -> tuple[Array, Array]:
    """The gradient and minus the Hessian, along the frames' own axes."""
    size, centre = len(frames.mean), frames.centre
    axes = np.eye(size)

    def slope_and_curvature(direction: Array) -> tuple[Array, Array]:
        offset = frames.coloured(REACH * direction[frames.places[0], None])
        ahead, behind = log_parts(centre + offset), log_parts(centre - offset)
        return (ahead - behind) / (2 * REACH), (2 * top - ahead - behind) / REACH**2

    gradient, precision = np.empty(frames.mean.shape), np.empty(frames.whitener.shape)
    for i in range(size):
        gradient[i], precision[i, i] = slope_and_curvature(axes[i])
    for i, j in combinations(range(size), 2):
        _, between = slope_and_curvature((axes[i] + axes[j]) / np.sqrt(2))
        precision[i, j] = precision[j, i] = between - (precision[i, i] + precision[j, j]) / 2
    # Padding, and a block that met an impossible value, stay as they are.
    moves = (np.arange(size)[:, None] < sizes)[..., None] & np.isfinite(precision).all(axis=(0, 1))
    return (
        np.where(moves, gradient, 0),
        np.where(moves & moves[:, None], precision, axes[..., None, None]),
    )


def _newton_step(frames: Frames, gradient: Array, precision: Array) -> tuple[Frames, Array]:
    """The new frames, and the log density that a Gaussian block would gain."""
    # A Cholesky factorisation that raises small pivots, which LAPACK's would refuse.
    factor, step = np.zeros(precision.shape), np.zeros(gradient.shape)
    for i in range(len(factor)):
        row = precision[i, i:] - (factor[:i, i, None] * factor[:i, i:]).sum(axis=0)
        is_peaked = row[0] > SMALLEST_CURVATURE
        pivot = np.sqrt(np.maximum(row[0], SMALLEST_CURVATURE))
        factor[i, i], factor[i, i + 1 :] = pivot, row[1:] * is_peaked / pivot
        step[i] = (gradient[i] - (factor[:i, i] * step[:i]).sum(axis=0)) / pivot
    gain = (step**2).sum(axis=0) / 2
    whitener = np.einsum("ij...,jk...->ik...", factor, frames.whitener)
    return Frames(frames.places, frames.mean + _solve_upper(whitener, step), whitener), gain


def _solve_upper(upper: Array, values: Array) -> Array:
    """In place."""
    for i in reversed(range(len(values))):
        values[i] -= (upper[i, i + 1 :] * values[i + 1 :]).sum(axis=0)
        values[i] /= upper[i, i]
    return values
