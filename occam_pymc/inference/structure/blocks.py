"""Find the blocks of coordinates that are independent given a few others, the hubs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from occam_pymc.arrays import Array
from occam_pymc.inference.meter import Meter

MAX_HUBS = 64
FEWEST_BLOCKS = 4
CHECKED_MIXES = 16


@dataclass(frozen=True)
class Blocks:
    """`labels` gives each coordinate's block, or -1 for a hub.

    `summer` adds the terms of the density up by block. Its last row takes the terms that hold
    hubs alone.
    """

    labels: Array
    summer: sparse.csr_array

    def __len__(self) -> int:
        return self.summer.shape[0] - 1

    @property
    def hubs(self) -> list[int]:
        return np.flatnonzero(self.labels < 0).tolist()

    def parts(self, meter: Meter, points: Array) -> Array:
        """The log density by block, as `(blocks + 1, points)`."""
        assert meter.target.log_terms is not None
        meter.charge(len(points))
        return np.hstack([self.summer @ chunk for chunk in meter.target.log_terms(points)])


def incidence(
    meter: Meter, bases: Array, rng: np.random.Generator, far: Sequence[Array] = ()
) -> sparse.csr_array:
    """Which terms (rows) change with which coordinates (columns), at any of the `bases`.

    Each coordinate is nudged, and also set to its value in each of the `far` points. What is not
    finite out there does not count, since one failed check voids all the terms of a variable.
    """
    assert meter.target.log_terms is not None
    d, found = meter.target.dimension, []
    nudges = [(b, rng.uniform(0.05, 0.1, d) * np.maximum(1, 1e-6 * np.abs(b)), True) for b in bases]
    for base, steps, is_near in [*nudges, *((bases[0], x - bases[0], False) for x in far)]:
        (before,) = meter.target.log_terms(base[None])
        tolerance = 1e-12 * (1 + np.abs(before))
        changes = [
            ~(np.abs(chunk - before) <= tolerance) & (is_near or np.isfinite(chunk))
            for chunk in meter.target.log_terms(base + np.diag(steps))
        ]
        found.append(sparse.hstack([sparse.csc_array(change) for change in changes]))
        meter.charge(d + 1)
    return sparse.csr_array(sum(found), dtype=float)


def blocks_given(touches: sparse.csr_array, is_hub: Array) -> Blocks:
    """The connected groups of all coordinates but the hubs."""
    rest = touches[:, ~is_hub]
    count, components = connected_components(rest.T @ rest, directed=False)
    labels = np.full(len(is_hub), -1)
    labels[~is_hub] = components
    owners, (terms, columns) = np.full(rest.shape[0], count), rest.nonzero()
    owners[terms] = components[columns]
    entries = (np.ones(len(owners)), (owners, np.arange(len(owners))))
    return Blocks(labels, sparse.csr_array(entries, shape=(count + 1, len(owners))))


def one_block(meter: Meter, point: Array, hubs: list[int]) -> Blocks:
    """All coordinates but the `hubs` as a single block, which is always valid."""
    assert meter.target.log_terms is not None
    is_hub = np.isin(np.arange(len(point)), hubs if len(hubs) < len(point) else [])
    n_terms = len(next(meter.target.log_terms(point[None])))
    return Blocks(np.where(is_hub, -1, 0), sparse.csr_array(np.outer([1, 0], np.ones(n_terms))))


def find_blocks(meter: Meter, draws: Array, rng: np.random.Generator) -> Blocks | None:
    """Take as hubs the best-connected coordinates, as many as leave the smallest pieces."""
    target = meter.target
    if (
        target.log_terms is None
        or target.discrete
        or meter.remaining < 20 * (target.dimension + 100)
    ):
        return None
    touches = incidence(meter, draws[rng.choice(len(draws), 2)], rng)
    if (np.diff(touches.indptr) > target.dimension / 2).any():
        return None
    neighbours = sparse.csr_array(touches.T @ touches)
    degrees = np.diff(neighbours.indptr)
    best, best_size = None, target.dimension / 1.5
    for least in [np.inf, *np.unique(degrees)[::-1]]:
        is_hub = degrees >= least
        if is_hub.sum() > min(MAX_HUBS, best_size - 1):
            break
        count, components = connected_components(neighbours[~is_hub][:, ~is_hub], directed=False)
        size = is_hub.sum() + np.bincount(components).max()
        if count >= FEWEST_BLOCKS and size < best_size:
            best, best_size = is_hub, size
    if best is None:
        return None
    blocks = blocks_given(touches, best)
    return blocks if factorises(meter, blocks, draws, rng) else None


def factorises(meter: Meter, blocks: Blocks, draws: Array, rng: np.random.Generator) -> bool:
    """Check on posterior draws that a block's terms ignore all other blocks.

    A nudge overlooks what depends on a coordinate only through a switch or a threshold.
    """
    first, other = draws[rng.integers(len(draws), size=(2, CHECKED_MIXES))]
    is_kept = np.c_[rng.random((CHECKED_MIXES, len(blocks))) < 0.5, np.ones(CHECKED_MIXES, bool)]
    mixed = np.where(is_kept[:, blocks.labels], first, other)
    before, after = (blocks.parts(meter, points)[is_kept.T] for points in (first, mixed))
    return bool(np.allclose(before, after, rtol=1e-9, atol=1e-9))
