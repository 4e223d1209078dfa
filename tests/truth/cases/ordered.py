"""Priors that put their values in order."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.polynomial import Chebyshev
from pymc.distributions import transforms
from scipy import stats
from scipy.special import gammaln

import occam_pymc as oc
from tests.truth.case import Case
from tests.truth.integrals import (
    gamma_poisson,
    log_gauss,
    log_p_ordered,
    normal_mean,
    normal_posterior,
)
from tests.truth.quadrature import TABLES


def ordered_iid_normal():
    """Three ordered iid normal means (with the usual initval); the prior needs a factor 3!."""
    y = np.array([[-0.9, 0.3, 0.6], [-0.2, -0.4, 1.5], [-1.3, 0.7, 0.2]])
    with pm.Model() as model:
        mu = pm.Normal(
            "mu", 0.0, 1.5, shape=3, transform=transforms.ordered, initval=[-0.6, 0.1, 0.9]
        )
        pm.Normal("y", mu, 0.9, observed=y)
    free = sum(normal_mean(col, 0.9, 0.0, 1.5) for col in y.T)
    kept = log_p_ordered(*(normal_posterior(col, 0.9, 0.0, 1.5) for col in y.T))
    return Case(model, free + kept + np.log(6))


def ordered_unequal_normal():
    """Ordered normals with different priors and no initval; the normaliser is not 3!."""
    means, sds = np.array([-1.0, 0.2, 0.8]), np.array([0.7, 2.0, 1.1])
    y = np.array([[-0.5, 0.9, 1.1], [-1.2, 0.2, 2.0]])
    with pm.Model() as model:
        mu = pm.Normal("mu", means, sds, transform=transforms.ordered)
        pm.Normal("y", mu, 0.7, observed=y)
    parts = [(y[:, j], 0.7, means[j], sds[j]) for j in range(3)]
    kept_after = log_p_ordered(*(normal_posterior(*part) for part in parts))
    kept_before = log_p_ordered(*(stats.norm(m, s) for m, s in zip(means, sds, strict=True)))
    return Case(model, sum(normal_mean(*part) for part in parts) + kept_after - kept_before)


def _log_p_ordered_rates(hits, n, a=1, b=1):
    """Log P(the rates increase) after Beta(a, b) priors; with integers, all is polynomial."""
    below = 1.0
    for k in hits:
        density = stats.beta(a + k, b + n - k).pdf
        below = (below * Chebyshev.interpolate(density, n + a + b, domain=[0, 1])).integ(lbnd=0)
    return np.log(below(1.0))


def _ordered_rates(hits, n, a=1, b=1):
    free = stats.betabinom.logpmf(hits, n, a, b).sum()
    return free + _log_p_ordered_rates(hits, n, a, b) + gammaln(len(hits) + 1)


def _ordered_gammas(counts, shape, rate):
    """Log evidence of three columns of Poisson counts with increasing Gamma rates."""
    after = (stats.gamma(shape + c.sum(), scale=1 / (rate + len(c))) for c in counts.T)
    return sum(gamma_poisson(c, shape, rate) for c in counts.T) + log_p_ordered(*after) + np.log(6)


def ordered_chained_log():
    """PyMC chains `ordered` onto a Gamma's default log transform."""
    counts = np.array([[2, 5, 4], [1, 3, 8], [3, 4, 6]])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2.0, 0.5, shape=3, transform=transforms.ordered, initval=[1, 2, 3])
        pm.Poisson("y", rate, observed=counts)
    return Case(model, _ordered_gammas(counts, 2.0, 0.5))


def ordered_chained_logodds():
    """An explicit chain of log-odds and order, with data that break the order once."""
    hits = np.array([3, 9, 7, 13])
    chain = transforms.Chain([transforms.logodds, transforms.ordered])
    with pm.Model() as model:
        p = pm.Beta("p", 2, 3, shape=4, default_transform=chain, initval=[0.2, 0.4, 0.6, 0.8])
        pm.Binomial("y", 16, p, observed=hits)
    return Case(model, _ordered_rates(hits, 16, 2, 3))


