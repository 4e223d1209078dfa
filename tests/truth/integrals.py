"""Closed forms and quadrature rules that the exact values are built from."""

import itertools

import numpy as np
from scipy import integrate, stats
from scipy.special import gammaln, logsumexp

GAUSS_NODES = 16


def gauss(lower, upper, panels=16):
    """Nodes and log weights of a composite Gauss-Legendre rule."""
    nodes, weights = np.polynomial.legendre.leggauss(GAUSS_NODES)
    half = (upper - lower) / panels / 2
    points = lower + half * (2 * np.arange(panels)[:, None] + 1 + nodes)
    return points.ravel(), np.tile(np.log(half * weights), panels)


def log_gauss(log_f, lower, upper):
    """Log of the integral of exp(log_f), for a smooth log_f that takes a vector."""
    x, log_w = gauss(lower, upper, panels=64)
    return logsumexp(log_w + log_f(x))


def log_gauss_2d(log_f, first, second):
    """Log of the integral of exp(log_f) over a box, for a smooth log_f that broadcasts."""
    (x, log_wx), (y, log_wy) = gauss(*first, panels=10), gauss(*second, panels=10)
    return logsumexp(log_wx[:, None] + log_wy + log_f(x[:, None], y))


def log_quad(log_f, lower, upper):
    """Log of the integral of exp(log_f) over a finite interval."""
    grid = np.linspace(lower, upper, 203)[1:-1]
    values = np.array([log_f(x) for x in grid])
    top = values.max()
    area, _ = integrate.quad(
        lambda x: np.exp(log_f(x) - top),
        lower,
        upper,
        points=[grid[values.argmax()]],
        epsabs=0,
        epsrel=1e-10,
        limit=300,
    )
    return top + np.log(area)


def normal_mean(y, sd, prior_mean, prior_sd):
    """Log evidence of y ~ N(mu, sd), mu ~ N(prior_mean, prior_sd); y may be empty."""
    n = len(y)
    if n == 0:
        return 0.0
    centre = np.mean(y)
    within = stats.norm.logpdf(y, centre, sd).sum() + 0.5 * np.log(2 * np.pi * sd**2 / n)
    return within + stats.norm.logpdf(centre, prior_mean, np.sqrt(prior_sd**2 + sd**2 / n))


def normal_posterior(y, sd, prior_mean, prior_sd):
    """Posterior of mu in the model of normal_mean."""
    precision = prior_sd**-2 + len(y) / sd**2
    mean = (prior_mean / prior_sd**2 + np.sum(y) / sd**2) / precision
    return stats.norm(mean, precision**-0.5)


def gamma_kernel(shape, rate, power, total):
    """Log of E[x**power * exp(-total * x)] for x ~ Gamma(shape, rate)."""
    return (
        shape * np.log(rate)
        - gammaln(shape)
        + gammaln(shape + power)
        - (shape + power) * np.log(rate + total)
    )


def gamma_poisson(y, shape, rate):
    """Log evidence of y ~ Poisson(lam), lam ~ Gamma(shape, rate)."""
    y = np.asarray(y)
    return gamma_kernel(shape, rate, y.sum(), y.size) - gammaln(y + 1).sum()


def dirichlet_kernel(alpha, counts):
    """Log of E[prod(p**counts)] for p ~ Dirichlet(alpha)."""
    after = alpha + counts
    return gammaln(alpha.sum()) - gammaln(after.sum()) + (gammaln(after) - gammaln(alpha)).sum()


def gaussian(y, cov):
    """Log density of y under N(0, cov)."""
    return stats.multivariate_normal(np.zeros(len(y)), cov).logpdf(y)


def log_p_ordered(first, second, third):
    """Log P(first < second < third) for three independent distributions."""
    return log_quad(
        lambda x: first.logcdf(x) + second.logpdf(x) + third.logsf(x),
        second.ppf(1e-14),
        second.isf(1e-14),
    )


def allocation_sum(y, k, sd, prior_sd, log_p_counts):
    """Log evidence of a normal mixture, summed over all k**n allocations."""
    masks = itertools.product([False, True], repeat=len(y))
    subset = {m: normal_mean(y[list(m)], sd, 0.0, prior_sd) for m in masks}
    terms = []
    for labels in itertools.product(range(k), repeat=len(y)):
        labels = np.array(labels)
        fit = sum(subset[tuple(labels == j)] for j in range(k))
        terms.append(fit + log_p_counts(np.bincount(labels, minlength=k)))
    return logsumexp(terms)
