"""Likelihoods that are peaked, partial, hand-written or spread over several variables."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from scipy import stats
from scipy.special import betaln, expit, gammaln, log_expit, logsumexp

from tests.truth.case import Case
from tests.truth.integrals import (
    dirichlet_kernel,
    gamma_kernel,
    gamma_poisson,
    gaussian,
    log_gauss,
    log_gauss_2d,
    log_quad,
    normal_mean,
)


def peaked_likelihood():
    """100,000 categorical outcomes held as counts; the log evidence is near -1e5."""
    alpha, counts = np.ones(3), np.array([53_200, 29_300, 17_500])
    with pm.Model() as model:
        p = pm.Dirichlet("p", alpha)
        # The probability of the sequence: a Multinomial's coefficient would cancel the -1e5.
        pm.Potential("y", pt.sum(counts * pt.log(p)))
    return Case(model, dirichlet_kernel(alpha, counts))


def several_observed():
    """Counts and waiting times, of different lengths, share one rate."""
    counts, waits = np.array([3, 1, 4, 2, 2]), np.array([0.21, 0.74, 0.35])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2.0, 0.7)
        pm.Poisson("counts", rate, observed=counts)
        pm.Exponential("waits", rate, observed=waits)
    kernel = gamma_kernel(2.0, 0.7, counts.sum() + waits.size, counts.size + waits.sum())
    return Case(model, kernel - gammaln(counts + 1).sum())


def uniform_endpoint():
    """Uniform(0, theta) data: logp is -inf on about 95% of the prior and at the initial point."""
    y = np.array([1.2, 4.4, 0.7, 3.1, 2.6])
    with pm.Model() as model:
        theta = pm.Pareto("theta", alpha=2.0, m=1.0)
        pm.Uniform("y", 0.0, theta, observed=y)
    return Case(model, np.log(2.0 / (2.0 + y.size)) - (2.0 + y.size) * np.log(y.max()))


def custom_dist():
    """A Rayleigh likelihood as a CustomDist with a local logp and no random method."""
    y = np.array([0.8, 1.9, 1.2, 2.4, 0.6, 1.5])

    def rayleigh_logp(value, precision):
        return pt.log(precision * value) - precision * value**2 / 2

    with pm.Model() as model:
        precision = pm.Gamma("precision", 1.8, 1.1)
        pm.CustomDist("y", precision, logp=rayleigh_logp, observed=y)
    return Case(model, np.log(y).sum() + gamma_kernel(1.8, 1.1, y.size, (y**2).sum() / 2))


def potential_likelihood():
    """The whole likelihood is a vector pm.Potential; the model has no observed variable."""
    trials = np.array([3, 1, 6, 2, 4, 1, 9])
    with pm.Model() as model:
        p = pm.Beta("p", 1.5, 2.5)
        pm.Potential("y", pm.logp(pm.Geometric.dist(p), trials))
    return Case(model, betaln(1.5 + trials.size, 2.5 + (trials - 1).sum()) - betaln(1.5, 2.5))


def missing_values():
    """NaNs in observed become free parameters; the evidence is that of the seen values."""
    y = np.array([4.1, np.nan, 5.3, 3.8, np.nan, 4.9, 4.4])
    with pm.Model() as model:
        mu = pm.Normal("mu", 3.0, 2.0)
        pm.Normal("y", mu, 0.75, observed=y)
    return Case(model, normal_mean(y[~np.isnan(y)], 0.75, 3.0, 2.0))


def shifted_wald():
    """Response times: the likelihood is zero once the shift passes the fastest response."""
    y = np.array([0.42, 0.55, 0.38, 0.71, 0.49, 0.93, 0.46, 0.61, 0.52, 0.40])
    with pm.Model() as model:
        shift, mean = pm.Uniform("shift", 0.0, 2.0), pm.LogNormal("mean", -1.0, 0.5)
        pm.Wald("y", mu=mean, lam=1.0, alpha=shift, observed=y)

    def log_f(shift, log_mean):
        fit = stats.invgauss.logpdf(y[:, None, None] - shift, np.exp(log_mean)).sum(0)
        return fit + stats.norm.logpdf(log_mean, -1.0, 0.5) - np.log(2.0)

    return Case(model, log_gauss_2d(log_f, (0.0, y.min()), (-4.5, 3.0)))


def many_observations():
    """Five thousand observations, with a posterior 2,000 times narrower than the prior."""
    y = np.random.default_rng(5).normal(3.0, 0.7, size=5000)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0.0, 20.0), 0.7, observed=y)
    return Case(model, normal_mean(y, 0.7, 0.0, 20.0))


def missing_counts():
    """Missing Poisson counts become unbounded discrete parameters."""
    y = np.ma.masked_less([4, 2, -1, 5, 3, -1, 6], 0)
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2.0, 0.5), observed=y)
    return Case(model, gamma_poisson(y.compressed(), 2.0, 0.5))


def missing_multivariate():
    """Rows of an MvNormal with some entries missing: PyMC joins seen and unseen in one term."""
    y = np.array([[0.9, 1.4], [np.nan, 0.3], [1.7, np.nan], [0.2, 0.8]])
    cov = np.array([[1.0, 0.6], [0.6, 0.8]])
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", 0.0, 2.0, shape=2), cov, observed=y)
    joint = np.kron(np.eye(4), cov) + np.kron(np.ones((4, 4)), 4.0 * np.eye(2))
    seen = ~np.isnan(y.ravel())
    return Case(model, gaussian(y.ravel()[seen], joint[np.ix_(seen, seen)]))


def censored_survival():
    """Waiting times censored on the right."""
    y = np.array([0.7, 3.0, 1.9, 3.0, 0.4, 2.2, 3.0])
    with pm.Model() as model:
        pm.Censored("y", pm.Exponential.dist(pm.Gamma("rate", 2.0, 3.0)), None, 3.0, observed=y)
    return Case(model, gamma_kernel(2.0, 3.0, (y < 3.0).sum(), y.sum()))


def censored_ratings():
    """Normal ratings with a floor and a ceiling."""
    inside = np.array([0.4, 1.6, 1.1, 0.8, 1.9])
    with pm.Model() as model:
        latent = pm.Normal.dist(pm.Normal("mu", 1.0, 1.0), pm.LogNormal("sigma", 0.0, 0.5))
        pm.Censored("y", latent, lower=0.0, upper=2.0, observed=np.append(inside, [0, 2, 2]))

    def log_f(mu, log_sd):
        rating = stats.norm(mu, np.exp(log_sd))
        fit = rating.logpdf(inside[:, None, None]).sum(0) + rating.logcdf(0) + 2 * rating.logsf(2)
        return fit + stats.norm.logpdf(mu, 1.0) + stats.norm.logpdf(log_sd, 0.0, 0.5)

    return Case(model, log_gauss_2d(log_f, (-6.0, 8.0), (-3.0, 3.5)))


def truncated_likelihood():
    """Truncated data, whose normaliser underflows in the prior's tails."""
    y = np.array([1.2, 1.9, 1.1, 2.6, 1.4, 1.6])
    with pm.Model() as model:
        pm.Truncated("y", pm.Normal.dist(pm.Normal("mu", 0, 10), 1.0), 1.0, 4.0, observed=y)

    def log_f(mu):
        fit = stats.truncnorm.logpdf(y[:, None], 1.0 - mu, 4.0 - mu, mu).sum(0)
        return fit + stats.norm.logpdf(mu, 0, 10)

    return Case(model, log_gauss(log_f, -30.0, 10.0))