def ordered_chained_interval():
    """Ordered uniforms as stock PyMC writes them."""
    hits = np.array([2, 4, 9, 8, 11])
    with pm.Model() as model:
        start = np.linspace(0.1, 0.9, 5)
        p = pm.Uniform("p", 0, 1, shape=5, transform=transforms.ordered, initval=start)
        pm.Binomial("y", 12, p, observed=hits)
    return Case(model, _ordered_rates(hits, 12))


def ordered_positive():
    """Ordered(positive=True) in place of the default transform: the prior needs 3!."""
    counts = np.array([[0, 2, 5], [1, 1, 3]])
    with pm.Model() as model:
        order = transforms.Ordered(positive=True)
        rate = pm.Exponential("rate", 0.4, shape=3, default_transform=order, initval=[1, 2, 3])
        pm.Poisson("y", rate, observed=counts)
    return Case(model, _ordered_gammas(counts, 1.0, 0.4))


def ordered_positive_normal():
    """Ordered(positive=True) also cuts a Normal at zero: the prior needs 2! * 2**2."""
    y = np.array([0.3, 1.4])
    with pm.Model() as model:
        order = transforms.Ordered(positive=True)
        mu = pm.Normal("mu", 0.0, 2.0, shape=2, transform=order, initval=[0.5, 1.0])
        pm.Normal("y", mu, 0.6, observed=y)
    low, high = (normal_posterior([value], 0.6, 0.0, 2.0) for value in y)
    kept = log_gauss(lambda x: low.logpdf(x) + high.logsf(x), 0.0, 8.0)
    return Case(model, stats.norm.logpdf(y, 0.0, np.hypot(2.0, 0.6)).sum() + kept + np.log(8))


def ordered_descending():
    """Ordered(ascending=False)."""
    y = np.array([[1.2, 0.1, -0.3], [0.6, 0.8, -1.1]])
    with pm.Model() as model:
        order = transforms.Ordered(ascending=False)
        mu = pm.Normal("mu", 0.0, 1.0, shape=3, transform=order, initval=[1.0, 0.0, -1.0])
        pm.Normal("y", mu, 0.8, observed=y)
    kept = log_p_ordered(*(normal_posterior(col, 0.8, 0.0, 1.0) for col in y.T[::-1]))
    return Case(model, sum(normal_mean(col, 0.8, 0.0, 1.0) for col in y.T) + kept + np.log(6))


def ordered_batched():
    """Four ordered pairs, each around its own prior mean: the prior needs 2!**4, not 8!."""
    y = np.array([[-1.4, -0.2], [0.5, 0.1], [0.2, 1.9], [2.4, 2.2]])
    means = np.array([[-1.0], [0.0], [1.0], [2.0]])
    with pm.Model() as model:
        start = means + np.array([-0.5, 0.5])
        mu = pm.Normal("mu", means, 1.0, shape=(4, 2), transform=transforms.ordered, initval=start)
        pm.Normal("y", mu, 0.5, observed=y)
    # Each posterior has variance 0.2, and a mean that moves by 0.8 of its observation.
    kept = stats.norm.logcdf(0.8 * np.diff(y) / np.sqrt(0.4)).sum()
    return Case(model, stats.norm.logpdf(y, means, np.sqrt(1.25)).sum() + kept + 4 * np.log(2))


def ordered_dirichlet():
    """Chained onto a simplex, `ordered` sorts all shares but the last: the prior needs 3!."""
    alpha, counts = np.full(4, 2.0), np.array([3, 8, 12, 5])
    with pm.Model() as model:
        p = pm.Dirichlet("p", alpha, transform=transforms.ordered, initval=[0.1, 0.2, 0.3, 0.4])
        pm.Multinomial("y", counts.sum(), p, observed=counts)
    # Shares are in order when the Gamma variables that they normalise are.
    kept = log_p_ordered(*map(stats.gamma, (alpha + counts)[:3]))
    free = stats.dirichlet_multinomial.logpmf(counts, alpha, counts.sum())
    return Case(model, free + kept + np.log(6))


