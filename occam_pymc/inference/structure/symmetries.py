"""Mirror modes: changes of sign and of labels that leave the likelihood as it is.

For a finite group of maps g that keep volumes, and a region D that holds one image of every point,

    ∫ p(x) dx = ∫_D Σ_g p(g x) dx.

So the target is folded onto D, where it has one of its modes, with the mass of all of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import logsumexp

from occam_pymc.arrays import Array
from occam_pymc.inference.meter import Meter
from occam_pymc.reading.protocol import Axes, Target

LARGEST_GROUP = 5040  # The labellings of seven components.
MOST_SUBSETS = 128  # Of variables that change together. The smallest and the whole come first.
TESTED_POINTS, CONFIRMING_POINTS = 32, 2000
ELEMENTS_AT_ONCE = 2**21
SHALLOWEST_VALLEY = 2.0  # Modes with less between them are one hill, which a fold would cut.


@dataclass(frozen=True)
class Group:
    """Each map is a row of signed sources: -3 means minus the third coordinate, counting from 1.

    The coordinates go on with the last part of each simplex, which is minus the sum of its others.
    `is_exact` says that the prior is symmetric too.
    """

    axes: Axes
    generators: Array
    is_exact: bool

    @cached_property
    def maps(self) -> Array:
        maps = _closure(self.generators)
        assert maps is not None
        return maps

    def images(self, points: Array, maps: Array) -> Array:
        """Each point under its own row of `maps`."""
        return _images(self.axes, points, maps)

    def on(self, hubs: Sequence[int]) -> Group | None:
        """The part that can be told from the hubs alone, since only they may decide a fold."""
        moves = self.generators[:, hubs] != np.add(hubs, 1)
        if not (is_kept := moves.any(axis=1)).any():
            return None
        group = replace(self, generators=self.generators[is_kept])
        return group if len(np.unique(group.maps[:, hubs], axis=0)) == len(group.maps) else None

    def has_valleys(self, meter: Meter, draws: Array) -> bool:
        """Whether the density dips between posterior draws and their images."""
        points, maps = _pairs(draws[:: 1 + len(draws) // TESTED_POINTS], self.generators)
        images = self.images(points, maps)
        here, there, between = (
            meter.evaluate(x).log_density() for x in (points, images, (points + images) / 2)
        )
        depths = (np.minimum(here, there) - between).reshape(len(self.generators), -1)
        return bool(np.any(np.median(depths, axis=1) > SHALLOWEST_VALLEY))

    def holds_at(self, meter: Meter, draws: Array) -> bool:
        """Whether the symmetry holds in the posterior. A constraint may break it in a tail."""
        count = min(CONFIRMING_POINTS, meter.remaining / 16 / len(self.generators))
        points = draws[:: 1 + int(len(draws) / max(count, 1))]
        whole, likelihood = _invariance(meter, self.axes, points, self.generators)
        return bool((whole if self.is_exact else likelihood).all())


@dataclass(frozen=True)
class Fold:
    """D is where a point lies further along `direction` than any of its images does."""

    group: Group
    direction: Array
    plain: Target

    @cached_property
    def _directions(self) -> Array:
        """One row for each map g, such that its product with x is that of `direction` with g x."""
        maps, d = self.group.maps, self.plain.dimension
        rows = np.zeros(maps.shape)
        np.put_along_axis(rows, np.abs(maps[:, :d]) - 1, np.sign(maps[:, :d]) * self.direction, 1)
        for last, columns in enumerate(self.group.axes.simplexes, start=d):
            rows[:, columns] -= rows[:, [last]]
        return rows[:, :d]

    def _best_maps(self, points: Array) -> Array:
        parts = np.array_split(points, 1 + len(points) * len(self._directions) // ELEMENTS_AT_ONCE)
        return np.concatenate([(part @ self._directions.T).argmax(axis=1) for part in parts])

    def folded(self, points: Array) -> Array:
        return self.group.images(points, self.group.maps[self._best_maps(points)])

    def unfolded(self, points: Array, rng: np.random.Generator) -> Array:
        """Draws of the folded posterior as draws of the whole."""
        maps = self.group.maps
        if self.group.is_exact:
            return self.group.images(points, maps[rng.integers(len(maps), size=len(points))])
        log_odds = self._log_priors(points)
        return self.group.images(
            points, maps[(log_odds + rng.gumbel(size=log_odds.shape)).argmax(0)]
        )

    def fitted(self, draws: Array, columns: Sequence[int]) -> Fold:
        """With its edge far from the mode, by relabelling the draws in turn (Stephens, 2000)."""
        is_used = np.isin(np.arange(draws.shape[1]), columns)
        draws = draws[:: 1 + len(draws) // 1000]
        fold, centre, spread = self, draws[0], draws.std(axis=0)
        for _ in range(6):
            # Coordinates that take each other's places share one measure of distance.
            orbits = np.abs(self.group.maps[:, : len(spread)]) - 1
            variances = np.r_[
                spread**2, [(spread[c] ** 2).mean() for c in self.group.axes.simplexes]
            ]
            fold = replace(
                self, direction=is_used * centre / (variances[orbits].mean(axis=0) + 1e-300)
            )
            draws = fold.folded(draws)
            centre, spread = draws.mean(axis=0), draws.std(axis=0)
        return fold

    @cached_property
    def target(self) -> Target:
        plain = self.plain

        def log_density(points: Array) -> tuple[Array, Array]:
            first, second = self.log_gain(points), np.full(len(points), -np.inf)
            if (inside := first > -np.inf).any():
                log_prior, second[inside] = plain.log_density(points[inside])
                first[inside] += log_prior
            return first, second

        def log_terms(points: Array) -> Iterator[Array]:
            assert plain.log_terms is not None
            gain, start = self.log_gain(points), 0
            for chunk in plain.log_terms(points):
                chunk[-1] += gain[start : (start := start + chunk.shape[1])]
                yield chunk

        def draw_prior(count: int, rng: np.random.Generator) -> Array:
            return self.folded(plain.draw_prior(count, rng))

        return replace(
            plain, log_density=log_density, draw_prior=draw_prior, log_terms=log_terms, axes=None
        )

    def log_gain(self, points: Array) -> Array:
        """What the images add to a point's density. The first map is the identity."""
        gain = np.where(self._best_maps(points) == 0, np.log(len(self.group.maps)), -np.inf)
        if not self.group.is_exact and (inside := gain > -np.inf).any():
            log_priors = self._log_priors(points[inside])
            gain[inside] = np.where(
                log_priors[0] > -np.inf, logsumexp(log_priors, axis=0) - log_priors[0], -np.inf
            )
        return gain

    def _log_priors(self, points: Array) -> Array:
        assert self.plain.log_prior is not None
        logs = [self.plain.log_prior(self.group.images(points, g[None])) for g in self.group.maps]
        return np.where(np.isnan(logs), -np.inf, logs)


