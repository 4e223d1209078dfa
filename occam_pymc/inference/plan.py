"""The only place that chooses a method, and tries another when a check fails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.chain_bridge import Gradient, bridge_from_chains, polish_and_bridge
from occam_pymc.inference.checks import doubts_of
from occam_pymc.inference.effort import Effort, first_effort
from occam_pymc.inference.meter import BudgetSpentError, Meter
from occam_pymc.inference.mode_checks import ModeChecks
from occam_pymc.inference.population_bridge import bridge_from_population
from occam_pymc.inference.result import Attempt, Result
from occam_pymc.inference.samples import (
    FEWEST_DIMENSIONS_IN_BLOCKS,
    Sample,
    blocks_of,
    by_tempering,
    from_chains,
)
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.sampling.exploration import starting_points
from occam_pymc.inference.sampling.nuts import DensityAndGradient, sample_nuts
from occam_pymc.inference.structure.fields import Reduction, can_reduce
from occam_pymc.inference.structure.symmetries import Group, find_group
from occam_pymc.inference.undefined import PROBING_SHARE, with_undefined_points
from occam_pymc.reading.protocol import Field

LARGEST_TEMPERED = 150  # SMC's work grows as the cube of the dimension, so NUTS's failure stands.
FEWEST_FOR_BLOCKS = 500_000  # Evaluations. Refitting a block proposal takes about half of them.
FEWEST_FOR_NUTS = 50_000  # With fewer evaluations, it cannot even warm up.
LOOSE_TARGET = 5  # Times `target_se`, for draws that are in doubt and have a plan to follow them.


class Plan(NamedTuple):
    """Where the draws come from, with how much more `care` than usual, and what bridges from them.

    A "mixture" is refined with SMC's population. "chains" takes draws as they are. "blocks" takes
    them as a first guess, and refits a block proposal to its own weighted draws. "field" integrates
    a Gaussian field out, and follows these plans on what is left.
    """

    sampler: str
    proposal: str
    care: int = 0

    def __str__(self) -> str:
        return f"{self.sampler}{'+' * self.care}, {self.proposal}"


MIXTURES = [Plan("smc", "mixture", care) for care in range(3)]
TEMPERED_BLOCKS = Plan("smc", "blocks")
WITHOUT_FIELD = Plan("smc", "field")  # It goes first, if there is a field and there are no blocks.
# By the first sampler, and by whether the model has blocks.
PLANS = {
    ("smc", False): [*MIXTURES, TEMPERED_BLOCKS],  # The posterior may show blocks after all.
    ("smc", True): [TEMPERED_BLOCKS, *MIXTURES],
    ("nuts", False): [Plan("nuts", "chains", 1), Plan("nuts", "chains", 2), MIXTURES[0]],
    ("nuts", True): [Plan("nuts", "chains"), Plan("nuts", "blocks"), TEMPERED_BLOCKS],
    ("given", False): [Plan("given", "chains")],
}


@dataclass(frozen=True)
class Sources:
    """What a model offers beyond its target. `compile` takes a point of finite density."""

    compile: Callable[[Array], DensityAndGradient] | None = None
    gradient: Gradient = lambda meter, points: None
    given: Chains | None = None
    field: Field | None = None


def estimate(
    meter: Meter,
    target_se: float,
    rng: np.random.Generator,
    sampler: str = "smc",
    sources: Sources | None = None,
) -> Result:
    """Follow one plan after another until all checks pass. Else the least doubted stands."""
    sources, group, search = sources or Sources(), find_group(meter), ModeChecks(rng)
    plans = _plans(meter, sampler, sources.field, rng)
    samples: dict[tuple[str, int], Sample] = {}  # MCMC draws can serve two plans.

    def follow(plan: Plan) -> Result | str:
        """The plan's result, or why there is no use in measuring one."""
        if plan == WITHOUT_FIELD:
            assert sources.field is not None
            return _without_field(Reduction(sources.field, meter), target_se, rng)
        if (key := (plan.sampler, plan.care)) not in samples or plan.sampler == "smc":
            samples[key] = _explore(plan, meter, target_se, group, sources, rng)
        if plan.proposal == "blocks" and not samples[key].blocks:
            return "The posterior has no blocks."
        has_next = plan.proposal == "chains" and plan != plans[-1]
        doubts = doubts_of(samples[key].checks) if has_next else ()
        if doubts and not plan.care:  # The next plan mends these very draws.
            return " ".join(doubts)
        aim = target_se * (LOOSE_TARGET if doubts else 1)
        return _measure(plan, samples[key], search, aim, sources, rng)

    results, record, last_cost = list[tuple[Plan, Result]](), list[Attempt](), 0
    for plan in plans:
        if results and meter.remaining < 2 * last_cost:
            break
        before = meter.used
        try:
            found = follow(plan)
            outcome = found if isinstance(found, str) else " ".join(found.doubts)
            results += [] if isinstance(found, str) else [(plan, found)]
        except BudgetSpentError:
            outcome = "It needed more than its share of max_evaluations."
        record.append(Attempt(str(plan), meter.used - before, outcome))
        last_cost = meter.used - before
        if not outcome:
            break
    if not results:
        raise BudgetSpentError
    plan, best = min(results, key=lambda pair: (len(pair[1].doubts), pair[1].estimate.se))
    return replace(best, plan=str(plan), attempts=tuple(record))


