"""Posteriors that are far from one round Gaussian."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import logsumexp

from tests.truth.case import Case, gaussian_bumps
from tests.truth.integrals import allocation_sum, dirichlet_kernel, gaussian, log_gauss, log_quad


def mixture_two_labels():
    """Two mirror-image modes; a method that sees only one is low by log 2."""
    y = np.array([-3.4, -2.6, -3.1, -2.2, -2.9, -3.7, 2.8, 3.5, 2.4])
    alpha = np.array([2.0, 2.0])
    with pm.Model() as model:
        w = pm.Dirichlet("w", alpha)
        mu = pm.Normal("mu", 0.0, 4.0, shape=2)
        pm.NormalMixture("y", w=w, mu=mu, sigma=0.6, observed=y)
    return Case(model, allocation_sum(y, 2, 0.6, 4.0, lambda c: dirichlet_kernel(alpha, c)))


def _funnel(centred):
    y = np.array([1.9, -0.7, 0.8, 2.6, 0.1, -1.4, 1.2])
    se = np.array([1.6, 1.1, 2.0, 1.8, 0.9, 1.5, 1.3])
    with pm.Model() as model:
        mu = pm.Normal("mu", 0.0, 3.0)
        tau = pm.HalfNormal("tau", 2.5)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=7)
        else:
            theta = mu + tau * pm.Normal("z", 0.0, 1.0, shape=7)
        pm.Normal("y", theta, se, observed=y)

    def log_f(t):
        return stats.halfnorm.logpdf(t, scale=2.5) + gaussian(y, 3.0**2 + np.diag(se**2 + t**2))

    return Case(model, log_quad(log_f, 0.0, 25.0))


def funnel_centred():
    """Hierarchical normal with weak data, centred: the posterior is a funnel."""
    return _funnel(centred=True)


def funnel_noncentred():
    """The same hierarchical normal, non-centred: the evidence must be the same."""
    return _funnel(centred=False)


def regression_50():
    """50 parameters: 49 slopes and an unknown noise variance (normal-inverse-gamma)."""
    rng = np.random.default_rng(5050)
    x = rng.normal(size=(90, 49))
    y = x @ rng.normal(0.0, 0.5, 49) + rng.normal(size=90)
    with pm.Model() as model:
        sd = pt.sqrt(pm.InverseGamma("variance", 3.0, 2.0))
        slope = pm.Normal("slope", 0.0, 0.6 * sd, shape=49)
        pm.Normal("y", pt.dot(x, slope), sd, observed=y)
    spread = 2.0 / 3.0 * (np.eye(90) + 0.6**2 * x @ x.T)
    return Case(model, stats.multivariate_t(np.zeros(90), spread, df=6.0).logpdf(y))


def no_free_parameters():
    """A point null with nothing to sample (same data as initval_beta)."""
    with pm.Model() as model:
        pm.Binomial("y", n=37, p=0.5, observed=26)
    return Case(model, stats.binom.logpmf(26, 37, 0.5))


def mixture_three_labels():
    """Six modes, of unequal mass because the fixed weights differ."""
    y, weights = np.array([-4.1, -3.6, -4.4, 0.2, -0.3, 4.2]), np.array([0.5, 0.3, 0.2])
    with pm.Model() as model:
        mu = pm.Normal("mu", 0.0, 4.0, shape=3)
        pm.Mixture("y", weights, pm.Normal.dist(mu, 0.5), observed=y)
    return Case(model, allocation_sum(y, 3, 0.5, 4.0, lambda counts: counts @ np.log(weights)))


def modes_unknown_sign():
    """Only the square of a parameter is measured; the prior favours one root about 7 to 1."""
    y = np.array([4.1, 3.8, 4.3])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0.5, 1.0) ** 2, 0.3, observed=y)

    def log_f(x):
        return stats.norm.logpdf(x, 0.5) + stats.norm.logpdf(y[:, None], x**2, 0.3).sum(0)

    return Case(model, log_gauss(log_f, -3.0, 3.0))


def modes_2d():
    """Three modes with 70, 25 and 5% of the mass."""
    return gaussian_bumps([[-1.2, 0.5], [1.4, 1.0], [0.3, -1.6]], [0.15, 0.08, 0.2], [70, 25, 5])


def modes_4d():
    """The narrower of two modes holds most of the mass."""
    return gaussian_bumps([[0.9, -0.7, 0.5, 0.8], [-0.8, 0.6, -0.9, -0.4]], [0.12, 0.25], [80, 20])


def modes_6d():
    """Three modes with 60, 30 and 10% of the mass."""
    centres = 0.8 * np.array([[1, 1, 1, 1, 1, 1], [-1, -1, -1, 1, 1, -1], [1, -1, -1, -1, -1, 1]])
    return gaussian_bumps(centres, [0.2, 0.15, 0.25], [60, 30, 10])


def banana():
    """A thin curved ridge."""
    with pm.Model() as model:
        a, b = pm.Normal("a", 0.0, 1.0), pm.Normal("b", 0.0, 2.0)
        pm.Normal("y", b - a**2, 0.1, observed=-0.5)

    def log_f(a):
        return stats.norm.logpdf(a) + stats.norm.logpdf(a**2 - 0.5, 0.0, np.hypot(2.0, 0.1))

    return Case(model, log_gauss(log_f, -8.0, 8.0))


def _eight_schools(centred, precision):
    """Rubin's (1981) coaching effects, with their standard errors divided by `precision`."""
    y = np.array([28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])
    se = np.array([15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0]) / precision
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0.0, 5.0), pm.HalfCauchy("tau", 5.0)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            z = pm.Normal("z", dims="school")
            theta = pm.Deterministic("theta", mu + tau * z, dims="school")
        pm.Normal("y", theta, se, observed=y, dims="school")

    def log_f(log_tau):
        tau = np.exp(log_tau)
        fit = gaussian(y, 25.0 + np.diag(se**2 + tau**2))
        return stats.halfcauchy.logpdf(tau, scale=5.0) + log_tau + fit

    return Case(model, log_quad(log_f, -22.0, 8.0))