def custom_likelihood_from_dist():
    """A log-normal likelihood whose logp PyMC derives, Jacobian included."""
    y = np.array([0.6, 1.8, 1.1, 2.9, 0.9])

    def log_normal(mu, size):
        return pt.exp(pm.Normal.dist(mu, 0.5, size=size))

    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mu", 0.0, 1.0), dist=log_normal, observed=y)
    return Case(model, normal_mean(np.log(y), 0.5, 0.0, 1.0) - np.log(y).sum())


def zero_inflated_counts():
    """A mixture of a point mass and a Poisson."""
    y = np.array([0, 0, 3, 0, 5, 2, 0, 4, 0, 1])
    with pm.Model() as model:
        pm.ZeroInflatedPoisson("y", pm.Beta("psi", 2, 2), pm.Gamma("rate", 2.0, 0.5), observed=y)
    seen, zeros = y[y > 0], np.sum(y == 0)
    k = np.arange(zeros + 1)  # how many of the zeros the Poisson made
    ways = gammaln(zeros + 1) - gammaln(k + 1) - gammaln(zeros - k + 1)
    shares = betaln(2 + seen.size + k, 2 + zeros - k) - betaln(2, 2)
    rates = gamma_kernel(2.0, 0.5, seen.sum(), seen.size + k) - gammaln(seen + 1).sum()
    return Case(model, logsumexp(ways + shares + rates))


