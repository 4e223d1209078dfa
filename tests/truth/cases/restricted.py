"""Priors that are cut down, reweighted, not normalised or improper."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from scipy import stats
from scipy.special import betaln, gammaln

from tests.truth.case import Case
from tests.truth.integrals import (
    gamma_poisson,
    gaussian,
    log_gauss,
    log_gauss_2d,
    normal_mean,
    normal_posterior,
)


def truncated_normal_prior():
    """A one-sided truncated normal prior that keeps about 2% of the parent's mass."""
    y = np.array([2.9, 3.8, 2.4, 3.3])
    with pm.Model() as model:
        mu = pm.Truncated("mu", pm.Normal.dist(0.5, 1.2), lower=3.0)
        pm.Normal("y", mu, 0.8, observed=y)
    kept = normal_posterior(y, 0.8, 0.5, 1.2).logsf(3.0) - stats.norm.logsf(3.0, 0.5, 1.2)
    return Case(model, normal_mean(y, 0.8, 0.5, 1.2) + kept)


def _log_mass(distribution, lower, upper):
    return np.log(distribution.cdf(upper) - distribution.cdf(lower))


def _cut_normal_mean(y, sd, prior_mean, prior_sd, lower, upper):
    """Log evidence of y ~ N(mu, sd), with a normal prior on mu that is cut to an interval."""
    after = _log_mass(normal_posterior(y, sd, prior_mean, prior_sd), lower, upper)
    before = _log_mass(stats.norm(prior_mean, prior_sd), lower, upper)
    return normal_mean(y, sd, prior_mean, prior_sd) + after - before


def _cut_gamma_poisson(y, shape, rate, lower, upper):
    after = _log_mass(stats.gamma(shape + y.sum(), scale=1 / (rate + y.size)), lower, upper)
    before = _log_mass(stats.gamma(shape, scale=1 / rate), lower, upper)
    return gamma_poisson(y, shape, rate) + after - before


def truncated_gamma_prior():
    """Truncated on both sides, with the posterior against the upper bound."""
    y = np.array([5, 7, 4, 6])
    with pm.Model() as model:
        rate = pm.Truncated("rate", pm.Gamma.dist(2.0, 1.0), lower=1.0, upper=5.0)
        pm.Poisson("y", rate, observed=y)
    return Case(model, _cut_gamma_poisson(y, 2.0, 1.0, 1.0, 5.0))


def interval_transform_on_normal():
    """An Interval transform silently truncates a Normal."""
    y = np.array([0.9, 1.7, 0.4, 1.3])
    with pm.Model() as model:
        mu = pm.Normal("mu", 0.0, 2.0, transform=transforms.Interval(0.5, 3.0), initval=1.0)
        pm.Normal("y", mu, 1.0, observed=y)
    return Case(model, _cut_normal_mean(y, 1.0, 0.0, 2.0, 0.5, 3.0))


def log_transform_on_normal():
    """A log transform keeps 31% of a Normal, and makes PyMC's initial point NaN."""
    y = np.array([0.2, 0.9, -0.3, 0.6])
    with pm.Model() as model:
        mu = pm.Normal("mu", -0.5, 1.0, transform=transforms.log)
        pm.Normal("y", mu, 0.7, observed=y)
    return Case(model, _cut_normal_mean(y, 0.7, -0.5, 1.0, 0.0, np.inf))


def log_transform_twice():
    """`transform=log` is chained onto the default log, which leaves only values above 1."""
    y = np.array([2, 1, 3, 2])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2.0, 1.5, transform=transforms.log)
        pm.Poisson("y", rate, observed=y)
    return Case(model, _cut_gamma_poisson(y, 2.0, 1.5, 1.0, np.inf))


def restriction_depends_on_parent():
    """The mass that the transform keeps depends on `centre`; the prior is normalised as a whole."""
    y = np.array([0.7, 1.5, 0.2])
    with pm.Model() as model:
        centre = pm.Normal("centre", 0.3, 1.0)
        mu = pm.Normal("mu", centre, 0.8, transform=transforms.log)
        pm.Normal("y", mu, 0.9, observed=y)
    return Case(model, _cut_normal_mean(y, 0.9, 0.3, np.hypot(1.0, 0.8), 0.0, np.inf))


def no_default_transform():
    """Bounded parameters on their own scale, with both posteriors against a bound."""
    counts = np.array([0, 0, 1, 0])
    with pm.Model() as model:
        p = pm.Beta("p", 1.0, 1.0, default_transform=None)
        rate = pm.Exponential("rate", 0.5, default_transform=None)
        pm.Binomial("hits", 12, p, observed=12)
        pm.Poisson("counts", rate, observed=counts)
    return Case(model, gamma_poisson(counts, 1.0, 0.5) - np.log(13))


def bound_is_parameter():
    """One rate is uniform below another. This is already normalised, and needs no 2!."""
    with pm.Model() as model:
        high = pm.Beta("high", 2.0, 2.0)
        low = pm.Uniform("low", 0.0, high)
        pm.Binomial("y", 20, pt.stack([low, high]), observed=[7, 12])

    def log_f(high, ratio):
        fit = stats.binom.logpmf(7, 20, ratio * high) + stats.binom.logpmf(12, 20, high)
        return stats.beta.logpdf(high, 2.0, 2.0) + fit

    return Case(model, log_gauss_2d(log_f, (0, 1), (0, 1)))