def first_fold(group: Group, target: Target) -> Fold:
    """Before there are draws, any direction will do in which no two images tie."""
    return Fold(group, np.arange(1, target.dimension + 1) ** -0.5, target)


def find_group(meter: Meter) -> Group | None:
    """Try the signs of whole variables, and the labels and signs along the axes that they share."""
    target, axes = meter.target, meter.target.axes
    if axes is None or not len(candidates := _candidates(axes, target)):
        return None
    if meter.remaining < 8 * TESTED_POINTS * len(candidates):
        return None
    draws = meter.evaluate(target.draw_prior(2 * TESTED_POINTS, np.random.default_rng(0)))
    order = np.argsort(-draws.log_density())[: np.isfinite(draws.log_density()).sum()]
    if len(points := draws.points[order[:TESTED_POINTS]]) < 2:
        return None
    candidates = candidates[np.logical_or(*_invariance(meter, axes, points[:2], candidates))]
    if not len(candidates):
        return None
    whole, likelihood = _invariance(meter, axes, points, candidates)
    # A likelihood is trivially symmetric in what it ignores.
    is_ignored = np.zeros(candidates.shape[1], dtype=bool)
    for columns in axes.variables:
        moved = points.copy()
        moved[:, columns[columns < target.dimension]] = points[
            ::-1, columns[columns < target.dimension]
        ]
        is_ignored[columns] = _are_equal(
            *(meter.evaluate(x).log_likelihood for x in (points, moved))
        ).all()
    moves = candidates != np.arange(1, candidates.shape[1] + 1)
    is_useful = (moves & ~is_ignored).any(axis=1)
    likelihood &= ~(moves & is_ignored).any(axis=1) & (target.log_prior is not None)
    kept: list[int] = []
    size = 1
    for k in [*np.flatnonzero(whole & is_useful), *np.flatnonzero(likelihood & ~whole)]:
        maps = _closure(candidates[[*kept, k]])
        # An unequal prior is summed over the group, so the likelihood alone must be symmetric.
        is_sound = whole[[*kept, k]].all() or likelihood[[*kept, k]].all()
        if maps is not None and len(maps) > size and is_sound:
            kept, size = [*kept, k], len(maps)
    return Group(axes, candidates[kept], bool(whole[kept].all())) if kept else None


