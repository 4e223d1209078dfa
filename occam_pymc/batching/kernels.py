"""How each PyTensor operation acts on arrays whose last axis is the batch.

A rule gets the node and which of its inputs are batched, and returns a function, or None if
it does not cover the case. Whatever no rule covers runs point by point.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np
from pytensor.compile.ops import DeepCopyOp, FromFunctionOp, TypeCastingOp
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar.basic import ScalarOp
from pytensor.sparse.type import SparseTensorType
from pytensor.tensor import basic
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Argmax
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.type import DenseTensorType

from occam_pymc.arrays import Array
from occam_pymc.batching.elementwise import elementwise_function
from occam_pymc.errors import ModelError

type Kernel = Callable[..., Any]
type Flags = Sequence[bool]


@dataclass(frozen=True)
class Stream:
    """What a random generator is in a batch: one generator that draws for `count` points."""

    rng: np.random.Generator
    count: int


class UndefinedPointsError(Exception):
    """The graph has no value at the points of the batch marked in `points`."""

    def __init__(self, points: Array) -> None:
        self.points = points


class RaggedBatchError(Exception):
    """An array's shape differs between points, as in `x[:k]`, so they cannot share a batch."""


def core_of(op: Op) -> Op:
    """The operation itself, without any loop over leading axes or elements."""
    return getattr(op, "core_op", None) or getattr(op, "scalar_op", None) or op


def is_foreign(op: Op) -> bool:
    """Whether the operation runs the user's own code."""
    op = core_of(op)
    library = type(op).__module__.partition(".")[0]
    return isinstance(op, FromFunctionOp) or library not in {"pytensor", "pymc", "occam_pymc"}


def kernel_for(node: Apply, batched: Flags) -> tuple[Kernel, bool]:
    """The kernel, and whether the shape of its result may depend on the point."""
    if kernel := rule(node.op, node, batched):
        return kernel, hasattr(core_of(node.op), "fgraph")
    return (point_by_point(node, batched), True) if any(batched) else (_plain(node), False)


def batch_size(values: Sequence[Any], batched: Flags) -> int:
    first = values[list(batched).index(True)]
    return first.count if isinstance(first, Stream) else first.shape[-1]


def spread(values: Sequence[Any], batched: Flags, count: int) -> list[Array]:
    """Give the batch axis to the values that lack it."""
    return [
        value if flag else np.broadcast_to(np.asarray(value)[..., None], (*np.shape(value), count))
        for value, flag in zip(values, batched, strict=True)
    ]


def _plain(node: Apply) -> Kernel:
    is_tensor = [isinstance(variable.type, DenseTensorType) for variable in node.inputs]

    def perform(*values: Any) -> Any:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        arguments = [np.asarray(v) if t else v for v, t in zip(values, is_tensor, strict=True)]
        node.op.perform(node, arguments, storage)
        return storage[0][0] if len(storage) == 1 else [cell[0] for cell in storage]

    return perform


def point_by_point(node: Apply, batched: Flags) -> Kernel:
    if any(isinstance(output.type, SparseTensorType) for output in node.outputs):
        raise ModelError(
            f"The entries of a sparse matrix depend on parameters (in {node.op}). Keep sparse "
            "matrices for fixed data, or make this one dense with .toarray()."
        )
    perform = _plain(node)
    dtypes = [output.type.dtype for output in node.outputs]
    keep: Kernel = np.array if len(dtypes) == 1 else deepcopy  # The result may be a reused buffer.
    forgiven = () if is_foreign(node.op) else (np.linalg.LinAlgError,)

    def loop(*values: Any) -> Any:
        count = batch_size(values, batched)
        # Copies: contiguous, and safe from a function that writes into its arguments.
        columns = [
            np.moveaxis(value, -1, 0).copy() if flag else [value] * count
            for value, flag in zip(values, batched, strict=True)
        ]
        results, singular = [], np.zeros(count, dtype=bool)
        for k, point in enumerate(zip(*columns, strict=True)):
            try:
                results.append(keep(perform(*point)))
            except forgiven:
                singular[k] = True
        if singular.any():
            raise UndefinedPointsError(singular)
        by_output = list(zip(*results, strict=True)) if len(dtypes) > 1 else [results]
        if any(len(set(map(np.shape, result))) > 1 for result in by_output):
            raise RaggedBatchError
        stacks = [
            np.moveaxis(np.array(result, dtype=dtype), 0, -1)
            for result, dtype in zip(by_output, dtypes, strict=True)
        ]
        return stacks if len(stacks) > 1 else stacks[0]

    return loop


@singledispatch
def rule(op: Op, node: Apply, batched: Flags) -> Kernel | None:
    return None


@rule.register(Elemwise)
def _elemwise(op: Any, node: Apply, batched: Flags) -> Kernel:
    return elementwise_function(node)


