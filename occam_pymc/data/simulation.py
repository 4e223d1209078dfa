"""New responses from a model, with its predictors held fixed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import Shape, Shape_i

from occam_pymc.arrays import Array
from occam_pymc.data.observations import describe_data
from occam_pymc.errors import ModelError
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.graph import ModelGraph, generators_of, names_of
from occam_pymc.reading.layout import is_discrete
from occam_pymc.reading.variables import drawn, evaluate_at, points_from

type Responses = dict[str, Array]

BUILD_ROUTE = (
    "Pass a function build(data) in place of the models, and generators={name: simulate}, where "
    "simulate(rng) returns one data set."
)


def check_fixed_design(model: CompiledModel) -> None:
    """Refuse a model that other responses cannot simply be put into."""
    graph, data = model.graph, describe_data(model)
    holders = set(ancestors(graph.responses.values())) & set(graph.data_variables)
    if data.unchecked:
        cause = "has a Potential as its likelihood, which hides its data"
    elif any(variable.uses_history for variable in data.variables):
        cause = "has a scan or lagged responses, so earlier responses may be its predictors"
    elif shared := holders & _used_by_value(graph):
        cause = f"uses its responses {names_of(shared)} as predictors too"
    else:
        return
    raise ModelError(f"{model.label} {cause}. New responses cannot be swapped in. {BUILD_ROUTE}")


def _used_by_value(graph: ModelGraph) -> set[Variable]:
    """An observed variable takes its shape from its data, which is harmless."""
    terms = [*graph.values, *graph.potentials]
    shapes = [v for v in ancestors(terms) if v.owner and isinstance(v.owner.op, Shape | Shape_i)]
    return set(ancestors(terms, blockers=shapes))


def responses_of(model: CompiledModel) -> Responses:
    return {rv.name: model.graph.data[model.graph.values[rv]] for rv in model.terms.observed}


def values_at(model: CompiledModel, points: Array, rng: np.random.Generator) -> dict[str, Any]:
    """Each parameter at these points, as `(points, ...)` on the model's own scale."""
    variables = model.layout.variables
    values = evaluate_at(model, variables, points, rng) if variables else []
    return {rv.name: value for rv, value in zip(variables, values, strict=True)}


def read_values(model: CompiledModel, given: Mapping[str, Any], where: str) -> dict[str, Array]:
    """Those of the `given` values that the model has, each with a first axis of length 1."""
    variables = [rv for rv in model.layout.variables if rv.name in given]
    shapes = model.graph.evaluate([rv.shape for rv in variables])
    values = {}
    for rv, lengths in zip(variables, shapes, strict=True):
        shape = tuple(lengths.tolist())
        try:
            value = np.broadcast_to(np.asarray(given[rv.name], dtype=float), shape)
        except TypeError, ValueError:
            value = np.full(shape, np.nan)
        if not np.isfinite(value).all() or (is_discrete(rv) and np.any(value % 1)):
            raise ValueError(
                f"{where} gives {rv.name!r} as {given[rv.name]!r}. {model.label} needs "
                f"{'whole' if is_discrete(rv) else 'finite'} numbers of shape {shape}."
            )
        values[rv.name] = value.astype(rv.type.dtype)[None]
    if values and len(values) == len(model.layout.variables):
        _check_support(model, values, where)
    return values


def _check_support(model: CompiledModel, values: Mapping[str, Array], where: str) -> None:
    """A value on a bound is infinite once unconstrained, and one beyond it is NaN."""
    point = points_from(model, values, np.random.default_rng(0))
    if np.isinf(point).any():
        return
    for rv, columns in model.layout.columns.items():
        is_zero = np.isfinite(point).all() and model.log_sum(point, [rv])[0] == -np.inf
        if is_zero or np.isnan(point[0, columns]).any():
            raise ValueError(
                f"{where} gives {rv.name!r} a value that the prior of {model.label} rules out. "
                "Check its bounds and its order. To simulate outside a model, use generators=."
            )


def simulate(
    model: CompiledModel, values: Mapping[str, Array], count: int, rng: np.random.Generator
) -> Responses:
    """`count` data sets, as `(count, ...)` arrays. Parameters without `values` are drawn.

    A data set that cannot be drawn, as from a Poisson rate of 1e30, is NaN.
    """
    graph, observed = model.graph, model.terms.observed
    given = {rv: rv.type() for rv in model.layout.variables if rv.name in values}
    for rv, prior in model.priors.items():
        is_restricted = any(rv in ancestors([p]) for p in model.terms.prior_potentials)
        if rv not in given and (is_restricted or not prior.drawable):
            raise ModelError(
                f"{model.label} has a prior on {rv.name!r} that cannot be drawn from given the "
                "other values. Give it a value in parameters=."
            )

    def fixed_or_drawn(rv: Variable, rebuilt: Variable) -> Variable:
        if rv in given:
            return given[rv]
        return model.priors[rv].draw(rebuilt) if rv in model.priors else rebuilt

    draws = graph.substitute(observed, fixed_or_drawn)
    generators = generators_of(draws)
    arrays = [np.moveaxis(values[rv.name], 0, -1) for rv in given]
    inputs = [np.broadcast_to(array, (*array.shape[:-1], count)) for array in arrays]
    try:
        function = graph.function([*given.values(), *generators], draws)
        outputs = drawn(function, inputs, len(generators), count, rng)
    except (NotImplementedError, ValueError) as error:
        raise ModelError(
            f"{model.label} cannot draw its responses ({error}). Check the parameter values, or "
            "pass generators={name: simulate}, where simulate(rng) returns one set of responses."
        ) from error
    return {rv.name: np.moveaxis(a, -1, 0) for rv, a in zip(observed, outputs, strict=True)}
