"""Rules for arithmetic, reductions and the rearranging of batched arrays."""

from typing import Any

import numpy as np
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.graph.basic import Apply
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import basic as scalar
from pytensor.tensor import basic
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Argmax, Max, Min
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp

from occam_pymc.arrays import Array
from occam_pymc.batching.elementwise import elementwise_function, widest
from occam_pymc.batching.rules import (
    ANY,
    REAL,
    Flags,
    Kernel,
    UndefinedPointsError,
    batch_size,
    plain,
    rule,
    spread,
)

REDUCTIONS = (scalar.Add, scalar.Mul, scalar.Maximum, scalar.Minimum, scalar.AND, scalar.OR)


@rule(Elemwise, kinds=ANY)
def _elemwise(op: Any, node: Apply, batched: Flags) -> Kernel:
    return elementwise_function(node)


@rule(scalar.ScalarOp, kinds=REAL)
def _scalar(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    tensors = [basic.tensor_from_scalar(operand) for operand in node.inputs]
    return elementwise_function(Elemwise(op).make_node(*tensors)) if any(batched) else None


@rule(
    basic.ScalarFromTensor,
    basic.TensorFromScalar,
    TypeCastingOp,
    DeepCopyOp,
    SpecifyShape,
    kinds=ANY,
)
def _unchanged(op: Any, node: Apply, batched: Flags) -> Kernel:
    return lambda x, *_: x


@rule(Shape, kinds=ANY)
def _shape(op: Any, node: Apply, batched: Flags) -> Kernel:
    ndim = node.inputs[0].type.ndim
    return lambda x: np.array(x.shape[:ndim], dtype="int64")


@rule(Shape_i, kinds=ANY)
def _length(op: Any, node: Apply, batched: Flags) -> Kernel:
    return lambda x: np.int64(x.shape[op.i])


@rule(DimShuffle, kinds=ANY)
def _dimshuffle(op: Any, node: Apply, batched: Flags) -> Kernel:
    order = (*op.shuffle, *op.drop, *([op.input_ndim] if batched[0] else []))
    index = (*(None if axis == "x" else slice(None) for axis in op.new_order), *[0] * len(op.drop))
    return lambda x: np.asarray(x).transpose(order)[(*index, ...)]


@rule(CAReduce, Max, Min, kinds=ANY)
def _reduce(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if type(op.scalar_op) not in REDUCTIONS:
        return None
    axes = tuple(range(node.inputs[0].type.ndim)) if op.axis is None else op.axis
    dtype = widest(node.outputs[0].type.dtype)
    running = widest(op.acc_dtype or dtype)
    extreme = {np.maximum: -np.inf, np.minimum: np.inf}.get(op.ufunc)
    start = {"initial": extreme} if extreme and dtype == "float64" else {}
    if getattr(op, "initial", False):
        start = {"initial": op.initial_value(node.outputs[0].type.dtype)}
    return lambda x: np.asarray(op.ufunc.reduce(x, axis=axes, dtype=running, **start), dtype)


@rule(CumOp, kinds=ANY)
def _accumulate(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    combine = np.add if op.mode == "add" else np.multiply
    dtype = widest(node.outputs[0].type.dtype)

    def accumulate(x: Array) -> Array:
        # Row by row: NumPy's own accumulation walks across the batch, several times slower.
        result = x.astype(dtype)
        rows = np.moveaxis(result, op.axis, 0)
        if len(rows) > x.shape[-1]:
            return combine.accumulate(result, axis=op.axis)
        for k in range(1, len(rows)):
            combine(rows[k - 1], rows[k], out=rows[k])
        return result

    if not batched[0]:
        return None
    # PyTensor counts booleans and small integers in 64 bits, whatever type it declares.
    return accumulate if dtype in ("float64", "complex128") else plain(node)


@rule(SortOp, ArgSortOp, basic.ExtractDiag, basic.Split, Argmax, kinds=REAL)
def _axis_by_number(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if not batched[0] or any(batched[1:]) or getattr(op, "axis", 0) is None:
        return None
    perform = plain(node)
    if isinstance(op, basic.ExtractDiag):
        return lambda x: perform(x).swapaxes(-1, -2)
    return perform if np.min(getattr(op, "axis", 0)) >= 0 else None


@rule(basic.Join, basic.MakeVector, kinds=ANY)
def _join(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    join = np.concatenate if isinstance(op, basic.Join) else np.stack
    axis = getattr(op, "axis", 0) % node.outputs[0].type.ndim

    def joined(*parts: Any) -> Array:
        return join(spread(parts, batched, batch_size(parts, batched)), axis=axis)

    return joined if any(batched) else None


@rule(basic.Alloc, kinds=ANY)
def _alloc(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if any(batched[1:]):
        return None
    return lambda x, *size: np.broadcast_to(x, (*map(int, size), *x.shape[-1:] * batched[0]))


@rule(basic.AllocEmpty, kinds=ANY)
def _alloc_empty(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    return None if any(batched) else lambda *size: np.zeros([int(n) for n in size], op.dtype)


@rule(Reshape, kinds=ANY)
def _reshape(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if list(batched) != [True, False]:
        return None
    return lambda x, size: x.reshape(*size, x.shape[-1])


@rule(CheckAndRaise, kinds=ANY)
def _check(op: Any, node: Apply, batched: Flags) -> Kernel:
    def check(value: Any, *conditions: Any) -> Any:
        for holds, flag in zip(conditions, batched[1:], strict=True):
            if not np.all(holds):
                raise UndefinedPointsError(holds == 0) if flag else op.exc_type(op.msg)
        if batched[0] or not any(batched):
            return value
        return spread([value], [False], batch_size(conditions, batched[1:]))[0]

    return check
