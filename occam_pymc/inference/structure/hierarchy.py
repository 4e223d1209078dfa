"""A target in two levels: its hubs, and blocks that are independent given them.

A block's coordinates z give its effects x = shift + scale @ z, which the likelihood reads. Hubs
that act through that map or the prior of z are the group's. Those that the likelihood reads too are
shared. Arrays end in `(blocks, points)`, and small blocks are padded with standard normals.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from occam_pymc.arrays import Array, log_normal
from occam_pymc.inference import stacks
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.sampling.exploration import starting_points
from occam_pymc.inference.structure.blocks import LOOKS, Blocks, find_blocks
from occam_pymc.reading.protocol import Target

NEWTON_STEPS = 8  # From a standard normal, they reach a prior that is a million times narrower.
REACH = 1.5  # Of a difference, in standard deviations, so that it sees the prior's whole shape.
FAR_OUT = 4  # Standard deviations. Only a tail far heavier than normal puts a block there.
SOFTENING = 0.6  # Of the curvature near a block's posterior, since it falls off in heavy tails.
GRID = np.sinh(np.linspace(-3.5, 3.5, 41))[:, None, None]  # In standard deviations.
NO_HUBS = Target(
    1, lambda x: (log_normal(x[:, 0]), 0 * x[:, 0]), lambda n, rng: rng.normal(size=(n, 1))
)

type Normal = tuple[Array, Array]  # Centres and spreads.


class Group(NamedTuple):
    """With e ~ N(0, I), z is about `centre + spread * e`, and x `mean + factor @ e`."""

    centre: Array
    spread: Array
    mean: Array
    factor: Array


@dataclass(frozen=True)
class Hierarchy:
    """`predictors` maps points to rows, among which `effects` says where each x is.

    `shared` holds positions among the hubs, and `prior` is theirs. `is_normal` says that `Group` is
    exact, and `fixed_prior` holds its z if no hub changes that. See `near` for the rest.
    """

    meter: Meter
    blocks: Blocks
    predictors: Callable[[Array], Array] | None = None
    effects: Array | None = None
    shared: tuple[int, ...] = ()
    is_normal: bool = False
    has_modes: bool = False
    has_outliers: bool = False
    has_one_scale: bool = False
    fixed_prior: Normal | None = None
    start: Normal | None = None
    widest: Array | None = None
    prior: Target = NO_HUBS

    @cached_property
    def columns(self) -> Array:
        """Each block's coordinates, as `(size, blocks)`. Padding points past the last."""
        labels, sizes = self.blocks.labels, np.bincount(self.blocks.labels + 1)[1:]
        columns = np.full((len(sizes), sizes.max()), len(labels))
        columns[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(labels, kind="stable")[
            len(self.blocks.hubs) :
        ]
        return columns.T

    def points(self, hubs: Array, z: Array) -> Array:
        """Whole points, from rows of hubs and z as `(size, draws, blocks, points)`."""
        rows = np.empty((len(self.blocks.labels) + 1, z.shape[1], max(len(hubs), z.shape[-1])))
        rows[self.blocks.hubs] = hubs.T[: len(self.blocks.hubs), None]
        rows[self.columns] = z.swapaxes(1, 2)
        return rows[:-1].reshape(len(rows) - 1, -1).T

    def split(self, points: Array) -> tuple[Array, Array]:
        """The reverse. A model without hubs gets one that nothing reads."""
        padded = np.c_[points, np.zeros(len(points))]
        hubs = self.blocks.hubs or [-1]
        return padded[:, hubs], padded.T[self.columns][:, None]

    @cached_property
    def _summers(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """They add up the prior's terms by block and then the hubs', and the likelihood's."""
        n, owners = len(self.blocks), self.blocks.owners
        n_prior = len(next(self._prior_terms(np.zeros((1, len(self.blocks.labels))))))
        # A term of the likelihood that holds no block may as well belong to the first.
        rows = np.r_[owners[:n_prior] % (n + 1), owners[n_prior:].clip(0) + n + 1]
        summer = sparse.csr_array(
            (np.ones(len(rows)), (rows, np.arange(len(rows)))), (2 * n + 1, len(rows))
        )
        return summer[: n + 1, :n_prior], summer

    @property
    def _prior_terms(self) -> Callable[[Array], Iterator[Array]]:
        assert self.meter.target.levels is not None
        return self.meter.target.levels.log_prior_terms

    def _by_block(self, sums: Array, z: Array) -> Array:
        return sums.reshape(len(self.blocks), z.shape[1], -1).swapaxes(0, 1)

    def _log_padding(self, z: Array) -> Array | float:
        is_padding = (self.columns == len(self.blocks.labels))[:, None, :, None]
        return (log_normal(z) * is_padding).sum(axis=0) if is_padding.any() else 0.0

    def log_priors(self, hubs: Array, z: Array) -> tuple[Array, Array]:
        """Of each block given the hubs, and of the hubs. The budget does not count these."""
        chunks = self._prior_terms(self.points(hubs, z))
        sums = np.hstack([self._summers[0] @ chunk for chunk in chunks])
        idle = 0 if self.blocks.hubs else log_normal(hubs[:, 0]).repeat(z.shape[1])
        return self._by_block(sums[:-1], z) + self._log_padding(z), sums[-1] + idle

    def log_factors(self, hubs: Array, z: Array) -> tuple[Array, Array]:
        """Each block's log prior and log likelihood, as `(draws, blocks, points)`."""
        points, n = self.points(hubs, z), len(self.blocks)
        assert self.meter.target.log_terms is not None
        self.meter.charge(len(points))
        sums = np.hstack([self._summers[1] @ c for c in self.meter.target.log_terms(points)])
        priors, likelihoods = sums[:n], sums[n + 1 :]
        is_undefined = ~(priors + likelihoods < np.inf)
        if is_undefined.any():
            is_possible = (sums[: n + 1] > -np.inf).all(axis=0)
            self.meter.charge(0, int((is_undefined.any(axis=0) & is_possible).sum()))
            priors[is_undefined] = likelihoods[is_undefined] = -np.inf
        return self._by_block(priors, z) + self._log_padding(z), self._by_block(likelihoods, z)

    def group(self, hubs: Array) -> Group:
        centre, spread = self._normal_prior(hubs)
        shift, scale = self._map(hubs)
        return Group(
            centre, spread, shift + stacks.times(scale, centre), scale * stacks.merged(spread[None])
        )

    def effects_at(self, points: Array) -> Array:
        hubs, z = self.split(points)
        shift, scale = self._map(hubs)
        return shift + stacks.times(scale, z[:, 0])

    def offsets(self, hubs: Array, x: Array) -> Array:
        """The z that give these effects, which are `(size, blocks, points)`."""
        shift, scale = self._map(hubs)
        scale = np.moveaxis(np.nan_to_num(scale), (0, 1), (-2, -1))
        inverse = np.linalg.inv(np.where(np.linalg.det(scale)[..., None, None], scale, np.nan))
        return stacks.times(np.moveaxis(inverse, (-2, -1), (0, 1)), x - shift)[:, None]

    def _unit_steps(self) -> Array:
        k, n = self.columns.shape
        return np.broadcast_to(np.eye(k, k + 1, 1)[..., None, None], (k, k + 1, n, 1))

    def _map(self, hubs: Array) -> tuple[Array, Array]:
        (k, n), values = self.columns.shape, self._unit_steps()
        if self.has_one_scale:  # Then each block can show another column of it.
            steps = np.eye(k, -(-k // n) * n).reshape(k, -1, n, 1)
            values = np.concatenate([0 * steps[:, :1], steps], axis=1)
        if self.predictors is not None and self.effects is not None:
            read = self.predictors(self.points(hubs, values))[self.effects]
            read = read.reshape(k, n, -1, len(hubs)).swapaxes(1, 2)
            values = np.where(self.effects[:, None, :, None] < 0, values, read)
        slopes = values[:, 1:] - values[:, :1]
        if self.has_one_scale:
            return values[:, 0], slopes.reshape(k, -1, 1, slopes.shape[-1])[:, :k]
        return values[:, 0], stacks.merged(slopes)

    def has_one_scale_at(self, points: Array) -> bool:
        return replace(self, has_one_scale=False)._map(self.split(points)[0])[1].shape[2] == 1

    def _normal_prior(self, hubs: Array) -> Normal:
        """Newton steps on each coordinate's prior, all at once."""
        if self.fixed_prior:
            return self.fixed_prior
        shape = (*self.columns.shape, len(hubs))
        centre, spread = (np.broadcast_to(part, shape) for part in self.start or (0.0, 1.0))
        if self.has_modes:
            weights = self._on_grid(hubs, centre, spread) * np.hypot(1, GRID) + 1e-300
            mean, square = ((weights * GRID**power).sum(1) / weights.sum(1) for power in (1, 2))
            return centre + spread * mean, spread * np.sqrt(square - mean**2 + 0.1)
        if self.widest is not None:
            first = self._newton_step(hubs, centre, spread, self.widest)
            if not (is_neck := first[1] < spread).any():
                return first
            second = self._newton_step(hubs, *first, self.widest)
            return np.where(is_neck, second[0], first[0]), np.where(is_neck, second[1], first[1])
        for _ in range(NEWTON_STEPS // (2 if self.start else 1)):
            before, (centre, spread) = (
                centre,
                self._newton_step(hubs, centre, old := spread, 3 * old),
            )
            if (np.abs(centre - before) + np.abs(spread - old) < 0.02 * old).all():
                break
        return centre, spread

    def _newton_step(self, hubs: Array, centre: Array, spread: Array, widest: Array) -> Normal:
        k = len(self.columns)
        steps = REACH * np.c_[np.zeros(k), np.eye(k), -np.eye(k)][..., None, None]
        heights, _ = self.log_priors(hubs, centre[:, None] + spread[:, None] * steps)
        top, up, down = np.split(heights, [1, k + 1])
        curvature = np.nan_to_num((2 * top - up - down) / REACH**2, nan=1, posinf=4)
        curvature = curvature * (1 if self.widest is None else SOFTENING)
        curvature = curvature.clip((spread / widest) ** 2)
        slope = np.nan_to_num((up - down) / (2 * REACH), posinf=4, neginf=-4)
        step = (slope / curvature).clip(-2 / spread - 2, 2 / spread + 2)
        return centre + spread * step, spread / np.sqrt(curvature.clip(max=100))

    def near(self, hubs: Array, z: Normal | None = None) -> Hierarchy:
        """With the group's normal made ready for these draws of the hubs.

        Given the blocks' posterior `z`, a group that is not normal is matched there. In its tails,
        that is a wider normal than at its mode. One with several modes is matched by moments.
        """
        if self.is_normal:
            return self
        overall = self._normal_prior(reference := reference_of(hubs))
        some = hubs[:: 1 + len(hubs) // LOOKS]
        if self.has_modes or _has_valleys(self._on_grid(some, *overall)):
            wide = replace(self, fixed_prior=None, start=overall, has_modes=True)
            centre, spread = (
                part.mean(axis=-1, keepdims=True) for part in wide._normal_prior(some)
            )
            return replace(wide, start=(centre, spread / 2))
        if z is None:
            return replace(self, start=overall)
        widest = 3 * overall[1] if self.widest is None else self.widest
        # An outlier's z swings with the group's scale, over a range as wide as its distance.
        distances = np.abs(z[0] - overall[0])
        is_far = self.has_outliers or bool((distances > FAR_OUT * overall[1]).any())
        widest = np.maximum(widest, 2 * distances)
        local = replace(self, fixed_prior=None, start=z, widest=widest, has_outliers=is_far)
        return replace(local, fixed_prior=self.fixed_prior and local._normal_prior(reference))

    def _on_grid(self, hubs: Array, centre: Array, spread: Array) -> Array:
        """The prior along each coordinate of z, relative to its highest value there."""
        k = len(self.columns)
        z = centre[:, None] + spread[:, None] * np.kron(np.eye(k)[..., None, None], GRID[None])
        heights = self.log_priors(hubs, z)[0].reshape(k, len(GRID), -1, len(hubs))
        return np.nan_to_num(np.exp((heights - np.fmax.reduce(heights, 1)[:, None]).clip(-50)))

    def hubs_read_at(self, points: Array, rng: np.random.Generator) -> tuple[int, ...]:
        """The hubs that change the likelihood while the effects stay as they are."""
        hubs, x = self.split(points)[0], self.effects_at(points)
        count = hubs.shape[1]
        nudges = np.eye(count + 1, count, -1) * rng.normal(0, 0.3, (len(hubs), 1, count))
        nudges[..., np.isin(self.blocks.hubs, self.meter.target.discrete).nonzero()[0]] *= 10
        nudged = (hubs[:, None] + nudges).reshape(-1, count)
        _, found = self.log_factors(nudged, self.offsets(nudged, x.repeat(count + 1, axis=-1)))
        found = found.reshape(-1, count + 1)
        is_read = np.isfinite(found[:, :1]) & ~np.isclose(found[:, 1:], found[:, :1], 1e-6, 1e-6)
        return tuple(np.flatnonzero(is_read.any(axis=0)).tolist())

    def is_normal_at(self, points: Array) -> bool:
        hubs, z = self.split(points)
        centre, spread = self._normal_prior(hubs)
        expected = (log_normal((z[:, 0] - centre) / spread) - np.log(spread)).sum(axis=0)
        return np.allclose(self.log_priors(hubs, z)[0][0], expected, 1e-7, 1e-7)

    @property
    def is_rugged(self) -> bool:
        """Whether the group's normal misses much of it, at some hubs if not at most."""
        return self.has_modes or self.has_outliers

    @property
    def can_pool(self) -> bool:
        return self.is_normal and not self.shared

    def holds_at(self, draws: Array, rng: np.random.Generator) -> bool:
        """Whether the posterior has the structure that was found before there were draws of it."""
        some = rng.choice(draws, LOOKS // 4)
        return (
            self.blocks.hold_at(self.meter, draws, rng)
            and (bool(self.shared) or not self.hubs_read_at(some, rng))
            and (not self.has_one_scale or self.has_one_scale_at(some))
            and (not self.is_normal or self.is_normal_at(rng.choice(draws, LOOKS)))
        )


def _has_valleys(densities: Array) -> bool:
    left, right = (np.maximum.accumulate(densities[:, ::way], 1)[:, ::way] for way in (1, -1))
    return bool((np.minimum(left, right) - densities > 1e-3).any())


def reference_of(hubs: Array) -> Array:
    """Tame hubs. The median of a scale that may have either sign would be 0."""
    return np.quantile(hubs, 0.55, axis=0)[None]


def find_hierarchy(meter: Meter, draws: Array | None, rng: np.random.Generator) -> Hierarchy | None:
    """Without posterior `draws`, the structure is read from tame draws of the prior."""
    if (levels := meter.target.levels) is None:
        return None
    draws = starting_points(meter, rng) if draws is None else draws[:: 1 + len(draws) // 256]
    if not (blocks := find_blocks(meter, draws, rng)):
        return None
    prior = levels.prior_of(np.array(blocks.hubs)) if blocks.hubs else NO_HUBS
    return replace(read_hierarchy(meter, blocks, draws, rng), prior=prior) if prior else None


def read_hierarchy(
    meter: Meter, blocks: Blocks, draws: Array, rng: np.random.Generator
) -> Hierarchy:
    """Take as effects the values that leave the fewest hubs shared."""
    assert meter.target.levels is not None
    # Far out in a vague prior, the map from z to x can lose all its digits.
    middle = np.quantile(draws, 0.6, axis=0)
    points = middle + (rng.choice(draws, LOOKS // 4) - middle).clip(-1, 1) / 2
    plain, tried = Hierarchy(meter, blocks), []
    for predictors in meter.target.levels.predictors(np.flatnonzero(blocks.labels >= 0)):
        trial = plain
        if predictors:
            trial = replace(
                plain, predictors=predictors, effects=_effects(plain, predictors, points)
            )
        tried.append(replace(trial, shared=trial.hubs_read_at(points, rng)))
        if not tried[-1].shared:
            break
    best = min(reversed(tried), key=lambda trial: len(trial.shared))
    centre, spread = best._normal_prior(best.split(points)[0])
    if np.allclose(centre, centre[..., :1]) and np.allclose(spread, spread[..., :1]):
        best = replace(best, fixed_prior=(centre[..., :1], spread[..., :1]))
    return replace(
        best, is_normal=best.is_normal_at(points), has_one_scale=best.has_one_scale_at(points)
    )


def _effects(plain: Hierarchy, predictors: Callable[[Array], Array], points: Array) -> Array:
    """For each block, rows of the predictors that fix its z. A -1 means the coordinate itself."""
    (k, n), hubs, steps = plain.columns.shape, plain.split(points[:1])[0], plain._unit_steps()
    slopes, numbered = (
        (values := predictors(plain.points(hubs, z)))[:, 1:] - values[:, :1]
        for z in (steps, steps * np.arange(1, n + 1)[:, None])
    )
    lengths = np.linalg.norm(slopes, axis=1)
    owners = np.rint(np.nan_to_num(np.linalg.norm(numbered, axis=1) / lengths)).clip(0, n + 1)
    order, effects = np.argsort(owners, kind="stable"), np.empty((k, n), dtype=int)
    by_block = np.split(order, np.searchsorted(owners[order], np.arange(1, n + 2)))[1:-1]
    for block, rows in enumerate(by_block):
        choices = np.r_[slopes[rows] / lengths[rows, None], 1e-5 * np.eye(k)]
        chosen = linalg.qr(choices.T, mode="r", pivoting=True)[1][:k]
        own = np.zeros(k, dtype=bool)
        own[chosen[chosen >= len(rows)] - len(rows)] = True
        effects[own, block], effects[~own, block] = -1, rows[np.sort(chosen[chosen < len(rows)])]
    return effects
