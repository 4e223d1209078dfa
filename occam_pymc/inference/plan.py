"""The only place that chooses a method, and tries another when a check fails."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.chain_bridge import Gradient, bridge_from_chains
from occam_pymc.inference.checks import Check, doubts_of
from occam_pymc.inference.effort import Effort, first_effort
from occam_pymc.inference.hub_bridge import bridge_on_hubs
from occam_pymc.inference.meter import BudgetSpentError, Meter
from occam_pymc.inference.mode_checks import ModeChecks, unvisited
from occam_pymc.inference.population_bridge import bridge_from_population
from occam_pymc.inference.result import Attempt, Result
from occam_pymc.inference.samples import Sample, by_tempering, from_chains
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.sampling.exploration import starting_points
from occam_pymc.inference.sampling.nuts import DensityAndGradient, sample_nuts
from occam_pymc.inference.structure.fields import Reduction, can_reduce
from occam_pymc.inference.structure.hierarchy import Hierarchy, find_hierarchy
from occam_pymc.inference.structure.symmetries import Group, find_group
from occam_pymc.inference.undefined import PROBING_SHARE, with_undefined_points
from occam_pymc.reading.protocol import Field

TINY = 12  # Parameters. Up to here, a mixture follows the funnels of a hierarchy by itself.
SMALL = 60  # With more, NUTS is quicker than SMC.
LARGEST_TEMPERED = 150  # SMC's work grows as the cube of the dimension, so NUTS's failure stands.
MOST_SHARED = 24  # With more hubs in the likelihood, SMC on the hubs is slower than NUTS on all.
FEWEST_EVALUATIONS = 50_000  # With fewer, NUTS cannot warm up, nor can blocks be fitted.
LOOSE_TARGET = 5  # Times `target_se`, for draws that are in doubt and have a plan to follow them.


class Plan(NamedTuple):
    """Where the draws come from, with how much more `care` than usual, and what bridges from them.

    A "mixture" is refined with SMC's population, and "chains" takes draws as they are. "blocks"
    and "field" integrate those out, and treat the hubs that are left as a small model.
    """

    sampler: str
    proposal: str
    care: int = 0

    def __str__(self) -> str:
        return f"{self.sampler}{'+' * self.care}, {self.proposal}"


MIXTURES = [Plan("smc", "mixture", care) for care in range(3)]
CHAINS = [Plan("nuts", "chains", care) for care in (1, 2)]
FIELD, BLOCKS, NUTS_BLOCKS = Plan("smc", "field"), Plan("smc", "blocks"), Plan("nuts", "blocks")
CAREFUL_BLOCKS = Plan("smc", "blocks", 1)
# By the sampler that suits the whole model. Plans that do not apply to it are passed over.
# A tiny model comes to its blocks only after a mixture has failed.
PLANS = {
    "smc": [BLOCKS, FIELD, MIXTURES[0], BLOCKS, CAREFUL_BLOCKS, *MIXTURES[1:]],
    "nuts": [FIELD, NUTS_BLOCKS, *CHAINS, BLOCKS, MIXTURES[0]],
    "given": [Plan("given", "blocks"), Plan("given", "chains")],
}


@dataclass(frozen=True)
class Sources:
    """What a model offers beyond its target. `compile` takes a point of finite density."""

    compile: Callable[[Array], DensityAndGradient] | None = None
    gradient: Gradient = lambda meter, points: None
    given: Chains | None = None
    field: Callable[[], Field | None] = lambda: None
    has_gradient: Callable[[], bool] = lambda: False


def estimate(
    meter: Meter,
    target_se: float,
    rng: np.random.Generator,
    sampler: str = "smc",
    sources: Sources | None = None,
) -> Result:
    """Follow one plan after another until all checks pass. Else the least doubted stands."""
    sources, group, search = sources or Sources(), find_group(meter), ModeChecks(rng)
    given = sources.given.points if sources.given else None

    @cache
    def hierarchy() -> Hierarchy | None:
        return find_hierarchy(meter, given, rng) if meter.remaining >= FEWEST_EVALUATIONS else None

    def follow(plan: Plan) -> Result:
        if plan == FIELD:
            return _without_field(sources.field(), meter, target_se, rng)
        is_direct = plan in (BLOCKS, CAREFUL_BLOCKS)
        sample = None if is_direct else _explore(plan, meter, target_se, group, sources, rng)
        if plan.proposal == "blocks":
            # Posterior draws may show a structure that draws of the prior did not.
            draws = sample.chains.points if sample and not sources.given else None
            found = (draws is not None and find_hierarchy(meter, draws, rng)) or hierarchy()
            assert found is not None
            care = any("blocks" in attempt.plan for attempt in record)
            result, sample = _without_blocks(found, sample, care, group, sources, target_se, rng)
        else:
            assert sample is not None
            is_doubted = plan in CHAINS[:-1] and doubts_of(sample.checks)
            aim = target_se * (LOOSE_TARGET if is_doubted else 1)
            result = _bridged(plan, sample, search.reserve(sample), aim, sources, rng)
        return _finished(result, sample, search.checks(sample, result, plan.care > 0), sources, rng)

    results, record, last_cost = list[tuple[Plan, Result]](), list[Attempt](), 0
    for plan in _plans(meter, sampler, hierarchy, sources):
        if results and meter.remaining < 2 * last_cost:
            break
        before = meter.used
        try:
            results.append((plan, follow(plan)))
            outcome = " ".join(results[-1][1].doubts)
        except BudgetSpentError:
            outcome = "It needed more than its share of max_evaluations."
        record.append(Attempt(str(plan), last_cost := meter.used - before, outcome))
        if not outcome:
            break
    if not results:
        raise BudgetSpentError
    plan, best = min(results, key=lambda pair: (len(pair[1].doubts), pair[1].estimate.se))
    return replace(best, plan=str(plan), attempts=tuple(record))


def _plans(
    meter: Meter, asked: str, hierarchy: Callable[[], Hierarchy | None], sources: Sources
) -> Iterator[Plan]:
    """Blocks, a field or a gradient are looked for only when their turn comes."""
    d, passed = meter.target.dimension, list[Plan]()
    found = hierarchy() if d > TINY else None
    if asked == "auto" and found and len(found.shared) <= MOST_SHARED:
        passed += [BLOCKS, CAREFUL_BLOCKS]
        yield from (BLOCKS, CAREFUL_BLOCKS)
    sampler = "given" if asked == "given" else "smc"
    if asked == "nuts" or (asked == "auto" and d > SMALL and sources.has_gradient()):
        sampler = "nuts" if meter.remaining >= FEWEST_EVALUATIONS else "smc"
    for plan in PLANS[sampler]:
        if plan == FIELD:
            applies = asked != "nuts" and can_reduce(sources.field(), meter)
        elif plan.proposal == "blocks":
            applies = bool(found or (plan in passed and hierarchy()))
        else:
            applies = plan.sampler == sampler or d <= LARGEST_TEMPERED
        if applies and not (found and plan in passed):
            yield plan
        passed.append(plan)


def _without_blocks(
    hierarchy: Hierarchy,
    start: Sample | None,
    care: int,
    group: Group | None,
    sources: Sources,
    target_se: float,
    rng: np.random.Generator,
) -> tuple[Result, Sample]:
    """A sampler's draws are only a first guess here, but the user keeps theirs."""
    meter, draws = hierarchy.meter, start.chains.points if start else None
    result, fold = bridge_on_hubs(hierarchy, draws, group, target_se, care, rng)
    points = result.draws.reshape(-1, meter.target.dimension)
    if start and sources.given:
        reach = unvisited(
            fold.folded(start.chains.points) if fold else sources.given.points, points
        )
        result = replace(result, checks=(*start.checks, reach, *result.checks))
    # The hubs' search cannot see a mode where shared hubs need quite other blocks.
    lost = None if hierarchy.shared and meter.target.dimension <= SMALL else 0.0
    meter = meter.on(fold.target) if fold else meter
    return result, Sample(meter, Chains(result.draws), fold, (), lost=lost)


