"""Optimal bridge sampling (Meng & Wong, 1996), run until it is precise enough.

All it needs is the log weight, log posterior minus log proposal, at draws from each side.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from occam_pymc.arrays import Array, array_stats, effective_size, log_mean_exp
from occam_pymc.inference.checks import Check, at_least, at_most, skipped
from occam_pymc.inference.meter import BudgetSpentError, Meter
from occam_pymc.inference.result import Measurement, Result
from occam_pymc.inference.running import running_estimate
from occam_pymc.inference.sobol import SobolReplicates

CURE = "Raise max_evaluations, or reparameterise the model."
REPLICATES, FEWEST_REPLICATES = 48, 32  # With fewer, the error bar itself has heavy tails.
SMALLEST_OVERLAP = 0.003
LONGEST_HOPELESS_RUN = 300_000
MAX_REPLICATE_ELEMENTS = 2**19
BATCH_ELEMENTS = 2**15
FEWEST_AT_ONCE = 512
AIM = 0.8  # Work is planned for this share of the target, so that a lucky error bar stops nothing.


@dataclass(frozen=True)
class PosteriorSide:
    """Log weights at posterior draws, as `(chains, draws)`.

    The bridge leans on them as on `worth` independent draws. `variance_of_mean` gives the
    variance of the mean of any function of them, however they depend on each other.
    Weights from a density that `is_rough` serve the check, and the estimate hardly at all.
    """

    log_weights: Array
    worth: float
    variance_of_mean: Callable[[Array], float]
    is_rough: bool = False


@dataclass(frozen=True)
class Bridge:
    estimate: Measurement
    importance: Measurement
    unreached: float  # The share of posterior draws that the bridge takes on their word alone.
    overlap: float  # The effective number of proposal draws that carry the estimate.
    log_weights: Array

    @property
    def least_overlap(self) -> float:
        """When fewer draws count, others that count far more have yet to be seen."""
        return max(100, SMALLEST_OVERLAP * self.log_weights.size)

    @property
    def is_hopeless(self) -> bool:
        return self.overlap < self.least_overlap

    def pareto_k(self) -> float:
        """The shape of the weights' tail; above 0.7, their mean is not to be trusted."""
        finite = self.log_weights[np.isfinite(self.log_weights)]
        return float(array_stats().psislw(-finite)[1]) if len(finite) > 100 else np.inf


def solve_bridge(proposal_side: Array, posterior: PosteriorSide) -> Bridge:
    """`proposal_side` holds the log weights of independent replicates, one in each row."""
    log_odds = np.log(posterior.worth / proposal_side.size)
    # A starved population can collapse, and its proposal then has no density at some draws.
    defined = np.nan_to_num(posterior.log_weights, nan=1e300, posinf=1e300, neginf=-1e300)
    posterior = replace(posterior, log_weights=defined)
    rough = log_mean_exp(proposal_side)
    centre = np.median(posterior.log_weights)
    weights, posterior_weights = (
        np.exp((side - centre).clip(-300, 300)) for side in (proposal_side, posterior.log_weights)
    )

    def terms(log_evidence: float) -> tuple[Array, Array]:
        # Up to a constant: the chance that a draw with this weight came from the other side.
        pivot = np.exp(log_evidence - log_odds) * (16 if posterior.is_rough else 1)
        return weights / (weights + pivot), np.exp(log_evidence) / (posterior_weights + pivot)

    def imbalance(log_evidence: float) -> float:
        numerator, denominator = terms(log_evidence)
        return np.log(numerator.mean() / denominator.mean())

    near = float(np.clip(rough - centre, -290, 290))
    is_near = imbalance(near - 0.3) > 0 > imbalance(near + 0.3)
    root = brentq(imbalance, *((near - 0.3, near + 0.3) if is_near else (-330, 330)), xtol=1e-9)
    numerator, denominator = terms(root)
    posterior_variance = posterior.variance_of_mean(denominator / denominator.mean())
    se = np.sqrt(error_of_mean(numerator) ** 2 + posterior_variance)
    return Bridge(
        estimate=Measurement(float(centre + root), float(se)),
        importance=Measurement(float(rough), error_of_mean(weights)),
        unreached=float(np.mean(posterior.log_weights > centre + root - log_odds)),
        overlap=effective_size(np.log(numerator)),
        log_weights=proposal_side,
    )


