"""The rule for an operation that is looped over leading axes: the loop joins the batch."""

from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.shape import Shape, Shape_i

from occam_pymc.arrays import Array
from occam_pymc.batching.linear_algebra import matrix_operation
from occam_pymc.batching.rules import (
    ANY,
    Flags,
    Kernel,
    RaggedBatchError,
    UndefinedPointsError,
    batch_size,
    point_by_point,
    rule,
    ruled_kernel,
    spread,
)

MAX_FOLDED_ELEMENTS = 2**25


@rule(Blockwise, kinds=ANY)
def _blockwise(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if not any(batched) or isinstance(op.core_op, Shape | Shape_i):
        return None
    is_float = all(operand.type.dtype.startswith("float") for operand in node.inputs)
    stacked = matrix_operation(op.core_op, node, batched) if is_float else None
    return stacked or _folded(op, node, batched)


def _folded(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    ndim, types = op.batch_ndim(node), [operand.type for operand in node.inputs]
    varies = [
        flag or not all(t.broadcastable[:ndim]) for flag, t in zip(batched, types, strict=True)
    ]
    core = op.core_op.make_node(*[pt.tensor(dtype=t.dtype, shape=t.shape[ndim:]) for t in types])
    if (kernel := ruled_kernel(core, varies)) is None:
        return None
    slowly = point_by_point(node, batched)

    def looped(*values: Any) -> Any:
        count = batch_size(values, batched)
        full = spread(values, batched, count)
        loop = np.broadcast_shapes(*(value.shape[:ndim] for value in full))
        pairs = list(zip(full, varies, strict=True))
        size = prod(loop) * sum(prod(v.shape[ndim:]) for v, flag in pairs if flag)
        if not 0 < size <= MAX_FOLDED_ELEMENTS:
            return slowly(*values)
        operands = [_fold(v, loop) if flag else v[(0,) * ndim][..., 0] for v, flag in pairs]
        try:
            results = kernel(*operands)
        except RaggedBatchError:
            return slowly(*values)
        except UndefinedPointsError as error:
            raise UndefinedPointsError(error.points.reshape(-1, count).any(axis=0)) from None
        if len(node.outputs) == 1:
            return _unfold(results, loop)
        return [_unfold(result, loop) for result in results]

    return looped


def _fold(value: Array, loop: tuple[int, ...]) -> Array:
    """From `(*loop, *core, batch)` to `(*core, loop and batch)`."""
    *core, count = value.shape[len(loop) :]
    rows = np.broadcast_to(value, (*loop, *core, count)).reshape(prod(loop), *core, count)
    return np.moveaxis(rows, 0, -2).reshape(*core, prod(loop) * count)


def _unfold(value: Array, loop: tuple[int, ...]) -> Array:
    *core, count = *value.shape[:-1], value.shape[-1] // prod(loop)
    return np.moveaxis(value.reshape(*core, prod(loop), count), -2, 0).reshape(*loop, *core, count)
