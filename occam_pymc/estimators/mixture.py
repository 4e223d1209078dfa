"""Mixtures of Gaussians with heavy tails, fitted to weighted points by EM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from occam_pymc.arrays import Array, normalised

HEAVY_SHARE = 0.08  # Of each component: the defensive part that bounds the weights.
HEAVY_DEGREES = 4


@dataclass(frozen=True)
class Mixture:
    """Each component is a Gaussian and a Student t that share a centre and a shape.

    With K components, labels below K mean the Gaussians and the rest their heavy twins.
    """

    shares: Array
    means: Array
    factors: Array  # Lower Cholesky factors of the covariances.

    def __len__(self) -> int:
        return len(self.shares)

    @cached_property
    def _whiteners(self) -> Array:
        return np.linalg.inv(self.factors)

    @cached_property
    def _log_scales(self) -> Array:
        log_determinants = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        return (np.log(self.shares) - log_determinants)[:, None]

    def distances(self, points: Array) -> Array:
        """Squared Mahalanobis distances, as `(components, points)`."""
        rows = np.ascontiguousarray(points.T)
        distances = np.empty((len(self), len(points)))
        for k, (mean, whitener) in enumerate(zip(self.means, self._whiteners, strict=True)):
            white = whitener @ (rows - mean[:, None])
            distances[k] = np.einsum("dn,dn->n", white, white)
        return distances

    def log_gaussians(self, distances: Array) -> Array:
        return (self._log_scales - self.means.shape[1] / 2 * np.log(2 * np.pi)) - distances / 2

    def log_parts(self, distances: Array) -> Array:
        """The joint log density of each label and point."""
        d, nu = self.means.shape[1], HEAVY_DEGREES
        constant = gammaln((nu + d) / 2) - gammaln(nu / 2) - d / 2 * np.log(nu * np.pi)
        heavy = (self._log_scales + constant) - (nu + d) / 2 * np.log(1 + distances / nu)
        light = self.log_gaussians(distances)
        return np.concatenate([light + np.log1p(-HEAVY_SHARE), heavy + np.log(HEAVY_SHARE)])

    def log_density(self, points: Array) -> Array:
        parts = self.log_parts(self.distances(points))
        top = parts.max(axis=0)
        # The floor keeps exp off its slow path for results that underflow.
        return top + np.log(np.exp(np.maximum(parts - top, -60)).sum(axis=0))

    def responsibilities(self, points: Array) -> Array:
        parts = self.log_gaussians(self.distances(points))
        shares = np.exp(np.maximum(parts - parts.max(axis=0), -200))
        return shares / shares.sum(axis=0)

    def labels(self, uniforms: Array) -> Array:
        edges = np.cumsum(np.outer([1 - HEAVY_SHARE, HEAVY_SHARE], self.shares))
        return np.searchsorted(edges[:-1], uniforms)

    def offsets(self, labels: Array, normals: Array) -> Array:
        """Give standard normal columns the covariance of their component."""
        if len(self) == 1:
            return self.factors[0] @ normals
        offsets, components = np.empty_like(normals), labels % len(self)
        for k, factor in enumerate(self.factors):
            members = np.flatnonzero(components == k)
            offsets[:, members] = factor @ normals.take(members, axis=1)
        return offsets

    def draw(self, uniforms: Array, normals: Array, rng: np.random.Generator) -> Array:
        """One point for each uniform and each column of normals."""
        labels = self.labels(uniforms)
        heavy = np.flatnonzero(labels >= len(self))
        offsets = self.offsets(labels, normals)
        offsets[:, heavy] /= np.sqrt(rng.chisquare(HEAVY_DEGREES, len(heavy)) / HEAVY_DEGREES)
        return (offsets + self.means.T.take(labels % len(self), axis=1)).T

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        return Mixture(
            np.concatenate([(1 - share) * self.shares, share * other.shares]),
            np.concatenate([self.means, other.means]),
            np.concatenate([self.factors, other.factors]),
        )


def fit_mixture(
    points: Array, weights: Array, size: int = 1, groups: Array | None = None, steps: int = 4
) -> Mixture:
    """Fit `size` components, or one to each of the starting `groups` if they are more.

    A weight counts the independent draws that its point is worth.
    """
    rows = np.ascontiguousarray(points.T)
    memberships = weights[None] if groups is None else groups * weights
    while len(memberships) < size:
        heaviest = np.argsort(-memberships.sum(axis=1))[: size - len(memberships)]
        halves = [memberships[k] * _odd_side(rows, memberships[k]) for k in heaviest]
        memberships = np.concatenate([memberships, halves])
        memberships[heaviest] -= halves
    for _ in range(steps if len(memberships) > 1 else 0):
        memberships = _maximise(rows, memberships).responsibilities(rows.T) * weights
    return _maximise(rows, memberships)


def _maximise(rows: Array, memberships: Array) -> Mixture:
    counts = memberships.sum(axis=1)
    kept = counts >= min(2.0, counts.max())
    memberships, counts = memberships[kept], counts[kept]
    means = memberships @ rows.T / counts[:, None]
    scatters = np.empty((len(counts), len(rows), len(rows)))
    for k, (mean, membership) in enumerate(zip(means, memberships, strict=True)):
        centred = (rows - mean[:, None]) * np.sqrt(membership)
        scatters[k] = centred @ centred.T
    common = _positive_definite(scatters.sum(axis=0) / counts.sum(), means[0], counts.sum())
    # A few imagined draws of the common shape, at the component's own size, steady a small one.
    imagined = len(rows) / 2 + 1
    sizes = np.einsum("ij,kij->k", np.linalg.inv(common), scatters) / (len(rows) * counts)
    covariances = scatters + imagined * np.maximum(sizes, 1e-12)[:, None, None] * common
    factors = np.linalg.cholesky(covariances / (counts + imagined)[:, None, None])
    return Mixture(counts / counts.sum(), means, factors)


def _positive_definite(covariance: Array, centre: Array, count: float) -> Array:
    variances = np.diag(covariance)
    # With fewer draws than dimensions, the correlations mean nothing.
    ridge = 1e-11 if count > 2 * len(centre) else 0.3
    return covariance + np.diag(ridge * variances + (1e-13 * centre) ** 2 + 1e-200)


def _odd_side(rows: Array, weights: Array) -> Array:
    """Split points along the axis, plain or principal, on which they look least Gaussian."""
    weights = normalised(np.log(weights + 1e-300))

    def standardised(values: Array) -> Array:
        centred = values - (values @ weights)[:, None]
        return centred / np.sqrt(centred**2 @ weights + 1e-300)[:, None]

    plain = standardised(rows)
    _, axes = np.linalg.eigh((plain * weights) @ plain.T)
    scores = np.concatenate([plain, standardised(axes.T @ plain)]).clip(-1e6, 1e6)
    squares = scores * scores
    skew, kurtosis = (squares * scores) @ weights, (squares * squares) @ weights - 3
    axis = np.argmax(skew**2 / 12 + kurtosis**2 / 48)
    is_peaked = kurtosis[axis] > 2 * abs(skew[axis]) + 1
    return squares[axis] > 1 if is_peaked else scores[axis] > 0
