"""Which function computes a node on arrays whose last axis is the batch.

A rule gets the node and which of its inputs are batched, and returns a function, or None if
it does not cover the case. Whatever no rule covers runs point by point, in PyTensor's own code.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from pymc.logprob.utils import ParameterValueError
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.sparse.type import SparseTensorType
from pytensor.tensor.type import DenseTensorType

from occam_pymc.arrays import Array
from occam_pymc.errors import ModelError

type Kernel = Callable[..., Any]
type Flags = Sequence[bool]
type Maker = Callable[[Any, Apply, Flags], Kernel | None]

# NumPy's kinds of dtype.
FLOAT, REAL, ANY = "f", "biuf", "biufc"
# How PyTensor says that a graph has no value at a point.
NO_VALUE = (np.linalg.LinAlgError, IndexError, AssertionError, ParameterValueError)


@dataclass(frozen=True)
class Stream:
    """What a random generator is in a batch: one generator that draws for these `points`.

    Where a draw is impossible, it marks the point in `failed`, and zeros take its place.
    """

    rng: np.random.Generator
    points: Array
    failed: Array

    @classmethod
    def of(cls, rng: np.random.Generator, count: int) -> Stream:
        return cls(rng, np.arange(count), np.zeros(count, dtype=bool))


class UndefinedPointsError(Exception):
    """The graph has no value at the points of the batch marked in `points`."""

    def __init__(self, points: Array) -> None:
        self.points = points


class RaggedBatchError(Exception):
    """An array's shape differs between points, as in `x[:k]`. Equal `groups` share a shape."""

    def __init__(self, groups: Array) -> None:
        self.groups = groups


class Rule(NamedTuple):
    make: Maker
    kinds: str


RULES: dict[type[Op], Rule] = {}


def rule(*operations: type[Op], kinds: str) -> Callable[[Maker], Maker]:
    """Register a rule, for the `kinds` of dtype that `tests/batching` tries on it."""

    def register(make: Maker) -> Maker:
        RULES.update(dict.fromkeys(operations, Rule(make, kinds)))
        return make

    return register


def ruled_kernel(node: Apply, batched: Flags) -> Kernel | None:
    """A subclass shares its parent's rule only if it computes by its parent's code."""
    kind = type(node.op)
    base = next((parent for parent in kind.__mro__ if parent in RULES), None)
    if base is None or kind.perform is not base.perform:
        return None
    dtypes = [v.type.dtype for v in (*node.inputs, *node.outputs) if hasattr(v.type, "dtype")]
    is_covered = all(np.dtype(dtype).kind in RULES[base].kinds for dtype in dtypes)
    return RULES[base].make(node.op, node, batched) if is_covered else None


def core_of(op: Op) -> Op:
    """The operation itself, without any loop over leading axes or elements."""
    return getattr(op, "core_op", None) or getattr(op, "scalar_op", None) or op


def inner_graphs_of(op: Op) -> list[Any]:
    op = core_of(op)
    return [op.fgraph] if hasattr(op, "fgraph") else [*getattr(op, "inner_graphs", {}).values()]


def with_inner_operations(operations: Iterable[Op]) -> Iterator[Op]:
    """These operations, and those inside them, as in the step of a `scan`."""
    for op in operations:
        yield op
        for graph in inner_graphs_of(op):
            yield from with_inner_operations(node.op for node in graph.toposort())


def is_foreign(op: Op) -> bool:
    """Whether the operation itself runs the user's own code."""
    op = core_of(op)
    library = type(op).__module__.partition(".")[0]
    return isinstance(op, FromFunctionOp) or library not in {"pytensor", "pymc", "occam_pymc"}


def batch_size(values: Sequence[Any], batched: Flags) -> int:
    first = values[list(batched).index(True)]
    return len(first.points) if isinstance(first, Stream) else first.shape[-1]


def part_of(value: Any, points: slice | Array) -> Any:
    """Some points of a batched value."""
    if isinstance(value, Stream):
        return replace(value, points=value.points[points])
    return value[..., points]


def spread(values: Sequence[Any], batched: Flags, count: int) -> list[Array]:
    """Give the batch axis to the values that lack it."""
    return [
        value if flag else np.broadcast_to(np.asarray(value)[..., None], (*np.shape(value), count))
        for value, flag in zip(values, batched, strict=True)
    ]


pytensor_lock = threading.RLock()  # Its rewrites and operations may keep state between calls.


def plain(node: Apply) -> Kernel:
    """PyTensor's own code for one point."""
    is_tensor = [isinstance(variable.type, DenseTensorType) for variable in node.inputs]

    def perform(*values: Any) -> Any:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        arguments = [np.asarray(v) if t else v for v, t in zip(values, is_tensor, strict=True)]
        with pytensor_lock:
            node.op.perform(node, arguments, storage)
        return storage[0][0] if len(storage) == 1 else [cell[0] for cell in storage]

    return perform


def point_by_point(node: Apply, batched: Flags) -> Kernel:
    if any(isinstance(output.type, SparseTensorType) for output in node.outputs):
        raise ModelError(
            f"The entries of a sparse matrix depend on parameters (in {node.op}). Keep sparse "
            "matrices for fixed data, or make this one dense with .toarray()."
        )
    perform = plain(node)
    runs_user_code = any(map(is_foreign, with_inner_operations([node.op])))
    dtypes = [output.type.dtype if runs_user_code else None for output in node.outputs]
    keep: Kernel = np.array if len(dtypes) == 1 else deepcopy  # The result may be a reused buffer.
    forgiven = () if runs_user_code else NO_VALUE

    def loop(*values: Any) -> Any:
        count = batch_size(values, batched)
        # Copies: contiguous, and safe from a function that writes into its arguments.
        columns = [
            np.moveaxis(value, -1, 0).copy() if flag else [value] * count
            for value, flag in zip(values, batched, strict=True)
        ]
        results, undefined = [], np.zeros(count, dtype=bool)
        for k, point in enumerate(zip(*columns, strict=True)):
            try:
                results.append(keep(perform(*point)))
            except forgiven:
                undefined[k] = True
        if undefined.any():
            raise UndefinedPointsError(undefined)
        by_output = list(zip(*results, strict=True)) if len(dtypes) > 1 else [results]
        stacks = []
        for result, dtype in zip(by_output, dtypes, strict=True):
            shapes: dict[tuple[int, ...], int] = {}
            groups = [shapes.setdefault(np.shape(value), len(shapes)) for value in result]
            if len(shapes) > 1:
                raise RaggedBatchError(np.array(groups))
            stacks.append(np.moveaxis(np.array(result, dtype=dtype), 0, -1))
        return stacks if len(stacks) > 1 else stacks[0]

    return loop
