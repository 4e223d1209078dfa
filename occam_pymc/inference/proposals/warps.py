"""Changes of coordinates that make a posterior look more Gaussian.

`forward` gives the new points and `inverse` the old ones, both with the forward log Jacobian.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from occam_pymc.arrays import Array

MAX_CELLS = 40  # A discrete variable with more values than this is smooth enough as it is.


class Warp(Protocol):
    def forward(self, points: Array) -> tuple[Array, Array]: ...

    def inverse(self, points: Array) -> tuple[Array, Array]: ...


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

    def inverse(self, points: Array) -> tuple[Array, Array]:
        points = points.copy(order="F")
        for column, edges, levels in zip(self.columns, self.edges, self.levels, strict=True):
            # Beyond this the map cannot be inverted, so the draw is void.
            level = np.where(np.abs(points[:, column]) < 7.5, ndtr(points[:, column]), np.nan)
            points[:, column] = np.interp(level, levels, edges)
        return points, self.forward(points)[1]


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
