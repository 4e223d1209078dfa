"""A hierarchy with its blocks integrated out, which leaves a small model of its hubs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle

import numpy as np

from occam_pymc.arrays import Array, normalised
from occam_pymc.inference.meter import BudgetSpentError, Meter
from occam_pymc.inference.proposals.block_adaptation import adapt_blocks, mixtures_of
from occam_pymc.inference.proposals.block_mixtures import BlockMixtures
from occam_pymc.inference.structure.block_integrals import (
    Pool,
    block_uniforms,
    draw_pool,
    fresh_weights,
    log_integrals,
    paired_weights,
    stand_in_integrals,
    weighted_choice,
)
from occam_pymc.inference.structure.hierarchy import Hierarchy, Normal, reference_of
from occam_pymc.reading.protocol import Target

ROUGH_POOL = 128  # Enough to explore with, since it stays the same at all hubs.
FEWEST_DRAWS = 8  # A net of these gives each part of a block's mixture about its share.
RUGGED_NET = 64  # The bulk may need fewer, but not hubs where classes part or the scale shrinks.
MOST_NOISE = 0.7  # The variance of a log weight. Beyond it, rare large weights go unseen.
SOBOL_RATE = 1.25  # The power of its size by which the variance from a net falls.
PROBES = 2  # Hubs in each replicate that get fresh draws though they seem slight.
ELEMENTS_AT_ONCE = 2**19


@dataclass(frozen=True)
class Sizes:
    """How many draws a precise integral takes, and about how many evaluations they add up to.

    `noise` is the variance from the pilot over that from as many independent draws.
    Where the pilot will not do, the hubs' density takes `rough` draws that they share: a net, a
    pair, or none, which leaves the stand-ins. `offsets` is what that lacks in each block.
    """

    fresh: int = FEWEST_DRAWS
    pool: int = ROUGH_POOL
    noise: float = 0.0
    cost: float = 0.0
    rough: int = 2
    offsets: Array | float = 0.0


@dataclass(frozen=True)
class Reduction:
    """Without `sizes` it is rough: one pool, or else one pair of points, serves all hubs.

    With them, a pilot pool decides where pools are too noisy, as in the neck of a funnel, and those
    hubs get fresh draws. `log_gain` is added to the hubs' density, and `care` divides the noise.
    """

    hierarchy: Hierarchy
    mixtures: BlockMixtures
    reference: Array
    rng: np.random.Generator
    log_gain: Callable[[Array], Array] = lambda hubs: np.zeros(len(hubs))
    sizes: Sizes | None = None
    pilot_size: int = ROUGH_POOL
    care: float = 1.0
    _pools: list[Pool] = field(default_factory=list, init=False)
    _drawn: dict[bytes, Array] = field(default_factory=dict, init=False)

    @cached_property
    def meter(self) -> Meter:
        """The hubs' posterior. It counts their draws, and the whole model's meter its own."""
        h = self.hierarchy
        cost = ROUGH_POOL * h.columns.size + (not h.can_pool) * FEWEST_DRAWS * h.meter.target.cost

        def log_density(hubs: Array) -> tuple[Array, Array]:
            log_prior = h.prior.log_density(hubs)[0]
            logs, is_fresh = self._from_pool(hubs, self._pilot)
            logs[is_fresh] += self._unpooled(hubs[is_fresh], None)
            return log_prior, np.where(logs < np.inf, logs, -np.inf) - log_prior

        target = Target(h.prior.dimension, log_density, h.prior.draw_prior, cost=cost)
        target = replace(target, discrete=h.prior.discrete, hubs=h.prior.hubs)
        # A draw of the hubs need not touch the data, so large data leave room for more of them.
        budget = h.meter.remaining * max(0.8, h.meter.target.cost / ROUGH_POOL / len(h.blocks))
        return Meter(replace(target, estimate=self._estimate), budget, on_stage=h.meter.on_stage)

    def new_pool(self, size: int) -> Pool | None:
        if not self.hierarchy.can_pool:
            return None
        h, mixtures = self.hierarchy, self.mixtures
        pool = draw_pool(h, mixtures, mixtures.cavity, self.reference, size, self.rng)
        kept = min(size, ROUGH_POOL * (1 if len(h.columns) < 4 else 4))
        if self.sizes and len(self._pools) * h.columns.size * kept < 16 * ELEMENTS_AT_ONCE:
            self._pools.append(pool[:kept])
        return pool

    @cached_property
    def _pilot(self) -> Pool | None:
        pool = self.new_pool(self.pilot_size)
        return pool.tamed() if pool and self.sizes else pool

    @cached_property
    def _common_uniforms(self) -> Array:
        least = RUGGED_NET if self.hierarchy.is_rugged else FEWEST_DRAWS
        size = max(least, self.sizes.rough if self.sizes else 0)
        return block_uniforms(self.hierarchy, size, 1, self.rng)

    def _estimate(self, hubs: Array, log_proposal: Array) -> Array:
        """Unbiased log weights. Russian roulette spares most fresh draws where they are slight."""
        assert self.sizes is not None
        if self.hierarchy.meter.remaining < self.hierarchy.meter.budget / 8:
            raise BudgetSpentError  # The rest is for the blocks' draws, and the checks.
        logs, is_fresh = self._from_pool(hubs, self.new_pool(self.sizes.pool))
        logs, rows = logs - log_proposal, np.flatnonzero(is_fresh)
        if not self.sizes.rough and len(rows):
            guesses = logs.copy()
            guesses[rows] += self._unpooled(hubs[rows], None)
            guesses = normalised(np.where(guesses < np.inf, guesses, -np.inf)) * len(logs)
            # Were the guesses right, this would add a sixteenth to the variance of the weights.
            chances = 16 * guesses[rows] * guesses[rows].sum() / len(logs) / guesses.var()
            chances = np.nan_to_num(chances, nan=1).clip(min(1, PROBES / len(rows)), 1)
            is_kept = self.rng.random(len(rows)) < chances
            logs[rows] -= np.where(is_kept, np.log(chances), np.inf)
            rows = rows[is_kept]
        logs[rows] += self._unpooled(hubs[rows], self.sizes.fresh)
        return np.where(logs < np.inf, logs, -np.inf)

    def _chunks(self, rows: Array, size: int) -> Iterator[Array]:
        step = max(1, ELEMENTS_AT_ONCE // (self.hierarchy.columns.size * size))
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def _from_pool(self, hubs: Array, pool: Pool | None) -> tuple[Array, Array]:
        """The hubs' log density, and where it still lacks the blocks' integrals."""
        h, logs = self.hierarchy, self.log_gain(hubs)
        logs += h.log_priors(hubs, np.zeros((len(h.columns), 1, len(h.blocks), 1)))[1]
        h.meter.charge(0, int((logs == np.inf).sum()))
        is_fresh = np.isfinite(logs)
        for rows in self._chunks(np.flatnonzero(is_fresh), 4 * len(h.columns)) if pool else ():
            integrals, is_fresh[rows] = self._pooled(hubs[rows], pool)
            logs[rows] += np.where(is_fresh[rows], 0, integrals.sum(axis=0))
        return logs, is_fresh

    def _unpooled(self, hubs: Array, size: int | None) -> Array:
        logs = np.empty(len(hubs))
        for rows in self._chunks(np.arange(len(hubs)), size or self._common_uniforms.shape[1]):
            logs[rows] = self.integrals(hubs[rows], size).sum(axis=0)
        return logs

    def integrals(self, hubs: Array, size: int | None) -> Array:
        """Each block's log integral, from `size` fresh draws or else roughly."""
        if size:
            return log_integrals(self._fresh(hubs, size)[1])
        logs = self.unpooled_integrals(hubs)
        if self._pilot is None or (self.sizes and self.sizes.rough):
            return logs
        # A pool that fails at these hubs still knows most blocks better than their stand-ins do.
        pooled, effective = self._pilot.integrals(self.hierarchy.group(hubs), len(hubs))
        pooled = pooled + np.minimum(self._variances(effective, self.pilot_size), 1) / 2
        trust = (1 - FEWEST_DRAWS / 2 / effective).clip(0)
        return logs + np.nan_to_num((pooled - logs) * trust)

    def unpooled_integrals(self, hubs: Array) -> Array:
        """From the rough draws, or from the stand-ins."""
        h = self.hierarchy
        sizes = self.sizes or Sizes(rough=0 if not h.shared else 2 if h.is_normal else FEWEST_DRAWS)
        arguments = h, self.mixtures, hubs, self._common_uniforms
        if not sizes.rough:
            return stand_in_integrals(*arguments) + sizes.offsets
        is_pair = sizes.rough == 2
        log_weights = paired_weights(*arguments) if is_pair else fresh_weights(*arguments)[1]
        return log_integrals(log_weights) + sizes.offsets

    def _pooled(self, hubs: Array, pool: Pool | None) -> tuple[Array, Array]:
        """The pool's log integrals, and where they will not do. It must not judge that itself."""
        assert pool is not None
        assert self._pilot is not None
        group = self.hierarchy.group(hubs)
        integrals, effective = self._pilot.integrals(group, len(hubs))
        integrals = integrals if pool is self._pilot else pool.integrals(group, len(hubs))[0]
        if not self.sizes:
            return integrals, np.zeros(len(hubs), dtype=bool)
        variances = self._variances(effective, len(pool))
        if pool is not self._pilot:
            return integrals, ~is_served(effective, variances)
        # The log of a noisy estimate is too low. Otherwise, the rough density need only be close.
        return integrals + variances / 2, ~is_served(effective, variances / 2)

    def _variances(self, effective: Array, size: int) -> Array:
        assert self.sizes is not None
        return pool_variances(effective, self.sizes.noise, size / self.pilot_size)

    def _fresh(self, hubs: Array, size: int) -> tuple[Array, Array]:
        uniforms = block_uniforms(self.hierarchy, size, len(hubs), self.rng)
        z, log_weights = fresh_weights(self.hierarchy, self.mixtures, hubs, uniforms)
        chosen = np.take_along_axis(z, weighted_choice(log_weights, 0, self.rng)[None], 1)
        if len(self._drawn) * chosen[..., 0].size < 16 * ELEMENTS_AT_ONCE:
            self._drawn.update(
                zip(map(np.ndarray.tobytes, hubs), np.moveaxis(chosen, -1, 0), strict=True)
            )
        return chosen, log_weights

    def moved(self, hubs: Array) -> Reduction:
        """Made ready for these draws of the hubs, but for the mixtures."""
        h = self.hierarchy
        if not h.is_normal:
            z, _ = self._fresh(self.rng.choice(hubs, 64), FEWEST_DRAWS)
            h = h.near(hubs, _moments(z[:, 0]))
        return replace(self, hierarchy=h, reference=reference_of(hubs))

    def completed(self, hubs: Array) -> Array:
        """Whole points: these draws of the hubs, each with one weighted draw of every block."""
        h, rng = self.hierarchy, self.rng
        z, is_fresh = (
            np.empty((len(h.columns), 1, len(h.blocks), len(hubs))),
            np.ones(len(hubs), bool),
        )
        order, size = rng.permutation(len(hubs)), min((self.sizes or Sizes()).fresh, 32)
        chunks = self._chunks(order, max(16, ELEMENTS_AT_ONCE // (32 * h.columns.size)))
        pools = cycle((pool, pool.tamed()) for pool in self._pools)
        for rows, (pool, tamed) in zip(chunks, pools, strict=False):
            group = h.group(hubs[rows])
            is_fresh[rows] = tamed.integrals(group, len(rows))[1].min(axis=0) < FEWEST_DRAWS / 3
            z[..., rows] = h.offsets(hubs[rows], pool.effects(group, len(rows), rng))
        for row in np.flatnonzero(is_fresh):  # The bridge has made most of these draws.
            if (known := self._drawn.get(hubs[row].tobytes())) is not None:
                z[..., row], is_fresh[row] = known, False
        for rows in self._chunks(np.flatnonzero(is_fresh), size):
            z[..., rows] = self._fresh(hubs[rows], size)[0]
        return h.points(hubs, z)

    def integrals_at(self, hubs: Array, z: Array) -> Array:
        """Two estimates of each block's log integral at posterior draws, as `(2, blocks, draws)`.

        The first includes the posterior draw of the block, which makes the mean of its inverse
        exact (Andrieu & Roberts, 2009). A pool is large enough to serve as both.
        """
        assert self.sizes is not None
        h, (k, n), size = self.hierarchy, self.hierarchy.columns.shape, self.sizes.fresh + 1
        logs, is_fresh = np.empty((2, n, len(hubs))), np.ones(len(hubs), dtype=bool)
        pool = self.new_pool(self.sizes.pool)
        for rows in self._chunks(np.arange(len(hubs)), 4 * k) if pool else ():
            logs[..., rows], is_fresh[rows] = self._pooled(hubs[rows], pool)
        for rows in self._chunks(np.flatnonzero(is_fresh), size):
            uniforms = self.rng.random((k + 1, size, n, len(rows)))
            _, log_weights = fresh_weights(h, self.mixtures, hubs[rows], uniforms, z[..., rows])
            logs[..., rows] = log_integrals(log_weights[:-1]), log_integrals(log_weights[1:])
        return logs


def integrals_at(h: Hierarchy, draws: Array, rng: np.random.Generator) -> Array:
    """Each block's log integral at the hubs of posterior draws. See `Reduction.integrals_at`."""
    hubs, z = h.split(draws)
    h = h.near(hubs, _moments(z[:, 0]))
    mixtures = adapt_blocks(h, hubs, mixtures_of(h, draws), rng)
    sizes = Sizes(fresh=64, pool=16 * ROUGH_POOL, noise=1.0)
    return Reduction(h, mixtures, reference_of(hubs), rng, sizes=sizes).integrals_at(hubs, z)


def _moments(z: Array) -> Normal:
    return np.nanmean(z, axis=-1, keepdims=True), np.nanstd(z, axis=-1, keepdims=True) + 1e-9


def pool_variances(effective: Array, noise: float, times: float) -> Array:
    """Of the log integrals from a pool of `times` the pilot's size, by the pilot's effective draws.

    Where few draws count, a net does no better than chance.
    """
    return np.maximum(noise / times**SOBOL_RATE / effective, (2 / (times * effective)) ** 2)


def is_served(effective: Array, variances: Array) -> Array:
    return (variances.sum(axis=0) < MOST_NOISE) & (effective.min(axis=0) > FEWEST_DRAWS / 2)
