"""The checks on modes. A mode that one plan has found stands until a later plan's draws hold it."""

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.checks import STARVED, Check, at_most, skipped
from occam_pymc.inference.effort import first_effort
from occam_pymc.inference.meter import BudgetSpentError, Meter
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal, has_funnel_shape
from occam_pymc.inference.result import Result
from occam_pymc.inference.samples import Sample
from occam_pymc.inference.sampling.hub_modes import Mode, is_outside, search_hubs
from occam_pymc.inference.sampling.modes import lost_modes, search_cost

LARGEST_SEARCHED_WHOLE = 150  # Above this, a Gaussian fitted to the draws is too rough a guide.
LEAST_VISITED = 0.02  # Of the draws that a mode's mass entitles it to.
LEAST_LOST = 0.005  # Odds. A mode with less can be absent from a thousand draws by chance.
MISSED = (
    "A separate search found a mode that the posterior draws miss{where}. Rule it out with the "
    "prior if it makes no sense; if you passed idata, leave it out."
)


class ModeChecks:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._modes = rng, list[Mode]()

    def reserve(self, sample: Sample) -> float:
        """The evaluations that `checks` may need."""
        meter = sample.meter
        count = _prior_draws(meter)
        most = count + search_cost(count, meter.target.dimension)
        return min(most, meter.remaining / 2) * (sample.lost is None)

    def checks(self, sample: Sample, result: Result, is_retry: bool) -> list[Check]:
        checks = [] if sample.smc is None else [_against_smc(sample, result, is_retry)]
        if any(check.name == "modes" for check in result.checks):
            return checks
        points, fold = result.draws.reshape(-1, result.draws.shape[-1]), sample.fold
        known = [m._replace(draws=fold.folded(m.draws)) if fold else m for m in self._modes]
        missed = [mode for mode in known if not mode.is_among(points)]
        if sample.lost is None:
            try:
                found = _search(sample.meter, points, result.estimate.value, self._rng)
            except BudgetSpentError:
                return [*checks, skipped("modes", STARVED)]
            missed, self._modes = missed + found, self._modes + found
        place = max(missed, key=lambda mode: mode.odds).draws.mean(axis=0) if missed else None
        limit = max(result.estimate.se, LEAST_LOST)
        return [*checks, at_most("modes", sum(m.odds for m in missed), limit, MISSED, place)]


def unvisited(given: Array, draws: Array) -> Check:
    """The share of our own `draws` that lies far from all of the `given` ones."""
    strays = is_outside(draws, given)
    worst = strays[:, strays.sum(axis=0).argmax()]
    place = np.median(draws[worst], axis=0) if worst.any() else None
    return at_most("reach of the given draws", worst.mean(), 0.05, MISSED, place)


def _prior_draws(meter: Meter) -> int:
    return int(min(first_effort(meter, 0.01).prior_draws, meter.budget / 20))


def _search(
    meter: Meter, points: Array, log_evidence: float, rng: np.random.Generator
) -> list[Mode]:
    """Chains that all sit in one mode agree with each other, and with the bridge."""
    if meter.target.dimension > LARGEST_SEARCHED_WHOLE:
        return search_hubs(meter, points, rng) if meter.target.hubs else []
    target, draws = meter.target, meter.evaluate(points[:: 1 + len(points) // 2001])
    proposal = fit_proposal(
        target, draws.points, np.ones(len(draws)), 4, funnel=has_funnel_shape(target)
    )
    prior_draws = meter.evaluate(target.draw_prior(_prior_draws(meter), rng))
    missed = []
    for mode, log_mass in lost_modes(meter, prior_draws, draws, proposal, log_evidence, rng):
        # In a funnel, the search can take a part of the known mode for a new one.
        log_shares = log_mass + mode.log_density(draws.points) - draws.log_density()
        visited, odds = np.exp(log_shares.clip(max=0)).mean(), np.exp(log_mass - log_evidence)
        if visited < LEAST_VISITED * min(odds, 1):
            inside, _ = Proposal(mode).draw_at_random(128, rng)
            missed.append(Mode(inside, np.ones(target.dimension, dtype=bool), float(odds)))
    return missed


def _against_smc(sample: Sample, result: Result, is_retry: bool) -> Check:
    """SMC's own error is rough, and it falls short in funnels and where it has lost a mode."""
    assert sample.smc is not None
    smc, bridge = sample.smc, result.estimate
    may_be_short = sample.lost or is_retry
    gap = smc.value - bridge.value if may_be_short else abs(smc.value - bridge.value)
    doubt = (
        f"SMC ({smc.value:.2f}) and bridge sampling ({bridge.value:.2f}) disagree, so one of "
        "them misses part of the posterior. Raise max_evaluations, or reparameterise."
    )
    return at_most("agreement with SMC", gap, 4 * np.hypot(smc.se, bridge.se) + 0.1, doubt)
