"""A fit as a DataTree, laid out as PyMC and ArviZ lay theirs out."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from occam_pymc.arrays import Array
from occam_pymc.evidences.fitting import Fit
from occam_pymc.reading.graph import ModelGraph
from occam_pymc.reading.variables import computable, evaluate_at, log_jacobians

LARGEST_STORED = 2**24  # Values in one array of draws: 128 MB.
SAMPLE_DIMS = ("chain", "draw")


def inference_data(
    fit: Fit, store_all: bool, rng: np.random.Generator
) -> tuple[xr.DataTree, list[str]]:
    """The DataTree, and the names of what was too large to store."""
    model, points = fit.model, fit.points
    graph, largest = model.graph, np.inf if store_all else LARGEST_STORED
    named, jacobians = computable(model, graph.free + graph.deterministics), log_jacobians(model)
    arrays = evaluate_at(
        model, [*named, *jacobians.values()], points, rng, max(largest, points.size)
    )
    posterior = {v.name: a for v, a in zip(named, arrays, strict=False) if a is not None}
    left_out = [v.name for v in named if v.name not in posterior]

    log_prior = _terms(fit, model.terms.parameters)
    for rv, jacobian in zip(jacobians, arrays[len(named) :], strict=True):
        assert jacobian is not None
        term = log_prior[rv.name]
        log_prior[rv.name] = term - jacobian.reshape(*term.shape, -1).sum(axis=-1)
    for rv, prior in model.priors.items():
        if prior.log_mass:
            log_prior[rv.name] = log_prior[rv.name] - prior.log_mass / log_prior[rv.name][0].size

    draws = {"posterior": posterior, "log_prior": log_prior}
    if model.n_observed_values * len(points) <= largest:
        draws["log_likelihood"] = _terms(fit, model.terms.observed)
    else:
        left_out.append("log_likelihood")
    shape = fit.result.draws.shape[:2]
    groups = {
        group: dataset(
            graph, {k: a.reshape(*shape, *a.shape[1:]) for k, a in values.items()}, shape
        )
        for group, values in draws.items()
    }
    observed = {rv.name: graph.data[graph.values[rv]] for rv in model.terms.observed}
    constants = zip(graph.data_variables, graph.evaluate(graph.data_variables), strict=True)
    groups["observed_data"] = dataset(graph, observed, ())
    groups["constant_data"] = dataset(graph, {v.name: a for v, a in constants}, ())
    kept = {name: group for name, group in groups.items() if len(group) or name == "posterior"}
    return xr.DataTree.from_dict(kept), left_out


def _terms(fit: Fit, variables: tuple) -> dict[str, Array]:
    if not variables:
        return {}
    model = fit.model
    arrays = model.function_of(variables)(model.layout.split(fit.points), len(fit.points))
    return {v.name: np.moveaxis(a, -1, 0) for v, a in zip(variables, arrays, strict=True)}


def dataset(graph: ModelGraph, arrays: Mapping[str, Array], samples: tuple[int, ...]) -> xr.Dataset:
    lengths = dict(zip(SAMPLE_DIMS, samples, strict=False))
    variables = {}
    for name, array in arrays.items():
        given = [*graph.dims.get(name, ()), *[None] * array.ndim]
        dims = [given[axis] or f"{name}_dim_{axis}" for axis in range(array.ndim - len(samples))]
        lengths.update(zip(dims, array.shape[len(samples) :], strict=True))
        variables[name] = ((*SAMPLE_DIMS[: len(samples)], *dims), array)
    coords = {dim: _labels(graph.coords.get(dim, ()), length) for dim, length in lengths.items()}
    # A DataTree would read a slash as a path, so a look-alike takes its place.
    slashed = {dim: dim.replace("/", "\N{DIVISION SLASH}") for dim in lengths if "/" in dim}
    group = xr.Dataset(variables, coords, {"inference_library": "occam_pymc"})
    return group.rename(slashed) if slashed else group


def _labels(labels: tuple, length: int) -> Array:
    if len(labels) != length:
        return np.arange(length)
    array = np.asarray(labels)
    return array if array.ndim == 1 else np.array(list(map(str, labels)))
