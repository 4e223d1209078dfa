"""NumPy for elementwise operations, where PyTensor would loop in Python or copy."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.scalar import basic as scalar
from pytensor.scalar import math as scalar_math
from pytensor.tensor.utils import import_func_from_string
from scipy import special

from occam_pymc.arrays import Array


def _switch(condition: Array, yes: Array, no: Array) -> Array:
    # Most switches in a density guard against what never happens in the batch.
    hits = np.count_nonzero(condition)
    if 0 < hits < condition.size:
        return np.where(condition, yes, no)
    return _fill(yes if hits else no, np.broadcast(condition, yes, no).shape)


def _fill(value: Array, shape: tuple[int, ...]) -> Array:
    return value if value.shape == shape else np.broadcast_to(value, shape)


def _softplus(x: Array) -> Array:
    if not np.max(x, initial=0) < 700:  # exp may overflow.
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    # The log of the rounded sum, plus what rounding took. It is as exact as log1p, and quicker.
    total = (small := np.exp(x)) + 1
    small -= total - 1
    small /= total
    small += np.log(total)
    return small


def _log1mexp(x: Array) -> Array:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _power(base: Array, exponent: Array) -> Array:
    # NumPy's pow takes a path fifty times slower for a negative base, as in x ** 3.
    if base.dtype.kind == "f" and exponent.size == 1 and exponent.item() in range(2, 9):
        return reduce(operator.mul, [base] * int(exponent.item()))
    return np.power(base, exponent)


def _folded(pair: Callable[[Any, Any], Any]) -> Callable[..., Array]:
    return lambda *operands: reduce(pair, operands)


FUNCTIONS: dict[type, Callable[..., Array]] = {
    scalar.Add: _folded(operator.add),
    scalar.Mul: _folded(operator.mul),
    scalar.Pow: _power,
    scalar.Switch: _switch,
    scalar.Second: lambda like, value: _fill(value, np.broadcast(like, value).shape),
    scalar.Identity: lambda x: x,
    scalar.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    scalar_math.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    scalar_math.Softplus: _softplus,
    scalar_math.Log1mexp: _log1mexp,
    scalar_math.TriGamma: lambda x: special.polygamma(1, x),
}
FOR_COMPLEX_TOO = {scalar.Add, scalar.Mul, scalar.Switch, scalar.Second, scalar.Identity}


def widest(dtype: str) -> str:
    """Arithmetic runs in double precision: PyTensor takes the log of a small integer in float32."""
    return {"f": "float64", "c": "complex128"}.get(np.dtype(dtype).kind, dtype)


def elementwise_function(node: Apply) -> Callable[..., Any]:
    """The function for an `Elemwise` node, on operands of the `operand_dtypes`."""
    op, dtype = node.op.scalar_op, node.outputs[0].type.dtype
    if isinstance(op, scalar.Cast):
        return lambda x: x.astype(dtype)
    spec = getattr(op, "nfunc_spec", None)
    is_complex = any(operand.type.dtype.startswith("complex") for operand in node.inputs)
    if type(op) in FUNCTIONS and (type(op) in FOR_COMPLEX_TOO or not is_complex):
        function = FUNCTIONS[type(op)]
    elif spec and spec[1] == len(node.inputs):
        function = import_func_from_string(spec[0])
    elif spec and spec[1] == 2:
        function = _folded(import_func_from_string(spec[0]))
    else:
        return np.vectorize(op.impl, otypes=[widest(out.type.dtype) for out in node.outputs])
    if dtype.startswith("float") or len(node.outputs) > 1:
        return function
    return lambda *operands: np.asarray(function(*operands), widest(dtype))


def operand_dtypes(node: Apply) -> list[str]:
    """Where the result is a float or a choice, the real operands are first made like it."""
    dtypes = [operand.type.dtype for operand in node.inputs]
    op, result = node.op.scalar_op, widest(node.outputs[0].type.dtype)
    if isinstance(op, scalar.Cast) or len(node.outputs) > 1:
        return dtypes
    if result != "float64" and not isinstance(op, scalar.Switch):
        return dtypes
    untouched = 1 if isinstance(op, scalar.Switch | scalar.Second) else 0
    return dtypes[:untouched] + [
        "complex128" if dtype.startswith("complex") else result for dtype in dtypes[untouched:]
    ]
