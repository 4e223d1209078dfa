"""Covariance matrices from fewer draws than one would like."""

import numpy as np

from occam_pymc.arrays import Array

RIDGE = 1e-9


def shrunk(covariances: Array, count: float) -> Array:
    """Shrink each matrix's correlations by the share of them that is noise.

    The intensity is that of Schäfer and Strimmer (2005), for `count` Gaussian draws.
    """
    size = covariances.shape[-1]
    spreads = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))
    squares = (covariances / spreads[..., None] / spreads[..., None, :]) ** 2
    noise = ((1 - squares) ** 2).sum(axis=(-2, -1)) / count
    intensity = np.clip(noise / (squares.sum(axis=(-2, -1)) - size + 1e-12), RIDGE, 1)
    # With many draws, shrinking would only blur the thin directions.
    intensity = np.maximum(intensity * min(1.0, 10 * size / count), RIDGE)[..., None, None]
    return covariances * (1 - intensity * (1 - np.eye(size)))


def from_gradients(of_draws: Array, of_gradients: Array) -> Array:
    """The S with S @ of_gradients @ S = of_draws.

    It minimises the Fisher divergence, and for a Gaussian it is exact from any d + 1 draws.
    """
    units = (np.diag(of_draws) / np.diag(of_gradients)) ** 0.25
    scaling, ridge = np.outer(units, units), RIDGE * np.eye(len(units))
    root = _power(of_gradients * scaling + ridge, 0.5)
    inverse_root = np.linalg.inv(root)
    return (
        inverse_root
        @ _power(root @ (of_draws / scaling + ridge) @ root, 0.5)
        @ inverse_root
        * scaling
    )


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, RIDGE**2) ** exponent) @ vectors.T
