"""Follow the thin arms of a posterior, which a fit to its bulk leaves uncovered.

A direction that the data cannot identify is a long, bent ridge. Its ends can hold a percent of
the mass where the proposal never goes, so no weight shows what is missing. Scouts go there:
they sample the posterior times a power of the importance weight, which pulls them into the
gaps. Gaussians fitted to the scouts patch the proposal, and the scouts move on until they find
no more mass.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from occam_pymc.arrays import Array, normalised, resample
from occam_pymc.inference.meter import Meter, Particles, pooled
from occam_pymc.inference.proposals.mixture import Mixture, fit_mixture
from occam_pymc.inference.proposals.patched_proposal import PatchedProposal
from occam_pymc.inference.proposals.proposal import Proposal
from occam_pymc.inference.proposals.refine import Refined
from occam_pymc.inference.sampling.moves import Sweep, sweep

MAX_PATCHES = 16
PATCH_SHARE = 0.06
PATCH_WIDENING = 1.25
DRAWS_PER_SCOUT = 8
SWEEPS_PER_FIT = 4
# The first fit's steps are local: a fresh draw from the proposal would not land in its gap.
STEP_SHARES = np.array([[0.1, 0.4, 0.4, 0.1, 0], [0.4, 0.4, 0.2, 0, 0], [0.4, 0.4, 0.2, 0, 0]])
FEWEST_ANCESTORS = 64
# A stronger pull would pile the scouts up in one far corner, where there is no mass.
PULL_POWER, LOG_LARGEST_PULL = 2.0, np.log(50)
# Weights, over their mean, that mark a thin cover, a gap, and a place that no draw will visit.
LOG_THIN, LOG_GAP, LOG_OUT_OF_REACH = np.log([30, 100, 3000])
USUAL_DRAWS = 100_000  # More draws reach further by themselves.


class _Seeds(NamedTuple):
    """Points, with the log posterior mass that each stands for."""

    points: Array
    log_posterior: Array
    log_masses: Array


def _joined(parts: list[_Seeds]) -> _Seeds:
    return _Seeds(*map(np.concatenate, zip(*parts, strict=True)))


def patch_gaps(
    meter: Meter,
    refined: Refined,
    n_scouts: int,
    planned: float,
    target_se: float,
    rng: np.random.Generator,
) -> PatchedProposal:
    """The refined proposal as it is if the first scouts find no gap, and otherwise patched.

    If the search ends while scouts still find mass out of reach, the result says how much.
    """
    proposal, reserve = PatchedProposal(refined.proposal), 0.6 * meter.remaining
    if refined.draws is None:
        return proposal
    seeds, log_evidence = _first_seeds(refined, refined.draws)
    quiet, reach = 0, np.log(max(1, min(planned, reserve) / USUAL_DRAWS))
    # A run usually ends well below a tight target, and near a loose one.
    negligible = target_se * np.clip(10 * target_se, 0.1, 0.3)
    earlier: list[_Seeds] = []
    cost = n_scouts * (DRAWS_PER_SCOUT + SWEEPS_PER_FIT * len(STEP_SHARES))
    for round_ in range(MAX_PATCHES):
        if quiet == 2 or meter.remaining < reserve + cost:
            break
        patch, scouts = _scout(meter, proposal, log_evidence, seeds, n_scouts, rng)
        trial = Proposal(patch).draw_at_random(DRAWS_PER_SCOUT * n_scouts, rng)
        draws, log_weights = meter.weigh(*trial)
        log_masses = log_weights - log_evidence - np.log(len(draws))
        log_posterior = draws.log_density() - log_evidence
        shortfall = log_posterior - proposal.log_density(draws.points)
        found = np.exp(log_masses[shortfall > reach + (LOG_THIN if round_ else LOG_GAP)]).sum()
        is_quiet = found < negligible
        if is_quiet and not round_:
            break
        unreached = float(np.exp(log_masses[shortfall > reach + LOG_OUT_OF_REACH]).sum())
        proposal = replace(proposal.with_patch(patch, PATCH_SHARE), unreached=unreached)
        quiet = (quiet + 1) * is_quiet
        log_pulled_mass = logsumexp(log_masses + pull(shortfall))
        # Scouts can all end up in one arm, so some of every earlier round stay to seed the others.
        visited = _Seeds(
            scouts.points,
            scouts.log_prior,
            log_pulled_mass - scouts.log_likelihood - np.log(len(scouts)),
        )
        seeds = _joined([_Seeds(draws.points, log_posterior, log_masses), visited, *earlier])
        earlier.append(_Seeds(*(array[-n_scouts:] for array in visited)))
    return proposal


def _first_seeds(refined: Refined, draws: Particles) -> tuple[_Seeds, float]:
    """The proposal's draws and the population as one weighted sample, and a rough log evidence."""
    chains = refined.population.particles
    both = pooled([draws[np.isfinite(draws.log_likelihood)], chains])
    log_proposal = refined.proposal.log_density(both.points)
    log_weights = (both.log_density() - log_proposal)[: -len(chains)]
    log_evidence = logsumexp(log_weights[np.isfinite(log_weights)]) - np.log(len(draws))
    log_posterior = both.log_density() - log_evidence
    log_source = np.logaddexp(
        np.log(len(draws)) + log_proposal, np.log(len(chains)) + log_posterior
    )
    return _Seeds(both.points, log_posterior, log_posterior - log_source), log_evidence


