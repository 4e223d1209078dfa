"""Separate the structure of a graph from its data, so that equal structures compile once."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.type import DenseTensorType

from occam_pymc.batching.rules import core_of, is_foreign, with_inner_operations

# Rewrites recognise these: log(1 - sigmoid(x)) is made stable only if the 1 stays a constant.
LITERALS = frozenset({0, 1, -1, 2, -2, 0.5, -0.5, np.inf, -np.inf})
# Shape vectors need a static length. Longer axes may differ between models.
LONGEST_STATIC_AXIS = 8


@dataclass(frozen=True)
class Structure:
    """A graph whose `key` fixes all that it computes, given its inputs and its `data`."""

    inputs: Sequence[Variable]
    outputs: Sequence[Variable]
    data: Sequence[Variable]
    nodes: Sequence[Apply]
    key: Hashable

    def generic_graph(self) -> tuple[list[Variable], list[Variable]]:
        """A copy with the data as further inputs, holding nothing that `key` leaves out."""
        roots = [*self.inputs, *self.data]
        copies = {root: _loose(root.type)() for root in roots}

        def copy(variable: Variable) -> Variable:
            return copies[variable] if variable in copies else variable.clone()

        for node in self.nodes:
            outputs = [_loose(output.type)() for output in node.outputs]
            Apply(node.op, [copy(variable) for variable in node.inputs], outputs)
            copies.update(zip(node.outputs, outputs, strict=True))
        return [copies[root] for root in roots], [copy(output) for output in self.outputs]


def read_structure(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Structure:
    nodes = list(toposort(outputs, blockers=inputs))
    position = {variable: index for index, variable in enumerate(inputs)}
    data: list[Variable] = []
    # Whether -k - 0.3 wraps around depends on rewrites, which must see the constant as PyMC's do.
    may_wrap = any(getattr(v.type, "dtype", "")[:4] == "uint" for n in nodes for v in n.outputs)

    def identify(variables: Sequence[Variable]) -> Iterator[Hashable]:
        for variable in variables:
            if variable in position:
                yield position[variable]
            elif (literal := _literal(variable, may_wrap)) is not None:
                yield literal
            else:
                position[variable] = len(position)
                data.append(variable)
                yield "data", _type_key(variable.type)

    key: list[Hashable] = [tuple(_type_key(variable.type) for variable in inputs)]
    for node in nodes:
        # Users' operations may hold state that their equality ignores.
        identity = tuple(
            id(core_of(op)) for op in with_inner_operations([node.op]) if is_foreign(op)
        )
        types = tuple(_type_key(output.type) for output in node.outputs)
        key.append((node.op, identity, tuple(identify(node.inputs)), types))
        position.update((output, len(position)) for output in node.outputs)
    key.append(tuple(identify(outputs)))
    return Structure(inputs, outputs, data, nodes, tuple(key))


def _literal(variable: Variable, any_number: bool) -> Hashable | None:
    if not isinstance(variable, Constant):
        return None
    value = variable.data
    if value is None or isinstance(value, np.generic):  # No size, or a bound of a slice.
        return variable.type, repr(value)
    if (
        isinstance(value, np.ndarray)
        and value.size == 1
        and (any_number or value.item() in LITERALS)
    ):
        return variable.type, value.item()
    return None


def _loose_shape(shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
    return tuple(None if (n or 0) > LONGEST_STATIC_AXIS else n for n in shape)


def _type_key(kind: Any) -> Hashable:
    return (kind.dtype, _loose_shape(kind.shape)) if isinstance(kind, DenseTensorType) else kind


def _loose(kind: Any) -> Any:
    return kind.clone(shape=_loose_shape(kind.shape)) if isinstance(kind, DenseTensorType) else kind
