"""The mass of a prior that is not known to be 1, and the evidence divided by it."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.errors import ModelError, ZeroEvidenceError
from occam_pymc.evidences.places import with_places
from occam_pymc.inference.bridge import AIM
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.plan import estimate
from occam_pymc.inference.result import Measurement, Result
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.normalisation import UnknownMass
from occam_pymc.reading.restrictions import unrestricted

COUNTED_AT_ONCE, FEWEST_COUNTED = 8192, 100


def estimate_mass(
    unknown: UnknownMass, meter: Meter, target_se: float, rng: np.random.Generator
) -> Result:
    label = unknown.prior.label
    try:
        result = _counted_mass(unknown.prior, meter, target_se, rng) or estimate(
            meter, target_se, rng
        )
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
        for check in with_places(result, unknown.prior).checks
    )
    cautions = []
    if unknown.distorted and result.estimate.disagrees_with(Measurement(0, 0), 4):
        cautions.append(
            f"The restriction {unknown.names} may cut off more or less mass according to "
            f"{unknown.distorted}, which then changes the prior of the latter. The evidence is "
            "for that changed prior. To avoid it, use pm.Truncated or ordered_from_normal."
        )
    return replace(result, checks=checks, cautions=tuple(cautions))


def _counted_mass(
    prior: CompiledModel, meter: Meter, target_se: float, rng: np.random.Generator
) -> Result | None:
    """The share of draws that the restrictions keep, if there are enough of them to count."""
    if (target := unrestricted(prior)) is None or meter.remaining < 8 * COUNTED_AT_ONCE:
        return None
    meter = meter.on(target)

    def kept() -> Array:
        draws = meter.evaluate(target.draw_prior(COUNTED_AT_ONCE, rng))
        return draws.points[draws.log_likelihood == 0]

    pilot = kept()
    share = (len(pilot) + 1) / (COUNTED_AT_ONCE + 2)
    batches = int((1 - share) / share / (AIM * target_se) ** 2 / COUNTED_AT_ONCE) + 1
    if len(pilot) < FEWEST_COUNTED or batches * COUNTED_AT_ONCE > meter.remaining / 2:
        return None
    count, total = sum(len(kept()) for _ in range(batches)), batches * COUNTED_AT_ONCE
    mass = Measurement(
        float(np.log(count / total)), float(np.sqrt((total - count + 1) / total / count))
    )
    return Result(mass, {}, pilot[None])


def normalised(result: Result, mass: Result) -> Result:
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
