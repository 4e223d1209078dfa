"""The data that a model explains, in a form that outlives the model."""

from dataclasses import dataclass
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.scan.op import Scan

from occam_pymc.arrays import Array
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.graph import ModelGraph
from occam_pymc.reading.measures import measure_of, trials_of

SERIES = {"AutoRegressiveRV", "RandomWalkRV", "GARCH11RV", "EulerMaruyamaRV"}


@dataclass(frozen=True, eq=False)
class Observed:
    """One observed variable. All arrays have its shape, with missing values in place.

    Attributes
    ----------
    values, trials
        NaN where a value is missing, or its number of trials is not known.
    unit_ndim
        The number of leading axes that index the terms of the likelihood.
    coords
        The labels of each axis, by its dim. An axis without a name has a made-up one.
    uses_history
        Whether earlier responses seem to serve as predictors.
    """

    name: str
    values: Array
    trials: Array
    measure: Array
    unit_ndim: int
    dims: tuple[str, ...]
    coords: dict[str, Array]
    uses_history: bool = False

    @property
    def unit_shape(self) -> tuple[int, ...]:
        return self.values.shape[: self.unit_ndim]

    @property
    def seen(self) -> Array:
        """The values that were observed on at least one trial."""
        return ~np.isnan(self.values) & (self.trials != 0)

    @property
    def seen_units(self) -> Array:
        return self.by_unit(self.seen).any(axis=1)

    def by_unit(self, array: Array) -> Array:
        """An array of this shape, with one row for each term of the likelihood."""
        return array.reshape(prod(self.unit_shape), prod(self.values.shape[self.unit_ndim :]))


@dataclass(frozen=True, eq=False)
class Observations:
    """All observed variables. `rows` marks the pointwise terms that belong to seen values.

    `unchecked` means that part of the likelihood is a Potential, whose data are hidden.
    `no_pointwise` says why there is no term for each observation, if so.
    """

    variables: tuple[Observed, ...]
    rows: Array
    unchecked: bool = False
    no_pointwise: str = ""


def read_observations(model: CompiledModel, point: Array) -> Observations:
    """Describe the data. One `point` of finite density shows the shape of each term."""
    graph, observed = model.graph, model.terms.observed
    terms = next(model.log_terms(point[None], observed)) if observed else []
    variables, rows, reason = [], [np.empty(0, dtype=bool)], ""
    for rv, term in zip(observed, terms, strict=True):
        variable = describe(graph, rv)
        variables.append(variable)
        seen = variable.seen_units
        if term.size != len(seen):  # PyMC has dropped the terms of missing values.
            seen = seen[~variable.by_unit(np.isnan(variable.values)).all(axis=1)]
        if term.size != len(seen):
            reason = f"the density of {rv.name!r} has no term for each observation"
        rows.append(seen)
    if joint := _joint_variable(model, point, variables):
        reason = f"the density of {joint!r} is joint with that of other observations"
    if model.terms.likelihood_potentials:
        reason = "a Potential has no term for each observation"
    elif not reason and sum(map(np.sum, rows)) < 2:
        reason = "the data form a single observation"
    unchecked = bool(model.terms.likelihood_potentials)
    return Observations(tuple(variables), np.concatenate(rows), unchecked, reason)


def _joint_variable(model: CompiledModel, point: Array, variables: list[Observed]) -> str | None:
    """A variable whose terms are no probabilities of single observations, given earlier ones.

    Summing a shared parameter out puts the density of several variables into the term of one.
    """
    graph, observed = model.graph, model.terms.observed
    for rv in observed if len(observed) > 1 else ():
        given = {*ancestors([rv]), rv}
        read = set(graph_inputs([graph.log_terms[rv]]))
        if any(graph.values[other] in read for other in observed if other not in given):
            return rv.name
    for rv, variable in zip(observed, variables, strict=True):
        if rv in graph.read_by_user and _mixes_observations(model, point, rv, variable):
            return rv.name
    return None


