"""A mixture for every block's effects, which follows the hubs.

It is fitted under one normal prior for each block, the cavity. Divided by that, it stands in for
the block's likelihood, as in expectation propagation (Minka, 2001). Times the group's normal, the
stand-in is a mixture again, and the right one from the mouth of a funnel to its neck.
"""

from dataclasses import dataclass, replace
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
EM_STEPS = 8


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

    def draw(self, uniforms: Array) -> Array:
        """From `(size + 1, draws, blocks, points)` uniforms."""
        choice, p = uniforms[0], uniforms[1:]
        edge = GROUP_SHARE + HEAVY_SHARE
        is_heavy = choice < edge
        standard = np.where(is_heavy, (2 * p - 1) / np.sqrt(2 * p * (1 - p)), ndtri(p))
        choice = np.where(
            is_heavy, (choice - GROUP_SHARE) / HEAVY_SHARE, (choice - edge) / (1 - edge)
        )
        draws = standard
        for c, least in enumerate(self.shares.cumsum(axis=0) - self.shares):
            offsets = stacks.times(stacks.transposed(self.inverse_roots[:, :, c, None]), standard)
            draws = np.where(choice >= least, self.means[:, c, None] + offsets, draws)
        return draws

    def pair(self, choice: Array, signs: Array) -> tuple[Array, Array]:
        """Two points at `signs` standard deviations on either side of a component's mean.

        With them comes the log density of the normal components alone.
        """
        chosen = (choice >= self.shares.cumsum(axis=0)[:-1]).sum(axis=0)[None, None]
        offsets = stacks.times(stacks.transposed(self.inverse_roots), signs[:, None])
        sides = [np.take_along_axis(self.means + side * offsets, chosen, 1) for side in (1, -1)]
        draws = np.concatenate(sides, axis=1)
        log_densities = np.logaddexp.reduce(self.log_parts(draws)[:-1, 0])
        return draws, log_densities - np.log(1 - GROUP_SHARE - HEAVY_SHARE)

    def log_parts(self, draws: Array) -> Array:
        """The log density of each component with its twin, and last that of the group's part."""
        parts = np.empty((len(self.shares) + 1, 2, *draws.shape[1:]))
        parts[-1] = _log_t(draws * draws) + np.log(GROUP_SHARE / 2)
        for c, share in enumerate(self.shares):
            root = self.roots[:, :, c, None]
            squares = stacks.times(stacks.transposed(root), draws - self.means[:, c, None]) ** 2
            log_scale = np.log(share) + stacks.log_diagonal(root)
            constant = np.log(1 - GROUP_SHARE - HEAVY_SHARE) + len(draws) * log_normal(0.0)
            parts[c, 0] = log_scale + constant - squares.sum(axis=0) / 2
            parts[c, 1] = log_scale + np.log(HEAVY_SHARE) + _log_t(squares)
        return parts

    def log_density(self, draws: Array) -> Array:
        parts = self.log_parts(draws).reshape(-1, *draws.shape[1:])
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
        log_peaks = np.log(self.shares) + stacks.log_diagonal(stacks.cholesky(self.precisions))
        log_masses = (
            log_peaks - stacks.log_diagonal(roots) + (white * white - gaps * pulls).sum(axis=0) / 2
        )
        shares = relative(log_masses, top := log_masses.max(axis=0))
        log_stand_ins = top + np.log(shares.sum(axis=0)) + (shift[:, 0] ** 2).sum(axis=0) / 2
        # Along an axis without curvature, a stand-in would rise for ever.
        ceilings = np.logaddexp.reduce(log_peaks + (self.means**2).sum(axis=0) / 2) + 2
        log_stand_ins = np.minimum(log_stand_ins, ceilings)
        shares = (shares / shares.sum(axis=0) + LEAST_SHARE) / (1 + LEAST_SHARE * len(shares))
        means = stacks.times(stacks.transposed(inverse_roots), white)
        return Conditional(shares, means, roots, inverse_roots, log_stand_ins)

    def joined(self, means: Array, precisions: Array, shares: Array) -> BlockMixtures:
        """With one more component for each block."""
        return replace(
            self,
            shares=np.concatenate([self.shares * (1 - shares), shares[None]]),
            means=np.concatenate([self.means, means[:, None]], axis=1),
            precisions=np.concatenate([self.precisions, precisions[:, :, None]], axis=2),
        )


def flat_mixtures(cavity: Cavity, n_shared: int) -> BlockMixtures:
    k, n, _ = cavity.mean.shape
    means, slopes = np.zeros((k, 1, n, 1)), np.zeros((k, n, n_shared))
    precisions = np.eye(k)[..., None, None, None] + means
    return BlockMixtures(cavity, means[0] + 1, means, precisions, slopes, *np.zeros((2, n_shared)))


