"""Discrete parameters as standard normal ones, so that one integrator serves both kinds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from occam_pymc.arrays import Array
from occam_pymc.reading import Target


def with_normal_cells(
    target: Target, draws: Array, rng: np.random.Generator
) -> tuple[Target, Array]:
    """The target and its posterior `draws` in coordinates where each discrete value is an interval.

    The interval's normal probability is the value's share of the draws, so no point leaves the
    support. The target's terms gain a first row for each discrete coordinate, with its Jacobian.
    """
    draws, tables = draws.copy(), {}
    for column in target.discrete:
        values, cell, counts = np.unique(
            np.rint(draws[:, column]), return_inverse=True, return_counts=True
        )
        shares = counts / len(draws)
        tables[column] = values, shares
        draws[:, column] = ndtri(
            np.cumsum(shares)[cell] - shares[cell] * rng.uniform(size=len(cell))
        )

    def log_terms(points: Array) -> Iterator[Array]:
        assert target.log_terms is not None
        points, jacobians, start = points.copy(), np.empty((len(tables), len(points))), 0
        for row, (column, (values, shares)) in zip(jacobians, tables.items(), strict=True):
            cell = np.searchsorted(np.cumsum(shares)[:-1], ndtr(points[:, column]))
            row[:] = -(points[:, column] ** 2 + np.log(2 * np.pi)) / 2 - np.log(shares[cell])
            points[:, column] = values[cell]
        for chunk in target.log_terms(points):
            yield np.r_[jacobians[:, start : (start := start + chunk.shape[1])], chunk]

    return (replace(target, discrete=(), log_terms=log_terms) if tables else target), draws
