"""Fit each block's mixture to its own weighted draws, and search each block for other modes."""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array, log_normal, normalised, resample
from occam_pymc.inference import stacks
from occam_pymc.inference.proposals.block_mixtures import (
    BlockMixtures,
    Cavity,
    fit_block_mixtures,
    flat_mixtures,
)
from occam_pymc.inference.proposals.flattening import COMPONENTS, KEPT_SHARE, MOST_ROUNDS, flattened
from occam_pymc.inference.structure.block_integrals import (
    block_uniforms,
    conditional,
    draw_pool,
    fresh_weights,
    log_integrals,
)
from occam_pymc.inference.structure.hierarchy import Hierarchy, reference_of

SCOUTS = 32


def cavity_of(h: Hierarchy, hubs: Array) -> Cavity:
    """The moments of the effects under these hubs, with a vague prior's outliers cut down."""
    _, _, means, factors = h.group(hubs[:: 1 + len(hubs) // 256])
    factors = np.broadcast_to(factors, (len(means), *means.shape))
    gaps = means - np.nanmedian(means, axis=-1, keepdims=True)
    squares = gaps**2 + (factors**2).sum(axis=1)
    sizes = (squares / np.nanmedian(squares, axis=-1, keepdims=True)).max(axis=0)
    weights = np.nan_to_num(np.minimum(10 / sizes, 1))
    weights, means = weights / weights.sum(axis=-1, keepdims=True), np.nan_to_num(means)
    mean = (weights * means).sum(axis=-1, keepdims=True)
    spokes = np.nan_to_num(np.concatenate([factors, (means - mean)[:, None]], 1) * np.sqrt(weights))
    covariance = np.einsum("ijnh,kjnh->ikn", spokes, spokes)[..., None]
    covariance = stacks.merged(covariance)
    return Cavity(mean, stacks.cholesky(covariance * (1 + 1e-6 * stacks.identity(covariance))))


def mixtures_of(h: Hierarchy, draws: Array) -> BlockMixtures:
    """A first fit, to a sampler's draws."""
    draws = draws[:: 1 + len(draws) // 1000]
    hubs, x = h.split(draws)[0], h.effects_at(draws)
    cavity = cavity_of(h, hubs)
    u, _ = cavity.whitened(x, cavity.factor)
    return fit_block_mixtures(cavity, u, hubs[:, h.shared], np.full(u.shape[1:], 0.5), COMPONENTS)


def adapt_blocks(
    h: Hierarchy,
    hubs: Array,
    mixtures: BlockMixtures | None,
    rng: np.random.Generator,
    keeps_components: bool = False,
    least: int = 0,
) -> BlockMixtures:
    """Refit for these draws of the hubs, until the weights need little flattening."""
    h.meter.on_stage("fitting the blocks", 0)
    k, s = len(h.columns), len(h.shared)
    free = k * (k + 3) / 2 + 2 * s  # What a block's mean and covariance have to learn.
    size = 2 ** int(
        np.ceil(np.log2(max(256, (12 if mixtures else 6) * free, min(least, 128 * free))))
    )
    cavity, at = cavity_of(h, hubs), reference_of(hubs).repeat(size if s else 1, axis=0)
    at[:, h.shared] = rng.choice(hubs, len(at))[:, h.shared]
    is_first, mixtures = mixtures is None, mixtures or flat_mixtures(cavity, s)
    progress: list[float] = []
    for _ in range(MOST_ROUNDS):
        pool, proposal = draw_pool(h, mixtures, cavity, at, size, rng)
        log_weights = pool.log_weights + log_normal(pool.u).sum(axis=0)
        weights, powers = flattened(log_weights, KEPT_SHARE * size)
        groups = None
        if keeps_components:
            parts = np.logaddexp.reduce(proposal.log_parts(pool.u[:, None])[:-1, :, 0], axis=1)
            groups = normalised(np.moveaxis(parts, 0, -1)).mT
        shared = np.broadcast_to(at[:, h.shared], (size, s))
        mixtures = fit_block_mixtures(cavity, pool.u, shared, weights, COMPONENTS, groups)
        progress.append(np.log(powers).mean())
        if powers.min() > 0.5 or max(progress[-3:]) < max(progress[:-3], default=-np.inf) + 0.01:
            break
        if is_first and s:  # Most of a shared hub's prior suits no block, and teaches nothing.
            at[:, h.shared] = _resampled(shared, weights.sum(axis=0), rng)
    return mixtures


def _resampled(points: Array, weights: Array, rng: np.random.Generator) -> Array:
    """With a jitter that keeps the mean and the covariance (Liu & West, 2001)."""
    points = points[resample(np.log(weights), len(points), rng)]
    gaps = points - points.mean(axis=0)
    noise = rng.standard_normal((len(gaps), len(gaps))) @ gaps / np.sqrt(len(gaps))
    return rng.permutation(points - 0.05 * gaps + np.sqrt(1 - 0.95**2) * noise)


@dataclass(frozen=True)
class Scouts:
    """Metropolis chains in every block, from its prior: draws that owe nothing to the proposal.

    Each column has its own `hubs`. `heights` is the log density over the block's integral.
    """

    hierarchy: Hierarchy
    hubs: Array
    e: Array
    heights: Array
    reach: Array

    def masses(self, mixtures: BlockMixtures, least_weight: float) -> Array:
        """About how much of its block lies around each scout, where weights are that large."""
        proposal = conditional(self.hierarchy, mixtures, self.hubs, self.hierarchy.group(self.hubs))
        is_gap = self.heights - proposal.log_density(self.e[:, None])[0] > np.log(least_weight)
        log_volumes = len(self.e) * (np.log(self.reach) - log_normal(0.0))
        return np.where(is_gap, np.exp((self.heights + log_volumes).clip(max=0)), 0)

    def patched(self, mixtures: BlockMixtures, masses: Array) -> BlockMixtures:
        """With a component at each block's heaviest scout. Elsewhere it repeats the first."""
        h, group = self.hierarchy, self.hierarchy.group(self.hubs)
        u, _ = mixtures.cavity.whitened(
            group.mean + stacks.times(group.factor, self.e), group.factor
        )
        u = u - mixtures.slopes @ (self.hubs[:, h.shared] - mixtures.centre).T
        best, has_gap = masses.argmax(axis=1)[:, None], masses.any(axis=1)[:, None]
        precisions = stacks.identity(group.factor) * (
            1 + np.take_along_axis(self.reach, best, 1) ** -2
        )
        return mixtures.joined(
            np.where(has_gap, np.take_along_axis(u, best[None], 2), mixtures.means[:, 0]),
            np.where(has_gap, precisions, mixtures.precisions[:, :, 0]),
            np.where(has_gap, 0.25, 0.05),
        )

    def place(self, masses: Array) -> Array:
        """The whole point of the heaviest scout."""
        group, (block, column) = (
            self.hierarchy.group(self.hubs),
            np.argwhere(masses == masses.max())[0],
        )
        e = np.where(np.arange(len(masses))[:, None] == block, self.e, 0)
        return self.hierarchy.points(self.hubs, (group.centre + group.spread * e)[:, None])[column]


def scout_blocks(
    h: Hierarchy, mixtures: BlockMixtures, hubs: Array, rng: np.random.Generator
) -> Scouts:
    (k, n), hubs = h.columns.shape, rng.choice(hubs, SCOUTS)
    centre, spread, _, _ = h.group(hubs)
    _, log_weights = fresh_weights(h, mixtures, hubs, block_uniforms(h, 16, SCOUTS, rng))
    floor = log_integrals(log_weights) - np.log(spread).sum(axis=0)

    def heights_at(e: Array) -> Array:
        return np.add(*h.log_factors(hubs, (centre + spread * e)[:, None]))[0] - floor

    e, reach = 1.5 * rng.standard_normal((k, n, SCOUTS)), np.full((n, SCOUTS), 0.5)
    heights = heights_at(e)
    for step in range(steps := 20 + 12 * k):
        h.meter.on_stage("searching the blocks", step / steps)
        new = heights_at(tried := e + reach * rng.standard_normal(e.shape))
        is_taken = new > heights - rng.standard_exponential(new.shape)
        e, heights = np.where(is_taken, tried, e), np.where(is_taken, new, heights)
        reach = np.minimum(reach * np.where(is_taken, 1.4, 0.85), 1)  # A third are taken.
    return Scouts(h, hubs, e, heights, reach)
