"""From a compiled model to its log evidence: choose a route, run it, normalise the prior."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import ThreadpoolController

from occam_pymc.arrays import Array
from occam_pymc.errors import ModelError, ZeroEvidenceError
from occam_pymc.evidences.chain_routes import given_chains_route, nuts_route
from occam_pymc.evidences.prior_routes import PRIOR_ROUTES
from occam_pymc.evidences.user_draws import read_chains
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.reference.replicated_smc import replicated_smc
from occam_pymc.inference.result import Measurement, Result
from occam_pymc.inference.tempered_blocks import default_bridge
from occam_pymc.inference.undefined import hidden_share
from occam_pymc.options import Options
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.gradients import has_gradient
from occam_pymc.reading.normalisation import UnknownMass, unknown_mass
from occam_pymc.reading.transforms import is_ordered_backwards

type Route = Callable[[CompiledModel, Meter, float, np.random.Generator], Result]

ROUTES: dict[str, Route] = {
    "bridge": lambda model, *rest: default_bridge(*rest),
    "smc": lambda model, *rest: replicated_smc(*rest),
    "nuts": nuts_route,
    **PRIOR_ROUTES,
}
LARGEST_SMC_DIMENSION = 60
MASS_SHARE_OF_ERROR = 0.6
CHECK_SHARE_OF_BUDGET = 0.05
CHECKED_BATCH, MOST_CHECKED = 1024, 6
# PyTensor takes as long for one point as a small fit takes for 200.
EVALUATIONS_PER_CHECK = 40_000
UNBATCHED = (
    "Evaluated in batches, this density differed from PyTensor's own, so PyTensor computed every "
    "point. That is slow, and the result is sound. Please report the model."
)


@dataclass(frozen=True)
class Fit:
    """A model with its result. `log_mass` is what normalising the prior took off the estimates."""

    model: CompiledModel
    result: Result
    method: str
    n_evaluations: int
    log_mass: float

    @property
    def points(self) -> Array:
        chains, draws, dimension = self.result.draws.shape
        return self.result.draws.reshape(chains * draws, dimension)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Small matrices gain nothing from threads, and rounding must not depend on them."""
    return _thread_pools().limit(limits=1, user_api="blas")


def fit_model(
    model: CompiledModel,
    options: Options,
    seed: int,
    report: Callable[[int], None] = lambda count: None,
    idata: xr.DataTree | None = None,
) -> Fit:
    """Estimate the evidence. `report` is told of each batch of evaluations."""
    if model.is_faithful:
        with one_thread(), np.errstate(all="ignore"):
            try:
                fit = _fit(model, options, seed, report, idata)
                if _is_confirmed(fit):
                    return fit
            except ZeroEvidenceError:
                if confirmed(model) is model:
                    raise
    return fit_model(model.unbatched(), options, seed, report, idata)


def confirmed(model: CompiledModel, n_checked: int = MOST_CHECKED) -> CompiledModel:
    """The model, or its unbatched form if its density is not PyTensor's at draws of the prior."""
    with np.errstate(all="ignore"):
        draws = model.start.draw(CHECKED_BATCH, np.random.default_rng(0))
        is_right = model.confirm(draws[np.isfinite(draws).all(axis=1)], n_checked)
    return model if is_right else model.unbatched()


