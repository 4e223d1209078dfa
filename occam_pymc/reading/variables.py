"""Between flat points and the model's named variables."""

from collections.abc import Mapping, Sequence

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from occam_pymc.arrays import Array
from occam_pymc.batching import BatchedFunction, Stream, has_overflowed
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.coordinates import OwnCoordinates
from occam_pymc.reading.graph import generators_of
from occam_pymc.reading.priors import can_draw
from occam_pymc.reading.transforms import parts_of


def evaluate_at(
    model: CompiledModel,
    outputs: Sequence[Variable],
    points: Array,
    rng: np.random.Generator,
    largest: float = np.inf,
) -> list[Array | None]:
    """Any expressions in the model's variables, as `(points, ...)` arrays.

    Variables that are no parameters, such as missing responses, are drawn at random. An output
    of more than `largest` elements in all is None.
    """
    graph = model.graph

    def at_point(rv: Variable, rebuilt: Variable) -> Variable:
        is_given = rv in model.priors or rv in graph.responses
        return graph.at_values(rv, rebuilt) if is_given else rebuilt

    expressions = graph.substitute(outputs, at_point)
    generators = generators_of(expressions)
    function = graph.function([*model.layout.inputs, *generators], expressions)

    def at(rows: Array) -> list[Array]:
        return drawn(function, model.layout.split(rows), len(generators), len(rows), rng)

    kept = list(range(len(outputs)))
    if np.isfinite(largest):
        sizes = [value.size * len(points) for value in at(points[:1])]
        kept = [k for k in kept if sizes[k] <= largest]
        function = function.select(kept) if len(kept) < len(outputs) else function
    values = dict(zip(kept, at(points), strict=True))
    return [np.moveaxis(values[k], -1, 0) if k in values else None for k in range(len(outputs))]


def drawn(
    function: BatchedFunction,
    inputs: Sequence[Array],
    n_generators: int,
    count: int,
    rng: np.random.Generator,
) -> list[Array]:
    """The outputs of a function that may draw at random. What rests on a failed draw is NaN."""
    stream = Stream.of(rng, count)
    outputs = function([*inputs, *[stream] * n_generators], count)
    for output in outputs if function.is_random else ():
        stream.failed[has_overflowed(output)] = True
    if not stream.failed.any():
        return outputs
    is_random = (function.select([k]).is_random for k in range(len(outputs)))
    return [
        np.where(stream.failed, np.nan, output) if flag else output
        for output, flag in zip(outputs, is_random, strict=True)
    ]


def computable(model: CompiledModel, outputs: Sequence[Variable]) -> list[Variable]:
    """The outputs that need no missing response from a distribution without a sampler."""
    graph = model.graph
    lacking = {rv for rv in graph.free if rv not in model.priors and not can_draw(graph, rv)}
    return [v for v in outputs if not lacking or lacking.isdisjoint(ancestors([v], graph.observed))]


def log_jacobians(model: CompiledModel) -> dict[Variable, Variable]:
    """What each transform adds to its variable's term, for `evaluate_at`."""
    graph = model.graph
    return {
        rv: transform.log_jac_det(graph.values[rv], *rv.owner.inputs)
        for rv in model.priors
        if (transform := graph.transforms[rv]) is not None
    }


def log_coordinate_gain(model: CompiledModel, points: Array, rng: np.random.Generator) -> Array:
    """What our own coordinates add to the density that PyMC's samplers record."""
    graph = model.graph
    terms = [
        part.log_gain(graph.values[rv], *rv.owner.inputs).sum()
        for rv in model.priors
        for part in parts_of(graph.transforms[rv])
        if isinstance(part, OwnCoordinates)
    ]
    return np.sum(np.array(evaluate_at(model, terms, points, rng)), axis=0)


def points_from(
    model: CompiledModel, values: Mapping[str, Array], rng: np.random.Generator
) -> Array:
    """Flat points from `(draws, ...)` arrays of each parameter, on the model's own scale."""
    graph, variables = model.graph, model.layout.variables
    given = {rv: rv.type() for rv in variables}
    outputs = {}

    def record(rv: Variable, rebuilt: Variable) -> Variable:
        if rv not in given:
            return graph.values[rv]
        outputs[rv] = graph.unconstrained(rv, given[rv], rebuilt)
        return given[rv]

    graph.substitute(variables, record)
    function = graph.function(list(given.values()), [outputs[rv] for rv in variables])
    arrays = [np.moveaxis(np.asarray(values[rv.name]), 0, -1) for rv in variables]
    return model.layout.join(function(arrays, arrays[0].shape[-1]), rng)
