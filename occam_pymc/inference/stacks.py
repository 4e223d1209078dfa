"""Linear algebra for very many small matrices, whose two axes come first.

NumPy's own takes microseconds for each matrix, and raises if one of them is singular.
"""

import numpy as np

from occam_pymc.arrays import Array


def times(matrices: Array, vectors: Array) -> Array:
    if matrices.shape[-1] == 1 and len(vectors) > 2 and matrices.ndim == vectors.ndim + 1 > 3:
        # One matrix for a whole row of vectors is a case for BLAS.
        rows = np.empty(
            (len(matrices), *np.broadcast_shapes(matrices.shape[2:], vectors.shape[1:]))
        )
        return np.matmul(matrices[..., 0], vectors, rows, axes=[(0, 1), (0, -1), (0, -1)])
    return np.einsum("ij...,j...->i...", matrices, vectors)


def product(first: Array, second: Array) -> Array:
    return np.einsum("ij...,jk...->ik...", first, second)


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(0, 1)


def identity(like: Array) -> Array:
    return np.eye(len(like)).reshape(like.shape[:2] + (1,) * (like.ndim - 2))


def log_diagonal(matrices: Array) -> Array:
    """The log determinants of triangular matrices."""
    return np.log(np.einsum("ii...->i...", matrices)).sum(axis=0)


def cholesky(matrices: Array) -> Array:
    """Lower factors, which are NaN where there is none."""
    lower = np.zeros(matrices.shape)
    for j in range(len(lower)):
        column = matrices[j:, j] - times(lower[j:, :j], lower[j, :j])
        lower[j:, j] = column / np.sqrt(column[0])
    return lower


def inverse_of_lower(lower: Array) -> Array:
    inverse = np.zeros(lower.shape)
    for i in range(len(lower)):
        inverse[i, i] = 1 / lower[i, i]
        inverse[i, :i] = -times(transposed(inverse[:i, :i]), lower[i, :i]) * inverse[i, i]
    return inverse


def merged(matrices: Array) -> Array:
    """With a third axis of length 1 if nothing changes along it, which saves most later work."""
    first = matrices[:, :, :1]
    is_other = np.abs(matrices - first) > 1e-12 * np.abs(first).max(axis=(0, 1))
    return matrices if is_other.any() else first
