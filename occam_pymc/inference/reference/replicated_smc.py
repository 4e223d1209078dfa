"""SMC on its own, with an error bar from independent runs."""

import numpy as np

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.inference.bridge import AIM
from occam_pymc.inference.checks import STARVED, at_most, skipped
from occam_pymc.inference.effort import CHAINS, first_effort
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.result import Measurement, Result
from occam_pymc.inference.running import running_estimate
from occam_pymc.inference.sampling.exploration import explore, find_lost_modes
from occam_pymc.inference.sampling.smc import replay

FIRST_RUNS = 32


def replicated_smc(meter: Meter, target_se: float, rng: np.random.Generator) -> Result:
    """One adaptive run fixes the temperatures and moves. Its replays give unbiased estimates."""
    effort = first_effort(meter, target_se)
    pilot, prior_draws = explore(meter, effort, rng)
    *_, lost = find_lost_modes(meter, pilot, prior_draws, effort, rng)
    steps = 1 + sum(stage.n_sweeps for stage in pilot.stages)
    count = int(min(2 * effort.particles, meter.remaining / steps / FIRST_RUNS)) // CHAINS * CHAINS
    estimate = Measurement(pilot.log_evidence, pilot.se)
    draws = pilot.last.particles.points.reshape(CHAINS, -1, meter.target.dimension)
    if lost is None or count < 64:
        return Result(estimate, {"smc": estimate}, draws, (skipped("modes", STARVED),))

    logs, samples, wanted = list[float](), list[Array](), float(FIRST_RUNS)
    while True:
        for _ in range(int(min(wanted - len(logs), meter.remaining / steps / count))):
            log_evidence, particles = replay(meter, pilot.stages, count, rng)
            logs.append(log_evidence)
            samples += [particles.points] if particles and len(samples) < CHAINS else []
        ratios = np.exp(logs - log_mean_exp(np.array(logs)))
        estimate = Measurement(
            float(log_mean_exp(np.array(logs))), float(ratios.std(ddof=1) / np.sqrt(len(logs)))
        )
        if estimate.se <= target_se or meter.remaining < steps * count:
            break
        wanted = len(logs) * max(1.3, (estimate.se / (AIM * target_se)) ** 2)

    scatter = float(ratios.std()) if samples else np.inf
    scattered = 'Independent SMC runs scatter too widely for an error bar. Use method="bridge".'
    missed = 'A separate search found a mode that SMC misses. Use method="bridge".'
    checks = (
        at_most("scatter of runs", scatter, 1, scattered),
        at_most("modes", lost, estimate.se / 2, missed),
    )
    running = running_estimate(np.array(logs)[:, None], meter.used, steps * count)
    return Result(estimate, {"smc": estimate}, np.array(samples or draws), checks, (), running)
