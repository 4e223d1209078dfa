"""Fit each block's mixture to its own weighted draws."""

import numpy as np

from occam_pymc.arrays import Array, resample
from occam_pymc.inference import stacks
from occam_pymc.inference.proposals.block_fitting import fit_block_mixtures, memberships
from occam_pymc.inference.proposals.block_mixtures import (
    BlockMixtures,
    Cavity,
    flat_mixtures,
)
from occam_pymc.inference.proposals.flattening import COMPONENTS, KEPT_SHARE, MOST_ROUNDS, flattened
from occam_pymc.inference.structure.block_integrals import Pool, draw_pool
from occam_pymc.inference.structure.hierarchy import Hierarchy, reference_of

USUAL_VARIANCE = 0.4  # Of a block's weights. Most of it is defensive, and no fit removes it.
RESIGNATION = 1.3  # Each round accepts this much more, since what is left is ever harder to remove.
OUTLIER = 30  # A weight, over the mean, that marks an arm which the mixture misses.
MOST_COMPONENTS = 10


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


def _round_size(h: Hierarchy, per_parameter: int) -> int:
    k = len(h.columns)
    free = k * (k + 3) / 2 + 2 * len(h.shared)  # What a block's mean and covariance have to learn.
    return 2 ** int(np.ceil(np.log2(max(256, per_parameter * free))))


def _hubs_for_pool(h: Hierarchy, hubs: Array, size: int, rng: np.random.Generator) -> Array:
    at = reference_of(hubs).repeat(size if h.shared else 1, axis=0)
    at[:, h.shared] = rng.choice(hubs, len(at))[:, h.shared]
    return at


def adapt_blocks(
    h: Hierarchy, hubs: Array, mixtures: BlockMixtures | None, rng: np.random.Generator
) -> BlockMixtures:
    """Refit for these draws of the hubs, until the weights need little flattening."""
    h.meter.on_stage("fitting the blocks", 0)
    size, s = _round_size(h, 12 if mixtures else 6), len(h.shared)
    cavity, at = cavity_of(h, hubs), _hubs_for_pool(h, hubs, size, rng)
    is_first, mixtures = mixtures is None, mixtures or flat_mixtures(cavity, s)
    progress: list[float] = []
    for _ in range(MOST_ROUNDS):
        pool = draw_pool(h, mixtures, cavity, at, size, rng)
        weights, powers = flattened(pool.relative_log_weights(), KEPT_SHARE * size)
        shared = np.broadcast_to(at[:, h.shared], (size, s))
        mixtures = fit_block_mixtures(cavity, pool.u, shared, weights, COMPONENTS)
        progress.append(np.log(powers).mean())
        if powers.min() > 0.5 or max(progress[-3:]) < max(progress[:-3], default=-np.inf) + 0.01:
            break
        if is_first and s:  # Most of a shared hub's prior suits no block, and teaches nothing.
            at[:, h.shared] = _resampled(shared, weights.sum(axis=0), rng)
    return mixtures


def polish_blocks(
    h: Hierarchy,
    hubs: Array,
    mixtures: BlockMixtures,
    allowed: float,
    rng: np.random.Generator,
    spent: int = 0,
) -> tuple[BlockMixtures, Pool]:
    """Refit while that should save more work than it took, to reach the `allowed` variance.

    Rounds share their draws, and an outlier gets a component of its own (Raftery & Bao, 2010).
    Where evaluations were `spent` on this before, the components stay. The last pool is returned.
    """
    usual, cavity, work, excess = _round_size(h, 12), cavity_of(h, hubs), spent, 0.0
    u, weights = np.empty((*h.columns.shape, 0)), np.empty((len(h.blocks), 0))
    shared = np.empty((0, len(h.shared)))
    for round_ in range(MOST_ROUNDS // 2):
        size, accepted = usual << min(round_ // 3, 2), USUAL_VARIANCE * RESIGNATION**round_
        h.meter.on_stage("fitting the blocks", 0)
        at = _hubs_for_pool(h, hubs, size, rng)
        pool = draw_pool(h, mixtures, cavity, at, size, rng)
        log_weights = pool.relative_log_weights()
        u = np.concatenate([pool.u, u[..., : 3 * size]], axis=-1)
        weights = np.c_[flattened(log_weights, KEPT_SHARE * usual)[0], weights[:, : 3 * size]]
        at = np.broadcast_to(at[:, h.shared], (size, len(h.shared)))
        shared, groups = np.r_[at, shared[: 3 * size]], None
        if spent or len(mixtures.shares) > COMPONENTS:
            effects = cavity.mean + stacks.times(cavity.factor, u)
            groups = memberships(
                mixtures, mixtures.cavity.whitened(effects, cavity.factor)[0], shared
            )
        mixtures = fit_block_mixtures(cavity, u, shared, weights, COMPONENTS, groups)
        # A heavy tail hides most of its variance, and a round without an outlier may be luck.
        variances = np.exp(2 * log_weights).mean(axis=1) - 1
        excess, work = max(excess / 4, (variances - accepted).clip(0).sum()), work + size
        if excess / allowed < work and round_ >= bool(spent):
            break
        if log_weights.max() > np.log(OUTLIER) and len(mixtures.shares) < MOST_COMPONENTS:
            mixtures = _with_outliers(mixtures, pool, at, log_weights)
    return mixtures, pool


def _with_outliers(
    mixtures: BlockMixtures, pool: Pool, shared: Array, log_weights: Array
) -> BlockMixtures:
    """The new component has the shape of the nearest."""
    top, blocks = log_weights.argmax(axis=1), np.arange(len(log_weights))
    nearest = memberships(mixtures, pool.u, shared)[blocks, :, top].argmax(axis=1)
    u = (pool.u - mixtures.slopes @ (shared - mixtures.centre).T)[:, blocks, top, None]
    shares = (log_weights[blocks, top, None] > np.log(OUTLIER)) / 12
    return mixtures.joined(u, mixtures.precisions[:, :, nearest, blocks], shares)


def _resampled(points: Array, weights: Array, rng: np.random.Generator) -> Array:
    """With a jitter that keeps the mean and the covariance (Liu & West, 2001)."""
    points = points[resample(np.log(weights), len(points), rng)]
    gaps = points - points.mean(axis=0)
    noise = rng.standard_normal((len(gaps), len(gaps))) @ gaps / np.sqrt(len(gaps))
    return rng.permutation(points - 0.05 * gaps + np.sqrt(1 - 0.95**2) * noise)
