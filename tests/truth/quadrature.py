"""Exact evidence of FLMP, LIM and TSD on a 2 x J table with ordered-uniform priors.

Given the row supports θ1 < θ2, the integral over the column supports λ1 < … < λJ is a chain of
running one-dimensional integrals. Everything is written in the probits a = Φ⁻¹(θ) and
b = Φ⁻¹(λ), where cells with no successes or no failures have no boundary layer.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike
from scipy.special import expit, gammaln, log_ndtr, logsumexp, ndtr, ndtri

LIMIT = 7.0  # The prior has mass 1e-12 beyond this probit.
NEGLIGIBLE = 15.0  # An integrand this far below its top, in logs, is left out.
PANEL_NODES = 5


class Table(NamedTuple):
    counts: np.ndarray
    trials: np.ndarray
    exact: dict[str, float]


def _table(counts, trials, exact):
    counts = np.array(counts)
    trials = np.full(counts.shape, trials)
    return Table(counts, trials, dict(zip(("FLMP", "LIM", "TSD"), exact, strict=True)))


# The values come from `refine=2`, and are good to 3e-6.
# A to C are simulated. The others pool the trials of Cummings, Karboga, Yang & Jaeger,
# "Compensation in audiovisual speech perception", within an experiment.
TABLES = {
    "A": _table(
        [[1, 5, 2, 8, 6, 9, 10, 16], [4, 4, 9, 13, 16, 15, 19, 19]],
        20,
        (-36.660210, -41.468240, -37.983226),
    ),
    "B": _table(
        [[4, 8, 4, 11, 7, 9, 9, 13], [8, 5, 9, 11, 14, 12, 16, 16]],
        20,
        (-40.829581, -36.239342, -41.535590),
    ),
    "C": _table(
        [[2, 6, 3, 9, 5, 7, 13, 18], [2, 2, 11, 14, 15, 14, 18, 19]],
        20,
        (-40.192695, -49.107577, -37.472755),
    ),
    "asi_ashi_1a": _table(
        [[82, 108, 130, 143, 133, 200], [102, 140, 177, 176, 191, 204]],
        [[358, 358, 359, 358, 354, 356], [357, 357, 354, 360, 358, 354]],
        (-58.520409, -54.284431, -59.735105),
    ),
    "asi_ashi_1c": _table(
        [[65, 123, 152, 166, 178, 257], [77, 157, 176, 210, 219, 270]],
        [[341, 342, 342, 341, 340, 341], [341, 337, 339, 341, 341, 338]],
        (-54.054809, -59.921119, -57.491515),
    ),
}


def _log_odds(probit):
    return log_ndtr(probit) - log_ndtr(-probit)


def _signed_root(t):
    return np.sign(t) * np.sqrt(np.abs(t))


class Rule(NamedTuple):
    """The probability of a success given (a, b), and the b at which it is p given (a, p)."""

    probability: Callable
    inverse: Callable


RULES = {
    "FLMP": Rule(
        lambda a, b: 1 / (1 + np.exp(-_log_odds(a)) * (1 / ndtr(b) - 1)),
        lambda a, p: ndtri(expit(np.log(p / (1 - p)) - _log_odds(a))),
    ),
    "LIM": Rule(
        lambda a, b: (ndtr(a) + ndtr(b)) / 2,
        lambda a, p: ndtri(np.clip(2 * p - ndtr(a), 0, 1)),
    ),
    "TSD": Rule(
        lambda a, b: ndtr(_signed_root(a * np.abs(a) + b * np.abs(b))),
        lambda a, p: _signed_root(ndtri(p) * np.abs(ndtri(p)) - a * np.abs(a)),
    ),
}


def exact_log_evidence(rule: str, counts: ArrayLike, trials: ArrayLike, refine: int = 1) -> float:
    """Return the log evidence, binomial coefficients included; `refine` multiplies every grid."""
    counts = np.asarray(counts, dtype=float)
    trials = np.broadcast_to(trials, counts.shape).astype(float)
    if counts.ndim != 2 or len(counts) != 2 or np.any((counts < 0) | (counts > trials)):
        raise ValueError("The oracle takes a 2 x J table of counts between 0 and trials.")
    outcomes = np.concatenate([counts, trials - counts])
    ways = gammaln(trials + 1).sum() - gammaln(outcomes + 1).sum()
    orders = np.log(2) + gammaln(counts.shape[1] + 1)

    def chain(panels):
        return partial(_log_chain, RULES[rule], outcomes, _levels(panels, cusp=rule == "TSD"))

    def resolves(panels, a1, a2):
        # Merely doubling would leave the panels next to TSD's cusp almost as they were.
        return np.abs(chain(panels)(a1, a2) - chain(3 * panels)(a1, a2)).mean() < 5e-5

    panels = refine * (int(0.6 * np.sqrt(trials.max())) + 3)
    while True:
        a1, a2, log_weights, values = _row_nodes(chain(panels), refine)
        terms = log_weights + values
        total = logsumexp(terms)
        # Data against the order squeeze the supports together, so try the panels where it matters.
        probes = np.searchsorted(np.cumsum(np.exp(terms - total)), (np.arange(24) + 0.5) / 24)
        used = panels
        while not resolves(panels, a1[probes], a2[probes]):
            panels = int(1.5 * panels)
            if panels > 1000:
                raise RuntimeError("The quadrature does not converge on this table.")
        if panels == used:
            return float(ways + orders + total)


def exact_loo(rule: str, counts: ArrayLike, trials: ArrayLike) -> np.ndarray:
    """Return each cell's log predictive probability given all other cells, as a 2 x J array."""
    counts = np.asarray(counts)
    trials = np.broadcast_to(trials, counts.shape)
    full = exact_log_evidence(rule, counts, trials)
    others = 1 - np.eye(counts.size).reshape(-1, *counts.shape)
    rest = [exact_log_evidence(rule, counts * keep, trials * keep) for keep in others]
    return full - np.reshape(rest, counts.shape)


