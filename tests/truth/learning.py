"""Hierarchical Q-learning, whose evidence is exact on a grid.

Each participant has a learning rate and an inverse temperature. With their likelihood on a grid L,
p(y | group) is g₁ L g₂ᵀ for discretised normals g, so a grid of groups takes two matrix products.
"""

from functools import cache, partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.special import expit, logsumexp

from tests.truth.case import Case
from tests.truth.integrals import gauss

MEANS, PRIOR_MEANS = np.array([-0.7, 1.3]), np.array([0.0, 1.0])
LARGEST_LAPSE = 0.4


@cache
def choices_and_rewards(n, trials, sds, lapse):
    rng = np.random.default_rng([n, trials, *(round(100 * sd) for sd in sds)])
    x = rng.normal(MEANS, sds, (n, 2))
    rate, beta, q, everyone = expit(x[:, 0]), np.exp(x[:, 1]), np.full((n, 2), 0.5), np.arange(n)
    choices, rewards = np.zeros((2, trials, n), dtype=int)
    for t in range(trials):
        p = lapse / 2 + (1 - lapse) * expit(beta * (q[:, 1] - q[:, 0]))
        choices[t] = c = rng.random(n) < p
        rewards[t] = rng.random(n) < np.where(c == t // 40 % 2, 0.75, 0.25)
        q[everyone, choices[t]] += rate * (rewards[t] - q[everyone, choices[t]])
    return choices, rewards


def q_learning_model(n=40, trials=150, sds=(0.6, 0.4), lapse=0.0, centred=False):
    """With a `lapse`, the model has one lapse rate that all participants share."""
    choices, rewards = choices_and_rewards(n, trials, sds, lapse)
    with pm.Model(coords={"trial": range(trials), "participant": range(n)}) as model:
        mu, sd = pm.Normal("mu", PRIOR_MEANS, 1), pm.HalfNormal("sd", 1, shape=2)
        if centred:
            x = pm.Normal("x", mu, sd, shape=(n, 2))
        else:
            x = pm.Deterministic("x", mu + sd * pm.Normal("z", shape=(n, 2)))

        def learn(c, r, q0, q1, rate):
            return q0 + (1 - c) * rate * (r - q0), q1 + c * rate * (r - q1)

        q0, q1 = pytensor.scan(
            learn,
            sequences=[pt.as_tensor(a[:-1].astype(float)) for a in (choices, rewards)],
            outputs_info=[pt.full((n,), 0.5, dtype="float64")] * 2,
            non_sequences=[pm.math.sigmoid(x[:, 0])],
            return_updates=False,
        )
        logits = pt.exp(x[:, 1]) * pt.concatenate([pt.zeros((1, n)), q1 - q0])
        observed = {"observed": choices, "dims": ("trial", "participant")}
        if lapse:
            slip = pm.Uniform("lapse", 0, LARGEST_LAPSE)
            pm.Bernoulli("y", slip / 2 + (1 - slip) * pm.math.sigmoid(logits), **observed)
        else:
            pm.Bernoulli("y", logit_p=logits, **observed)
    return model


def q_learning(n=40, trials=150, sds=(0.6, 0.4), lapse=0.0, centred=False):
    return Case(q_learning_model(n, trials, sds, lapse, centred), _exact(n, trials, sds, lapse))


def _smoothers(grid, means, sds):
    """Rows that integrate a function's cubic spline on the grid against each normal."""
    z, step = np.linspace(-6, 6, 161, retstep=True)
    basis = CubicSpline(grid, np.eye(len(grid)))
    points = (means[:, None] + sds[:, None] * z).clip(grid[0], grid[-1])
    weights = stats.norm.pdf(z) * step
    return np.array([weights @ basis(row) for row in points])


@cache
def _exact(n, trials, sds, lapse, nodes=1):
    choices, rewards = choices_and_rewards(n, trials, sds, lapse)
    grids = np.linspace(-7, 7, 101 * nodes), np.linspace(-3, 5, 101 * nodes)
    q, gaps = np.full((2, n, len(grids[0])), 0.5), []
    for c, r in zip(choices, rewards, strict=True):
        gaps.append(q[c, range(n)] - q[1 - c, range(n)])
        q[c, range(n)] += expit(grids[0]) * (r[:, None] - q[c, range(n)])
    slips, log_shares = gauss(0, LARGEST_LAPSE, 2 * nodes) if lapse else ([0.0], [0.0])
    logs = np.zeros((len(slips), n, len(grids[0]), len(grids[1])))
    for gap in gaps:
        p = expit(gap[..., None] * np.exp(grids[1]))
        for log, slip in zip(logs, slips, strict=True):
            log += np.log(slip / 2 + (1 - slip) * p)

    # The integrand is even in each SD, so an edge at zero costs the midpoint rule nothing.
    rows, log_priors, midpoints = [], [], (np.arange(28 * nodes) + 0.5) / (28 * nodes)
    for grid, mean, sd, prior_mean in zip(grids, MEANS, sds, PRIOR_MEANS, strict=True):
        reach = (6 + 4 * sd + 3 * bool(lapse)) / np.sqrt(n) * (0.8 if grid is grids[0] else 0.55)
        mu, tau = np.meshgrid(mean + reach * (2 * midpoints - 1), (sd + reach) * midpoints)
        rows.append(_smoothers(grid, mu.ravel(), tau.ravel()))
        log_cell = np.log(2 * reach * (sd + reach) / len(midpoints) ** 2)
        log_priors.append(log_cell + stats.norm.logpdf(mu, prior_mean) + stats.halfnorm.logpdf(tau))
    totals = []
    for at_slip in logs:
        total = np.add.outer(log_priors[0].ravel(), log_priors[1].ravel())
        for log in at_slip:
            fit = rows[0] @ np.exp(log - log.max()) @ rows[1].T
            total += np.log(fit.clip(1e-300)) + log.max()
        totals.append(logsumexp(total))
    return logsumexp(np.add(totals, log_shares)) - bool(lapse) * np.log(LARGEST_LAPSE)


LEARNING = {
    "varied": q_learning,
    "identical": partial(q_learning, sds=(0, 0)),
    "one SD at 0": partial(q_learning, sds=(0, 0.4)),
    "shared lapse": partial(q_learning, lapse=0.1),
}
