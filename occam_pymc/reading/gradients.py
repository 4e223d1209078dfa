"""The gradient of the log posterior: for a batch of points, and for NUTS one at a time."""

from collections.abc import Callable

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs

from occam_pymc.arrays import Array
from occam_pymc.batching import BatchedFunction
from occam_pymc.errors import ModelError
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.graph import as_tensor


def _density_and_gradient(model: CompiledModel) -> tuple[Variable, list[Variable]] | None:
    """A flat point, with the log density and its gradient there; None if there is no gradient."""
    layout = model.layout
    if layout.discrete:
        return None
    point = pt.tensor(shape=(layout.dimension,), dtype="float64")
    density = _density(model, {rv: point[c.start : c.stop] for rv, c in layout.columns.items()})
    gradient = _gradient(density, point)
    return None if gradient is None else (point, [density, gradient])


def _density(model: CompiledModel, flat: dict[Variable, Variable]) -> Variable:
    graph, shapes = model.graph, model.layout.shapes
    parts = {graph.values[rv]: _shaped(x, shapes[rv], graph.values[rv]) for rv, x in flat.items()}
    terms = [graph.log_terms[term].sum() for term in model.prior_terms + model.likelihood_terms]
    return rewrite_graph(
        clone_replace(pt.add(*terms, 0.0), parts, rebuild_strict=False),
        include=(
            "lower_xtensor",
            "canonicalize",
            "stabilize",
            "local_check_parameter_to_ninf_switch",
        ),
    )


def _gradient(density: Variable, point: Variable) -> Variable | None:
    try:
        return pt.grad(density, point)
    except NotImplementedError, pytensor.gradient.NullTypeGradError:
        return None


def _shaped(flat: Variable, shape: tuple[int, ...], like: Variable) -> Variable:
    array = flat.reshape(shape).astype(like.type.dtype)
    return like.type.filter_variable(array, allow_convert=True)


def has_gradient(model: CompiledModel) -> bool:
    return _density_and_gradient(model) is not None


def batched_gradient(model: CompiledModel, points: Array) -> Array | None:
    """The gradient at each row of `points`, if there is one."""
    if (built := _density_and_gradient(model)) is None:
        return None
    point, (_, gradient) = built
    return model.graph.function([point], [gradient])([points.T], len(points))[0].T


def gradient_function(model: CompiledModel, columns: list[int]) -> BatchedFunction | None:
    """The gradient in these coordinates alone, from their values and the whole points."""
    layout, graph = model.layout, model.graph
    some, point = (pt.tensor(shape=(n,), dtype="float64") for n in (len(columns), layout.dimension))
    parts = {}
    for rv, span in layout.columns.items():
        source, start = (
            (some, columns.index(span.start)) if span.start in columns else (point, span.start)
        )
        parts[rv] = source[start : start + len(span)]
    gradient = _gradient(_density(model, parts), some)
    return None if gradient is None else graph.function([some, point], [gradient])


def compile_for_nuts(model: CompiledModel, start: Array) -> Callable[[Array], tuple[float, Array]]:
    """NUTS asks for one point at a time, so here Numba repays its seconds of compiling.

    `start` is any point at which the density is defined.
    """
    if (built := _density_and_gradient(model)) is None:
        raise ModelError(
            f"{model.label} has a discrete parameter or a function without a gradient, so NUTS "
            'cannot sample it. Use method="bridge".'
        )
    point, outputs = built
    data = model.graph.data
    constants = {
        root: root.type.make_constant(data[root]) for root in graph_inputs(outputs) if root in data
    }
    outputs = [
        as_tensor(output) for output in clone_replace(outputs, constants, rebuild_strict=False)
    ]
    # With fast math, fresh code and cached code round differently, and a seed would not repeat.
    with pytensor.config.change_flags(numba__fastmath=False):
        function = pytensor.function([point], outputs, mode="NUMBA", trust_input=True)
        function(start.copy())  # Numba compiles at the first call.

    def density_and_gradient(x: Array) -> tuple[float, Array]:
        density, gradient = function(x)
        return float(density), np.ascontiguousarray(gradient, dtype=float)

    return density_and_gradient