def error_of_mean(weights: Array) -> float:
    """The relative error of the mean of weights, whose rows are independent replicates.

    With a heavy tail, most runs miss the rare large weights and so understate their own
    scatter. The mass expected beyond the largest weight, by Hill's estimate of the tail's
    index, is therefore counted as error too.
    """
    means = weights.mean(axis=1)
    count = int(np.sqrt(weights.size) / 2) + 3
    top = np.sort(np.partition(weights.ravel(), -min(count, weights.size))[-count:]) + 1e-300
    index = min(np.log(top[1:] / top[0]).mean(), 0.75)
    unseen = index / (1 - index) * top[0] * len(top) ** index / weights.size
    return float(np.sqrt(means.var(ddof=1) / len(means) + unseen**2) / means.mean())


def bridge_to_precision(
    meter: Meter,
    weigh: Callable[[Array, Array], Array],
    posterior: PosteriorSide,
    dimension: int,
    planned: float,
    target_se: float,
    rng: np.random.Generator,
    cost: int = 1,
    width: int = 1,
) -> Bridge:
    """Draw about `planned` proposals, then more until the target is met or the budget spent.

    `weigh` turns uniforms and `dimension` rows of normals into log weights, at `cost`
    evaluations for each, of points with `width` coordinates.
    """
    affordable = min(meter.remaining / cost, max(LONGEST_HOPELESS_RUN / cost, 4096))
    largest = min(affordable / REPLICATES, MAX_REPLICATE_ELEMENTS / max(dimension, width))
    size = 2 ** int(np.log2(max(1, min(planned / REPLICATES, largest))))
    more, rows = max(REPLICATES, min(planned / size, 2 * REPLICATES)), []
    per_batch = max(1, max(BATCH_ELEMENTS // max(dimension, width), FEWEST_AT_ONCE) // size)
    if meter.target.estimate:  # Each replicate has a call of its own, and that has its price.
        size = 2 ** round(np.log2(max(1, min(planned / FEWEST_REPLICATES, 8 * largest))))
        more, per_batch = FEWEST_REPLICATES, 1
    # One huge estimate can inflate the error, which then falls far faster than by the root.
    sobol, most_growth = SobolReplicates(dimension, size, rng), 1 if meter.target.estimate else 7
    while True:
        more = int(min(more, meter.remaining / cost / size))
        try:
            for done, batch in enumerate(sobol.batches(more, per_batch)):
                meter.on_stage("bridging", done * per_batch / more)
                rows.append(weigh(*batch).reshape(-1, size))
        except BudgetSpentError:  # The price of an estimated density is not known beforehand.
            if len(rows) < FEWEST_REPLICATES:
                raise
            return solve_bridge(np.concatenate(rows), posterior)
        proposal_side = np.concatenate(rows)
        bridge = solve_bridge(proposal_side, posterior)
        se = bridge.estimate.se
        if bridge.is_hopeless and proposal_side.size * cost > LONGEST_HOPELESS_RUN:
            return bridge
        if se <= target_se or meter.remaining / cost < size * max(1, len(proposal_side) / 20):
            return bridge
        more = len(proposal_side) * float(
            np.clip((se / (AIM * target_se)) ** 2 - 1, 0.5, most_growth)
        )


def bridge_checks(bridge: Bridge) -> tuple[Check, ...]:
    """Overlap is seen from the proposal's draws, and coverage from the posterior's."""
    poor = f"The proposal covers the posterior too poorly for an error bar. {CURE}"
    # The bridge caps large weights, which matters only if that takes much of the scatter away.
    k = bridge.pareto_k() if bridge.importance.se > 3 * bridge.estimate.se else None
    return (
        at_least("overlap", bridge.overlap, bridge.least_overlap, poor),
        at_most("coverage", bridge.unreached, max(2 * bridge.estimate.se, 0.003), poor),
        skipped("Pareto k")
        if k is None
        else at_most("Pareto k", k, 0.7, f"A few draws have far too much weight. {CURE}"),
    )


def bridge_result(
    meter: Meter, bridge: Bridge, draws: Array, checks: tuple[Check, ...], cost: int = 1
) -> Result:
    """Each weight took `cost` evaluations."""
    return Result(
        bridge.estimate,
        {"bridge": bridge.estimate, "importance": bridge.importance},
        draws,
        (*checks, *bridge_checks(bridge)),
        running=running_estimate(bridge.log_weights, meter.total, cost),
    )