def _without_field(
    field: Field | None, meter: Meter, target_se: float, rng: np.random.Generator
) -> Result:
    assert field is not None
    hubs = (reduction := Reduction(field, meter)).meter
    part = hubs.part(hubs.remaining * (1 - PROBING_SHARE))
    result = with_undefined_points(estimate(part, target_se, rng), hubs, part, rng)
    points, check = reduction.completed(result.draws.reshape(-1, result.draws.shape[-1]), rng)
    checks = [replace(c, place=None, doubt=c.doubt.replace("{where}", "")) for c in result.checks]
    checks[-1] = replace(checks[-1], name="undefined integrals")
    draws = points.reshape(*result.draws.shape[:2], -1)
    return replace(result, draws=draws, checks=(*checks, check))


def _effort(plan: Plan, meter: Meter, target_se: float) -> Effort:
    effort = first_effort(meter, target_se)
    for _ in range(plan.care):
        effort = effort.raised()
    return effort


def _explore(
    plan: Plan,
    meter: Meter,
    target_se: float,
    group: Group | None,
    sources: Sources,
    rng: np.random.Generator,
) -> Sample:
    if plan.sampler == "smc":
        return by_tempering(meter, _effort(plan, meter, target_se), group, rng)
    if (chains := sources.given) is None:
        assert sources.compile is not None
        meter.on_stage("NUTS", 0)
        starts = starting_points(meter, rng)
        chains = sample_nuts(meter, sources.compile(starts[0]), starts, plan.care, rng)
    return from_chains(meter, chains, group, rng)


def _bridged(
    plan: Plan,
    sample: Sample,
    reserve: float,
    target_se: float,
    sources: Sources,
    rng: np.random.Generator,
) -> Result:
    meter = sample.meter.part(sample.meter.remaining - reserve)
    if plan.proposal == "chains":
        return bridge_from_chains(meter, sample, sources.gradient, target_se, rng)
    return bridge_from_population(meter, sample, _effort(plan, meter, target_se), target_se, rng)


def _finished(
    result: Result, sample: Sample, checks: list[Check], sources: Sources, rng: np.random.Generator
) -> Result:
    """With draws of the whole posterior, and what there is to know about them."""
    draws, notes = result.draws, result.notes
    if sources.given:
        draws = sources.given.draws
    elif sample.fold:
        draws = sample.fold.unfolded(draws.reshape(-1, draws.shape[-1]), rng).reshape(draws.shape)
    if sample.fold:
        result = replace(result, has_mirror_modes=True)
        notes += (
            f"The likelihood is the same under {len(sample.fold.group.maps):,} changes of sign or "
            "of labels. The evidence includes all these mirror modes"
            + (
                ", whether or not the given draws visit them."
                if sources.given
                else ", and so do the draws."
            ),
        )
    if (sample.lost or 0) > 0.01:
        notes += (
            "A separate search found a mode that SMC had missed. The evidence includes it, and "
            "SMC's own estimate does not.",
        )
    estimates = {"smc": sample.smc, **result.estimates} if sample.smc else result.estimates
    return replace(
        result, estimates=estimates, draws=draws, notes=notes, checks=(*result.checks, *checks)
    )