def ordered_logistic():
    """Three response categories with two ordered cutpoints."""
    counts = np.array([7, 4, 9])
    with pm.Model() as model:
        cuts = pm.Normal("cuts", 0.0, 1.5, shape=2, transform=transforms.ordered, initval=[-1, 1])
        pm.OrderedLogistic("y", eta=0.0, cutpoints=cuts, observed=np.repeat([0, 1, 2], counts))

    def log_f(low, gap):
        high = low + gap
        middle = np.log(expit(high) - expit(low))
        fit = counts[0] * log_expit(low) + counts[1] * middle + counts[2] * log_expit(-high)
        return fit + stats.norm.logpdf(low, 0, 1.5) + stats.norm.logpdf(high, 0, 1.5) + np.log(2)

    return Case(model, log_gauss_2d(log_f, (-7.0, 4.0), (0.0, 9.0)))


def processing_tree():
    """A pair-clustering multinomial processing tree."""
    counts = np.array([45, 24, 97, 254])
    with pm.Model() as model:
        c, r, u = (pm.Beta(name, 1, 1) for name in "cru")
        branches = [
            c * r,
            (1 - c) * u**2,
            2 * (1 - c) * u * (1 - u),
            c * (1 - r) + (1 - c) * (1 - u) ** 2,
        ]
        pm.Multinomial("y", counts.sum(), pt.stack(branches), observed=counts)
    both, apart, one, none = counts
    k = np.arange(none + 1)  # how many of the forgotten pairs were clustered
    ways = gammaln(counts.sum() + 1) - gammaln(counts[:3] + 1).sum() + one * np.log(2)
    terms = (
        betaln(1 + both + k, 1 + apart + one + none - k)
        + betaln(1 + both, 1 + k)
        + betaln(1 + 2 * apart + one, 1 + one + 2 * (none - k))
    )
    return Case(model, ways + logsumexp(terms - gammaln(k + 1) - gammaln(none - k + 1)))


def gaussian_process():
    """A marginal GP with an unknown length scale: one multivariate observation."""
    x = np.linspace(0.0, 5.0, 12)
    y = np.sin(1.3 * x) + 0.3 * np.random.default_rng(12).normal(size=12)
    with pm.Model() as model:
        kernel = pm.gp.cov.ExpQuad(1, ls=pm.LogNormal("length", 0.0, 0.6))
        pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x[:, None], y, sigma=0.3)

    def log_f(log_length):
        cov = np.exp(-0.5 * (np.subtract.outer(x, x) / np.exp(log_length)) ** 2)
        # PyMC adds a jitter of 1e-6 to the noise variance.
        fit = gaussian(y, cov + (0.3**2 + 1e-6) * np.eye(12))
        return fit + stats.norm.logpdf(log_length, 0.0, 0.6)

    return Case(model, log_quad(log_f, -5.0, 4.0))


def missing_and_censored():
    """A missing value, a censored one and an empty condition, around one exponential rate."""
    waits = np.array([0.4, np.nan, 2.0, 1.1])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2.0, 1.0)
        pm.Censored("y", pm.Exponential.dist(rate), lower=None, upper=2.0, observed=waits)
        pm.Exponential("none", rate, observed=np.empty(0))
    return Case(model, np.log(6) - 4 * np.log(1 + np.nansum(waits)))


def missing_without_a_sampler():
    """The missing value of a CustomDist that has only a density."""
    waits = np.array([0.4, np.nan, 2.0])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2.0, 1.0)
        pm.CustomDist("y", rate, logp=lambda y, rate: pm.math.log(rate) - rate * y, observed=waits)
    return Case(model, np.log(6) - 4 * np.log(1 + np.nansum(waits)))
