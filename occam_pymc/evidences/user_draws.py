"""Posterior draws that the user already has, and the checks that they belong to the model."""

from typing import NoReturn

import numpy as np
import xarray as xr

from occam_pymc.arrays import Array
from occam_pymc.errors import ModelError
from occam_pymc.inference.checks import doubts_of
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.sampling.stationarity import largest_drift
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.variables import evaluate_at, log_coordinate_gain, points_from

FEWEST_DRAWS = 20
LARGEST_DRIFT = 6.0
COMPARED_DRAWS = 200


def read_chains(
    model: CompiledModel, idata: xr.DataTree, meter: Meter, rng: np.random.Generator
) -> Chains:
    """The draws as points of the model. Draws of another model, or of other data, are refused."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError("idata must be a DataTree with a posterior group, as pm.sample returns it.")
    _check_data(model, idata)
    posterior = _group(idata, "posterior")
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ValueError(
            "idata's posterior has no chain and draw dims. Pass it as pm.sample returned it."
        )
    shape = (posterior.sizes["chain"], posterior.sizes["draw"])
    if shape[0] * shape[1] < FEWEST_DRAWS or shape[1] < 4:
        raise ValueError(
            f"idata holds only {shape[0]} x {shape[1]} posterior draws. Pass 2,000 or more."
        )
    points = points_from(model, _values(model, posterior, rng), rng)

    rows = np.linspace(0, len(points) - 1, int(min(COMPARED_DRAWS, meter.remaining / 8))).astype(
        int
    )
    density = meter.evaluate(points[rows]).log_density()
    if np.isfinite(points).all(axis=1).mean() < 0.99 or np.isfinite(density).mean() < 0.99:
        _refuse(model, "some of them are impossible under it")
    stats = _group(idata, "sample_stats")
    chains = Chains(
        _without_overflow(points).reshape(*shape, -1),
        int(stats["diverging"].sum()) if "diverging" in stats else 0,
    )
    if (recorded := _recorded_density(model, idata, posterior)) is not None:
        # Samplers record the log density or its negative.
        density = density - log_coordinate_gain(model, points[rows], rng)
        gaps = [density - sign * recorded[rows] for sign in (1, -1)]
        if min(np.median(np.abs(gap - np.median(gap))) for gap in gaps) > 1e-4 + 1e-7 * np.median(
            np.abs(density)
        ):
            _refuse(model, "the sampler recorded another density at them")
    elif not doubts_of(chains.checks()) and largest_drift(meter, chains.draws, rng) > LARGEST_DRIFT:
        _refuse(model, "they do not follow its posterior")
    return chains


def _group(idata: xr.DataTree, name: str) -> xr.Dataset:
    return idata.children[name].to_dataset() if name in idata.children else xr.Dataset()


def _refuse(model: CompiledModel, cause: str) -> NoReturn:
    raise ModelError(
        f"{model.label} does not match the draws in idata: {cause}. They come from another model "
        "or other data, or the sampler failed. Sample this model again, or leave idata out."
    )


def _check_data(model: CompiledModel, idata: xr.DataTree) -> None:
    graph = model.graph
    expected = {
        "observed_data": {rv.name: graph.data[graph.values[rv]] for rv in model.terms.observed},
        "constant_data": {v.name: graph.data[v] for v in graph.data_variables if v in graph.data},
    }
    for group, arrays in expected.items():
        stored = _group(idata, group)
        for name, array in arrays.items():
            if name in stored:
                theirs = stored[name].to_numpy().ravel()
                if theirs.size != np.size(array) or not np.allclose(
                    theirs, np.ravel(array), 1e-6, 0, True
                ):
                    _refuse(model, f"the values of {name!r} differ")


def _values(
    model: CompiledModel, posterior: xr.Dataset, rng: np.random.Generator
) -> dict[str, Array]:
    variables = model.layout.variables
    if missing := [rv.name for rv in variables if rv.name not in posterior]:
        _refuse(model, f"they lack {missing[0]!r}")
    examples = evaluate_at(model, variables, np.zeros((1, model.layout.dimension)), rng)
    values = {}
    for rv, example in zip(variables, examples, strict=True):
        draws = posterior[rv.name].transpose("chain", "draw", ...).to_numpy()
        if example is None or draws.shape[2:] != example.shape[1:]:
            _refuse(model, f"{rv.name!r} has the shape {draws.shape[2:]} in them")
        values[rv.name] = draws.reshape(-1, *draws.shape[2:]).astype(rv.type.dtype)
    return values


def _without_overflow(points: Array) -> Array:
    """A draw that rounded onto a bound cannot be transformed; its predecessor stands in."""
    is_finite = np.isfinite(points).all(axis=1)
    last_finite = np.maximum.accumulate(
        np.where(is_finite, np.arange(len(points)), is_finite.argmax())
    )
    return points if is_finite.all() else points[last_finite]


def _recorded_density(
    model: CompiledModel, idata: xr.DataTree, posterior: xr.Dataset
) -> Array | None:
    """The sampler's log density at each draw, where it is of the same function as ours."""
    graph, stats = model.graph, _group(idata, "sample_stats")
    name = next((name for name in ("lp", "logp") if name in stats), None)
    is_compound = (
        any(key in stats for key in ("accept", "accepted", "nstep_in")) or model.layout.discrete
    )
    if name is None or is_compound or graph.has_circular or len(model.priors) < len(graph.free):
        return None
    recorded = stats[name]
    if set(recorded.dims) != {"chain", "draw"} or not all(
        recorded[dim].equals(posterior[dim]) for dim in recorded.dims
    ):
        return None
    return recorded.transpose("chain", "draw").to_numpy().ravel()
