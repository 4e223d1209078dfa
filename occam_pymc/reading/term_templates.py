"""PyMC's log densities, derived once for all models that differ only in their data.

Deriving them takes longer than a small model's whole evidence. So they are derived for a copy
with placeholders for its arrays, and each later model of that structure fills in its own.
"""

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from occam_pymc.batching import is_foreign

CACHED_TEMPLATES = 64
LONGEST_SHAPE = 4
LIBRARIES = ("pymc", "pytensor", "occam_pymc")


class _Template(NamedTuple):
    roots: list[Variable]
    terms: list[Variable]


class _Unique(Exception):
    """The density may depend on something that no key can describe, such as the user's code."""


_cache: OrderedDict[Hashable, _Template] = OrderedDict()


def derive_terms(
    values: Mapping[Variable, Variable], transforms: Mapping[Variable, Any]
) -> list[Variable]:
    """The log density of each variable in `values`, at its value and under its transform."""
    try:
        key, data = _read(list(values), transforms)
        key = key, tuple(value.type for value in values.values())
        template = _cache.pop(key, None) or _derive_template(values, transforms, data)
    except Exception:  # Also a density that needs its constants. A real fault shows below.
        return _derive(values, transforms)
    _cache[key] = template
    if len(_cache) > CACHED_TEMPLATES:
        _cache.popitem(last=False)
    return _copy(template.terms, dict(zip(template.roots, [*values.values(), *data], strict=True)))


def _derive(
    values: Mapping[Variable, Variable], transforms: Mapping[Variable, Any]
) -> list[Variable]:
    return transformed_conditional_logp(
        list(values), rvs_to_values=dict(values), rvs_to_transforms=dict(transforms)
    )


def _derive_template(
    values: Mapping[Variable, Variable], transforms: Mapping[Variable, Any], data: list[Variable]
) -> _Template:
    blanks = {root: root.type() for root in data}
    copies = _copy(list(values), blanks)
    points = {copy: value.type() for copy, value in zip(copies, values.values(), strict=True)}
    terms = _derive(points, {copy: transforms[rv] for copy, rv in zip(copies, values, strict=True)})
    return _Template([*points.values(), *blanks.values()], terms)


def _copy(outputs: Sequence[Variable], roots: Mapping[Variable, Variable]) -> list[Variable]:
    copies = dict(roots)
    for node in toposort(outputs):
        rebuilt = [output.type.make_variable(output.name) for output in node.outputs]
        Apply(node.op, [copies.get(parent, parent) for parent in node.inputs], rebuilt)
        copies.update(zip(node.outputs, rebuilt, strict=True))
    return [copies.get(output, output) for output in outputs]


def _read(
    variables: list[Variable], transforms: Mapping[Variable, Any]
) -> tuple[Hashable, list[Variable]]:
    """A key that fixes the densities but for some roots of the graph, and those roots."""
    if not all(_is_stock(rv.owner.op) for rv in variables):
        raise _Unique
    position: dict[Variable, int] = {}
    data, key = list[Variable](), list[Hashable]()
    for node in toposort(variables):
        if is_foreign(node.op):
            raise _Unique
        for root in node.inputs:
            if root not in position:
                position[root] = len(position)
                if (literal := _literal(root)) is None:
                    data.append(root)
                key.append((root.type, literal))
        types = tuple(output.type for output in node.outputs)
        key.append((node.op, tuple(position[parent] for parent in node.inputs), types))
        position.update((output, len(position)) for output in node.outputs)
    key += [(position[rv], _described(transforms[rv])) for rv in variables]
    return tuple(key), data


def _is_stock(op: Any) -> bool:
    is_custom = isinstance(op, CustomDistRV | CustomSymbolicDistRV)
    return isinstance(op, RandomVariable | SymbolicRandomVariable) and not is_custom


def _literal(root: Variable) -> Hashable | None:
    """PyMC reads shapes and constants of one value, such as a bound of inf, while it derives."""
    if not isinstance(root, Constant):
        return None
    value = root.data
    if not isinstance(value, np.ndarray):
        if not isinstance(value, np.generic | slice | None):
            raise _Unique
        return repr(value)
    if value.ndim == 1 and value.dtype.kind in "iu" and value.size <= LONGEST_SHAPE:
        return value.tobytes()
    if np.all(value == value.flat[:1]):
        return value.shape, value.flat[:1].tobytes()
    return None


def _described(value: Any) -> Hashable:
    """A transform, by all that it holds."""
    if isinstance(value, int | float | str | None):
        return repr(value)
    if isinstance(value, list | tuple):
        return tuple(map(_described, value))
    is_function = isinstance(value, FunctionType)
    module = (value if is_function else type(value)).__module__
    if module.partition(".")[0] not in LIBRARIES or isinstance(value, Variable):
        raise _Unique
    if is_function:
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, _described([cells, value.__defaults__])
    kind: Any = type(value)
    return kind, _described(sorted(vars(value).items()))
