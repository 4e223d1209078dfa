"""The default route: SMC finds the posterior, and bridge sampling measures it."""

from dataclasses import dataclass, replace

import numpy as np

from occam_pymc.arrays import Array, normalised
from occam_pymc.errors import ZeroEvidenceError
from occam_pymc.estimators.bridge import AIM, Bridge, PosteriorSide, Weigher, bridge_to_precision
from occam_pymc.estimators.meter import Meter, Particles, pooled
from occam_pymc.estimators.modes import lost_modes, search_cost
from occam_pymc.estimators.moves import Sweep, sweep
from occam_pymc.estimators.proposal import Proposal, fit_proposal
from occam_pymc.estimators.refine import refine
from occam_pymc.estimators.result import Measurement, Result
from occam_pymc.estimators.running import running_estimate
from occam_pymc.estimators.smc import Tempering, temper

ATTEMPTS = 3
KEPT_SWEEPS = 4
CHAINS = 4
KEPT_PARTICLES = 1024
MAX_SEARCH_ELEMENTS = 2**25
STARVED = "max_evaluations ran out before the posterior had been explored. Raise it."


@dataclass(frozen=True)
class Effort:
    """How much work an attempt does before any diagnostic asks for more."""

    prior_draws: int
    particles: int
    proposal_draws: int
    care: float = 1.0
    rounds: int = 1
    growth: int = 8  # How far the population may grow where moves are slow.

    def planned_draws(self, needed: float) -> float:
        """Beyond what the target needs, draws are cheap beside the search that came before."""
        return max(
            needed, float(np.clip(6 * needed, self.proposal_draws / 4, self.proposal_draws)), 1536
        )

    def raised(self) -> "Effort":
        return Effort(
            2 * self.prior_draws,
            3 * self.particles,
            self.proposal_draws,
            2 * self.care,
            self.rounds + 2,
        )


def first_effort(meter: Meter, target_se: float) -> Effort:
    """Full effort, unless the target is loose or each evaluation is dear."""
    target = meter.target
    scale = max(1 / 8, min(1.0, (0.025 / target_se) ** 2, 2000 / target.cost))
    particles = max(int(1024 * scale), 256, 30 * target.dimension)
    proposal_draws = int(49_152 * min(1.0, (0.01 / target_se) ** 2, 200 / target.cost))
    return Effort(max(int(8192 * scale), 2 * particles), particles, max(proposal_draws, 1536))


def tempered_bridge(meter: Meter, target_se: float, rng: np.random.Generator) -> Result:
    """Try again with more effort while the diagnostics object and the budget lasts."""
    effort, ceiling = first_effort(meter, target_se), meter.budget
    for attempt in range(ATTEMPTS):
        before = meter.used
        result = _attempt(meter, effort, target_se, rng, is_last=attempt == ATTEMPTS - 1)
        if not result.doubts or ceiling - meter.used < 3 * (meter.used - before):
            break
        effort = effort.raised()
    return result


