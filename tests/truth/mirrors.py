"""Posteriors with mirror modes, or with a second mode among many parameters."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import gammaln, logsumexp

from tests.truth.case import Case
from tests.truth.integrals import gauss, gaussian


def separate_components(k, prior_means=0.0, per_component=6):
    """The clusters lie 10 SDs apart, so only k! ways to allocate the data have any weight."""
    rng = np.random.default_rng(k)
    clusters = rng.normal(2.0 * (np.arange(k) - (k - 1) / 2)[:, None], 0.2, (k, per_component))
    means = np.broadcast_to(prior_means, k)
    with pm.Model() as model:
        weights, mu = pm.Dirichlet("w", np.ones(k)), pm.Normal("mu", prior_means, 3, shape=k)
        pm.NormalMixture("y", weights, mu, 0.2, observed=clusters.ravel())
    covariance = 0.04 * np.eye(per_component) + 9
    table = np.array([[gaussian(y - mean, covariance) for mean in means] for y in clusters])
    ways = [table[range(k), order].sum() for order in itertools.permutations(range(k))]
    allocation = gammaln(k) + k * gammaln(per_component + 1) - gammaln(k + clusters.size)
    return Case(model, logsumexp(ways) + allocation)


def one_factor(n, prior_mean=0.0):
    """Two loadings and known noise. The scores are integrated exactly, the loadings on a grid."""
    rng = np.random.default_rng(n)
    y = rng.normal(size=(n, 1)) * [1.0, 0.8] + 0.5 * rng.normal(size=(n, 2))
    with pm.Model() as model:
        loading = pm.Normal("loading", prior_mean, shape=2)
        pm.Normal("y", pm.Normal("score", shape=n)[:, None] * loading, 0.5, observed=y)
    nodes, weights = gauss(-4, 4, 24)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1)
    covariance = 0.25 * np.eye(2) + grid[..., None] * grid[..., None, :]
    squares = np.einsum("...ij,ij", np.linalg.inv(covariance), y.T @ y)
    log_likelihood = -(squares + n * np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    log_prior = stats.norm.logpdf(grid, prior_mean).sum(axis=-1)
    return Case(model, logsumexp(log_likelihood + log_prior + np.add.outer(weights, weights)))


def hierarchy_with_a_second_mode(n):
    y = np.random.default_rng(0).normal(0, 1.4, n)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", pm.Normal("mu"), 1, shape=n), 1, observed=y)
        a = pm.Normal("a", 0, 3)
        pm.NormalMixture("z", [0.1, 0.9], pt.stack([a, a - 5]), [0.2, 0.2], observed=0.0)
    modes = np.array([0.1, 0.9]) @ stats.norm.pdf([0, 5], 0, np.hypot(3, 0.2))
    return Case(model, gaussian(y, 2 * np.eye(n) + 1) + np.log(modes))


MIRRORS = {
    **{f"{k} components": lambda k=k: separate_components(k) for k in range(2, 5)},
    "3 components, unequal priors": lambda: separate_components(3, np.array([-1.0, 0, 2])),
    "one factor, 10 people": lambda: one_factor(10),
    "one factor, 80 people": lambda: one_factor(80),
    "one factor, 80 people, unequal priors": lambda: one_factor(80, 0.3),
    "a second mode among 72": lambda: hierarchy_with_a_second_mode(70),
    "a second mode among 302": lambda: hierarchy_with_a_second_mode(300),
}
