"""A mixture for every block's effects, which follows the hubs.

It is fitted under one normal prior for each block, the cavity. Divided by that, it stands in for
the block's likelihood, as in expectation propagation (Minka, 2001). Times the group's normal, the
stand-in is a mixture again, and the right one from the mouth of a funnel to its neck.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from occam_pymc.arrays import Array, log_normal
from occam_pymc.inference import stacks
from occam_pymc.inference.proposals.mixture import relative

# Powers of 2, so that each gets its exact share of a Sobol net.
GROUP_SHARE = 1 / 16  # Drawn from the group alone, which bounds the weights.
HEAVY_SHARE = 1 / 8  # Drawn with heavy tails.
LEAST_SHARE = 0.02  # Added to each component's, so that a small mode is still measured.
NORMAL_ADVANTAGE = 2  # More would quieten a good fit further, at the price of a poor one.


class Cavity(NamedTuple):
    """Effects are `mean + factor @ u`, with u ~ N(0, I). The factor is lower triangular."""

    mean: Array
    factor: Array

    def whitened(self, mean: Array, factor: Array) -> tuple[Array, Array]:
        whitener = stacks.inverse_of_lower(self.factor)
        return stacks.times(whitener, mean - self.mean), stacks.product(whitener, factor)


@dataclass(frozen=True)
class Conditional:
    """A mixture for each block and point. Its arrays end in `(components, blocks, points)`.

    Each component has a twin that is a product of Student t's with 2 degrees of freedom, and so has
    the standard normal. `roots` are the lower Cholesky factors of the precisions.
    `log_stand_ins` is each block's integral if the fit were exact, up to a constant.
    """

    shares: Array
    means: Array
    roots: Array
    inverse_roots: Array
    log_stand_ins: Array
    group_share: float = GROUP_SHARE

    def draw(self, uniforms: Array, size: int) -> tuple[Array, Array]:
        """From nets of `size` among `(effects + 1, draws, blocks, points)` uniforms.

        With the draws comes the log of what their weights are to be divided by. It leaves each
        place to the normal or the defensive parts, whichever is denser there, so a defensive draw
        adds no noise where the fit is good. That is the power heuristic of Veach & Guibas (1995).
        """
        choice, p, nominal = uniforms[0], uniforms[1:], self.group_share + HEAVY_SHARE
        edge = max(1, int(nominal * size)) / size
        is_heavy = choice < edge
        standard = np.where(is_heavy, (2 * p - 1) / np.sqrt(2 * p * (1 - p)), ndtri(p))
        among_heavy = (choice * nominal / edge - self.group_share) / HEAVY_SHARE
        choice = np.where(is_heavy, among_heavy, (choice - edge) / (1 - edge))
        draws = standard
        for c, least in enumerate(self.shares.cumsum(axis=0) - self.shares):
            offsets = stacks.times(stacks.transposed(self.inverse_roots[:, :, c, None]), standard)
            draws = np.where(choice >= least, self.means[:, c, None] + offsets, draws)
        parts = self.log_parts(draws)
        normal, heavy = _log_sum(parts[:-1, 0]), _log_sum(parts[:, 1])
        shares = np.where(is_heavy, np.log(edge / nominal), np.log((1 - edge) / (1 - nominal)))
        lead = np.where(is_heavy, 2, -2) * (normal - heavy + np.log(NORMAL_ADVANTAGE))
        return draws, np.where(is_heavy, heavy, normal) + shares + np.logaddexp(0, lead)

    def pair(self, choice: Array, signs: Array) -> tuple[Array, Array]:
        """Two points at `signs` standard deviations on either side of a component's mean.

        With them comes the log density of the normal components alone.
        """
        chosen = (choice >= self.shares.cumsum(axis=0)[:-1]).sum(axis=0)[None, None]
        offsets = stacks.times(stacks.transposed(self.inverse_roots), signs[:, None])
        sides = [np.take_along_axis(self.means + side * offsets, chosen, 1) for side in (1, -1)]
        draws = np.concatenate(sides, axis=1)
        log_densities = np.logaddexp.reduce(self.log_parts(draws)[:-1, 0])
        return draws, log_densities - np.log(1 - self.group_share - HEAVY_SHARE)

    def log_parts(self, draws: Array) -> Array:
        """The log density of each component with its twin, and last that of the group's part."""
        parts = np.empty((len(self.shares) + 1, 2, *draws.shape[1:]))
        parts[-1, 0], parts[-1, 1] = -np.inf, _log_t(draws * draws) + np.log(self.group_share)
        for c, share in enumerate(self.shares):
            root = self.roots[:, :, c, None]
            squares = stacks.times(stacks.transposed(root), draws - self.means[:, c, None]) ** 2
            log_scale = np.log(share) + stacks.log_diagonal(root)
            constant = np.log(1 - self.group_share - HEAVY_SHARE) + len(draws) * log_normal(0.0)
            parts[c, 0] = log_scale + constant - squares.sum(axis=0) / 2
            parts[c, 1] = log_scale + np.log(HEAVY_SHARE) + _log_t(squares)
        return parts

    def log_density(self, draws: Array) -> Array:
        return _log_sum(self.log_parts(draws).reshape(-1, *draws.shape[1:]))


def _log_sum(parts: Array) -> Array:
    top = parts.max(axis=0)
    return top + np.log(relative(parts, top).sum(axis=0))


def _log_t(squares: Array) -> Array:
    return -1.5 * np.log((2 + squares).prod(axis=0))


