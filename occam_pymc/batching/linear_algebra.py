"""Rules for products, factorisations and solves on batched arrays."""

import operator
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.sparse import math as sparse
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.linalg.solvers.general import Solve
from pytensor.tensor.linalg.solvers.psd import CholeskySolve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.linalg.summary import Det, SLogDet
from pytensor.tensor.math import Dot
from pytensor.tensor.type import DenseTensorType

from occam_pymc.arrays import Array
from occam_pymc.batching.rules import (
    ANY,
    FLOAT,
    Flags,
    Kernel,
    UndefinedPointsError,
    is_foreign,
    rule,
)

AS_IN_NUMPY: dict[type, Kernel] = {
    Det: np.linalg.det,
    MatrixInverse: np.linalg.inv,
    SLogDet: np.linalg.slogdet,
}


@rule(Dot, sparse.Dot, sparse.StructuredDot, kinds=ANY)
def _dot(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if list(batched) == [False, True]:
        return _times_batch
    if list(batched) == [True, False]:
        if isinstance(node.inputs[1].type, DenseTensorType):
            return lambda a, b: b.T @ a
        return lambda a, b: np.moveaxis(_times_batch(b.T, np.moveaxis(a, -2, 0)), 0, -2)
    if all(batched):
        return _stacked(np.matmul, batched)
    return operator.matmul if isinstance(op, Dot) else None


def _times_batch(fixed: Any, batch: Array) -> Array:
    """The fixed matrix may be sparse."""
    columns = batch.reshape(len(batch), prod(batch.shape[1:]))
    return (fixed @ columns).reshape(*fixed.shape[:-1], *batch.shape[1:])


@rule(Cholesky, CholeskySolve, Det, MatrixInverse, SLogDet, Solve, SolveTriangular, kinds=FLOAT)
def matrix_operation(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    function = _on_stacks(op) if any(batched) else None
    return function and _stacked(function, batched)


def _on_stacks(op: Op) -> Kernel | None:
    """The operation as a function that broadcasts over leading axes."""
    if is_foreign(op):
        return None
    if isinstance(op, Dot):
        return np.matmul
    if isinstance(op, Cholesky):
        return _cholesky if op.lower else lambda x: _cholesky(x.mT).mT
    if isinstance(op, Solve | SolveTriangular | CholeskySolve):
        if getattr(op, "assume_a", "gen") not in ("gen", "sym"):
            return None
        if op.b_ndim == 1:
            return lambda a, b: _solve(op, a, b[..., None])[..., 0]
        return lambda a, b: _solve(op, a, b)
    return AS_IN_NUMPY.get(type(op))


def _stacked(function: Kernel, batched: Flags) -> Kernel:
    def apply(*values: Array) -> Any:
        stacks = [
            np.moveaxis(value, -1, 0) if flag else value[None]
            for value, flag in zip(values, batched, strict=True)
        ]
        try:
            result = function(*stacks)
        except np.linalg.LinAlgError:
            raise UndefinedPointsError(_singular(function, stacks)) from None
        if isinstance(result, tuple):
            return [np.moveaxis(part, 0, -1) for part in result]
        return np.moveaxis(result, 0, -1)

    return apply


def _singular(function: Kernel, stacks: list[Array]) -> Array:
    failed = np.zeros(max(map(len, stacks)), dtype=bool)
    for point in range(len(failed)):
        try:
            function(*(stack[point % len(stack)] for stack in stacks))
        except np.linalg.LinAlgError:
            failed[point] = True
    return failed


def _cholesky(matrices: Array) -> Array:
    """Lower factors, with NaN for each matrix that has none, as PyMC's densities expect."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1 or matrices.ndim == 2:
            return np.full_like(matrices, np.nan)
        return np.concatenate([_cholesky(half) for half in np.array_split(matrices, 2)])


def _solve(op: Any, a: Array, b: Array) -> Array:
    if isinstance(op, SolveTriangular):
        return _substitute(a, b, op.lower, op.unit_diagonal)
    if isinstance(op, Solve) and op.assume_a == "gen":
        return np.linalg.solve(a, b)
    lower = a if op.lower else a.mT  # Only one triangle is read.
    if isinstance(op, Solve):
        return np.linalg.solve(np.tril(lower) + np.tril(lower, -1).mT, b)
    return _substitute(lower.mT, _substitute(lower, b, lower=True), lower=False)


def _substitute(a: Array, b: Array, lower: bool, unit_diagonal: bool = False) -> Array:
    """Solve triangular systems row by row; SciPy would loop over the batch instead."""
    size = a.shape[-1]
    x = np.empty((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))
    for row in range(size) if lower else reversed(range(size)):
        known = slice(row) if lower else slice(row + 1, size)
        rest = b[..., row, :] - np.einsum("...k,...kj->...j", a[..., row, known], x[..., known, :])
        x[..., row, :] = rest if unit_diagonal else rest / a[..., row, row, None]
    return x
