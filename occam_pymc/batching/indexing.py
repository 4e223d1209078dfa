"""Rules for reading and writing parts of batched arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor.subtensor as subtensor
from pytensor.graph.basic import Apply
from pytensor.tensor.extra_ops import Repeat, SearchsortedOp

from occam_pymc.arrays import Array
from occam_pymc.batching.elementwise import widest
from occam_pymc.batching.rules import (
    ANY,
    REAL,
    Flags,
    Kernel,
    UndefinedPointsError,
    batch_size,
    rule,
    spread,
)


@rule(subtensor.Subtensor, subtensor.AdvancedSubtensor, kinds=ANY)
def _read(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if not any(batched[1:]):
        return lambda x, *at: x[(*subtensor.unflatten_index_variables(at, op.idx_list), ...)]
    if (axes := _indexed_axes(op, node.inputs[1:], batched[1:])) is None:
        return None

    def gather(*values: Any) -> Array:
        count = batch_size(values, batched)
        (x,) = spread(values[:1], batched[:1], count)
        index, batch_axis = _per_point_index(op, x, values[1:], batched[1:], axes)
        return np.moveaxis(np.moveaxis(x, -1, axes.stop)[index], batch_axis, -1)

    return gather


@rule(subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor, kinds=ANY)
def _write(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    axes = _indexed_axes(op, node.inputs[2:], batched[2:]) if any(batched[2:]) else None
    if not any(batched) or (any(batched[2:]) and axes is None):
        return None
    dtype = widest(node.outputs[0].type.dtype)
    may_repeat = isinstance(op, subtensor.AdvancedIncSubtensor) and not op.ignore_duplicates

    def scatter(*values: Any) -> Array:
        x, new = spread(values[:2], batched[:2], batch_size(values, batched))
        result = view = x.astype(dtype, order="C")
        if axes is None:
            index = subtensor.unflatten_index_variables(values[2:], op.idx_list)
        else:
            index, batch_axis = _per_point_index(op, x, values[2:], batched[2:], axes)
            view = np.moveaxis(result, -1, axes.stop)
            new = np.moveaxis(np.array(new, ndmin=view[index].ndim), -1, batch_axis)
        if op.set_instead_of_inc:
            view[index] = new
        elif may_repeat:
            np.add.at(view, index, new)
        else:
            view[index] += new
        return result

    return scatter


@rule(SearchsortedOp, kinds=REAL)
def _search(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    if list(batched) != [False, True]:
        return None
    return lambda table, values: np.searchsorted(table, values, op.side)


@rule(Repeat, kinds=ANY)
def _repeat(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    return None if batched[1] else lambda x, counts: np.repeat(x, counts, op.axis)


def _indexed_axes(op: Any, indices: Sequence[Any], batched: Flags) -> range | None:
    """The axes that get integer indices, if they are adjacent and hold all the batched ones."""
    axes = [axis for axis, entry in enumerate(op.idx_list) if isinstance(entry, int)]
    used = {op.idx_list[axis] for axis in axes}
    if (
        any(flag and k not in used for k, flag in enumerate(batched))
        or any(index.type.dtype == "bool" for index in indices)
        or axes != list(range(axes[0], axes[-1] + 1))
    ):
        return None
    return range(axes[0], axes[-1] + 1)


def _per_point_index(
    op: Any, x: Array, values: Sequence[Any], batched: Flags, axes: range
) -> tuple[tuple[Any, ...], int]:
    """An index into `x` with its batch moved behind `axes`, and where the batch lands."""
    index = list(subtensor.unflatten_index_variables(values, op.idx_list))
    for axis in axes:
        if not batched[op.idx_list[axis]]:
            index[axis] = np.asarray(index[axis])[..., None]
            continue
        outside = (index[axis] < -x.shape[axis]) | (index[axis] >= x.shape[axis])
        if outside.any():
            raise UndefinedPointsError(outside.reshape(-1, x.shape[-1]).any(axis=0))
    batch_axis = axes.start + max(index[axis].ndim for axis in axes) - 1
    index.insert(axes.stop, np.arange(x.shape[-1]))
    return tuple(index), batch_axis
