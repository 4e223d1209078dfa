"""Fit every block's mixture to weighted draws, by EM."""

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.proposals.block_mixtures import BlockMixtures, Cavity
from occam_pymc.inference.proposals.mixture import relative

EM_STEPS = 8
ELEMENTS_FITTED_AT_ONCE = 2**16


def fit_block_mixtures(
    cavity: Cavity, u: Array, shared: Array, weights: Array, size: int, groups: Array | None = None
) -> BlockMixtures:
    """Fit to draws of `(size, blocks, draws)`, whose weights count the draws that they are worth.

    A block gets `size` components if they fit clearly better than one; or one for each of `groups`.
    """
    centre = shared.mean(axis=0)
    rows = u.swapaxes(0, 1)  # Matrix products want the blocks first.
    slopes = _slopes(rows, shared - centre, weights)
    rows = rows - slopes @ (shared - centre).T
    _, mean, covariance = _maximised(rows, weights[:, None], None)
    groups = np.ones((len(rows), size, 1)) if groups is None else groups
    step = max(1, ELEMENTS_FITTED_AT_ONCE // rows[0].size)
    fits = [
        _components(rows[some], weights[some], groups[some])
        for some in (slice(start, start + step) for start in range(0, len(rows), step))
    ]
    shares, means, covariances = map(np.concatenate, zip(*fits, strict=True))
    if (means == means[:, :1]).all():
        shares, means, covariances = np.ones((len(rows), 1)), means[:, :1], covariances[:, :1]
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


def _components(rows: Array, weights: Array, groups: Array) -> tuple[Array, Array, Array]:
    """EM from these memberships. Where they are all alike, it starts from slices of the block.

    Such a block stays one normal unless the slices fit clearly better.
    """
    k, size = rows.shape[1], groups.shape[1]
    _, mean, covariance = single = _maximised(rows, weights[:, None], None)
    is_new = (np.ptp(groups, axis=2) < 1e-6).all(axis=1)
    groups = np.where(is_new[:, None, None], _slices(rows, weights, covariance, size), groups)
    for _ in range(EM_STEPS if is_new.any() else EM_STEPS // 2):
        fitted = _maximised(rows, groups * weights[:, None], covariance)
        groups, log_densities = _responsibilities(rows, *fitted)
    gains = (weights * (log_densities - _responsibilities(rows, *single)[1])).sum(axis=1)
    is_plain = is_new & (gains < (size - 1) * (k + 1) * (k + 2) / 2)  # Akaike's penalty.
    shares, means, covariances = fitted
    shares[is_plain], means[is_plain] = 1 / size, mean[is_plain]
    covariances[is_plain] = covariance[is_plain]
    return fitted


def _slices(rows: Array, weights: Array, covariance: Array, count: int) -> Array:
    axis = np.linalg.eigh(covariance[:, 0])[1][..., -1:]
    order, ranks = np.argsort((axis.mT @ rows)[:, 0], axis=1), np.empty(weights.shape)
    np.put_along_axis(ranks, order, np.take_along_axis(weights, order, 1).cumsum(axis=1), 1)
    labels = (count * ranks / weights.sum(axis=1)[:, None]).astype(int).clip(max=count - 1)
    return labels[:, None] == np.arange(count)[:, None]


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


def _maximised(rows: Array, memberships: Array, whole: Array | None) -> tuple[Array, Array, Array]:
    """Shares, means and covariances. Imagined draws of the common shape steady small parts."""
    k, counts = rows.shape[1], memberships.sum(axis=-1) + 1e-12
    means = memberships @ rows.mT / counts[..., None]
    centred = rows[:, None] - means[..., None]
    scatters = (centred * memberships[:, :, None]) @ centred.mT / counts[..., None, None]
    worth = (counts**2 / ((memberships**2).sum(axis=-1) + 1e-30))[..., None, None]
    shares = counts / counts.sum(axis=1, keepdims=True)
    if whole is None:
        shape = scatters * np.eye(k) + 1e-20 * np.eye(k)
        imagined = np.where(worth > 4 * k, 1e-6, worth)
    else:
        common = (shares[..., None, None] * scatters).sum(axis=1, keepdims=True) + 1e-6 * whole
        sizes = np.einsum("ncij,ncij->nc", np.linalg.inv(common), scatters)[..., None, None] / k
        shape, imagined = common * (sizes + 1 / worth**2).clip(1e-8, 1), 2 * k
    covariances = (worth * scatters + imagined * shape) / (worth + imagined)
    return shares, means, covariances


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


def memberships(mixtures: BlockMixtures, u: Array, shared: Array) -> Array:
    """Of draws of `(size, blocks, draws)`, as `(blocks, components, draws)`."""
    rows = (u - mixtures.slopes @ (shared - mixtures.centre).T).swapaxes(0, 1)
    shares, means, precisions = mixtures.by_block()
    blocks = zip(rows, shares, means, np.linalg.inv(precisions), strict=True)
    return np.concatenate([_responsibilities(*(a[None] for a in b))[0] for b in blocks])
