"""The evidences of many similar data sets, by importance sampling from one pool of draws.

A draw costs microseconds, and weighing it for one more data set costs nanoseconds. So a pool
can afford a broad proposal and many draws. A data set that it serves badly gets no answer.
"""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.bridge import AIM
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.proposals.proposal import Proposal, fit_proposal
from occam_pymc.inference.result import Measurement
from occam_pymc.reading.protocol import Family

CHUNK = 4096
PRIOR_SHARE = 1 / 16  # Of the pool. It bounds the weights, and keeps an eye on other modes.
LEADING_DRAWS = 24  # While learning, this many draws of a data set share its top weight.
COMPONENTS = (1, 1, 2, 4, 6, 6)  # For each round of learning.
FEWEST_EFFECTIVE = 400
MAX_DRAWS = 2**20
OWN_FIT_DRAWS = 40_000  # A data set's own fit costs about as much as this many pooled draws.
CHECKED_DRAWS = 128
MAX_UNDEFINED = 4096


@dataclass(frozen=True)
class _Draws:
    points: Array
    log_proposal: Array
    log_weights: Array  # One row for each data set, less its constant.
    undefined: Array  # The points whose features are not finite. They have no weight.


def pooled_evidences(
    family: Family, target_se: float, rng: np.random.Generator
) -> list[Measurement | None]:
    """Each error is honest, but those of one pool are not independent of each other."""
    proposal = _learn(family, rng)
    if proposal is None:
        return [None] * len(family.targets)
    needed = max(FEWEST_EFFECTIVE, 1 / (AIM * target_se) ** 2)
    draws = _draw(family, proposal, rng)
    shift = draws.log_weights.max(axis=1, keepdims=True)
    total, squares, largest = np.zeros((3, len(shift)))
    count, strays = 0, []
    while True:
        weights = np.exp((draws.log_weights - shift).clip(-40, 40).astype("float32"))
        total += weights.sum(axis=1)
        squares += np.einsum("ij,ij->i", weights, weights)
        largest = np.maximum(largest, weights.max(axis=1))
        strays.append((draws.points[draws.undefined], draws.log_proposal[draws.undefined]))
        count += CHUNK
        # The largest weight counts twice more, for those like it that were not drawn.
        effective = total**2 / (squares + 2 * largest**2)
        if count >= 4 * CHUNK and not _more_would_pay(count, count * needed / effective):
            break
        draws = _draw(family, proposal, rng)

    log_totals = np.log(total) + shift[:, 0] + family.constants
    stray_points, stray_density = map(np.concatenate, zip(*strays, strict=True))
    found: list[Measurement | None] = []
    for k, target in enumerate(family.targets):
        is_good = effective[k] >= needed and len(stray_points) <= MAX_UNDEFINED
        if is_good and len(stray_points):
            meter = Meter(target, np.inf)
            heights = meter.evaluate(stray_points).log_density() - stray_density
            missed = np.exp(heights - log_totals[k]).sum() + meter.undefined / count
            is_good = missed < target_se / 50
        is_good = is_good and _is_exact(family, k, draws)
        se = float(effective[k] ** -0.5)
        found.append(Measurement(float(log_totals[k] - np.log(count)), se) if is_good else None)
    return found


def _more_would_pay(count: int, sufficient: Array) -> bool:
    """Whether a larger pool would save more in separate fits than it costs."""
    sizes = np.sort(sufficient[sufficient > count])
    saved = OWN_FIT_DRAWS * np.arange(1, len(sizes) + 1)
    return bool(np.any((sizes - count < saved) & (sizes < MAX_DRAWS)))


def _draw(family: Family, proposal: Proposal | None, rng: np.random.Generator) -> _Draws:
    target = family.targets[0]
    points = target.draw_prior(CHUNK if proposal is None else int(PRIOR_SHARE * CHUNK), rng)
    if proposal is not None:
        points = np.r_[points, proposal.draw_at_random(CHUNK - len(points), rng)[0]]
    log_proposal = log_prior = family.log_prior(points)
    if proposal is not None:
        log_proposal = np.logaddexp(
            np.log(PRIOR_SHARE) + log_prior, np.log1p(-PRIOR_SHARE) + proposal.log_density(points)
        )
    features = np.r_[family.features(points), [log_prior - log_proposal]]
    is_void = ~np.isfinite(features).all(axis=0)
    features[:, is_void] = 0
    features[-1, is_void] = -1e300
    log_weights = np.c_[family.coefficients, np.ones(len(family.targets))] @ features
    return _Draws(points, log_proposal, log_weights, is_void & np.isfinite(log_prior))


def _learn(family: Family, rng: np.random.Generator) -> Proposal | None:
    """Fit a mixture to all the posteriors at once, on clipped weights (Koblents & Míguez, 2015)."""
    proposal = None
    for size in COMPONENTS:
        draws = _draw(family, proposal, rng)
        top = np.partition(draws.log_weights, -LEADING_DRAWS, axis=1)[:, -LEADING_DRAWS, None]
        if top.min() < -1e299:
            return None
        shares = np.exp((draws.log_weights - top).clip(-40, 0).astype("float32"))
        shares /= shares.sum(axis=1, keepdims=True)
        # The root mean square of the posteriors minimises the summed variance of the weights.
        weights = np.sqrt(np.einsum("ij,ij->j", shares, shares), dtype=float)
        weights *= weights.sum() / (weights @ weights)
        matter = weights > 0.01 * weights.mean()
        proposal = fit_proposal(
            family.targets[0], draws.points[matter], weights[matter], size, proposal
        )
    return proposal


def _is_exact(family: Family, k: int, draws: _Draws) -> bool:
    """Whether the matrix product gives the model's own density, where its posterior lies."""
    best = np.argpartition(draws.log_weights[k], -CHECKED_DRAWS)[-CHECKED_DRAWS:]
    direct = np.add(*family.targets[k].log_density(draws.points[best])) - draws.log_proposal[best]
    return bool(np.all(np.abs(direct - draws.log_weights[k, best] - family.constants[k]) < 1e-4))
