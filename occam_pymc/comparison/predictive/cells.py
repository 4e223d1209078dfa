"""Discrete parameters as standard normal ones, so that one integrator serves both kinds."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from occam_pymc.arrays import Array, log_normal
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

    def in_cells(log_terms: Callable[[Array], Iterator[Array]], points: Array) -> Iterator[Array]:
        points, jacobians, start = points.copy(), np.empty((len(tables), len(points))), 0
        for row, (column, (values, shares)) in zip(jacobians, tables.items(), strict=True):
            cell = np.searchsorted(np.cumsum(shares)[:-1], ndtr(points[:, column]))
            row[:] = log_normal(points[:, column]) - np.log(shares[cell])
            points[:, column] = values[cell]
        for chunk in log_terms(points):
            yield np.r_[jacobians[:, start : (start := start + chunk.shape[1])], chunk]

    if not tables:
        return target, draws
    assert target.levels is not None
    assert target.log_terms is not None
    prior_terms = partial(in_cells, target.levels.log_prior_terms)
    levels = replace(target.levels, log_prior_terms=prior_terms, predictors=lambda _: iter([None]))
    log_terms = partial(in_cells, target.log_terms)
    return replace(target, discrete=(), log_terms=log_terms, levels=levels), draws
