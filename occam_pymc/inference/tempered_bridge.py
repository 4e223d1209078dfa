"""The default route: SMC finds the posterior, and bridge sampling measures it."""

from dataclasses import replace

import numpy as np

from occam_pymc.inference.bridge import bridge_doubts
from occam_pymc.inference.effort import STARVED, Effort, first_effort
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.population_bridge import refine_and_bridge
from occam_pymc.inference.result import Measurement, Result
from occam_pymc.inference.running import running_estimate
from occam_pymc.inference.sampling.exploration import explore, find_lost_modes

ATTEMPTS = 3


def tempered_bridge(meter: Meter, target_se: float, rng: np.random.Generator) -> Result:
    """Try again with more effort while the diagnostics object and the budget lasts."""
    effort, ceiling = first_effort(meter, target_se), meter.budget
    for attempt in range(ATTEMPTS):
        before = meter.used
        result = _attempt(meter, effort, target_se, rng, is_retry=attempt > 0)
        if not result.doubts or ceiling - meter.used < 3 * (meter.used - before):
            break
        effort = effort.raised()
    return result


def _attempt(
    meter: Meter, effort: Effort, target_se: float, rng: np.random.Generator, is_retry: bool
) -> Result:
    tempering, prior_draws = explore(meter, effort, rng)
    proposal, population, lost = find_lost_modes(meter, tempering, prior_draws, effort, rng)
    # A population that had to grow marks a shape that takes more rounds to learn.
    if len(population.particles) >= 2 * effort.particles:
        effort = replace(effort, rounds=effort.rounds + 1)
    bridge, draws, drift = refine_and_bridge(meter, population, proposal, effort, target_se, rng)

    smc = Measurement(tempering.log_evidence, tempering.se)
    doubts = [STARVED] if lost is None else bridge_doubts(bridge, drift)
    # SMC's own error is rough. It falls short when it loses mass, which the bridge then finds.
    is_short = smc.value < bridge.estimate.value
    if smc.disagrees_with(bridge.estimate, 4, slack=0.1) and not (is_short and (lost or is_retry)):
        doubts.append(
            f"SMC ({smc.value:.2f}) and bridge sampling ({bridge.estimate.value:.2f}) disagree, "
            "so one of them misses part of the posterior. Raise max_evaluations, or reparameterise."
        )
    notes = []
    if lost and lost > 0.01:
        notes.append(
            "A separate search found a mode that SMC had missed. The evidence includes it, "
            "and SMC's own estimate does not."
        )
    estimates = {"smc": smc, "bridge": bridge.estimate, "importance": bridge.importance}
    running = running_estimate(bridge.log_weights, meter.used)
    return Result(bridge.estimate, estimates, draws, tuple(doubts), tuple(notes), running)