def _is_confirmed(fit: Fit) -> bool:
    """Check the posterior. The more that a fit cost, the more checks it can afford."""
    model, n_checked = fit.model, min(fit.n_evaluations // EVALUATIONS_PER_CHECK, MOST_CHECKED)
    if not n_checked and model.can_skip_a_check():
        return model.is_faithful
    is_right = model.confirm(fit.points[: CHECKED_BATCH * max(1, n_checked)], max(1, n_checked))
    return is_right and (n_checked < 2 or confirmed(model, n_checked) is model)


def _fit(
    model: CompiledModel,
    options: Options,
    seed: int,
    report: Callable[[int], None],
    idata: xr.DataTree | None,
) -> Fit:
    rng, target = np.random.default_rng(seed), model.target()
    target_se, budget = options.se_for(target.dimension), options.budget_for(target.cost)
    method = _method(model, options, idata)
    unknown, meter = unknown_mass(model), Meter(target, budget / 2, report)
    route = ROUTES[method]
    if idata is not None and target.dimension:
        route = partial(given_chains_route, read_chains(model, idata, meter, rng))
    mass, used = Result(Measurement(0.0, 0.0), {}, np.empty(0)), meter.used
    if unknown is not None:
        meter = Meter(unknown.prior.target(), (budget - used) / 2, report)
        mass = _estimate_mass(unknown, meter, MASS_SHARE_OF_ERROR * target_se, rng)
        used += meter.used
    left = np.sqrt(max(target_se**2 - mass.estimate.se**2, target_se**2 / 4))
    meter = Meter(target, (budget - used) * (1 - CHECK_SHARE_OF_BUDGET), report)
    try:
        result = route(model, meter, left, rng) if target.dimension else _exact(meter)
    except ZeroEvidenceError:
        raise _zero_evidence(model, meter) from None
    meter.budget = budget - used
    result = _with_undefined_points(result, meter, rng)
    result = _with_reversed_orders(_normalised(result, mass), model)
    if model.graph.unbatched:
        result = replace(result, cautions=(*result.cautions, UNBATCHED))
    if result.estimate.se > target_se:
        note = (
            f"max_evaluations ({budget:,}) ran out at a standard error of "
            f"{result.estimate.se:.2g}, above the target of {target_se:g}. Raise it to go further."
        )
        result = replace(result, cautions=(*result.cautions, note))
    return Fit(model, result, method, used + meter.used, mass.estimate.value)


def _method(model: CompiledModel, options: Options, idata: xr.DataTree | None) -> str:
    if idata is not None:
        if options.method not in ("auto", "bridge", "nuts"):
            raise ValueError(
                f"method={options.method!r} makes its own draws. Leave out method= or idata=."
            )
        return "bridge"
    if options.method != "auto":
        return options.method
    is_large = model.layout.dimension > LARGEST_SMC_DIMENSION
    return "nuts" if is_large and has_gradient(model) else "bridge"


def _exact(meter: Meter) -> Result:
    """A model with nothing to estimate."""
    value = float(meter.evaluate(np.empty((1, 0))).log_density()[0])
    if value == -np.inf:
        raise ZeroEvidenceError
    return Result(Measurement(value, 0.0), {"exact": Measurement(value, 0.0)}, np.empty((1, 1, 0)))


def _zero_evidence(model: CompiledModel, meter: Meter) -> ZeroEvidenceError:
    cause = "is NaN or +inf" if meter.undefined > meter.used / 2 else "is zero"
    return ZeroEvidenceError(
        f"{model.label} has zero evidence: no draw has a finite likelihood (it {cause} at all "
        f"{meter.used:,} points tried). Check that the data are possible under the model, and "
        "that its priors reach the values that they need."
    )


def _estimate_mass(
    unknown: UnknownMass, meter: Meter, target_se: float, rng: np.random.Generator
) -> Result:
    label = unknown.prior.label
    try:
        result = default_bridge(meter, target_se, rng)
    except ZeroEvidenceError:
        raise ModelError(
            f"{label} has a prior that {unknown.names} rules out at all {meter.used:,} points "
            "tried. Check the constraint, or write it as a transform or with OrderedUniform."
        ) from None
    if np.abs(result.draws).max() > 1e15:
        raise ModelError(
            f"{label} has a prior on {unknown.names} whose draws run off to infinity, so it is "
            "improper. Make it proper or, if every model shares it, name it in improper=[...]."
        )
    doubts = tuple(
        f"The prior on {unknown.names} could not be normalised. {d}" for d in result.doubts
    )
    cautions = []
    if unknown.distorted and result.estimate.disagrees_with(Measurement(0, 0), 4):
        cautions.append(
            f"The restriction {unknown.names} may cut off more or less mass according to "
            f"{unknown.distorted}, which then changes the prior of the latter. The evidence is "
            "for that changed prior. To avoid it, use pm.Truncated or ordered_from_normal."
        )
    return replace(result, doubts=doubts, cautions=tuple(cautions))


def _normalised(result: Result, mass: Result) -> Result:
    def divided(estimate: Measurement) -> Measurement:
        value, se = mass.estimate
        return Measurement(float(estimate.value - value), float(np.hypot(estimate.se, se)))

    return Result(
        divided(result.estimate),
        {name: divided(estimate) for name, estimate in result.estimates.items()},
        result.draws,
        mass.doubts + result.doubts,
        result.notes,
        None if result.running is None else result.running - [0, mass.estimate.value, 0],
        mass.cautions + result.cautions,
    )


def _with_reversed_orders(result: Result, model: CompiledModel) -> Result:
    cautions = [
        f"{rv.name!r} has only an upper bound, so PyMC's ordered transform sorts it the other way "
        "round, and the evidence is for that order. Give it a lower bound too."
        for rv in model.terms.parameters
        if is_ordered_backwards(model.graph.transforms[rv], rv)
    ]
    return replace(result, cautions=(*result.cautions, *cautions))


def _with_undefined_points(result: Result, meter: Meter, rng: np.random.Generator) -> Result:
    if not meter.undefined:
        return result
    counted = f"The density was NaN or +inf at {meter.undefined:,} of {meter.used:,} points"
    draws = result.draws.reshape(-1, meter.target.dimension)
    if hidden_share(meter, draws, rng) > max(result.estimate.se, 0.001) / 2:
        doubt = (
            f"{counted}, some of them beside the posterior, and they count as zero. Make the "
            "density finite there, or -inf if such values are impossible."
        )
        return replace(result, doubts=(*result.doubts, doubt))
    note = f"{counted}, all far from the posterior. They count as zero."
    return replace(result, notes=(*result.notes, note))
