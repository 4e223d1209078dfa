"""The default route for a small hierarchy: SMC explores, and a block proposal measures.

Several funnels at once are more than a mixture can follow, but a hierarchy's blocks are
simple given its hubs.
"""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.chain_bridge import polish_and_bridge
from occam_pymc.inference.effort import first_effort
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.result import Measurement, Result
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.sampling.exploration import explore, find_lost_modes, starting_points
from occam_pymc.inference.structure.blocks import find_blocks
from occam_pymc.inference.tempered_bridge import tempered_bridge

FEWEST_DIMENSIONS = 13
FEWEST_EVALUATIONS = 500_000


def has_blocks(meter: Meter, draws: Array | None, rng: np.random.Generator) -> bool:
    if meter.target.dimension < FEWEST_DIMENSIONS or meter.remaining < FEWEST_EVALUATIONS:
        return False
    return bool(find_blocks(meter, starting_points(meter, rng) if draws is None else draws, rng))


def default_bridge(meter: Meter, target_se: float, rng: np.random.Generator) -> Result:
    """Try the route that suits the model first, and the other if that raises any doubt."""
    if not has_blocks(meter, None, rng):
        result = tempered_bridge(meter, target_se, rng)
        can_retry = result.doubts and meter.remaining >= FEWEST_EVALUATIONS
        other = _tempered_blocks(meter, target_se, rng) if can_retry else None
        return other if other and not other.doubts else result
    part = Meter(meter.target, 0.85 * meter.remaining, meter.charge)
    first = _tempered_blocks(part, target_se, rng)
    meter.undefined += part.undefined
    if first and not first.doubts:
        return first
    second = tempered_bridge(meter, target_se, rng)
    return first if first and second.doubts else second


def _tempered_blocks(meter: Meter, target_se: float, rng: np.random.Generator) -> Result | None:
    effort = replace(first_effort(meter, target_se), growth=1)
    tempering, prior_draws = explore(meter, effort, rng)
    _, population, lost = find_lost_modes(meter, tempering, prior_draws, effort, rng)
    if lost is None:
        return None
    points = population.particles.points if lost else tempering.draws.points
    if (blocks := find_blocks(meter, points, rng)) is None:
        return None
    result = polish_and_bridge(meter, Chains(points[None]), blocks, target_se, rng)
    smc = Measurement(tempering.log_evidence, tempering.se)
    # SMC falls short in funnels. If it is ahead, polishing has lost something that it saw.
    if smc.value > result.estimate.value and smc.disagrees_with(result.estimate, 4, slack=0.2):
        return None
    return replace(result, estimates={"smc": smc, **result.estimates})