def _levels(panels, cusp):
    """Probabilities that are evenly spaced in binomial standard errors, denser around a cusp."""
    angles = np.linspace(0, np.pi / 4, panels + 1)[1:-1]
    if cusp:
        angles = np.concatenate([angles[0] * np.array([0.1, 0.25, 0.5]), angles])
    return np.sin(np.pi / 4 + np.concatenate([-angles, [0], angles])) ** 2


@cache
def _panel():
    """Gauss nodes on (0, 1), and the matrix that integrates from 0 to each node and then to 1."""
    nodes, _ = legendre.leggauss(PANEL_NODES)
    basis = np.linalg.inv(legendre.legvander(nodes, PANEL_NODES - 1))
    running = legendre.legval(np.append(nodes, 1), legendre.legint(basis, lbnd=-1))
    return (nodes + 1) / 2, running / 2


def _log_chain(rule, outcomes, levels, a1, a2):
    """Log of the density of (a1, a2) times the integral over the ordered column supports."""
    rows = np.stack(np.broadcast_arrays(a1, a2), axis=-1)
    # Small chunks stay in the processor's cache.
    chunks = np.array_split(rows.reshape(-1, 2), 1 + rows.size * (len(levels) + 8) // 4000)
    chains = [_log_chain_chunk(rule, outcomes, levels, chunk) for chunk in chunks]
    return np.concatenate(chains).reshape(rows.shape[:-1]) - (a1**2 + a2**2) / 2 - np.log(2 * np.pi)


def _log_chain_chunk(rule, outcomes, levels, rows):
    n = len(rows)
    nodes, running = _panel()
    # Panels follow the response probability of each row, so they are narrow where it moves fast.
    fixed = np.array([-LIMIT, -5, -4, -3, -2.3, -1.6, -1, -0.5])
    fixed = np.tile(np.concatenate([fixed, [0], -fixed]), (n, 1))
    moving = rule.inverse(rows[..., None], levels).reshape(n, -1)
    edges = np.sort(np.clip(np.hstack([fixed, moving]), -LIMIT, LIMIT))
    widths = np.diff(edges)[..., None]
    b = edges[:, :-1, None] + widths * nodes

    p = np.clip(rule.probability(rows.T[..., None, None], b), 1e-300, 1 - 1e-16)
    logs = np.concatenate([np.log(p), np.log1p(-p)])
    measure = widths * np.exp(-(b**2) / 2) / np.sqrt(2 * np.pi)

    below, log_total = 1.0, 0.0
    for column in outcomes.T:
        fit = np.tensordot(column, logs, axes=1)
        top = fit.max(axis=(1, 2), keepdims=True)
        density = np.exp(np.maximum(fit - top, -600)) * measure * below
        partial_sums = (density.reshape(-1, PANEL_NODES) @ running).reshape(n, -1, PANEL_NODES + 1)
        ends = np.cumsum(partial_sums[..., -1:], axis=1)
        total = np.maximum(ends[:, -1:], 1e-300)
        below = np.maximum(partial_sums[..., :-1], 0)
        below[:, 1:] += ends[:, :-1]
        below /= total
        log_total += top + np.log(total)
    return log_total.ravel()


def _row_nodes(log_f, refine):
    """Nodes a1 < a2 on the ridge where `log_f` is not negligible, with log weights and values."""

    def second_given(a1):
        a1 = a1[:, None]
        return _bracket(lambda a2: log_f(a1, a2), a1[:, 0], np.full(len(a1), LIMIT + 1), 10)

    def profile(a1):
        return second_given(a1[0])[2][None]

    def strips(edges):
        a1, first_weights = (part.ravel() for part in _gauss(edges, 6))
        a2, second_weights = _gauss(_halves(*second_given(a1)[:2], at_zero=True), 24 * refine)
        parts = a1[:, None], a2, np.log(first_weights[:, None] * second_weights)
        parts = np.broadcast_arrays(*parts, log_f(a1[:, None], a2))
        return np.reshape(parts, (4, len(edges), -1))

    def log_mass(parts):
        return logsumexp(parts[2] + parts[3], axis=-1)

    # Under TSD the margin of a1 has a spike where the ridge crosses a2 = 0, so halve as needed.
    lower, upper, _ = _bracket(profile, np.array([-LIMIT]), np.array([LIMIT]), 14)
    left, middle, right = _halves(lower, upper, at_zero=True)[0]
    edges = np.union1d(*(np.linspace(end, middle, 2 * refine + 1) for end in (left, right)))
    edges = np.column_stack([edges[:-1], edges[1:]])
    before, done = log_mass(strips(edges)), np.empty((4, 0))
    while len(edges):
        edges = _halves(*edges.T)[:, [0, 1, 1, 2]].reshape(-1, 2)
        parts = strips(edges)
        after = log_mass(parts)
        total = logsumexp(np.append(after, done[2] + done[3]))
        change = np.exp(before - total) - np.exp(after - total).reshape(-1, 2).sum(axis=1)
        again = np.repeat(np.abs(change) > 3e-5 / refine**4, 2)
        done = np.hstack([done, parts[:, ~again].reshape(4, -1)])
        edges, before = edges[again], after[again]
    return done


def _bracket(log_f, lower, upper, n):
    """Shrink a batch of intervals onto where `log_f` is not negligible; also return its top."""
    batch = np.arange(len(lower))
    for _ in range(8):
        grid = np.linspace(lower, upper, n + 2, axis=-1)
        values = log_f(grid[:, 1:-1])
        top = values.max(axis=1)
        kept = values > top[:, None] - NEGLIGIBLE
        lower = grid[batch, kept.argmax(axis=1)]
        upper = grid[batch, n + 1 - kept[:, ::-1].argmax(axis=1)]
        if np.all((kept.sum(axis=1) >= n / 2) | (top < top.max() - 100 * NEGLIGIBLE)):
            break
    return lower, upper, top


def _halves(lower, upper, at_zero=False):
    """Edges of two pieces of each interval; TSD has a kink at 0, which is best put on an edge."""
    middle = np.where(at_zero & (lower < 0) & (upper > 0), 0, (lower + upper) / 2)
    return np.stack([lower, middle, upper], axis=-1)


def _gauss(edges, n):
    """Nodes and weights of a composite Gauss rule for each row of `edges`."""
    nodes, weights = legendre.leggauss(n)
    half = np.diff(edges)[..., None] / 2
    points = edges[:, :-1, None] + half * (nodes + 1)
    return points.reshape(len(edges), -1), (half * weights).reshape(len(edges), -1)
