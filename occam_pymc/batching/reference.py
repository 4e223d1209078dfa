"""PyTensor's own evaluation, one point at a time: to check a batch by, and to fall back on."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import SequentialGraphRewriter

from occam_pymc.arrays import Array
from occam_pymc.batching.rewrites import PYTHON
from occam_pymc.batching.rules import NO_VALUE

# The outputs at one point, or None where there are none.
type OnePoint = Callable[[Sequence[Any]], list[Array] | None]

# Of an output's summed differences. PyTensor computes some constants in float32, and whole
# arrays too if they come from float32 or from small integers. We never do.
ABSOLUTE_TOLERANCE, IN_DOUBLE_PRECISION, IN_SINGLE_PRECISION = 3e-4, 2e-7, 1e-4
JITTER = 1e-10
LOG_UNDERFLOW = -700


def interpreted(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> OnePoint:
    """For a graph that PyTensor has rewritten. Ready in milliseconds, and slow to run."""
    with pytensor.config.change_flags(cxx=""):  # Inner graphs would be compiled to C.
        return _one_point(inputs, outputs, Mode(PYTHON, SequentialGraphRewriter()))


def compiled(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> OnePoint:
    """As `pm.sample` compiles it, which takes seconds."""
    mode = get_mode("NUMBA").including("local_check_parameter_to_ninf_switch")
    # Numba warns of each black box. With fast math, a seed would not repeat from its cache.
    with (
        pytensor.config.change_flags(numba__fastmath=False),
        warnings.catch_warnings(action="ignore"),
    ):
        return _one_point(inputs, outputs, mode)


def _one_point(inputs: Sequence[Variable], outputs: Sequence[Variable], mode: Mode) -> OnePoint:
    function = pytensor.function(
        list(inputs),
        list(outputs),
        mode=mode,
        on_unused_input="ignore",
        accept_inplace=True,
        trust_input=True,
    )

    def evaluate(values: Sequence[Any]) -> list[Array] | None:
        try:
            return function(*values)
        except (*NO_VALUE, ZeroDivisionError):
            return None

    return evaluate


def relative_tolerance(graph: FunctionGraph) -> float:
    is_single = any(
        getattr(v.type, "dtype", "") == "float32" and not all(getattr(v, "broadcastable", ()))
        for node in graph.apply_nodes
        for v in node.outputs
    ) or any(getattr(v.type, "dtype", "") == "float32" for v in graph.outputs)
    return IN_SINGLE_PRECISION if is_single else IN_DOUBLE_PRECISION


def agrees(
    ours: Sequence[Array],
    reference: OnePoint,
    point: Sequence[Array],
    data: Sequence[Any],
    tolerance: float,
) -> bool:
    """Whether our outputs at `point` are the reference's, as far as rounding allows."""
    if (theirs := reference([*point, *data])) is None:
        return any(not np.isfinite(output).all() for output in ours)
    excess = np.array([_excess(a, b, tolerance) for a, b in zip(ours, theirs, strict=True)])
    if np.all(excess <= 0):
        return True
    # Where the graph is ill-conditioned, the reference differs as much from itself.
    rng = np.random.default_rng(0)
    for _ in range(3):
        moved = [
            np.asarray(x * rng.normal(1, max(JITTER, 4 * np.finfo(x.dtype).eps), x.shape), x.dtype)
            if x.dtype.kind == "f"
            else x
            for x in point
        ]
        if (others := reference([*moved, *data])) is None:
            return True
        noise = np.array([_distance(a, b) for a, b in zip(others, theirs, strict=True)])
        excess[excess <= 10 * noise] = 0
    return bool(np.all(excess <= 0))


def _excess(ours: Array, theirs: Array, tolerance: float) -> float:
    if (distance := _distance(ours, theirs)) <= ABSOLUTE_TOLERANCE:
        return 0.0
    size = np.abs(theirs[np.isfinite(theirs)]).sum()
    return distance - ABSOLUTE_TOLERANCE - tolerance * float(size)


def _distance(first: Array, second: Array) -> float:
    """NaN, -inf and the log of a number that may round to 0 all stand for no density."""
    if first.shape != second.shape:
        return 0.0 if np.isnan(first).all() and not np.isfinite(second).any() else np.inf
    gaps = np.abs(first - 1.0 * second)
    if np.isfinite(total := gaps.sum()):
        return float(total)
    are_void = ~(first.real > LOG_UNDERFLOW) & ~(second.real > LOG_UNDERFLOW)
    is_excused = ~np.isfinite(gaps) & (are_void | (first == second))
    return float(np.where(is_excused, 0, np.where(np.isnan(gaps), np.inf, gaps)).sum())