def schools_weak_centred():
    """The classic funnel."""
    return _eight_schools(centred=True, precision=1)


def schools_weak_noncentred():
    """The same model in the form that suits weak data."""
    return _eight_schools(centred=False, precision=1)


def schools_strong_centred():
    """Precise data, in the form that suits them."""
    return _eight_schools(centred=True, precision=10)


def schools_strong_noncentred():
    """Precise data bend the non-centred form into a thin curved ridge."""
    return _eight_schools(centred=False, precision=10)


def correlated_30():
    """Thirty slopes on predictors that correlate at 0.95."""
    rng = np.random.default_rng(30)
    x = np.sqrt(0.95) * rng.normal(size=(60, 1)) + np.sqrt(0.05) * rng.normal(size=(60, 30))
    y = x @ rng.normal(size=30) + 0.5 * rng.normal(size=60)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("slope", shape=30), 0.5, observed=y)
    return Case(model, gaussian(y, x @ x.T + 0.25 * np.eye(60)))


def random_walk():
    """A latent GaussianRandomWalk of 20 values, with an unknown step size."""
    rng = np.random.default_rng(20)
    y = np.cumsum(0.6 * rng.normal(size=20)) + 0.4 * rng.normal(size=20)
    with pm.Model() as model:
        step = pm.LogNormal("step", -0.5, 0.4)
        level = pm.GaussianRandomWalk("level", sigma=step, init_dist=pm.Normal.dist(0, 1), steps=19)
        pm.Normal("y", level, 0.4, observed=y)
    shared_steps = np.minimum.outer(np.arange(20), np.arange(20))

    def log_f(log_step):
        cov = 1.0 + np.exp(2 * log_step) * shared_steps + 0.16 * np.eye(20)
        return stats.norm.logpdf(log_step, -0.5, 0.4) + gaussian(y, cov)

    return Case(model, log_quad(log_f, -4.0, 2.5))


def parameter_without_data():
    """A parameter that the likelihood never uses must not change the evidence."""
    with pm.Model() as model:
        pm.HalfCauchy("unused", 1.0)
        pm.Binomial("y", 25, pm.Beta("p", 0.5, 0.5), observed=0)
    return Case(model, stats.betabinom.logpmf(0, 25, 0.5, 0.5))


def crossed_effects_centred():
    """Subjects by items, centred, where both SDs may well be 0: two funnels that cross."""
    subject, item = np.divmod(np.arange(150), 10)
    y = np.random.default_rng(150).normal(size=150)
    with pm.Model() as model:
        by_subject = pm.Normal("by_subject", 0, pm.HalfNormal("subject_sd"), shape=15)
        by_item = pm.Normal("by_item", 0, pm.HalfNormal("item_sd"), shape=10)
        pm.Normal("y", by_subject[subject] + by_item[item], 1, observed=y)
    same = [1.0 * (index[:, None] == index) for index in (subject, item)]
    _, axes = np.linalg.eigh(same[0] + np.pi * same[1])  # They commute, so these serve both.
    loadings = [np.diag(axes.T @ matrix @ axes) for matrix in same]
    nodes, weights = np.polynomial.legendre.leggauss(100)
    sd = nodes + 1
    variance = 1 + sd[:, None, None] ** 2 * loadings[0] + sd[:, None] ** 2 * loadings[1]
    fit = stats.norm.logpdf(axes.T @ y, 0, np.sqrt(variance)).sum(axis=-1)
    log_weights = np.log(weights) + stats.halfnorm.logpdf(sd)
    return Case(model, logsumexp(fit + log_weights + log_weights[:, None]))


def vague_scale_far_from_zero():
    """A scale that can be 1e-300 beside a location of 1000, where rounding could invent mass."""
    y = np.array([1000.3, 999.1, 1000.9, 999.6])
    with pm.Model() as model:
        scale = pm.LogNormal("scale", -3, 20)
        pm.Normal("y", pm.Normal("effects", 1000, scale, shape=4), 1, observed=y)
    logs = np.linspace(-200, 20, 44_001)
    fit = stats.norm.logpdf(y[:, None], 1000, np.hypot(1, np.exp(logs))).sum(axis=0)
    return Case(model, logsumexp(fit + stats.norm.logpdf(logs, -3, 20)) + np.log(0.005))