def fit_block_mixtures(
    cavity: Cavity, u: Array, shared: Array, weights: Array, size: int, groups: Array | None = None
) -> BlockMixtures:
    """Fit to draws of `(size, blocks, draws)`, whose weights count the draws that they are worth.

    A block gets `size` components if they fit clearly better than one; or one for each of `groups`.
    """
    centre, counts = shared.mean(axis=0), weights.sum(axis=1)
    rows = u.swapaxes(0, 1)  # Matrix products want the blocks first.
    slopes = _slopes(rows, shared - centre, weights)
    rows = rows - slopes @ (shared - centre).T
    _, mean, covariance = single = _maximised(rows, weights[:, None], None)
    if is_free := groups is None:
        axis = np.linalg.eigh(covariance[:, 0])[1][..., -1:]
        order = np.argsort((axis.mT @ rows)[:, 0], axis=1)
        ranks = np.empty(weights.shape)
        np.put_along_axis(ranks, order, np.take_along_axis(weights, order, 1).cumsum(axis=1), 1)
        labels = (size * ranks / counts[:, None]).astype(int).clip(max=size - 1)
        groups = labels[:, None] == np.arange(size)[:, None]
    for _ in range(EM_STEPS if groups.shape[1] > 1 else 1):
        fitted = _maximised(rows, groups * weights[:, None], covariance)
        groups, log_densities = _responsibilities(rows, *fitted)
    if is_free:
        gains = (weights * (log_densities - _responsibilities(rows, *single)[1])).sum(axis=1)
        is_plain = gains < (size - 1) * (len(u) + 1) * (len(u) + 2) / 2  # Akaike's penalty.
        shares, means, covariances = fitted
        shares[is_plain], means[is_plain] = 1 / size, mean[is_plain]
        covariances[is_plain] = covariance[is_plain]
        fitted = single if is_plain.all() else fitted
    shares, means, covariances = fitted
    values, axes = np.linalg.eigh(covariances)
    # No likelihood widens its prior, and a stand-in that did might have no integral.
    precisions = (axes / values.clip(1e-30, 1)[..., None, :]) @ axes.mT
    shares, means, precisions = (
        np.ascontiguousarray(array.T)[..., None] for array in (shares, means, precisions)
    )
    sharpening = _sharpening(rows - mean.mT, covariance[:, 0], shared - centre, weights)
    return BlockMixtures(
        cavity, shares, means, precisions, slopes.swapaxes(0, 1), centre, sharpening
    )


def _sharpening(residuals: Array, covariances: Array, shared: Array, weights: Array) -> Array:
    """One regression for all blocks, of their squared distances on the shared hubs."""
    if not shared.size:
        return np.zeros(0)
    k, totals = residuals.shape[1], weights.sum(axis=0)
    squares = (residuals * np.linalg.solve(covariances, residuals)).sum(axis=1).clip(max=10 * k)
    means = (squares * weights).sum(axis=0) / (totals + 1e-300)
    slopes = _slopes(means[None, None], shared, totals[None] / totals.mean() / 2)[0, 0]
    # The cavity's part of a precision does not change.
    return -slopes / max(k - np.einsum("nii->n", covariances).mean(), k / 4)


def _slopes(rows: Array, shared: Array, weights: Array) -> Array:
    """Weighted regressions on the shared hubs, shrunk by the share of them that is noise."""
    if not shared.shape[1]:
        return np.zeros((*rows.shape[:2], 0))
    counts, spread = weights.sum(axis=1)[:, None, None], shared.std(axis=0) + 1e-300
    design = np.c_[shared / spread, np.ones(len(shared))]
    squares = np.array([(design.T * w) @ design for w in weights])
    centred = rows - rows @ weights[..., None] / counts
    products = (centred * weights[:, None]) @ design
    ridge = np.diag(np.r_[np.ones(len(spread)), 0])
    slopes = np.linalg.solve(squares + ridge, products.mT).mT
    explained = (slopes * products).sum(axis=-1, keepdims=True)
    noise = len(spread) * (centred**2 @ weights[..., None] - explained) / counts
    return slopes[..., :-1] / spread * (1 - noise / (explained + 1e-300)).clip(0)


def _maximised(rows: Array, memberships: Array, common: Array | None) -> tuple[Array, Array, Array]:
    """Shares, means and covariances. Imagined draws of the `common` shape steady small parts."""
    k, counts = rows.shape[1], memberships.sum(axis=-1) + 1e-12
    means = memberships @ rows.mT / counts[..., None]
    centred = rows[:, None] - means[..., None]
    scatters = (centred * memberships[:, :, None]) @ centred.mT / counts[..., None, None]
    worth = (counts**2 / ((memberships**2).sum(axis=-1) + 1e-30))[..., None, None]
    if common is None:
        shape = scatters * np.eye(k) + 1e-20 * np.eye(k)
        imagined = np.where(worth > 4 * k, 1e-6, worth)
    else:
        sizes = np.einsum("ncij,ncij->nc", np.linalg.inv(common), scatters)[..., None, None] / k
        shape, imagined = common * (sizes + 1 / worth**2).clip(1e-8, 1), k / 2 + 1
    covariances = (worth * scatters + imagined * shape) / (worth + imagined)
    return counts / counts.sum(axis=1, keepdims=True), means, covariances


def _responsibilities(
    rows: Array, shares: Array, means: Array, covariances: Array
) -> tuple[Array, Array]:
    """And each draw's log density, up to a constant."""
    whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
    white = whiteners @ (rows[:, None] - means[..., None])
    log_scales = np.log(shares) + np.log(np.einsum("...ii->...i", whiteners)).sum(axis=-1)
    parts = log_scales[..., None] - np.einsum("ncim,ncim->ncm", white, white) / 2
    top = parts.max(axis=1, keepdims=True)
    parts = relative(parts, top)
    totals = parts.sum(axis=1, keepdims=True)
    return parts / totals, (top + np.log(totals))[:, 0]