def truncated_at_parameter():
    """A TruncatedNormal whose lower bound is another parameter."""
    with pm.Model() as model:
        fast = pm.Normal("fast", 0.0, 1.0)
        slow = pm.TruncatedNormal("slow", 0.5, 1.0, lower=fast)
        pm.Normal("y", pt.stack([fast, slow]), 0.5, observed=[0.6, 0.9])

    def log_f(fast, gap):
        slow = fast + gap
        prior = stats.norm.logpdf(fast) + stats.norm.logpdf(slow, 0.5) - stats.norm.logsf(fast, 0.5)
        return prior + stats.norm.logpdf(0.6, fast, 0.5) + stats.norm.logpdf(0.9, slow, 0.5)

    return Case(model, log_gauss_2d(log_f, (-5, 5), (0, 8)))


def soft_potential_prior():
    """A smoothness penalty turns independent normals into a correlated normal prior."""
    y = np.array([0.2, 0.9, 1.3, 0.8, -0.1])
    with pm.Model() as model:
        curve = pm.Normal("curve", 0.0, 1.5, shape=5)
        pm.Potential("smooth", -2.0 * pt.sum(pt.diff(curve) ** 2))
        pm.Normal("y", curve, 0.4, observed=y)
    steps = np.diff(np.eye(5), axis=0)
    prior = np.linalg.inv(np.eye(5) / 1.5**2 + 4.0 * steps.T @ steps)
    return Case(model, gaussian(y, prior + 0.4**2 * np.eye(5)), {"potentials": {"smooth": "prior"}})


def potentials_of_both_kinds():
    """One Potential tilts a uniform prior to Beta(3, 1); another adds data to the observed ones."""
    with pm.Model() as model:
        p = pm.Uniform("p", 0, 1)
        pm.Potential("tilt", 2 * pt.log(p))
        pm.Potential("misses", 4 * pt.log1p(-p))
        pm.Bernoulli("y", p, observed=[1, 1, 0, 1, 1, 1])
    options = {"potentials": {"tilt": "prior", "misses": "likelihood"}}
    return Case(model, betaln(3 + 5, 1 + 5) - betaln(3, 1), options)


def custom_prior_not_normalised():
    """A CustomDist prior with only a logp, which integrates to 3.6 and cannot be drawn from."""
    y = np.array([1.1, 2.3, 1.6])
    with pm.Model() as model:
        mu = pm.CustomDist("mu", 2.0, logp=lambda value, scale: -((value / scale) ** 4))
        pm.Normal("y", mu, 1.0, observed=y)
    joint = log_gauss(lambda x: stats.norm.logpdf(y[:, None], x).sum(0) - (x / 2) ** 4, -8, 8)
    return Case(model, joint - np.log(4.0) - gammaln(1.25))


def custom_prior_positive():
    """A vector of Gamma(3, 0.02) kernels with only a logp, far from PyMC's initial point."""
    y = np.array([[131, 88], [150, 97]])

    def kernel(value, rate):
        return 2 * pt.log(value) - rate * value

    with pm.Model() as model:
        rate = pm.CustomDist(
            "rate", 0.02, logp=kernel, shape=2, transform=transforms.log, initval=np.ones(2)
        )
        pm.Poisson("y", rate, observed=y)
    return Case(model, sum(gamma_poisson(column, 3.0, 0.02) for column in y.T))


def _log_scale_integral(power, squares):
    """Log of the integral of s**-power * exp(-squares / (2 s**2)) over s > 0."""
    return gammaln((power - 1) / 2) - (power - 1) / 2 * np.log(squares / 2) - np.log(2)


def improper_flat_mean():
    """A Flat mean, far from the origin."""
    y = np.array([251.3, 248.2, 253.9, 250.4, 249.1])
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 2.0, observed=y)
    exact = stats.norm.logpdf(y, y.mean(), 2.0).sum() + 0.5 * np.log(2 * np.pi * 4.0 / y.size)
    return Case(model, exact, {"improper": ["mu"]})


def improper_mean_and_scale():
    """No proper prior at all."""
    y = np.array([4.2, 6.1, 3.3, 5.4, 7.0, 4.8, 5.9, 3.9])
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=y)
    n = y.size
    exact = _log_scale_integral(n - 1, n * y.var()) - ((n - 1) * np.log(2 * np.pi) + np.log(n)) / 2
    return Case(model, exact, {"improper": ["mu", "sigma"]})


def improper_jeffreys():
    """The usual t test: p(sigma) = 1 / sigma by a Potential, and a Cauchy effect size."""
    y = np.array([0.9, 2.2, -0.4, 1.5, 1.1, 0.3, 2.8, 0.7, 1.4])
    with pm.Model() as model:
        sigma = pm.HalfFlat("sigma")
        pm.Potential("jeffreys", -pt.log(sigma))
        delta = pm.Cauchy("delta", 0.0, 0.707)
        pm.Normal("y", sigma * delta, sigma, observed=y)

    def log_f(log_g):  # a Cauchy is N(0, g) with g ~ InverseGamma(1/2, width**2 / 2)
        n, g = y.size, np.exp(log_g)
        fit = _log_scale_integral(n + 1, y @ y - g * y.sum() ** 2 / (1 + n * g))
        fit -= (n * np.log(2 * np.pi) + np.log1p(n * g)) / 2
        return fit + stats.invgamma.logpdf(g, 0.5, scale=0.707**2 / 2) + log_g

    options = {"improper": ["sigma"], "potentials": {"jeffreys": "prior"}}
    return Case(model, log_gauss(log_f, -10.0, 35.0), options)
