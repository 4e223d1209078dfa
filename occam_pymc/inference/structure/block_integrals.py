"""Each block's integral given the hubs, by importance sampling. Their product is unbiased.

Fresh draws serve one value of the hubs. A pool serves all: where no hub is shared, a block's
likelihood is computed once at each draw, and only the group's density there changes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from occam_pymc.arrays import Array, log_mean_exp, log_normal
from occam_pymc.inference import stacks
from occam_pymc.inference.proposals.block_mixtures import BlockMixtures, Cavity, Conditional
from occam_pymc.inference.sobol import SobolReplicates
from occam_pymc.inference.structure.hierarchy import Group, Hierarchy
from occam_pymc.threads import in_order

ELEMENTS_IN_CACHE = 2**17
RUGGED_SHARE = 5 / 8  # Drawn from the group, whose other mode or tail may lie beyond any fit.


def block_uniforms(h: Hierarchy, size: int, count: int, rng: np.random.Generator) -> Array:
    """A Sobol net of `size` for each block and each of `count` points, all independent."""
    k, n = h.columns.shape
    uniforms = SobolReplicates(k, size, rng).uniforms(n * count)
    return np.ascontiguousarray(uniforms.mT).reshape(k + 1, size, n, count)


def conditional(h: Hierarchy, mixtures: BlockMixtures, hubs: Array, group: Group) -> Conditional:
    proposal = mixtures.given(group.mean, group.factor, hubs[:, h.shared])
    return replace(proposal, group_share=RUGGED_SHARE) if h.is_rugged else proposal


def fresh_weights(
    h: Hierarchy, mixtures: BlockMixtures, hubs: Array, uniforms: Array, given: Array | None = None
) -> tuple[Array, Array]:
    """Draws of z and their log weights. A `given` z takes the place of the first draw."""
    group = h.group(hubs)
    proposal = conditional(h, mixtures, hubs, group)
    e, log_proposal = proposal.draw(uniforms, uniforms.shape[1])
    if given is not None:
        e[:, 0] = (given[:, 0] - group.centre) / group.spread
        log_proposal = proposal.log_density(e)
    return _weighed(h, hubs, group, e, log_proposal)


def paired_weights(h: Hierarchy, mixtures: BlockMixtures, hubs: Array, uniforms: Array) -> Array:
    """Log weights of two points, whose mean is close to the integral, and smooth in the hubs."""
    group, signs = h.group(hubs), np.sign(uniforms[1:, 0] - 0.5)
    pair = conditional(h, mixtures, hubs, group).pair(uniforms[0, 0], signs)
    return _weighed(h, hubs, group, *pair)[1]


def stand_in_integrals(
    h: Hierarchy, mixtures: BlockMixtures, hubs: Array, uniforms: Array
) -> Array:
    """Log integrals up to a constant, without a look at the data."""
    proposal = conditional(h, mixtures, hubs, group := h.group(hubs))
    if h.is_normal:
        return proposal.log_stand_ins
    e, log_proposal = proposal.draw(uniforms, uniforms.shape[1])
    log_priors, _ = h.log_priors(hubs, group.centre[:, None] + group.spread[:, None] * e)
    effects = group.mean[:, None] + stacks.times(group.factor[:, :, None], e)
    logs = log_priors + mixtures.log_stand_ins(effects) - log_proposal
    return log_mean_exp(np.where(logs < np.inf, logs, -np.inf), 0) + np.log(group.spread).sum(0)


def _weighed(
    h: Hierarchy, hubs: Array, group: Group, e: Array, log_proposal: Array
) -> tuple[Array, Array]:
    z = group.centre[:, None] + group.spread[:, None] * e
    log_weights = np.add(*h.log_factors(hubs, z)) + np.log(group.spread).sum(axis=0) - log_proposal
    return z, np.where(np.isnan(log_weights), -np.inf, log_weights)


def log_integrals(log_weights: Array) -> Array:
    """The mean over the first axis."""
    return log_mean_exp(log_weights, axis=0) + _for_voids(log_weights)


def _for_voids(log_weights: Array) -> Array:
    """One block's invalid parameter can void the terms of all, and that loss must count once."""
    is_whole = (log_weights > -np.inf).any(axis=1)
    return -np.log(is_whole.mean(axis=0).clip(1e-9)) * (1 - 1 / log_weights.shape[1])