def ordered_by_potential():
    """A hard order constraint as a Potential, between two separately named rates."""
    with pm.Model() as model:
        easy, hard = pm.Beta("easy", 1, 1), pm.Beta("hard", 1, 1)
        pm.Potential("order", pt.switch(hard < easy, 0.0, -np.inf))
        pm.Binomial("y", 15, pt.stack([hard, easy]), observed=[8, 10])
    return Case(model, _ordered_rates([8, 10], 15), {"potentials": {"order": "prior"}})


def ordered_by_vector_potential():
    """A vector Potential that keeps 1/120 of the prior."""
    hits = np.array([1, 5, 4, 7, 9])
    with pm.Model() as model:
        p = pm.Uniform("p", 0, 1, shape=5)
        pm.Potential("order", pt.log(p[1:] > p[:-1]))
        pm.Binomial("y", 10, p, observed=hits)
    return Case(model, _ordered_rates(hits, 10), {"potentials": {"order": "prior"}})


def ordered_uniform_rates():
    """Increasing binomial rates."""
    hits = np.array([2, 6, 5, 11, 14, 19])
    with pm.Model() as model:
        pm.Binomial("y", 20, oc.OrderedUniform("p", shape=6), observed=hits)
    return Case(model, _ordered_rates(hits, 20))


def ordered_uniform_decreasing():
    """Two batches of decreasing percentages."""
    hits = np.array([[18, 11, 12], [14, 6, 0]])
    with pm.Model() as model:
        percent = oc.OrderedUniform("percent", 0, 100, decreasing=True, shape=(2, 3))
        pm.Binomial("y", 20, percent / 100, observed=hits)
    return Case(model, sum(_ordered_rates(row[::-1], 20) for row in hits))


def ordered_uniform_averaging():
    """The linear integration model, with one direction that the data cannot identify."""
    table = TABLES["A"]
    with pm.Model() as model:
        context, cue = oc.OrderedUniform("context", shape=2), oc.OrderedUniform("cue", shape=8)
        pm.Binomial("y", table.trials, (context[:, None] + cue) / 2, observed=table.counts)
    return Case(model, table.exact["LIM"])


def ordered_by_long_potential():
    """One prior draw in 479 million obeys this order."""
    with pm.Model() as model:
        rates = pm.Uniform("rates", shape=12)
        pm.Potential("order", pt.where(pt.all(rates[1:] <= rates[:-1]), 0.0, -np.inf))
        pm.Binomial("y", n=9, p=rates[3], observed=5)
    # The fourth largest of twelve uniforms is Beta(9, 4).
    return Case(model, stats.betabinom.logpmf(5, 9, 9, 4), {"potentials": {"order": "prior"}})


def ordered_pair_of_unknown_scale():
    """The prior is a funnel in the ordered coordinates, and most of its mass is in the neck."""
    with pm.Model() as model:
        pair = pm.Normal(
            "pair",
            [0.0, 1.0],
            pm.Exponential("s", 1),
            transform=transforms.ordered,
        )
        pm.Normal("y", pair[1] - pair[0], observed=4.0)

    def log_kept(s):
        return stats.norm.logcdf(1 / (np.sqrt(2) * s)) - s

    def log_joint(s):
        variance = 1 / (1 / (2 * s**2) + 1)
        in_order = stats.norm.logcdf(np.sqrt(variance) * (1 / (2 * s**2) + 4))
        return stats.norm.logpdf(4, 1, np.sqrt(2 * s**2 + 1)) + in_order - s

    return Case(model, log_gauss(log_joint, 0, 40) - log_gauss(log_kept, 0, 40))
