"""Latent Gaussian fields, integrated in closed form, and their hubs by quadrature."""

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import logsumexp

from tests.truth.case import Case
from tests.truth.integrals import gauss


def _over_two_scales(y, fixed, shape):
    """y is normal with covariance `fixed` + a² `shape` + b² I, and a and b are half-normal."""
    u, weights = gauss(-12, 2, 10)
    log_prior = weights + stats.halfnorm.logpdf(np.exp(u)) + u
    rows = []
    for a in np.exp(u):
        values, vectors = np.linalg.eigh(fixed + a**2 * shape)
        variances = values.clip(0) + np.exp(2 * u)[:, None]
        rows.append(stats.norm.logpdf(y @ vectors, 0, np.sqrt(variances)).sum(axis=1))
    return logsumexp(np.array(rows) + np.add.outer(log_prior, log_prior))


def random_walk(n, step):
    """Centred, and with a step size that the data leave near 0 if `step` is small."""
    rng, t = np.random.default_rng(n), np.arange(n)
    y = np.cumsum(step * rng.normal(size=n)) + 0.5 * rng.normal(size=n)
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk(
            "walk", 0, pm.HalfNormal("step"), init_dist=pm.Normal.dist(), shape=n
        )
        pm.Normal("y", walk, pm.HalfNormal("noise"), observed=y)
    return Case(model, _over_two_scales(y, np.ones((n, n)), np.minimum.outer(t, t)))


def basis_functions(m):
    """A spectral approximation of a Gaussian process, as `pm.gp.HSGP` makes it."""
    rng = np.random.default_rng(m)
    x = np.sort(rng.uniform(0, 10, 40))
    y, orders = np.sin(x) + 0.3 * rng.normal(size=40), np.arange(1, m + 1)
    basis = np.sin(np.pi * np.outer(x + 10, orders) / 30) * np.exp(-((orders / 12) ** 2))
    with pm.Model() as model:
        curve = basis @ (pm.HalfNormal("size") * pm.Normal("z", shape=m))
        pm.Normal("y", curve, pm.HalfNormal("noise"), observed=y)
    return Case(model, _over_two_scales(y, 0, basis @ basis.T))


def horseshoe(k=12):
    """The predictors are orthonormal but overlap in their rows, so each has its own integral."""
    rng = np.random.default_rng(k)
    x = 4 * np.linalg.qr(rng.normal(size=(40, k)))[0]
    y = x[:, :2] @ [2.0, -1.0] + rng.normal(size=40)
    with pm.Model() as model:
        scales = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("lambda", 1, shape=k)
        pm.Normal("y", x @ pm.Normal("b", 0, scales, shape=k), observed=y)
    (u, weights), z = gauss(-20, 20, 20), y @ x / 4
    log_prior = weights + stats.halfcauchy.logpdf(np.exp(u)) + u
    terms = stats.norm.logpdf(z[:, None, None], 0, np.hypot(1, 4 * np.exp(u[:, None] + u)))
    rest = stats.norm.logpdf(y).sum() - stats.norm.logpdf(z).sum()
    return Case(model, rest + logsumexp(log_prior + logsumexp(terms + log_prior, 2).sum(axis=0)))


FIELDS = {
    "random walk, 30 steps": lambda: random_walk(30, 0.3),
    "random walk, 50 tiny steps": lambda: random_walk(50, 0.01),
    "random walk, 100 steps": lambda: random_walk(100, 0.1),
    "40 basis functions": lambda: basis_functions(40),
    "horseshoe, 12 coefficients": horseshoe,
}