@dataclass(frozen=True)
class Pool:
    """Draws u of `(size, blocks, draws)` in the cavity, with log likelihood less log proposal."""

    cavity: Cavity
    u: Array
    log_weights: Array

    def __len__(self) -> int:
        return self.u.shape[-1]

    def __getitem__(self, draws: slice) -> Pool:
        """A half of a net, or a half of that, is a net too."""
        return Pool(self.cavity, self.u[..., draws].copy(), self.log_weights[:, draws].copy())

    def relative_log_weights(self) -> Array:
        """Under the cavity, over their mean."""
        logs = self.log_weights + log_normal(self.u).sum(axis=0)
        return np.nan_to_num(logs - log_mean_exp(logs, axis=1)[:, None], neginf=-1e300)

    def tamed(self) -> Pool:
        """Without outliers, which would make it seem to fail at all hubs. It is biased."""
        excess = (self.relative_log_weights() - np.log(len(self)) / 2).clip(0)
        return Pool(self.cavity, self.u, self.log_weights - excess)

    @cached_property
    def _centre(self) -> Array:
        return np.take_along_axis(self.u, self.log_weights.argsort()[None], -1)[
            ..., (self.log_weights.shape[1] * 3) // 4, None
        ]

    @cached_property
    def _offsets(self) -> Array:
        """Single precision is twice as fast, and enough for what varies among a block's draws."""
        return self.log_weights.max(axis=1, keepdims=True).clip(-1e300)

    @cached_property
    def _features(self) -> Array:
        d, (i, j) = (self.u - self._centre).astype(np.float32), np.triu_indices(len(self.u))
        rest = (self.log_weights - self._offsets).clip(-1e30)[None].astype(np.float32)
        return np.concatenate([d, d[i] * d[j], rest]).swapaxes(0, 1)

    def _coefficients(self, group: Group) -> tuple[Array, Array]:
        """The group's log density is linear in the features, so one matrix product does all."""
        shift, scale = self.cavity.whitened(group.mean, group.factor)
        root = stacks.cholesky(stacks.product(scale, stacks.transposed(scale)))
        whitener, (i, j) = stacks.inverse_of_lower(root), np.triu_indices(len(shift))
        white, across = stacks.times(whitener, shift - self._centre), stacks.transposed(whitener)
        coefficients = np.ones((len(shift) + len(i) + 1, *white.shape[1:]), dtype=np.float32)
        coefficients[: len(shift)] = stacks.times(across, white)
        halves = np.where(i == j, -0.5, -1)[:, None, None]
        coefficients[len(shift) : -1] = halves * stacks.product(across, whitener)[i, j]
        constants = log_normal(white).sum(axis=0) - stacks.log_diagonal(root)
        return np.moveaxis(coefficients, 0, -1), constants + self._offsets

    def integrals(self, group: Group, count: int) -> tuple[Array, Array]:
        """Log integrals for `count` hubs, and the effective number of draws behind each."""
        coefficients, logs = self._coefficients(group)
        n, size = self.log_weights.shape
        effective, step = np.empty(logs.shape), max(1, ELEMENTS_IN_CACHE // (size * logs.shape[1]))
        features = self._features

        def add(rows: slice) -> None:
            weights = coefficients[rows] @ features[rows]
            weights -= (top := weights.max(axis=-1))[..., None]
            np.exp(np.maximum(weights, -40, out=weights), out=weights)  # Underflow is slow.
            totals = weights @ np.ones(size, dtype=np.float32)
            logs[rows] += top
            logs[rows] += np.log(totals / size)
            effective[rows] = totals**2 / np.vecdot(weights, weights)

        list(in_order(add, (slice(start, start + step) for start in range(0, n, step))))
        logs += _for_voids(self.log_weights.T)
        return np.broadcast_to(logs, (n, count)), np.broadcast_to(effective, (n, count))

    def effects(self, group: Group, count: int, rng: np.random.Generator) -> Array:
        """One draw of x for each block and each of `count` hubs."""
        log_weights, (n, size) = self._coefficients(group)[0] @ self._features, self.u.shape[1:]
        chosen = weighted_choice(np.broadcast_to(log_weights, (n, count, size)), 2, rng)
        u = np.take_along_axis(self.u, chosen[None, ..., 0], -1)
        return self.cavity.mean + stacks.times(self.cavity.factor, u)


def weighted_choice(log_weights: Array, axis: int, rng: np.random.Generator) -> Array:
    """An index along the axis, which is kept."""
    weights = np.exp((log_weights - log_weights.max(axis, keepdims=True)).clip(-40, 0)).cumsum(axis)
    totals = weights.take([-1], axis)
    return (weights < totals * rng.random(totals.shape, np.float32)).sum(axis, keepdims=True)


def draw_pool(
    h: Hierarchy,
    mixtures: BlockMixtures,
    cavity: Cavity,
    hubs: Array,
    size: int,
    rng: np.random.Generator,
) -> Pool:
    """Any row of `hubs` will do. If some are shared, each draw needs a row of its own."""
    proposal = mixtures.given(*cavity, hubs[:, h.shared])
    uniforms = np.moveaxis(block_uniforms(h, size, 1, rng), (1, 3), (3, 1))
    u, log_proposal = proposal.draw(uniforms, size)
    z = h.offsets(hubs, cavity.mean + stacks.times(cavity.factor, u[:, 0]))
    log_priors, log_likelihoods = h.log_factors(hubs, z)
    log_weights = (log_likelihoods - log_proposal)[0]
    # A normal has no edge, but it can underflow at these hubs.
    is_possible = ~np.isnan(log_weights) & (h.is_normal | (log_priors[0] > -np.inf))
    return Pool(cavity, u[:, 0], np.where(is_possible, log_weights, -np.inf))
