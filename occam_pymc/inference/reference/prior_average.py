"""The mean likelihood over the prior: Equation 8 of Myung and Pitt (1997)."""

from collections.abc import Callable

import numpy as np

from occam_pymc.arrays import Array, array_stats, log_mean_exp, normalised
from occam_pymc.errors import ZeroEvidenceError
from occam_pymc.inference.checks import Check, at_least, at_most, doubts_of, skipped
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.result import Measurement, Result

CHAINS = 256
KEPT_DRAWS = 4096
ELEMENTS_AT_ONCE = 2**20
FEWEST_DRAWS = 20_000
FEWEST_EFFECTIVE = 100
ENOUGH_EFFECTIVE = 400
TAIL = 2000
GOOD_K = 0.7
AIM = 0.85

# The next few states of some independent chains, as rows, one whole sweep after another.
type Sampler = Callable[[int], Array]


def chain_count(meter: Meter) -> int:
    return int(min(CHAINS, meter.remaining))


def prior_average(
    meter: Meter, sampler: Sampler, name: str, target_se: float, rng: np.random.Generator
) -> Result:
    """Average until the error, which comes from the scatter between chains, meets the target."""
    chains, d = chain_count(meter), meter.target.dimension
    log_sums, log_squares = np.full(chains, -np.inf), -np.inf
    kept, tail = np.zeros((KEPT_DRAWS, d)), np.empty(0)
    sweeps, planned, running = 0, FEWEST_DRAWS / chains, []
    while sweeps < planned and meter.remaining >= chains:
        most = min(sweeps / 5, ELEMENTS_AT_ONCE / (chains * d), meter.remaining // chains)
        batch = max(1, int(most))
        draws = meter.evaluate(sampler(batch))
        logs, sweeps = draws.log_likelihood, sweeps + batch
        log_sums = np.logaddexp(log_sums, log_mean_exp(logs.reshape(batch, -1), 0) + np.log(batch))
        log_squares = np.logaddexp(log_squares, log_mean_exp(2 * logs) + np.log(len(logs)))
        log_total = log_mean_exp(log_sums) + np.log(chains)
        if np.isfinite(logs).any():
            # Each slot holds one draw from all so far, chosen in proportion to its likelihood.
            share = np.exp(log_mean_exp(logs) + np.log(len(logs)) - log_total)
            slots = np.flatnonzero(rng.random(KEPT_DRAWS) < share + 1e-12)
            kept[slots] = draws.points[rng.choice(len(logs), len(slots), p=normalised(logs))]
            tail = np.r_[tail, logs[logs > (tail[0] if len(tail) == TAIL else -np.inf)]]
            tail = np.sort(tail)[-TAIL:]
        if log_total == -np.inf:
            planned = max(planned, sweeps + 1)
            continue
        se = float(np.std(chains * normalised(log_sums), ddof=1) / np.sqrt(chains))
        estimate = Measurement(float(log_total - np.log(sweeps * chains)), se)
        effective = float(np.exp(2 * log_total - log_squares))
        running.append((meter.used, *estimate))
        # The error is only consulted at planned stops: watching it would flatter it.
        if sweeps >= planned and (se > target_se or effective < ENOUGH_EFFECTIVE):
            needed = max((se / (AIM * target_se)) ** 2, ENOUGH_EFFECTIVE / effective)
            planned = sweeps * np.clip(needed, 1.2, 10)
    if not running:
        raise ZeroEvidenceError
    checks = _checks(effective, sweeps * chains, tail)
    notes = []
    if not doubts_of(checks) and effective < KEPT_DRAWS:
        notes.append(
            f"The posterior draws were picked from the prior's, and are worth about "
            f'{effective:,.0f} independent ones. For a better posterior, use method="bridge".'
        )
    posterior = kept.reshape(4, -1, d)
    return Result(estimate, {name: estimate}, posterior, checks, tuple(notes), np.array(running))


def _checks(effective: float, count: int, tail: Array) -> tuple[Check, ...]:
    doubt = (
        f"A few draws carry the sum: the {count:,} from the prior are worth {effective:,.0f}. The "
        'estimate is probably too low. Raise max_evaluations, or use method="bridge".'
    )
    has_tail = FEWEST_EFFECTIVE <= effective <= count / 20
    return (
        at_least("effective draws", effective, FEWEST_EFFECTIVE, doubt),
        at_most("Pareto k", _pareto_k(tail), GOOD_K, doubt) if has_tail else skipped("Pareto k"),
    )


def _pareto_k(largest: Array) -> float:
    """ArviZ fits the top 3√n of these weights, which are the ones that the sum turns on."""
    try:
        return float(np.nan_to_num(array_stats().psislw(-largest)[1]))
    except ValueError:  # They are all equal.
        return 0.0
