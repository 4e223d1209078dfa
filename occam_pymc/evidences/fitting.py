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
from occam_pymc.evidences.prior_routes import PRIOR_ROUTES
from occam_pymc.evidences.user_draws import read_chains
from occam_pymc.inference.checks import Check, at_most
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.plan import Sources, estimate
from occam_pymc.inference.reference.replicated_smc import replicated_smc
from occam_pymc.inference.result import Attempt, Measurement, Result
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.undefined import hidden_share
from occam_pymc.options import Options
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.gradients import batched_gradient, compile_for_nuts, has_gradient
from occam_pymc.reading.normalisation import UnknownMass, unknown_mass
from occam_pymc.reading.transforms import is_ordered_backwards
from occam_pymc.reading.variables import evaluate_at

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
    method, unknown = _method(model, options, idata), unknown_mass(model)
    meter, given = Meter(target, budget, report), None
    if idata is not None and target.dimension:
        given = read_chains(model, idata, meter.part(budget / 2), rng)
    mass = Result(Measurement(0.0, 0.0), {}, np.empty(0))
    if unknown is not None:
        on_prior = meter.on(unknown.prior.target()).part(meter.remaining / 2)
        mass = _estimate_mass(unknown, on_prior, MASS_SHARE_OF_ERROR * target_se, rng)
    left = np.sqrt(max(target_se**2 - mass.estimate.se**2, target_se**2 / 4))
    part = meter.part(meter.remaining * (1 - CHECK_SHARE_OF_BUDGET))
    try:
        result = _estimate(model, method, given, part, left, rng)
    except ZeroEvidenceError:
        raise _zero_evidence(model, part) from None
    if target.dimension:
        result = _with_places(_with_undefined_points(result, meter, part, rng), model)
    result = _with_reversed_orders(_normalised(result, mass), model)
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
        sampler = "given" if given else "nuts" if method == "nuts" else "smc"
        sources = Sources(partial(compile_for_nuts, model), gradient, given)
        return estimate(meter, target_se, rng, sampler, sources)
    attempt = Attempt(method, meter.used, " ".join(result.doubts))
    return replace(result, plan=method, attempts=(attempt,))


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
        result = estimate(meter, target_se, rng)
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
    prefix = f"The prior on {unknown.names} could not be normalised. "
    checks = tuple(
        replace(
            check, name=f"prior's mass: {check.name}", doubt=check.doubt and prefix + check.doubt
        )
        for check in _with_places(result, unknown.prior).checks
    )
    cautions = []
    if unknown.distorted and result.estimate.disagrees_with(Measurement(0, 0), 4):
        cautions.append(
            f"The restriction {unknown.names} may cut off more or less mass according to "
            f"{unknown.distorted}, which then changes the prior of the latter. The evidence is "
            "for that changed prior. To avoid it, use pm.Truncated or ordered_from_normal."
        )
    return replace(result, checks=checks, cautions=tuple(cautions))


def _normalised(result: Result, mass: Result) -> Result:
    def divided(estimate: Measurement) -> Measurement:
        value, se = mass.estimate
        return Measurement(float(estimate.value - value), float(np.hypot(estimate.se, se)))

    return replace(
        result,
        estimate=divided(result.estimate),
        estimates={name: divided(value) for name, value in result.estimates.items()},
        checks=mass.checks + result.checks,
        running=None if result.running is None else result.running - [0, mass.estimate.value, 0],
        cautions=mass.cautions + result.cautions,
    )


def _with_places(result: Result, model: CompiledModel) -> Result:
    """Say where a mode is, by the values that lie furthest from the posterior draws."""

    def where(place: Array) -> str:
        rng, variables = np.random.default_rng(0), model.layout.variables
        draws = result.draws.reshape(-1, len(place))
        points = np.r_[place[None], draws[:: 1 + len(draws) // 200]]
        found = []
        for rv, values in zip(variables, evaluate_at(model, variables, points, rng), strict=True):
            assert values is not None
            gaps = np.abs(values[0] - values[1:].mean(axis=0)) / (values[1:].std(axis=0) + 1e-300)
            index = np.unravel_index(np.argmax(gaps), gaps.shape)
            name = f"{rv.name}[{', '.join(map(str, index))}]" if index else rv.name
            found.append((float(np.max(gaps)), f"{name} = {values[0][index]:.3g}"))
        found.sort(reverse=True)
        return ", near " + " and ".join(text for gap, text in found[:3] if gap >= found[0][0] / 2)

    def placed(check: Check) -> Check:
        if check.place is None:
            return check
        return replace(check, doubt=check.doubt.replace("{where}", where(check.place)))

    attempts = (a._replace(outcome=a.outcome.replace("{where}", "")) for a in result.attempts)
    return replace(result, checks=tuple(map(placed, result.checks)), attempts=tuple(attempts))


def _with_reversed_orders(result: Result, model: CompiledModel) -> Result:
    cautions = [
        f"{rv.name!r} has only an upper bound, so PyMC's ordered transform sorts it the other way "
        "round, and the evidence is for that order. Give it a lower bound too."
        for rv in model.terms.parameters
        if is_ordered_backwards(model.graph.transforms[rv], rv)
    ]
    return replace(result, cautions=(*result.cautions, *cautions))


def _with_undefined_points(
    result: Result, meter: Meter, spent: Meter, rng: np.random.Generator
) -> Result:
    """`spent` is the part of `meter` that the estimate took."""
    counted = f"The density was NaN or +inf at {spent.undefined:,} of {spent.used:,} points"
    draws = result.draws.reshape(-1, meter.target.dimension)
    check = at_most(
        "undefined densities",
        hidden_share(meter, draws, rng) if spent.undefined else 0.0,
        max(result.estimate.se, 0.001) / 2,
        f"{counted}, some of them beside the posterior, and they count as zero. Make the density "
        "finite there, or -inf if such values are impossible.",
    )
    notes = [f"{counted}, all far from the posterior. They count as zero."]
    notes *= bool(spent.undefined) and not check.doubt
    return replace(result, checks=(*result.checks, check), notes=(*result.notes, *notes))
