"""Models with discrete parameters."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp

from tests.truth.case import Case
from tests.truth.integrals import (
    allocation_sum,
    dirichlet_kernel,
    gamma_poisson,
    gaussian,
    log_gauss,
    normal_mean,
)


def bernoulli_inclusion():
    """Three Bernoulli switches on regression slopes; one is all but certainly on."""
    rng = np.random.default_rng(412)
    x = rng.normal(size=(14, 3))
    y = x @ [1.6, 0.0, 0.4] + 0.7 * rng.normal(size=14)
    with pm.Model() as model:
        on = pm.Bernoulli("on", 0.3, shape=3)
        slope = pm.Normal("slope", 0.0, 1.2, shape=3)
        pm.Normal("y", pt.dot(x, on * slope), 0.7, observed=y)
    terms = [
        stats.bernoulli.logpmf(z, 0.3).sum()
        + gaussian(y, 1.2**2 * (x * z) @ x.T + 0.7**2 * np.eye(14))
        for z in itertools.product([0, 1], repeat=3)
    ]
    return Case(model, logsumexp(terms))


def change_point():
    """A DiscreteUniform change point between two Poisson rates."""
    y = np.array([6, 4, 7, 5, 8, 3, 4, 1, 2, 0, 3, 1])
    with pm.Model() as model:
        cut = pm.DiscreteUniform("cut", 1, 11)
        lam = pm.Gamma("lam", 1.5, 0.4, shape=2)
        pm.Poisson("y", pt.where(np.arange(12) < cut, lam[0], lam[1]), observed=y)
    terms = [gamma_poisson(y[:c], 1.5, 0.4) + gamma_poisson(y[c:], 1.5, 0.4) for c in range(1, 12)]
    return Case(model, logsumexp(terms) - np.log(11))


def poisson_population():
    """The only parameter is an unbounded count, and values below the data are impossible."""
    y = np.array([9, 12, 7, 11])
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("size", 20.0), 0.4, observed=y)
    size = np.arange(12, 200)
    terms = stats.poisson.logpmf(size, 20.0) + stats.binom.logpmf(y[:, None], size, 0.4).sum(0)
    return Case(model, logsumexp(terms))


def poisson_latents():
    """Three unbounded counts under a continuous rate; thinning leaves Poisson data."""
    y = np.array([3, 6, 2])
    with pm.Model() as model:
        present = pm.Poisson("present", pm.Gamma("rate", 3.0, 0.4), shape=3)
        pm.Binomial("y", present, 0.6, observed=y)
    return Case(model, gamma_poisson(y, 3.0, 0.4 / 0.6))


def unknown_size_and_rate():
    """A wide discrete range on a curved ridge with a continuous rate."""
    y = np.array([16, 18, 22, 25, 27])
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("size", 1, 500), pm.Beta("p", 1, 1), observed=y)
    size = np.arange(27, 501)
    ways = (gammaln(size + 1) - gammaln(y + 1)[:, None] - gammaln(size - y[:, None] + 1)).sum(0)
    terms = ways + betaln(1 + y.sum(), 1 + y.size * size - y.sum())
    return Case(model, logsumexp(terms) - np.log(500))


def categorical_allocations():
    """A mixture with explicit labels, which index the means; it has two mirror-image modes."""
    y, alpha = np.array([-1.9, -2.4, -1.2, 0.3, 1.8, 2.5]), np.array([2.0, 2.0])
    with pm.Model() as model:
        label = pm.Categorical("label", pm.Dirichlet("w", alpha), shape=6)
        pm.Normal("y", pm.Normal("mu", 0.0, 2.5, shape=2)[label], 0.8, observed=y)
    return Case(model, allocation_sum(y, 2, 0.8, 2.5, lambda c: dirichlet_kernel(alpha, c)))


def discrete_index():
    """A Categorical picks a prior from a table; an index out of range would raise."""
    y, weights = np.array([1.4, 0.6, 1.9]), np.array([0.4, 0.3, 0.2, 0.1])
    means, sds = np.array([0.0, 3.0, -2.0, 1.0]), np.array([0.5, 1.0, 2.0, 0.2])
    with pm.Model() as model:
        kind = pm.Categorical("kind", weights)
        mu = pm.Normal("mu", pt.as_tensor(means)[kind], pt.as_tensor(sds)[kind])
        pm.Normal("y", mu, 1.0, observed=y)
    terms = [normal_mean(y, 1.0, m, s) for m, s in zip(means, sds, strict=True)]
    return Case(model, logsumexp(terms, b=weights))


def binary_latents_15():
    """Each of 15 candidates either guessed or studied, in the style of a latent-group exam."""
    scores = np.array([21, 17, 21, 18, 22, 31, 31, 34, 34, 35, 35, 36, 26, 27, 25])
    with pm.Model() as model:
        studied = pm.Bernoulli("studied", 0.5, shape=15)
        skill = pm.Uniform("skill", 0.5, 1.0)
        pm.Binomial("y", 40, pt.where(studied, skill, 0.5), observed=scores)

    def log_f(skill):
        guess, know = (stats.binom.logpmf(scores[:, None], 40, p) for p in (0.5, skill))
        return (np.logaddexp(guess, know) - np.log(2)).sum(0) + np.log(2)

    return Case(model, log_gauss(log_f, 0.5, 1.0))


def binary_latents_coupled():
    """Ten switches on correlated predictors, with no continuous parameter."""
    rng = np.random.default_rng(10)
    x = 0.7 * rng.normal(size=(12, 1)) + 0.7 * rng.normal(size=(12, 10))
    y = x[:, :4].sum(axis=1) + 1.2 * rng.normal(size=12)
    with pm.Model() as model:
        pm.Normal("y", pt.dot(x, pm.Bernoulli("on", 0.35, shape=10)), 1.2, observed=y)
    on = np.array(list(itertools.product([0, 1], repeat=10)))
    terms = stats.bernoulli.logpmf(on, 0.35).sum(1) + stats.norm.logpdf(y, on @ x.T, 1.2).sum(1)
    return Case(model, logsumexp(terms))
