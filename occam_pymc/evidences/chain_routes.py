"""The routes that bridge from MCMC draws: our own NUTS run, or the user's."""

from dataclasses import replace
from functools import partial

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.chain_bridge import bridge_from_chains, polish_and_bridge
from occam_pymc.inference.effort import STARVED
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.result import Result
from occam_pymc.inference.sampling.chains import Chains
from occam_pymc.inference.sampling.exploration import starting_points
from occam_pymc.inference.sampling.nuts import sample_nuts
from occam_pymc.inference.structure.blocks import find_blocks
from occam_pymc.inference.tempered_bridge import tempered_bridge
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.gradients import batched_gradient, compile_for_nuts

# Polishing mends a poor run on a hierarchy, so its trajectories are cut short.
HIERARCHY_RUN = {"tune": 250, "draws": 600, "maxdepth": 7}
RUNS = (
    {"tune": 400, "draws": 1000},
    {"tune": 800, "draws": 1500, "target_accept": 0.95, "adaptation": "low_rank"},
)
FEWEST_EVALUATIONS = 50_000


def given_chains_route(
    chains: Chains, model: CompiledModel, meter: Meter, target_se: float, rng: np.random.Generator
) -> Result:
    def gradient(points: Array) -> Array | None:
        if meter.remaining < 4 * len(points):
            return None
        meter.charge(len(points))
        values = batched_gradient(model, points)
        return values if values is not None and np.isfinite(values).all() else None

    return bridge_from_chains(meter, chains, gradient, target_se, rng)


def nuts_route(
    model: CompiledModel, meter: Meter, target_se: float, rng: np.random.Generator
) -> Result:
    """Sample, and answer bad diagnostics with a better method or a more careful run."""
    if meter.remaining < FEWEST_EVALUATIONS:  # Too few for NUTS even to warm up.
        result = tempered_bridge(meter, target_se, rng)
        return replace(result, doubts=result.doubts or (STARVED,))
    starts = starting_points(meter, rng)
    sample = partial(sample_nuts, meter, compile_for_nuts(model, starts[0]), starts, rng)
    if find_blocks(meter, starts, rng):
        chains = sample(**HIERARCHY_RUN)
        if not chains.doubts():
            result = given_chains_route(chains, model, meter, target_se, rng)
            if not result.doubts:
                return result
        if blocks := find_blocks(meter, chains.points, rng):
            return polish_and_bridge(meter, chains, blocks, target_se, rng)
    for settings in RUNS:
        chains = sample(**settings)
        if not chains.doubts() or meter.remaining < 4 * meter.used:
            break
    return given_chains_route(chains, model, meter, target_se, rng)
