"""The evidence of a posterior that lies near one already sampled."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.bridge import bridge_doubts
from occam_pymc.inference.effort import CHAINS, first_effort
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.population_bridge import refine_and_bridge
from occam_pymc.inference.result import Result
from occam_pymc.inference.sampling.moves import Sweep
from occam_pymc.inference.sampling.smc import temper
from occam_pymc.inference.tempered_blocks import default_bridge, has_blocks
from occam_pymc.reading.protocol import Target


def refit(
    meter: Meter, known: Target, draws: Array, target_se: float, rng: np.random.Generator
) -> Result:
    """Temper from `draws` of the `known` posterior to the meter's, and bridge there."""

    if has_blocks(meter, draws, rng):  # Its funnels need the route for hierarchies.
        return default_bridge(meter, target_se, rng)

    def path(points: Array) -> tuple[Array, Array]:
        here = np.add(*known.log_density(points))
        return here, np.add(*meter.target.log_density(points)) - here

    effort = first_effort(meter, target_se)
    count = effort.particles // CHAINS * CHAINS
    along = Meter(replace(known, log_density=path), meter.remaining, meter.charge)
    start = along.evaluate(draws[:: max(1, len(draws) // (4 * count))])
    tempering = temper(along, start, count, effort.care, rng)
    population = Sweep(meter.evaluate(tempering.last.particles.points))
    bridge, new_draws, drift = refine_and_bridge(
        meter, population, tempering.proposal, effort, target_se, rng
    )
    return Result(
        bridge.estimate, {"bridge": bridge.estimate}, new_draws, tuple(bridge_doubts(bridge, drift))
    )