def explore(meter: Meter, effort: Effort, rng: np.random.Generator) -> tuple[Tempering, Particles]:
    """Temper from fresh prior draws, which are returned as well."""
    draws = search_prior(meter, int(min(effort.prior_draws, meter.remaining / 4)), rng)
    count = int(min(effort.particles, meter.remaining / 16))
    count = max(1, count // CHAINS) * CHAINS
    tempering = temper(meter, draws, count, effort.care, rng, effort.growth)
    is_full = count > effort.particles - CHAINS and len(draws) >= effort.prior_draws
    return replace(tempering, finished=tempering.finished and is_full), draws


def search_prior(meter: Meter, count: int, rng: np.random.Generator) -> Particles:
    """At least `count` prior draws, and more while too few of them have any likelihood."""
    target = meter.target
    most = max(count, min(meter.remaining / 4, MAX_SEARCH_ELEMENTS / target.cost))
    draws = meter.evaluate(target.draw_prior(count, rng))
    wanted = min(count, 50 + 4 * target.dimension)
    while np.isfinite(draws.log_likelihood).sum() < wanted and 2 * len(draws) <= most:
        draws = pooled([draws, meter.evaluate(target.draw_prior(len(draws), rng))])
    if not np.isfinite(draws.log_likelihood).any():
        raise ZeroEvidenceError
    return draws


def starting_points(meter: Meter, rng: np.random.Generator) -> Array:
    """The better of some prior draws, drawn towards their median, where the density is tame."""
    draws = search_prior(meter, 256, rng)
    draws = draws[np.isfinite(draws.log_likelihood)]
    centre = np.median(draws.points, axis=0)
    nearer = meter.evaluate(centre + np.clip(draws.points[:64] - centre, -2, 2) / 2)
    best = nearer if np.isfinite(nearer.log_likelihood).sum() >= 16 else draws
    order = np.argsort(-best.log_density())
    return best.points[order[: min(16, np.isfinite(best.log_likelihood).sum())]]


def find_lost_modes(
    meter: Meter,
    tempering: Tempering,
    prior_draws: Particles,
    effort: Effort,
    rng: np.random.Generator,
) -> tuple[Proposal, Sweep, float | None]:
    """A proposal and a population that cover every mode found, and the share that SMC had lost.

    The share is None if the budget allows no search.
    """
    target, draws, population = meter.target, tempering.draws, tempering.last
    weights = np.full(len(draws), len(population.particles) / len(draws))
    last = tempering.proposal
    prior_draws = prior_draws[
        np.flatnonzero(np.isfinite(prior_draws.log_likelihood))[: effort.prior_draws]
    ]
    if not tempering.finished or meter.remaining < 2 * search_cost(
        len(prior_draws), target.dimension
    ):
        return last, population, None
    modes = lost_modes(meter, prior_draws, draws, last, tempering.log_evidence, rng)
    if not modes:
        return last, population, 0.0

    shares = normalised(np.array([tempering.log_evidence, *(log_mass for _, log_mass in modes)]))
    proposal = fit_proposal(target, draws.points, weights, 1, last)
    for k, (gaussian, _) in enumerate(modes, start=1):
        seen = Proposal(gaussian).draw_at_random(len(draws), rng)
        warped = fit_proposal(replace(target, discrete=()), proposal.warped(seen)[0], weights, 1)
        share = float(np.clip(shares[k] / shares[: k + 1].sum(), 0.1, 0.9))
        proposal = replace(proposal, mixture=proposal.mixture.joined(warped.mixture, share))
    for _ in range(int(min(16, meter.remaining / 4 / len(population.particles)))):
        population = sweep(meter, Sweep(population.particles), [proposal], 1.0, rng)
    return proposal, population, float(1 - shares[0])


def _attempt(
    meter: Meter, effort: Effort, target_se: float, rng: np.random.Generator, is_last: bool
) -> Result:
    tempering, prior_draws = explore(meter, effort, rng)
    proposal, population, lost = find_lost_modes(meter, tempering, prior_draws, effort, rng)
    # A population that had to grow marks a shape that takes more rounds to learn.
    growth = max(0, int(np.log2(len(population.particles) / effort.particles)))
    effort = replace(effort, rounds=effort.rounds + min(growth, 2))
    bridge, draws, drift = refine_and_bridge(meter, population, proposal, effort, target_se, rng)

    smc = Measurement(tempering.log_evidence, tempering.se)
    doubts = [STARVED] if lost is None else bridge_doubts(bridge, drift)
    # SMC's own error is rough. It falls short when it loses mass, which the bridge then finds.
    is_short = smc.value < bridge.estimate.value
    if smc.disagrees_with(bridge.estimate, 4, slack=0.1) and not (is_short and (lost or is_last)):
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


def refine_and_bridge(
    meter: Meter,
    population: Sweep,
    proposal: Proposal,
    effort: Effort,
    target_se: float,
    rng: np.random.Generator,
) -> tuple[Bridge, Array, float]:
    """The bridge, the posterior draws that it used, and their drift in standard errors."""
    aim = AIM * target_se
    refined = refine(meter, population, proposal, aim, effort.proposal_draws, rng, effort.rounds)
    proposal = refined.proposal
    planned = effort.planned_draws(refined.weight_variance / aim**2)
    states = _posterior_states(meter, refined.population, proposal, planned, effort.care, rng)

    log_weights = np.transpose([s.log_density() - proposal.log_density(s.points) for s in states])
    # Particles under-cover the tails, which biases a bridge that leans on them as on equals.
    # At this worth they only cap the rare huge weight, and the bias stays far below the error.
    side = PosteriorSide(log_weights, np.sqrt(planned) / 8, _variance_over_chains)
    bridge = bridge_to_precision(
        meter, weigher(meter, proposal, rng), side, meter.target.dimension, planned, target_se, rng
    )

    change = states[-1].log_density() - states[0].log_density()
    drift = abs(change.mean()) / (change.std() / np.sqrt(len(change)) + 1e-12)
    # A particle's states stay side by side, so that ArviZ's ESS sees their correlation.
    kept = np.linspace(0, len(change) - 1, min(len(change), KEPT_PARTICLES)).astype(int)
    draws = np.stack([state.points[kept] for state in states], axis=1)
    return bridge, draws.reshape(CHAINS, -1, meter.target.dimension), float(drift)


def weigher(meter: Meter, proposal: Proposal, rng: np.random.Generator) -> Weigher:
    def weigh(uniforms: Array, normals: Array) -> Array:
        draws = meter.evaluate(proposal.draw(uniforms, normals, rng))
        return draws.log_density() - proposal.log_density(draws.points)

    return weigh


def _posterior_states(
    meter: Meter,
    last: Sweep,
    proposal: Proposal,
    planned: float,
    care: float,
    rng: np.random.Generator,
) -> list[Particles]:
    """Move the population with the frozen proposal, so that it forgets having shaped it."""
    count = len(last.particles)
    affordable = min(meter.remaining / 4, max(planned / 4, 12 * care * count)) / count
    most, states = int(affordable / (KEPT_SWEEPS + 1)), []
    for _ in range(KEPT_SWEEPS + 1):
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


def bridge_doubts(bridge: Bridge, drift: float = 0.0) -> list[str]:
    """What the bridge's own diagnostics hold against its error bar."""
    cure = "Raise max_evaluations, or reparameterise the model."
    se, doubts = bridge.estimate.se, []
    if bridge.overlap < 100 or bridge.unreached > max(2 * se, 0.003):
        doubts.append(f"The proposal covers the posterior too poorly for an error bar. {cure}")
    elif bridge.estimate.disagrees_with(bridge.importance, 4):
        doubts.append(f"Bridge and importance sampling disagree beyond their errors. {cure}")
    elif bridge.importance.se > 3 * se and (k := bridge.pareto_k()) > 0.7:
        doubts.append(f"A few draws have far too much weight (Pareto k {k:.2f}). {cure}")
    if drift > 5:
        doubts.append(f"The posterior draws were still drifting. {cure}")
    return doubts
