"""Bridge sampling from a population of particles that has reached the posterior."""

from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array, effective_size, resample
from occam_pymc.inference.bridge import (
    AIM,
    CURE,
    Bridge,
    PosteriorSide,
    bridge_result,
    bridge_to_precision,
)
from occam_pymc.inference.checks import at_most
from occam_pymc.inference.effort import CHAINS, Effort
from occam_pymc.inference.meter import Meter, Particles
from occam_pymc.inference.proposals.patched_proposal import PatchedProposal
from occam_pymc.inference.proposals.proposal import Proposal
from occam_pymc.inference.proposals.refine import Refined, refine
from occam_pymc.inference.proposals.scouts import patch_gaps
from occam_pymc.inference.result import Result
from occam_pymc.inference.samples import Sample
from occam_pymc.inference.sampling.moves import Sweep, sweep
from occam_pymc.inference.sampling.smc import drift

KEPT_DRAWS = 4096
REMEMBERED_DRAWS = 2**16
MOST_SCOUTED_HUBS = 24  # With more, patches cost much and leave the weights as they were.
LARGEST_NOISE = 6  # Up to 3 is usual. With far more, most of the mass is in unseen weights.


class Weigher:
    """Turns uniforms and normals into log weights, and remembers the first of its draws."""

    def __init__(self, meter: Meter, proposal: PatchedProposal, rng: np.random.Generator) -> None:
        self._meter, self._proposal, self._rng = meter, proposal, rng
        self.points: list[Array] = []
        self.log_weights: list[Array] = []

    def __call__(self, uniforms: Array, normals: Array) -> Array:
        points, log_proposal = self._proposal.draw(uniforms, normals, self._rng)
        if estimate := self._meter.target.estimate:
            self._meter.charge(len(points))
            log_weights = estimate(points, log_proposal)
        else:
            log_weights = self._meter.weigh(points, log_proposal)[1]
        if sum(map(len, self.points)) < REMEMBERED_DRAWS:
            self.points.append(points)
            self.log_weights.append(log_weights)
        return log_weights

    def at(self, draws: Particles) -> Array:
        return draws.log_density() - self._proposal.log_density(draws.points)

    def bridge(self, posterior: PosteriorSide, planned: float, target_se: float) -> Bridge:
        meter = self._meter
        bridge = bridge_to_precision(
            meter, self, posterior, meter.target.dimension, planned, target_se, self._rng
        )
        return replace(bridge, unreached=max(bridge.unreached, self._proposal.unreached))

    def noise(self) -> float:
        """The variance of an estimated log density about the rough one, where the mass is."""
        points, log_weights = np.concatenate(self.points), np.concatenate(self.log_weights)
        rows = resample(log_weights, 256, self._rng)
        return float((log_weights[rows] - self.at(self._meter.evaluate(points[rows]))).var())

    def resampled(self, count: int) -> Array | None:
        """Posterior draws, if the weights are worth about that many. Repeats stay side by side."""
        log_weights = np.concatenate(self.log_weights)
        # The only other draws are the particles, and those follow no estimated density exactly.
        if effective_size(log_weights) < (0.1 if self._meter.target.estimate else 0.7) * count:
            return None
        order = self._rng.permutation(len(log_weights))
        return np.concatenate(self.points)[order[resample(log_weights[order], count, self._rng)]]


def final_proposal(
    meter: Meter,
    population: Sweep,
    proposal: Proposal,
    effort: Effort,
    target_se: float,
    rng: np.random.Generator,
) -> tuple[Refined, PatchedProposal, float]:
    """The proposal refined, the same with its gaps patched, and how many draws to plan for."""
    meter.on_stage("fitting the proposal", 0)
    aim = AIM * target_se
    refined = refine(meter, population, proposal, aim, effort.proposal_draws, rng, effort.rounds)
    # A population that had to grow marks a shape that a mixture follows badly.
    is_awkward = len(population.particles) > effort.particles or refined.weight_variance > 1
    # The hubs' population came from the proposal itself, so only scouts can show what it lacks.
    if meter.target.estimate:
        is_awkward = meter.target.dimension <= MOST_SCOUTED_HUBS
    planned = effort.planned_draws(refined.weight_variance / aim**2)
    covering = PatchedProposal(refined.proposal)
    if is_awkward:
        n_scouts = int(np.clip(planned / 50, effort.particles / 4, effort.particles / 2))
        covering = patch_gaps(meter, refined, n_scouts, planned, target_se, rng)
    return refined, covering, planned


def bridge_from_population(
    meter: Meter, sample: Sample, effort: Effort, target_se: float, rng: np.random.Generator
) -> Result:
    population, proposal = sample.population, sample.proposal
    assert population is not None
    assert proposal is not None
    # A population that had to grow marks a shape that takes more rounds to learn.
    if len(population.particles) >= 2 * effort.particles:
        effort = replace(effort, rounds=effort.rounds + 1)
    refined, covering, planned = final_proposal(meter, population, proposal, effort, target_se, rng)
    wanted = min(KEPT_DRAWS, 4 * len(population.particles))
    n_states = 2 if planned / (1 + refined.weight_variance) > wanted else 4
    states = _posterior_states(
        meter, refined.population, refined.proposal, n_states, planned, effort.care, rng
    )

    weigh = Weigher(meter, covering, rng)
    # Particles under-cover the tails, which biases a bridge that leans on them as on equals.
    # At this worth they only cap the rare huge weight, and the bias stays far below the error.
    log_weights = np.transpose([weigh.at(state) for state in states])
    is_rough = meter.target.estimate is not None
    side = PosteriorSide(log_weights, np.sqrt(planned) / 8, _variance_over_chains, is_rough)
    bridge = weigh.bridge(side, planned, target_se)

    if (draws := weigh.resampled(wanted)) is None:
        # A particle's states stay side by side, so that ArviZ's ESS sees their correlation.
        kept = np.linspace(0, len(states[0]) - 1, min(len(states[0]), wanted // n_states)).astype(
            int
        )
        draws = np.stack([state.points[kept] for state in states], axis=1)
    moved = drift(states[0].log_density(), states[-1].log_density())
    check = at_most("drift", moved, 5, f"The posterior draws were still drifting. {CURE}")
    checks = (*sample.checks, check)
    if is_rough:
        doubt = "The integrals over each participant's or item's own parameters are too noisy."
        checks += (at_most("noise", weigh.noise(), LARGEST_NOISE, doubt),)
    draws = draws.reshape(CHAINS, -1, meter.target.dimension)
    return bridge_result(meter, bridge, draws, checks)


def _posterior_states(
    meter: Meter,
    last: Sweep,
    proposal: Proposal,
    n_states: int,
    planned: float,
    care: float,
    rng: np.random.Generator,
) -> list[Particles]:
    """Move the population with the frozen proposal, so that it forgets having shaped it."""
    count = len(last.particles)
    affordable = min(meter.remaining / 4, max(planned / 8, 3 * n_states * care * count)) / count
    most, states = int(affordable / (n_states + 1)), []
    for _ in range(n_states + 1):
        progress = 0.0
        for _ in range(most):
            last = sweep(meter, last, [proposal], 1.0, rng)
            if (progress := progress + last.progress) > 0.4 * care:
                break
        states.append(last.particles)
    return states[1:]


def _variance_over_chains(values: Array) -> float:
    """Neighbours in the population are related, so whole runs of them count as one."""
    means = [run.mean() for run in np.array_split(values, min(32, len(values)))]
    return float(np.var(means, ddof=1) / len(means))
