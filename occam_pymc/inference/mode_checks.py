"""The checks on modes. A mode that one plan has found stands until a later plan's draws hold it."""

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.checks import STARVED, Check, at_most, skipped
from occam_pymc.inference.effort import first_effort
from occam_pymc.inference.meter import BudgetSpentError, Meter
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal, has_funnel_shape
from occam_pymc.inference.result import Result
from occam_pymc.inference.samples import Sample
from occam_pymc.inference.sampling.block_modes import Mode, search_blocks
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
        self._searched: tuple[Sample, list[Mode]] | None = None

    def in_blocks(self, sample: Sample) -> list[Mode]:
        """The modes that this sample misses. Each sample is searched once."""
        if self._searched is None or self._searched[0] is not sample:
            is_large = sample.blocks or sample.meter.target.dimension > LARGEST_SEARCHED_WHOLE
            points = sample.chains.points
            found = (
                search_blocks(sample.meter, points, sample.blocks, self._rng) if is_large else []
            )
            self._searched, self._modes = (sample, found), self._modes + found
        return self._searched[1]

    def reserve(self, sample: Sample) -> float:
        """The evaluations that `checks` may need."""
        meter = sample.meter
        count = _prior_draws(meter)
        most = count + search_cost(count, meter.target.dimension)
        return min(most, meter.remaining / 2) * _needs_whole_search(sample)

    def checks(self, sample: Sample, result: Result, is_retry: bool) -> list[Check]:
        checks = [] if sample.smc is None else [_against_smc(sample, result, is_retry)]
        if any(check.name == "modes" for check in result.checks):
            return checks
        points, fold = result.draws.reshape(-1, result.draws.shape[-1]), sample.fold
        known = [m._replace(draws=fold.folded(m.draws)) if fold else m for m in self._modes]
        missed = [mode for mode in known if not mode.is_among(points)]
        if _needs_whole_search(sample):
            try:
                found = _in_the_whole(sample.meter, points, result.estimate.value, self._rng)
            except BudgetSpentError:
                return [*checks, skipped("modes", STARVED)]
            missed, self._modes = missed + found, self._modes + found
        place = max(missed, key=lambda mode: mode.odds).draws.mean(axis=0) if missed else None
        limit = max(result.estimate.se, LEAST_LOST)
        return [*checks, at_most("modes", sum(m.odds for m in missed), limit, MISSED, place)]


def _needs_whole_search(sample: Sample) -> bool:
    """SMC has had its search already. Blocks have theirs, but a mode may span a few of them."""
    d = sample.meter.target.dimension
    return sample.smc is None and d <= LARGEST_SEARCHED_WHOLE / (2.5 if sample.blocks else 1)


def _prior_draws(meter: Meter) -> int:
    return int(min(first_effort(meter, 0.01).prior_draws, meter.budget / 20))


def _in_the_whole(
    meter: Meter, points: Array, log_evidence: float, rng: np.random.Generator
) -> list[Mode]:
    """Chains that all sit in one mode agree with each other, and with the bridge."""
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
    may_be_short = sample.blocks or sample.lost or is_retry
    gap = smc.value - bridge.value if may_be_short else abs(smc.value - bridge.value)
    doubt = (
        f"SMC ({smc.value:.2f}) and bridge sampling ({bridge.value:.2f}) disagree, so one of "
        "them misses part of the posterior. Raise max_evaluations, or reparameterise."
    )
    slack = 0.2 if sample.blocks else 0.1
    return at_most("agreement with SMC", gap, 4 * np.hypot(smc.se, bridge.se) + slack, doubt)
