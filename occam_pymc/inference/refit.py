"""The evidence of a posterior that lies near one already sampled."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.effort import CHAINS, first_effort
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.plan import TINY, estimate
from occam_pymc.inference.population_bridge import bridge_from_population
from occam_pymc.inference.result import Result
from occam_pymc.inference.samples import Sample
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.sampling.moves import Sweep
from occam_pymc.inference.sampling.smc import temper
from occam_pymc.inference.structure.blocks import find_blocks
from occam_pymc.reading.protocol import Target


def refit(
    meter: Meter, known: Target, draws: Array, target_se: float, rng: np.random.Generator
) -> Result:
    """Temper from `draws` of the `known` posterior to the meter's, and bridge there."""
    if meter.target.dimension > TINY and find_blocks(meter, draws, rng):  # It may have funnels.
        return estimate(meter, target_se, rng)

    def path(points: Array) -> tuple[Array, Array]:
        here = np.add(*known.log_density(points))
        return here, np.add(*meter.target.log_density(points)) - here

    effort = first_effort(meter, target_se)
    count = effort.particles // CHAINS * CHAINS
    along = meter.on(replace(known, log_density=path))
    start = along.evaluate(draws[:: max(1, len(draws) // (4 * count))])
    tempering = temper(along, start, count, effort.care, rng)
    population = Sweep(meter.evaluate(tempering.last.particles.points))
    chains = Chains(population.particles.points[None])
    sample = Sample(meter, chains, None, (), population, tempering.proposal)
    return bridge_from_population(meter, sample, effort, target_se, rng)
