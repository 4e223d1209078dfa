"""Hierarchies with one effect for each participant: any task under any group.

Their evidence is a sum over a grid of the effect, inside a sum over a grid of the hubs.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import stats
from scipy.special import expit, log_expit, log_softmax, logsumexp

from tests.truth.case import Case


class Part(NamedTuple):
    """A task or a group, once in PyMC and once in NumPy, with the priors of its hubs."""

    build: Callable
    log_density: Callable
    priors: tuple = ()


NORMAL, HALF = stats.norm(), stats.halfnorm()


def _location_and_scale():
    return pm.Normal("mu"), pm.HalfNormal("sd")


def groups(n):
    """`log_density` takes the grid, a participant's kind and the hubs, and needs no constant."""
    kinds = np.arange(n) % 2

    def family(distribution, density, **shapes):
        def build():
            return distribution("x", *shapes.values(), *_location_and_scale(), shape=n)

        return Part(build, lambda x, _, mu, sd: density((x - mu) / sd), (NORMAL, HALF))

    def offsets():
        mu, sd = _location_and_scale()
        return mu + sd * pm.Normal("z", shape=n)

    def covariate():
        mu, sd = _location_and_scale()
        return pm.Normal("x", mu + pm.Normal("slope") * (kinds - 0.5), sd, shape=n)

    def two_spreads():
        return pm.Normal("mu") + pm.HalfNormal("sd", shape=2)[kinds] * pm.Normal("z", shape=n)

    def student():
        mu, sd = _location_and_scale()
        return pm.StudentT("x", nu=4, mu=mu, sigma=sd, shape=n)

    def beta():
        mean, size = pm.Beta("mean", 2, 2), pm.Gamma("size", 3, 0.3)
        return pm.math.logit(pm.Beta("p", mean * size, (1 - mean) * size, shape=n))

    def gamma():
        mean, shape = pm.LogNormal("mean"), pm.Gamma("shape", 3, 0.5)
        return pt.log(pm.Gamma("rate", shape, shape / mean, shape=n))

    def classes():
        mu, gap = pm.Normal("mu"), pm.HalfNormal("gap", 2)
        return pm.NormalMixture("x", [0.7, 0.3], pt.stack([mu, mu + gap]), 0.3, shape=n)

    def bell(z):
        return -z * z / 2

    return {
        "centred": family(pm.Normal, bell),
        "offsets": family(pm.Normal, bell)._replace(build=offsets),
        "Laplace": family(pm.Laplace, lambda z: -np.abs(z)),
        "t": family(None, lambda z: -2.5 * np.log1p(z * z / 4))._replace(build=student),
        "covariate": Part(
            covariate,
            lambda x, kind, mu, sd, slope: bell((x - mu - slope * (kind - 0.5)) / sd),
            (NORMAL, HALF, NORMAL),
        ),
        "two spreads": Part(
            two_spreads,
            lambda x, kind, mu, *sds: bell((x - mu) / sds[kind]),
            (NORMAL, HALF, HALF),
        ),
        "Beta": Part(
            beta,
            lambda x, _, mean, size: size * (mean * log_expit(x) + (1 - mean) * log_expit(-x)),
            (stats.beta(2, 2), stats.gamma(3, scale=1 / 0.3)),
        ),
        "Gamma": Part(
            gamma,
            lambda x, _, mean, shape: shape * (x - np.exp(x) / mean),
            (stats.lognorm(1), stats.gamma(3, scale=2)),
        ),
        "two classes": Part(
            classes,
            lambda x, _, mu, gap: np.logaddexp(
                np.log(0.7) + bell((x - mu) / 0.3), np.log(0.3) + bell((x - mu - gap) / 0.3)
            ),
            (NORMAL, stats.halfnorm(0, 2)),
        ),
    }