def pull(log_weights: Array) -> Array:
    return PULL_POWER * np.fmin(np.fmax(log_weights, -50), LOG_LARGEST_PULL)


def _scout(
    meter: Meter,
    proposal: PatchedProposal,
    log_evidence: float,
    seeds: _Seeds,
    count: int,
    rng: np.random.Generator,
) -> tuple[Mixture, Particles]:
    """A patch, and the scouts' last states: their two factors are the posterior and the pull."""

    def pulled(points: Array) -> tuple[Array, Array]:
        log_posterior = meter.evaluate(points).log_density() - log_evidence
        return log_posterior, pull(log_posterior - proposal.log_density(points))

    alive = np.isfinite(seeds.log_masses)
    points, log_posterior = seeds.points[alive], seeds.log_posterior[alive]
    log_bulk = proposal.bulk.log_density(points)
    log_proposal = proposal.log_density_from_bulk(points, log_bulk)
    start = Particles(points, log_posterior, pull(log_posterior - log_proposal))
    # Scouts start far out: from the bulk, few would reach the tip of an arm that is half covered.
    remoteness = np.clip(log_posterior - log_bulk, 0, LOG_OUT_OF_REACH)
    log_weights = seeds.log_masses[alive] / 2 + start.log_likelihood + remoteness
    log_weights = np.minimum(log_weights, logsumexp(log_weights) - np.log(FEWEST_ANCESTORS))
    scouts = start[resample(log_weights, count, rng)]

    scouting = Meter(replace(meter.target, log_density=pulled), np.inf)
    guide = proposal.bulk if proposal.patches is None else Proposal(proposal.patches)
    size, patch = max(2, min(8, count // (8 * meter.target.dimension))), None
    for step_shares in STEP_SHARES:
        states = []
        for _ in range(SWEEPS_PER_FIT):
            last = Sweep(scouts, step_shares=step_shares)
            states.append(scouts := sweep(scouting, last, [guide], 1.0, rng).particles)
        visited = pooled(states[1:])
        groups = None if patch is None else patch.responsibilities(visited.points)
        worth = np.full(len(visited), 2 * count / len(visited))
        patch = fit_mixture(visited.points, worth, size, groups)
        guide = Proposal(patch)
    assert patch is not None
    # The tip of an arm has the fewest scouts, and the most need of draws.
    shares = normalised(np.log(patch.shares) / 2)
    return replace(patch, shares=shares, factors=PATCH_WIDENING * patch.factors), visited
