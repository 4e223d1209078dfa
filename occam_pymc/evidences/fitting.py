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
from occam_pymc.evidences.places import with_places
from occam_pymc.evidences.prior_mass import estimate_mass, normalised
from occam_pymc.evidences.prior_routes import PRIOR_ROUTES
from occam_pymc.evidences.user_draws import read_chains
from occam_pymc.inference.checks import STARVED
from occam_pymc.inference.meter import BudgetSpentError, Meter, OnStage
from occam_pymc.inference.plan import Sources, estimate
from occam_pymc.inference.reference.replicated_smc import replicated_smc
from occam_pymc.inference.result import Attempt, Measurement, Result
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.undefined import PROBING_SHARE, with_undefined_points
from occam_pymc.options import Options
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.fields import find_field
from occam_pymc.reading.gradients import batched_gradient, compile_for_nuts, has_gradient
from occam_pymc.reading.normalisation import unknown_mass
from occam_pymc.reading.transforms import is_ordered_backwards

MASS_SHARE_OF_ERROR = 0.6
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
    n_evaluations: int
    log_mass: float

    @property
    def method(self) -> str:
        """The value of `method=` that names what gave the estimate."""
        sampler, _, proposal = self.result.plan.partition(", ")
        if not proposal:
            return "bridge" if sampler == "exact" else sampler
        return "nuts" if sampler.startswith("nuts") else "bridge"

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
    on_stage: OnStage = lambda stage, share: None,
) -> Fit:
    """Estimate the evidence. `report` is told of each batch of evaluations."""
    if model.is_faithful:
        with one_thread(), np.errstate(all="ignore"):
            try:
                fit = _fit(model, options, seed, report, idata, on_stage)
                if _is_confirmed(fit):
                    return fit
            except BudgetSpentError:
                raise ModelError(f"{model.label} has no estimate: {STARVED}") from None
            except ZeroEvidenceError:
                if confirmed(model) is model:
                    raise
    return fit_model(model.unbatched(), options, seed, report, idata, on_stage)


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
    on_stage: OnStage,
) -> Fit:
    rng, target = np.random.default_rng(seed), model.target()
    target_se = options.se_for(target.dimension, model.n_observed_values)
    budget = options.budget_for(target.cost)
    if idata is not None and options.method not in ("auto", "bridge", "nuts"):
        raise ValueError(
            f"method={options.method!r} makes its own draws. Leave out method= or idata=."
        )
    meter = Meter(target, budget, report, on_stage=on_stage)
    given, unknown = None, unknown_mass(model)
    if idata is not None and target.dimension:
        given = read_chains(model, idata, meter.part(budget / 2), rng)
    mass = Result(Measurement(0.0, 0.0), {}, np.empty(0))
    if unknown is not None:
        on_prior = meter.on(unknown.prior.target()).part(meter.remaining / 2)
        mass = estimate_mass(unknown, on_prior, MASS_SHARE_OF_ERROR * target_se, rng)
    left = np.sqrt(max(target_se**2 - mass.estimate.se**2, target_se**2 / 4))
    part = meter.part(meter.remaining * (1 - PROBING_SHARE))
    try:
        result = _estimate(model, options.method, given, part, left, rng)
    except ZeroEvidenceError:
        raise _zero_evidence(model, part) from None
    if target.dimension:
        result = with_places(with_undefined_points(result, meter, part, rng), model)
    result = _with_reversed_orders(normalised(result, mass), model)
    if model.graph.unbatched:
        result = replace(result, cautions=(*result.cautions, UNBATCHED))
    # A reliable run stops short only for want of evaluations. Another may have given up.
    if result.estimate.se > target_se and (not result.doubts or meter.used > 0.8 * budget):
        note = (
            f"max_evaluations ({budget:,}) ran out at a standard error of "
            f"{result.estimate.se:.2g}, above the target of {target_se:g}. Raise it to go further."
        )
        result = replace(result, cautions=(*result.cautions, note))
    return Fit(model, result, meter.used, mass.estimate.value)


def _estimate(
    model: CompiledModel,
    method: str,
    given: Chains | None,
    meter: Meter,
    target_se: float,
    rng: np.random.Generator,
) -> Result:
    def gradient(meter: Meter, points: Array) -> Array | None:
        if meter.remaining < 4 * len(points):
            return None
        meter.charge(len(points))
        values = batched_gradient(model, points)
        return values if values is not None and np.isfinite(values).all() else None

    if not meter.target.dimension:
        method, result = "exact", _exact(meter)
    elif method == "smc":
        result = replicated_smc(meter, target_se, rng)
    elif method in PRIOR_ROUTES:
        result = PRIOR_ROUTES[method](model, meter, target_se, rng)
    else:
        sampler = "given" if given else "smc" if method == "bridge" else method
        field, can_slide = cache(partial(find_field, model)), partial(has_gradient, model)
        sources = Sources(partial(compile_for_nuts, model), gradient, given, field, can_slide)
        return estimate(meter, target_se, rng, sampler, sources)
    attempt = Attempt(method, meter.used, " ".join(result.doubts))
    return replace(result, plan=method, attempts=(attempt,))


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


def _with_reversed_orders(result: Result, model: CompiledModel) -> Result:
    cautions = [
        f"{rv.name!r} has only an upper bound, so PyMC's ordered transform sorts it the other way "
        "round, and the evidence is for that order. Give it a lower bound too."
        for rv in model.terms.parameters
        if is_ordered_backwards(model.graph.transforms[rv], rv)
    ]
    return replace(result, cautions=(*result.cautions, *cautions))