def tasks(x, rng):
    """`log_density` takes the grid and the shared hubs, and gives a row for each participant."""
    n, trials = len(x), rng.integers(8, 40, len(x))
    who = np.repeat(np.arange(n), trials)
    hits, counts = rng.binomial(trials, expit(x)), rng.poisson(trials * np.exp(x) / 4)
    times, scores = rng.exponential(np.exp(-x[who])), rng.normal(x[:, None], 0.8, (n, 4))
    squares = rng.normal(x * x, 0.15)

    def binomial(grid, lapse=0.0):
        p = lapse / 2 + (1 - lapse) * expit(grid)
        return stats.binom.logpmf(hits[:, None], trials[:, None], p)

    def with_lapse(x):
        lapse = pm.Beta("lapse", 2, 10)
        pm.Binomial("y", trials, lapse / 2 + (1 - lapse) * pm.math.sigmoid(x), observed=hits)

    @pytensor.wrap_py([pt.dvector], [pt.dvector])
    def black_box(x):
        return expit(x)

    def observed(distribution, values, parameters):
        return lambda x: distribution("y", **parameters(x), observed=values)

    return {
        "hits": Part(observed(pm.Binomial, hits, lambda x: {"n": trials, "logit_p": x}), binomial),
        "black box": Part(
            observed(pm.Binomial, hits, lambda x: {"n": trials, "p": black_box(x)}), binomial
        ),
        "lapse": Part(with_lapse, binomial, (stats.beta(2, 10),)),
        "counts": Part(
            observed(pm.Poisson, counts, lambda x: {"mu": trials * pt.exp(x) / 4}),
            lambda grid: stats.poisson.logpmf(counts[:, None], np.outer(trials, np.exp(grid)) / 4),
        ),
        "times": Part(
            observed(pm.Exponential, times, lambda x: {"lam": pt.exp(x[who])}),
            lambda grid: np.outer(trials, grid) - np.outer(np.bincount(who, times), np.exp(grid)),
        ),
        "scores": Part(
            observed(pm.Normal, scores, lambda x: {"mu": x[:, None], "sigma": pm.HalfNormal("s")}),
            lambda grid, noise: stats.norm.logpdf(scores[..., None], grid, noise).sum(axis=1),
            (HALF,),
        ),
        "either sign": Part(
            observed(pm.Normal, squares, lambda x: {"mu": x * x, "sigma": 0.15}),
            lambda grid: stats.norm.logpdf(squares[:, None], grid * grid, 0.15),
        ),
    }


def over_hubs(log_likelihood, priors, nodes=12):
    """Zoom a grid of the priors' normal scores in on the mass. Its axes are passed one by one."""
    box = np.array([[-5.5, 5.5]] * len(priors))
    for count in (*[nodes] * 6, (4 if len(priors) < 3 else 2) * nodes):
        axes, steps = np.linspace(*box.T, count, retstep=True)
        values = [prior.ppf(stats.norm.cdf(z)) for prior, z in zip(priors, axes.T, strict=True)]
        logs = log_likelihood(values) + sum(np.ix_(*stats.norm.logpdf(axes.T)))
        inside = np.argwhere(logs > logs.max() - 14)
        low, high = inside.min(axis=0), inside.max(axis=0)
        # Where the mass reaches an edge, a coarser grid had misled, and the box grows again.
        low, high = (
            np.where(low, low - 1, -count / 2),
            np.where(high < count - 1, high + 1, 1.5 * count),
        )
        box = (axes[0] + np.array([low, high]) * steps).T.clip(-5.5, 5.5)
    return logsumexp(logs) + np.log(steps).sum()


def _parts(task, group, n, spread):
    rng = np.random.default_rng([n, *f"{task} {group}".encode()])
    return tasks(rng.normal(0.4, spread, n), rng)[task], groups(n)[group]


@cache
def exact(task, group, n, spread, nodes=12):
    task, group = _parts(task, group, n, spread)
    grid = 0.4 + np.sinh(np.linspace(-3.5, 3.5, 50 * nodes + 1))
    log_steps, split = np.log(np.gradient(grid)), len(group.priors)

    def log_likelihood(values):
        hubs = [axis.reshape(-1, 1) for axis in np.meshgrid(*values[:split], indexing="ij")]
        shares = [
            log_softmax(group.log_density(grid, kind, *hubs) + log_steps, axis=1) for kind in (0, 1)
        ]
        shares = np.exp(np.clip(shares, -300, 0))
        totals = []
        for shared in zip(*values[split:], strict=True) if task.priors else [()]:
            logs = task.log_density(grid, *shared)
            fits = np.exp((logs - (tops := logs.max(axis=1, keepdims=True))).clip(-300))
            parts = [np.log(shares[kind] @ fits[kind::2].T).sum(axis=1) for kind in (0, 1)]
            totals.append(sum(parts) + tops.sum())
        return np.transpose(totals).reshape([len(axis) for axis in values])

    return over_hubs(log_likelihood, group.priors + task.priors, nodes)


def participants(task, group, n, spread=0.7):
    of_task, of_group = _parts(task, group, n, spread)
    with pm.Model() as model:
        of_task.build(of_group.build())
    return Case(model, exact(task, group, n, spread))


def _suite():
    """Three of each four pairs of task and group, at sizes from 10 to 1,000 in turn."""
    sizes, rng = [10, 25, 60, 150, 16, 400, 40, 1000], np.random.default_rng(0)
    pairs = [(task, group) for task in tasks(np.zeros(1), rng) for group in groups(1)]
    for k, (task, group) in enumerate(pair for k, pair in enumerate(pairs) if k % 4):
        n, spread = sizes[k % len(sizes)], 0.0 if k % 5 == 2 else 0.7
        n = min(n, 60) if task in ("black box", "either sign", "lapse") else n
        if sum(len(part.priors) for part in _parts(task, group, 1, 0)) > 3:
            n = min(n, 25)  # A grid of four hubs is coarse and slow.
        name = f"{n} {'varied' if spread else 'identical'}, {task}, {group}"
        yield name, partial(participants, task, group, n, spread)


GROUPS = dict(_suite())