def _candidates(axes: Axes, target: Target) -> Array:
    identity = np.arange(1, target.dimension + len(axes.simplexes) + 1)
    fixed = {*target.discrete, *range(target.dimension, len(identity))}
    signed = [columns for columns in axes.variables if fixed.isdisjoint(columns.flat)]
    found = [_changed(identity, [(c, -identity[c]) for c in some]) for some in _subsets(signed)]
    for length in {n for columns in axes.variables for n in columns.shape if 1 < n <= 7}:
        along: list[tuple[Array, Any]] = [
            (columns, axis)
            for columns in axes.variables
            for axis in np.flatnonzero(np.equal(columns.shape, length))
        ]
        # One weight serves two components, and its log odds change sign with their labels.
        along += [(columns, None) for columns in signed if length == 2 and not columns.ndim]
        for some in _subsets(along):
            for order in {(1, 0, *range(2, length)), (*range(1, length), 0)}:
                moved = identity.copy()
                for columns, axis in some:
                    moved[columns] = (
                        -moved[columns] if axis is None else moved[columns].take(order, axis)
                    )
                found.append(moved)
            for k in range(length if all(axis is not None for _, axis in some) else 0):
                slices = [columns.take(k, axis) for columns, axis in some]
                if all(fixed.isdisjoint(columns.flat) for columns, _ in some):
                    found.append(_changed(identity, [(c, -identity[c]) for c in slices]))
    return np.array(list({g.tobytes(): g for g in found}.values()))


def _subsets[T](items: Sequence[T]) -> list[tuple[T, ...]]:
    sizes = sorted(range(1, len(items) + 1), key=lambda n: (n < len(items), n))
    subsets = (some for n in sizes for some in combinations(items, n))
    return [some for some, _ in zip(subsets, range(MOST_SUBSETS), strict=False)]


def _changed(identity: Array, changes: Sequence[tuple[Array, Array]]) -> Array:
    changed = identity.copy()
    for columns, sources in changes:
        changed[columns] = sources
    return changed


def _images(axes: Axes, points: Array, maps: Array) -> Array:
    d = points.shape[1]
    extended = np.hstack(
        [points, *(-points[:, c].sum(axis=1, keepdims=True) for c in axes.simplexes)]
    )
    return np.take_along_axis(extended, np.abs(maps[:, :d]) - 1, axis=1) * np.sign(maps[:, :d])


def _pairs(points: Array, maps: Array) -> tuple[Array, Array]:
    return np.tile(points, (len(maps), 1)), np.repeat(maps, len(points), axis=0)


def _invariance(meter: Meter, axes: Axes, points: Array, maps: Array) -> tuple[Array, Array]:
    """For each map, whether it keeps the whole density at all the points, and the likelihood."""
    before, after = meter.evaluate(points), meter.evaluate(_images(axes, *_pairs(points, maps)))
    shape = (len(maps), len(points))
    return (
        _are_equal(before.log_density(), after.log_density().reshape(shape)).all(axis=1),
        _are_equal(before.log_likelihood, after.log_likelihood.reshape(shape)).all(axis=1),
    )


def _are_equal(first: Array, second: Array) -> Array:
    return np.abs(first - second) <= 1e-7 + 1e-10 * np.abs(first)


def _closure(generators: Array) -> Array | None:
    """All products of the generators, the identity first. None if they are too many."""
    maps = [np.arange(1, generators.shape[1] + 1)]
    seen = {maps[0].tobytes()}
    for known in maps:  # It grows on the way.
        for product in known[np.abs(generators) - 1] * np.sign(generators):
            if product.tobytes() not in seen:
                seen.add(product.tobytes())
                maps.append(product)
        if len(maps) > LARGEST_GROUP:
            return None
    return np.array(maps)