@dataclass(frozen=True)
class BlockMixtures:
    """In the cavity's coordinates u. Arrays end in `(components, blocks, 1)`.

    All means move by `slopes`, of `(size, blocks, shared hubs)`, from the shared hubs' `centre`,
    and the log of every likelihood's precision by `sharpening`.
    """

    cavity: Cavity
    shares: Array
    means: Array
    precisions: Array
    slopes: Array
    centre: Array
    sharpening: Array

    @cached_property
    def _log_peaks(self) -> Array:
        return np.log(self.shares) + stacks.log_diagonal(stacks.cholesky(self.precisions))

    @cached_property
    def _ceilings(self) -> Array:
        """Along an axis without curvature, a stand-in would rise for ever."""
        return np.logaddexp.reduce(self._log_peaks + (self.means**2).sum(axis=0) / 2) + 2

    def log_stand_ins(self, effects: Array) -> Array:
        """Up to a constant, at `(size, draws, blocks, points)`, if no hub is shared."""
        whitener = stacks.inverse_of_lower(self.cavity.factor)[:, :, None]
        u = stacks.times(whitener, effects - self.cavity.mean[:, None])
        parts = np.empty((len(self.shares), *u.shape[1:]))
        for c, log_peak in enumerate(self._log_peaks):
            gaps = u - self.means[:, c, None]
            pulls = stacks.times(self.precisions[:, :, c, None], gaps)
            parts[c] = log_peak + (u * u - gaps * pulls).sum(axis=0) / 2
        return np.minimum(_log_sum(parts), self._ceilings)

    def given(self, mean: Array, factor: Array, shared: Array) -> Conditional:
        """The proposal for e, where the effects are `mean + factor @ e` and e ~ N(0, I)."""
        shift, scale = self.cavity.whitened(mean, factor)
        gaps = self.means + (self.slopes @ (shared - self.centre).T - shift)[:, None]
        shift, scale = shift[:, None], scale[:, :, None]
        identity, across = stacks.identity(scale), stacks.transposed(scale)
        gains = np.exp(((shared - self.centre) @ self.sharpening).clip(-2, 2))
        sharpness, gains = self.precisions - identity, gains if shared.size else 1.0
        pulls = gaps + gains * stacks.times(sharpness, gaps)
        curvatures = gains * stacks.product(across, stacks.product(sharpness, scale))
        roots = stacks.cholesky(identity + curvatures)
        inverse_roots = stacks.inverse_of_lower(roots)
        white = stacks.times(inverse_roots, stacks.times(across, pulls + shift))
        log_masses = (
            self._log_peaks
            - stacks.log_diagonal(roots)
            + (white * white - gaps * pulls).sum(axis=0) / 2
        )
        shares = relative(log_masses, top := log_masses.max(axis=0))
        log_stand_ins = top + np.log(shares.sum(axis=0)) + (shift[:, 0] ** 2).sum(axis=0) / 2
        log_stand_ins = np.minimum(log_stand_ins, self._ceilings)
        shares = (shares / shares.sum(axis=0) + LEAST_SHARE) / (1 + LEAST_SHARE * len(shares))
        means = stacks.times(stacks.transposed(inverse_roots), white)
        return Conditional(shares, means, roots, inverse_roots, log_stand_ins)

    def joined(self, u: Array, precisions: Array, shares: Array) -> BlockMixtures:
        """With one more component. A block whose share is 0 gets a copy of its first."""
        is_new, half = shares > 0, self.shares[:1] / 2
        kept = np.where(is_new, self.shares * (1 - shares), np.r_[half, self.shares[1:]])
        means = np.where(is_new, u, self.means[:, 0])[:, None]
        precisions = np.where(is_new, precisions, self.precisions[:, :, 0])[:, :, None]
        return replace(
            self,
            shares=np.r_[kept, np.where(is_new, shares, half)],
            means=np.concatenate([self.means, means], axis=1),
            precisions=np.concatenate([self.precisions, precisions], axis=2),
        )

    def as_observations(self) -> tuple[Array, Array]:
        """The mean and covariance in the effects of one normal stand-in for each likelihood."""
        shares, means, precisions = self.by_block()
        mean = shares[:, None] @ means
        covariance = np.einsum("nc,ncij->nij", shares, np.linalg.inv(precisions))
        covariance += (means - mean).mT * shares[:, None] @ (means - mean)
        values, axes = np.linalg.eigh(covariance)
        # Where the data say nothing, the observation is nearly void.
        gains = axes / (1 - values.clip(max=0.9))[:, None]
        observations, errors = (mean @ gains @ axes.mT).T, (gains * values[:, None] @ axes.mT).T
        factor = self.cavity.factor
        errors = stacks.product(
            stacks.product(factor, errors[..., None]), stacks.transposed(factor)
        )
        return self.cavity.mean + stacks.times(factor, observations.swapaxes(1, 2)), errors

    def by_block(self) -> tuple[Array, Array, Array]:
        """The shares, means and precisions, with the blocks first and then the components."""
        return self.shares[..., 0].T, self.means[..., 0].T, self.precisions[..., 0].T


def flat_mixtures(cavity: Cavity, n_shared: int) -> BlockMixtures:
    k, n, _ = cavity.mean.shape
    means, slopes = np.zeros((k, 1, n, 1)), np.zeros((k, n, n_shared))
    precisions = np.eye(k)[..., None, None, None] + means
    return BlockMixtures(cavity, means[0] + 1, means, precisions, slopes, *np.zeros((2, n_shared)))
