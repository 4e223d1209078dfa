"""Bridge sampling from MCMC draws: half of each chain shapes the proposal, and half bridges."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from occam_pymc.arrays import Array, effective_size, log_mean_exp, normalised, resample
from occam_pymc.estimators.block_proposal import BlockProposal, fit_blocks
from occam_pymc.estimators.blocks import Blocks, find_blocks, one_block
from occam_pymc.estimators.bridge import AIM, Bridge, PosteriorSide, bridge_to_precision
from occam_pymc.estimators.chains import Chains, effective_draws, variance_of_mean
from occam_pymc.estimators.meter import Meter
from occam_pymc.estimators.mixture import Mixture, fit_mixture
from occam_pymc.estimators.moves import Sweep
from occam_pymc.estimators.proposal import fit_proposal, has_funnel_shape
from occam_pymc.estimators.refine import refine
from occam_pymc.estimators.result import Result
from occam_pymc.estimators.running import running_estimate
from occam_pymc.estimators.smc import next_temperature
from occam_pymc.estimators.tempered_bridge import CHAINS, bridge_doubts, first_effort, weigher

LARGEST_MIXTURE_DIMENSION = 30
FREE_ELEMENTS = 3_000_000  # Work that is too quick to be worth saving.
INNER_VARIANCE = 0.6  # Of the log weight, from the blocks' own draws.
MAX_PAIRS = 256
PILOT_DRAWS = 96
POLISH_DRAWS = 1024
MAX_POLISH_ROUNDS = 12

type Gradient = Callable[[Array], Array | None]


def bridge_from_chains(
    meter: Meter, chains: Chains, gradient: Gradient, target_se: float, rng: np.random.Generator
) -> Result:
    """The evidence from draws that are taken as they are."""
    target, half = meter.target, chains.draws.shape[1] // 2
    fitted, held = chains.draws[:, :half].reshape(-1, target.dimension), chains.draws[:, half:]
    is_small = target.dimension <= LARGEST_MIXTURE_DIMENSION
    blocks = None if target.dimension < 16 else find_blocks(meter, chains.points, rng)
    if blocks is None and (is_small or target.discrete):
        bridge, cost = _with_mixture(meter, fitted, held, target_se, rng), 1
    else:
        gradients = None if blocks else gradient(fitted)
        blocks = blocks or _everything(meter, fitted[0], list(target.hubs))
        weights = np.ones(len(fitted))
        proposal = _Joint(
            meter, fit_blocks(blocks, fitted, weights, gradients), fitted, weights, rng
        )
        bridge, cost = proposal.bridge(held, target_se), 2 * proposal.pairs
    return _result(meter, bridge, chains.draws, chains.doubts(), cost)


def polish_and_bridge(
    meter: Meter, chains: Chains, blocks: Blocks, target_se: float, rng: np.random.Generator
) -> Result:
    """The evidence from draws that are only a first guess, as when a cusp defeats NUTS.

    The proposal is refitted to its own weighted draws until it stops improving, and the
    posterior draws are resampled from it.
    """
    points, weights = chains.points, np.full(len(chains.points), 0.25)
    hub_weights, history = weights, list[float]()
    for _ in range(MAX_POLISH_ROUNDS):
        proposal = replace(fit_blocks(blocks, points, weights, inflation=1.1), keeps_draws=True)
        joint = _Joint(
            meter, proposal, points, hub_weights, rng, most_pairs=16 * (1 + len(history) // 3)
        )
        count = int(max(CHAINS, min(POLISH_DRAWS, meter.remaining / 8 / joint.pairs)))
        log_weights, drawn = joint.draw(count)
        history.append(effective_size(log_weights) / count)
        if len(history) > 2 and (
            history[-1] > 0.25 or history[-1] < 1.1 * min(history[-3:-1]) > 0.05
        ):
            break
        if meter.remaining < 16 * count * joint.pairs or not history[-1]:
            break
        # Blocks given the hubs can learn from any hubs, so their weights are kept flatter.
        tempered = [
            normalised(next_temperature(log_weights, 0, keep) * log_weights) * keep * count
            for keep in (0.6, 0.2)
        ]
        kept = 0.5 if len(history) > 1 else 0.1
        points = np.r_[points, drawn][-4 * POLISH_DRAWS :]
        weights, hub_weights = (
            np.r_[kept * old, new][-4 * POLISH_DRAWS :]
            for old, new in zip((weights, hub_weights), tempered, strict=True)
        )

    joint = _Joint(meter, proposal, points, hub_weights, rng)
    count = (
        int(max(2 * CHAINS, min(2 * POLISH_DRAWS, meter.remaining / 6 / joint.pairs)))
        // CHAINS
        * CHAINS
    )
    log_weights, drawn = joint.draw(count)
    rows = resample(log_weights, count, rng).reshape(CHAINS, -1)
    side = PosteriorSide(log_weights[rows], np.sqrt(count) / 8, variance_of_mean)
    joint.proposal = replace(proposal, keeps_draws=False)
    bridge = joint.bridge_to(side, count / effective_size(log_weights) - 1, target_se)
    return _result(meter, bridge, drawn[rows], [], 2 * joint.pairs)


def _result(meter: Meter, bridge: Bridge, draws: Array, doubts: list[str], cost: int) -> Result:
    return Result(
        bridge.estimate,
        {"bridge": bridge.estimate, "importance": bridge.importance},
        draws,
        (*doubts, *bridge_doubts(bridge)),
        running=running_estimate(bridge.log_weights, meter.used, cost),
    )


def _everything(meter: Meter, point: Array, hubs: list[int]) -> Blocks:
    assert meter.target.log_terms is not None
    is_hub = np.isin(np.arange(len(point)), hubs if len(hubs) < len(point) else [])
    return one_block(len(next(meter.target.log_terms(point[None]))), is_hub)


def _side(log_weights: Array, planned: float) -> PosteriorSide:
    """MCMC draws are trusted more than particles, but samplers also miss tails and necks."""
    return PosteriorSide(
        log_weights, min(effective_draws(log_weights), planned / 50), variance_of_mean
    )


def _thinned(draws: Array, most: float) -> Array:
    """At most about `most` of the `(chains, draws, ...)`, evenly spaced."""
    return draws[:, :: int(np.ceil(draws.shape[0] * draws.shape[1] / max(most, 1)))]


def _with_mixture(
    meter: Meter, fitted: Array, held: Array, target_se: float, rng: np.random.Generator
) -> Bridge:
    target, effort, aim = meter.target, first_effort(meter, target_se), AIM * target_se
    proposal = fit_proposal(
        target, fitted, np.full(len(fitted), 0.5), 2, funnel=has_funnel_shape(target)
    )
    population = Sweep(
        meter.evaluate(_thinned(fitted[None], min(effort.particles, meter.remaining / 16))[0])
    )
    refined = refine(meter, population, proposal, aim, effort.proposal_draws, rng, min_rounds=2)
    planned = max(effort.proposal_draws, refined.weight_variance / aim**2)
    held = _thinned(held, min(4000, planned / 2, meter.remaining / 4))
    points = held.reshape(-1, target.dimension)
    log_weights = meter.evaluate(points).log_density() - refined.proposal.log_density(points)
    side = _side(log_weights.reshape(held.shape[:2]), 8 * np.sqrt(planned))
    return bridge_to_precision(
        meter,
        weigher(meter, refined.proposal, rng),
        side,
        target.dimension,
        planned,
        target_se,
        rng,
    )


class _Joint:
    """A block proposal with a mixture for its hubs, and as many inner draws as it needs."""

    def __init__(
        self,
        meter: Meter,
        proposal: BlockProposal,
        points: Array,
        weights: Array,
        rng: np.random.Generator,
        most_pairs: int = MAX_PAIRS,
    ) -> None:
        self.meter, self.proposal, self.rng = meter, proposal, rng
        self.hubs = proposal.blocks.hubs
        self.mixture: Mixture | None = None
        if self.hubs:
            size = 2 if weights.sum() > 40 * len(self.hubs) ** 2 else 1
            self.mixture = fit_mixture(points[:, self.hubs], weights, size)
        self.pairs = 1
        count = int(min(PILOT_DRAWS, meter.remaining / 40))
        if len(proposal.blocks) > 1 and count > 8:
            self._plan_pairs(points[resample(np.log(weights), count, rng)], most_pairs)

    def _plan_pairs(self, pilot: Array, most_pairs: int) -> None:
        first, second = (
            self.proposal.integrate(self.meter, pilot, 1, self.rng, False)[0] for _ in range(2)
        )
        if (np.isinf(first).mean(axis=0) > 0.5).any():
            # A failed check in one block voids the terms of all, so they cannot be averaged apart.
            merged = _everything(self.meter, pilot[0], self.hubs)
            self.proposal = replace(self.proposal, blocks=merged)
            return
        # 2 tanh(gap / 2) is the difference between two estimates over their mean.
        gaps = np.nan_to_num(2 * np.tanh((first - second) / 2))
        variance = (gaps**2 / (2 - gaps**2 / 3)).mean(axis=1).sum()
        self.pairs = int(
            np.clip(
                np.ceil(variance / INNER_VARIANCE),
                1,
                min(most_pairs, max(1, self.meter.remaining / 4000)),
            )
        )

    def weigh(self, points: Array, given: bool) -> tuple[Array, Array]:
        parts, drawn = self.proposal.integrate(self.meter, points, self.pairs, self.rng, given)
        log_hubs = self.mixture.log_density(points[:, self.hubs]) if self.mixture else 0.0
        return np.nan_to_num(parts.sum(axis=0) - log_hubs, nan=-np.inf, neginf=-np.inf), drawn

    def from_normals(self, uniforms: Array, normals: Array) -> tuple[Array, Array]:
        points = np.zeros((self.meter.target.dimension, len(uniforms))).T
        if self.mixture:
            points[:, self.hubs] = self.mixture.draw(uniforms, normals, self.rng)
        return self.weigh(points, given=False)

    def draw(self, count: int) -> tuple[Array, Array]:
        return self.from_normals(
            self.rng.random(count), self.rng.standard_normal((len(self.hubs), count))
        )

    def bridge(self, held: Array, target_se: float) -> Bridge:
        held = _thinned(
            held, min(max(self._free_draws() / 4, 400), self.meter.remaining / 8 / self.pairs)
        )
        log_weights = self.weigh(held.reshape(-1, held.shape[-1]), given=True)[0]
        variance = np.expm1(min(log_mean_exp(log_weights) + log_mean_exp(-log_weights), 5.0))
        planned = max(self._free_draws(), variance / (AIM * target_se) ** 2)
        return self.bridge_to(
            _side(log_weights.reshape(held.shape[:2]), planned), variance, target_se
        )

    def bridge_to(self, side: PosteriorSide, variance: float, target_se: float) -> Bridge:
        planned = max(self._free_draws(), variance / (AIM * target_se) ** 2)
        return bridge_to_precision(
            self.meter,
            lambda *draws: self.from_normals(*draws)[0],
            side,
            max(1, len(self.hubs)),
            planned,
            target_se,
            self.rng,
            cost=2 * self.pairs,
            width=self.meter.target.dimension,
        )

    def _free_draws(self) -> float:
        return float(
            np.clip(FREE_ELEMENTS / self.meter.target.cost / (2 * self.pairs), 1536, 24_576)
        )