@rule.register(ScalarOp)
def _scalar(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    tensors = [basic.tensor_from_scalar(operand) for operand in node.inputs]
    return elementwise_function(Elemwise(op).make_node(*tensors)) if any(batched) else None


@rule.register(basic.ScalarFromTensor)
@rule.register(basic.TensorFromScalar)
@rule.register(TypeCastingOp)
@rule.register(DeepCopyOp)
@rule.register(SpecifyShape)
def _unchanged(op: Any, node: Apply, batched: Flags) -> Kernel:
    return lambda x, *_: x


@rule.register(Shape)
def _shape(op: Any, node: Apply, batched: Flags) -> Kernel:
    ndim = node.inputs[0].type.ndim
    return lambda x: np.array(x.shape[:ndim], dtype="int64")


@rule.register(Shape_i)
def _length(op: Any, node: Apply, batched: Flags) -> Kernel:
    return lambda x: np.int64(x.shape[op.i])


@rule.register(DimShuffle)
def _dimshuffle(op: Any, node: Apply, batched: Flags) -> Kernel:
    order = (*op.shuffle, *op.drop, *([op.input_ndim] if batched[0] else []))
    index = (*(None if axis == "x" else slice(None) for axis in op.new_order), *[0] * len(op.drop))
    return lambda x: np.asarray(x).transpose(order)[(*index, ...)]


@rule.register(CAReduce)
def _reduce(op: Any, node: Apply, batched: Flags) -> Kernel:
    axes = tuple(range(node.inputs[0].type.ndim)) if op.axis is None else op.axis
    dtype = node.outputs[0].type.dtype
    dtype = "float64" if dtype.startswith("float") else dtype
    extreme = {np.maximum: -np.inf, np.minimum: np.inf}.get(op.ufunc)
    start = {"initial": extreme} if extreme and dtype == "float64" else {}
    return lambda x: np.asarray(op.ufunc.reduce(x, axis=axes, dtype=dtype, **start))


@rule.register(CumOp)
def _accumulate(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    combine = np.add if op.mode == "add" else np.multiply

    def accumulate(x: Array) -> Array:
        # Row by row: NumPy's own accumulation walks across the batch, several times slower.
        result = x.astype(node.outputs[0].type.dtype if x.dtype.kind != "f" else "float64")
        rows = np.moveaxis(result, op.axis, 0)
        if len(rows) > x.shape[-1]:
            return combine.accumulate(result, axis=op.axis)
        for k in range(1, len(rows)):
            combine(rows[k - 1], rows[k], out=rows[k])
        return result

    return accumulate if batched[0] else None


@rule.register(SortOp)
@rule.register(ArgSortOp)
@rule.register(basic.ExtractDiag)
@rule.register(basic.Split)
@rule.register(Argmax)
def _axis_by_number(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if not batched[0] or any(batched[1:]) or getattr(op, "axis", 0) is None:
        return None
    perform = _plain(node)
    if isinstance(op, basic.ExtractDiag):
        return lambda x: perform(x).swapaxes(-1, -2)
    return perform if np.min(getattr(op, "axis", 0)) >= 0 else None


@rule.register(basic.Join)
@rule.register(basic.MakeVector)
def _join(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    join = np.concatenate if isinstance(op, basic.Join) else np.stack
    axis = getattr(op, "axis", 0) % node.outputs[0].type.ndim

    def joined(*parts: Any) -> Array:
        return join(spread(parts, batched, batch_size(parts, batched)), axis=axis)

    return joined if any(batched) else None


@rule.register(basic.Alloc)
def _alloc(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if any(batched[1:]):
        return None
    return lambda x, *size: np.broadcast_to(x, (*map(int, size), *x.shape[-1:] * batched[0]))


@rule.register(basic.AllocEmpty)
def _alloc_empty(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    return None if any(batched) else lambda *size: np.zeros([int(n) for n in size], op.dtype)


@rule.register(Reshape)
def _reshape(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if list(batched) != [True, False]:
        return None
    return lambda x, size: x.reshape(*size, x.shape[-1])


@rule.register(CheckAndRaise)
def _check(op: Any, node: Apply, batched: Flags) -> Kernel:
    def check(value: Any, *conditions: Any) -> Any:
        for holds, flag in zip(conditions, batched[1:], strict=True):
            if not np.all(holds):
                raise UndefinedPointsError(holds == 0) if flag else op.exc_type(op.msg)
        if batched[0] or not any(batched):
            return value
        return spread([value], [False], batch_size(conditions, batched[1:]))[0]

    return check


@rule.register(IfElse)
def _if_else(op: Any, node: Apply, batched: Flags) -> Kernel:
    def choose(condition: Any, *branches: Any) -> Any:
        if any(batched):
            branches = (
                *spread(branches, batched[1:], batch_size((condition, *branches), batched)),
            )
        pairs = zip(branches[: op.n_outs], branches[op.n_outs :], strict=True)
        chosen = [
            np.where(condition, yes, no) if batched[0] else (yes if condition else no)
            for yes, no in pairs
        ]
        return chosen if op.n_outs > 1 else chosen[0]

    return choose