def _plans(
    meter: Meter, sampler: str, field: Field | None, rng: np.random.Generator
) -> Sequence[Plan]:
    if sampler == "given":
        return PLANS[sampler, False]
    d = meter.target.dimension
    sampler = sampler if meter.remaining >= FEWEST_FOR_NUTS else "smc"
    can_block = d >= FEWEST_DIMENSIONS_IN_BLOCKS and not meter.target.discrete
    can_block &= sampler == "nuts" or meter.remaining >= FEWEST_FOR_BLOCKS
    has_blocks = can_block and bool(blocks_of(meter, starting_points(meter, rng), rng))
    plans = [p for p in PLANS[sampler, has_blocks] if can_block or p.proposal != "blocks"]
    first = [WITHOUT_FIELD] * (not has_blocks and can_reduce(field, meter))
    return first + [p for p in plans if p.sampler == sampler or d <= LARGEST_TEMPERED]


def _without_field(reduction: Reduction, target_se: float, rng: np.random.Generator) -> Result:
    hubs = reduction.meter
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
    return replace(effort, growth=1) if plan.proposal == "blocks" else effort


def _explore(
    plan: Plan,
    meter: Meter,
    target_se: float,
    group: Group | None,
    sources: Sources,
    rng: np.random.Generator,
) -> Sample:
    if plan.sampler == "smc":
        effort = _effort(plan, meter, target_se)
        return by_tempering(meter, effort, group, plan.proposal == "blocks", rng)
    if (chains := sources.given) is None:
        assert sources.compile is not None
        starts = starting_points(meter, rng)
        chains = sample_nuts(meter, sources.compile(starts[0]), starts, plan.care, rng)
    return from_chains(meter, chains, group, rng)


def _measure(
    plan: Plan,
    sample: Sample,
    search: ModeChecks,
    target_se: float,
    sources: Sources,
    rng: np.random.Generator,
) -> Result:
    """Search, adapt a proposal, bridge and check. The result's draws are of the whole posterior."""
    modes = search.in_blocks(sample) if plan.proposal != "mixture" else []
    meter = sample.meter.part(sample.meter.remaining - search.reserve(sample))
    if plan.proposal == "mixture":
        result = bridge_from_population(
            meter, sample, _effort(plan, meter, target_se), target_se, rng
        )
    elif plan.proposal == "blocks":
        result = polish_and_bridge(meter, sample, modes, target_se, rng)
    else:
        result = bridge_from_chains(meter, sample, sources.gradient, target_se, rng)
    checks = search.checks(sample, result, is_retry=plan.care > 0)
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
    if sample.lost > 0.01:
        notes += (
            "A separate search found a mode that SMC had missed. The evidence includes it, and "
            "SMC's own estimate does not.",
        )
    estimates = {"smc": sample.smc, **result.estimates} if sample.smc else result.estimates
    return replace(
        result, estimates=estimates, draws=draws, notes=notes, checks=(*result.checks, *checks)
    )
