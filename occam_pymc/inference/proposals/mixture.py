"""Mixtures of Gaussians with heavy tails, fitted to weighted points by EM."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from occam_pymc.arrays import Array, normalised

HEAVY_SHARE = 0.35  # Of each component: the defensive part that bounds the weights.
HEAVY_DEGREES = 4


@dataclass(frozen=True)
class Mixture:
    """Each component is a Gaussian and a heavy twin that share a centre and a shape.

    The twin is a product of Student t's along the component's own axes. Posteriors stray from
    a Gaussian in one or two directions at a time, where a multivariate t has little mass.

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

    def _squares(self, points: Array) -> Iterator[Array]:
        """For each component, the squares of the whitened points, as columns."""
        rows = np.ascontiguousarray(points.T)
        for mean, whitener in zip(self.means, self._whiteners, strict=True):
            white = whitener @ (rows - mean[:, None])
            yield np.square(white, out=white)

    def log_parts(self, points: Array) -> Array:
        """The joint log density of each label and point."""
        parts = np.empty((2, len(self), len(points)))
        with np.errstate(over="ignore"):
            for k, squares in enumerate(self._squares(points)):
                squares.sum(axis=0, out=parts[0, k])
                squares += HEAVY_DEGREES
                squares.prod(axis=0, out=parts[1, k])
        d, nu = self.means.shape[1], HEAVY_DEGREES
        log_t = gammaln((nu + 1) / 2) - gammaln(nu / 2) + (nu * np.log(nu) - np.log(np.pi)) / 2
        parts[0] *= -0.5
        parts[0] += self._log_scales + np.log1p(-HEAVY_SHARE) - d / 2 * np.log(2 * np.pi)
        parts[1] = -(nu + 1) / 2 * np.log(parts[1])
        parts[1] += self._log_scales + np.log(HEAVY_SHARE) + d * log_t
        return parts.reshape(-1, len(points))

    def log_density(self, points: Array) -> Array:
        parts = self.log_parts(points)
        top = parts.max(axis=0)
        return top + np.log(relative(parts, top).sum(axis=0))

    def responsibilities(self, points: Array) -> Array:
        parts = self._log_scales - 0.5 * np.array([s.sum(axis=0) for s in self._squares(points)])
        shares = relative(parts, parts.max(axis=0))
        return shares / shares.sum(axis=0)

    def labels(self, uniforms: Array) -> Array:
        edges = np.cumsum(np.outer([1 - HEAVY_SHARE, HEAVY_SHARE], self.shares))
        return np.searchsorted(edges[:-1], uniforms)

    def whitened(self, labels: Array, points: Array) -> Array:
        """Points as columns, each in the standard coordinates of its component."""
        return self._times(self._whiteners, labels, points.T - self._centres(labels))

    def coloured(self, labels: Array, columns: Array) -> Array:
        return (self._times(self.factors, labels, columns) + self._centres(labels)).T

    def _centres(self, labels: Array) -> Array:
        return self.means.T.take(labels % len(self), axis=1)

    def _times(self, matrices: Array, labels: Array, columns: Array) -> Array:
        if len(self) == 1:
            return matrices[0] @ columns
        products, components = np.empty(columns.shape), labels % len(self)
        for k, matrix in enumerate(matrices):
            members = np.flatnonzero(components == k)
            products[:, members] = matrix @ columns.take(members, axis=1)
        return products

    def draw(self, uniforms: Array, normals: Array, rng: np.random.Generator) -> Array:
        """One point for each uniform and each column of normals, which are overwritten."""
        labels = self.labels(uniforms)
        heavy = np.flatnonzero(labels >= len(self))
        normals[:, heavy] *= heavy_spreads((len(normals), len(heavy)), rng)
        return self.coloured(labels, normals)

    def joined(self, other: Mixture, share: float) -> Mixture:
        return Mixture(
            np.concatenate([(1 - share) * self.shares, share * other.shares]),
            np.concatenate([self.means, other.means]),
            np.concatenate([self.factors, other.factors]),
        )


def relative(log_values: Array, top: Array) -> Array:
    """exp(log_values - top), in place. The floor keeps exp off its slow path for underflow."""
    log_values -= top
    return np.exp(np.maximum(log_values, -100, out=log_values), out=log_values)


def heavy_spreads(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """A Student t is a normal times one of these."""
    return np.sqrt(HEAVY_DEGREES / rng.chisquare(HEAVY_DEGREES, shape))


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
    covariances *= 1 + 1e-11 * np.eye(len(rows))  # Against rounding, on a nearly flat component.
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