def _mixes_observations(model: CompiledModel, point: Array, rv: Variable, data: Observed) -> bool:
    """Give two observations each other's value, in turn, and see which terms notice."""
    responses = {v.name: model.graph.data[model.graph.values[v]] for v in model.terms.observed}
    (before,) = next(model.log_terms(point[None], [rv]))
    if before.size < 2 or before.size != len(data.seen_units) or np.isnan(data.values).any():
        return False
    units = data.by_unit(responses[rv.name])
    pair, noticed = [0, int(np.flatnonzero((units != units[0]).any(axis=1))[-1:].sum())], []
    for own, other in (pair, pair[::-1]):
        changed = units.copy()
        changed[own] = units[other]
        swapped = model.with_responses(responses | {rv.name: changed.reshape(data.values.shape)})
        (after,) = next(swapped.log_terms(point[None], [rv]))
        moved = ~np.isclose(after.ravel(), before.ravel(), rtol=1e-9, equal_nan=True)
        if np.isfinite(after).all():  # One failed check can void every term.
            noticed.append((moved[own], moved[other]))
    is_mutual = len(noticed) == 2 and all(other for _, other in noticed)
    return is_mutual or any(other and not own for own, other in noticed)


def describe_data(model: CompiledModel) -> Observations:
    """The data alone, which is enough to check before any sampling that models share them."""
    variables = tuple(describe(model.graph, rv) for rv in model.terms.observed)
    return Observations(variables, np.empty(0, dtype=bool), bool(model.terms.likelihood_potentials))


def describe(graph: ModelGraph, rv: Variable) -> Observed:
    values = graph.data[graph.values[rv]].astype(float)
    trials, measure = (
        np.broadcast_to(a, values.shape)
        for a in (trials_of(graph, rv, values), measure_of(graph, rv, values))
    )
    name, unit_ndim = rv.name, graph.log_terms[rv].type.ndim
    if (whole := _with_missing_values(graph, rv)) is not None:
        name, seen = whole
        unit_ndim = seen.ndim - (getattr(rv.owner.op, "ndim_supp", 0) or 0)
        values, trials, measure = (
            _scattered(a, seen, fill)
            for a, fill in ((values, np.nan), (trials, np.nan), (measure, 0))
        )
    given = graph.dims.get(name) or [None] * values.ndim
    dims = tuple(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(given))
    coords = {dim: np.asarray(graph.coords[dim]) for dim in dims if dim in graph.coords}
    return Observed(
        name,
        values,
        trials,
        measure,
        min(unit_ndim, values.ndim),
        dims,
        coords,
        _uses_history(graph, rv),
    )


def _scattered(values: Array, seen: Array, fill: float) -> Array:
    whole = np.full(seen.shape, fill, dtype=values.dtype)
    whole[seen] = values.ravel()
    return whole


def _with_missing_values(graph: ModelGraph, rv: Variable) -> tuple[str, Array] | None:
    """If PyMC split `rv` off a variable with missing values: its name, and what was seen."""
    name = rv.name.removesuffix("_observed")
    whole = next((v for v in graph.deterministics if v.name == name), None)
    if whole is None or not any(v.name == f"{name}_unobserved" for v in graph.free):
        return None

    def flag(part: Variable, rebuilt: Variable) -> Variable:
        if part.name not in (rv.name, f"{name}_unobserved"):
            return rebuilt
        return pt.full(rebuilt.shape, int(part is rv), dtype=part.type.dtype)

    return name, graph.evaluate(graph.substitute([whole], flag))[0] == 1


def _uses_history(graph: ModelGraph, rv: Variable) -> bool:
    if any(isinstance(op, Scan) or type(op).__name__ in SERIES for op in graph.own_operations(rv)):
        return True
    responses = graph.data[graph.values[rv]].ravel()
    if responses.size < 8 or np.ptp(responses) == 0:
        return False
    for root in graph_inputs(rv.owner.inputs):
        array = np.ravel(root.data if isinstance(root, Constant) else graph.data.get(root, 0))
        if len(array) == len(responses) and np.array_equal(array[1:], responses[:-1]):
            return True
    return False
