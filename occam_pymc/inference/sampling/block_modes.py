"""A search for modes in a model of any size: one block at a time, given a posterior draw.

Given the hubs, one evaluation shows every block's density. So climbers from the prior explore all
blocks at once, and then the hubs, at the price of a small model's search.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.structure.blocks import Blocks

CLIMBERS = 48
STEPS, STEPS_PER_COORDINATE, MOST_STEPS = 30, 15, 150
WEIGHED_DRAWS = 128
MARGIN = 0.25  # Of the draws' range, on each side. Beyond it lies another mode, not a tail.
NEGLIGIBLE = 1e-4


class Mode(NamedTuple):
    """`draws` differ from posterior draws in `columns`. `odds` is its mass over the known one's."""

    draws: Array
    columns: Array
    odds: float

    def is_among(self, points: Array) -> bool:
        return not _is_outside(np.median(self.draws, axis=0), points)[self.columns].any()


def search_blocks(
    meter: Meter, points: Array, blocks: Blocks | None, rng: np.random.Generator
) -> list[Mode]:
    """The modes that these posterior draws miss, in a block or among the hubs."""

    def whole(rows: Array) -> Array:
        return meter.evaluate(rows).log_density()[None]

    hubs = blocks.hubs if blocks else meter.target.hubs
    is_hub = np.isin(np.arange(points.shape[1]), hubs)
    modes = _search(meter, whole, np.where(is_hub, 0, -1), points, rng) if hubs else []
    if blocks:
        modes += _search(meter, lambda x: blocks.parts(meter, x)[:-1], blocks.labels, points, rng)
    return modes


def _is_outside(rows: Array, points: Array) -> Array:
    low, high = points.min(axis=0), points.max(axis=0)
    return np.abs(rows - (low + high) / 2) > (0.5 + MARGIN) * (high - low)


def _search(
    meter: Meter,
    log_parts: Callable[[Array], Array],
    labels: Array,
    points: Array,
    rng: np.random.Generator,
) -> list[Mode]:
    """`labels` gives each coordinate's row of `log_parts`, or -1 where it stays."""
    is_free, d = labels >= 0, len(labels)
    members = sparse.csr_array(
        (np.ones(is_free.sum()), (labels[is_free], np.flatnonzero(is_free))), (labels.max() + 1, d)
    )

    def heights(rows: Array) -> Array:
        return np.nan_to_num(log_parts(rows), nan=-np.inf, posinf=-np.inf, neginf=-np.inf).T

    def strays(rows: Array) -> Array:
        return _is_outside(rows, points) @ members.T > 0

    # The first climber starts at home, and shows what the known mode is worth.
    home, starts = rng.choice(points), meter.target.draw_prior(CLIMBERS, rng)
    starts = np.where(is_free & (np.abs(starts) < 1e100), starts, home)
    starts[0] = home
    scale = is_free * np.ptp(np.percentile(starts, [30, 70], axis=0), axis=0)
    steps = min(STEPS + STEPS_PER_COORDINATE * int(np.bincount(labels[is_free]).max()), MOST_STEPS)
    tops, height = _climb(heights, labels, starts, scale, steps, rng)
    height = np.where(strays(tops), height, -np.inf)
    if not np.isfinite(height).any():
        return []
    found = np.where(is_free, tops[height.argmax(axis=0)[labels], np.arange(d)], home)

    masses, samples = [], []
    for centre, is_away in ((tops[0], False), (found, True)):
        widths = _widths(heights, labels, centre, is_free * points.std(axis=0))
        normals = rng.standard_normal((WEIGHED_DRAWS, d))
        samples.append(draws := centre + 1.3 * widths * normals)
        surprise = np.where(is_free, normals**2 / 2 + np.log(widths), 0) @ members.T
        log_weights = np.where(strays(draws) == is_away, heights(draws) + surprise, -np.inf)
        masses.append(log_mean_exp(log_weights, axis=0))
    odds = np.exp(masses[1] - masses[0])
    return [
        Mode(np.where(labels == block, samples[1], home), labels == block, float(odds[block]))
        for block in np.flatnonzero(np.isfinite(height).any(axis=0) & (odds > NEGLIGIBLE))
    ]


def _climb(
    heights: Callable[[Array], Array],
    labels: Array,
    points: Array,
    scale: Array,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Random steps uphill, whose length for each block keeps a fifth of them (Rechenberg, 1973)."""
    height = heights(points)
    reach = np.full(height.shape, 0.2)
    for _ in range(steps):
        tried = points + reach[:, labels] * scale * rng.standard_normal(points.shape)
        is_higher = (new := heights(tried)) > height
        points, height = np.where(is_higher[:, labels], tried, points), np.maximum(new, height)
        reach = np.minimum(reach * np.where(is_higher, 1.5, 1.5**-0.25), 0.5)
    return points, height


def _widths(heights: Callable[[Array], Array], labels: Array, centre: Array, guess: Array) -> Array:
    """Each coordinate's standard deviation given the others, from the curvature at `centre`."""
    order = np.argsort(labels, kind="stable")
    positions = np.empty_like(labels)
    positions[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    positions[labels < 0] = 0
    is_moved, widths = positions == np.arange(positions.max() + 1)[:, None], guess
    for _ in range(3):
        steps = is_moved * widths
        up, down, top = np.split(heights(centre + np.r_[steps, -steps, 0 * steps]), 3)
        curvature = (2 * top - up - down)[positions, labels]
        widths = widths * np.nan_to_num(curvature, nan=1.0).clip(0.1, 100) ** -0.5
    return widths
