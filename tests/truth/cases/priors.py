"""Proper priors with an awkward support, scale or tail."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import gammaln, i0e, logsumexp, multigammaln

from tests.truth.case import Case
from tests.truth.integrals import (
    dirichlet_kernel,
    gamma_kernel,
    gauss,
    gaussian,
    log_gauss,
    log_quad,
    normal_mean,
)


def initval_beta():
    """A scalar initval near the best fit must not change the evidence."""
    with pm.Model() as model:
        p = pm.Beta("p", 2.0, 6.0, initval=0.7)
        pm.Binomial("y", n=37, p=p, observed=26)
    return Case(model, stats.betabinom.logpmf(26, 37, 2.0, 6.0))


def dirichlet_multinomial():
    """Simplex parameter with concentrations below one and an empty category."""
    alpha, counts = np.array([0.6, 1.5, 3.0, 0.8]), np.array([9, 2, 14, 0])
    with pm.Model() as model:
        p = pm.Dirichlet("p", alpha)
        pm.Multinomial("y", n=counts.sum(), p=p, observed=counts)
    ways = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    return Case(model, ways + dirichlet_kernel(alpha, counts))


def lkj_cholesky_cov():
    """2x2 LKJCholeskyCov with unknown correlation and standard deviations."""
    y = np.array([[0.8, 1.1], [-1.2, -1.9], [0.3, -0.4], [1.6, 2.3], [-0.5, 0.2], [-0.9, -1.4]])
    eta, n, s = 2.5, len(y), y.T @ y
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("cov", n=2, eta=eta, sd_dist=pm.LogNormal.dist(0.0, 0.5))
        pm.MvNormal("y", mu=np.zeros(2), chol=chol, observed=y)
    # Gauss-Legendre over both log sds, inside adaptive quadrature over the correlation.
    nodes, weights = np.polynomial.legendre.leggauss(160)
    log_sd = 4.0 * nodes
    log_w = np.log(4.0 * weights) + stats.norm.logpdf(log_sd, 0.0, 0.5) - n * log_sd
    a, b = np.exp(-log_sd)[:, None], np.exp(-log_sd)[None, :]

    def log_f(r):
        form = (s[0, 0] * a**2 - 2 * r * s[0, 1] * a * b + s[1, 1] * b**2) / (1 - r**2)
        fit = logsumexp(log_w[:, None] + log_w - form / 2)
        prior = stats.beta.logpdf(r, eta, eta, loc=-1, scale=2)
        return prior + fit - n * np.log(2 * np.pi) - n / 2 * np.log1p(-(r**2))

    return Case(model, log_quad(log_f, -1.0, 1.0))


def diffuse_prior():
    """Prior sd of 1e6 against a posterior sd of 0.2."""
    y = np.array([12.3, 11.6, 12.9, 12.1, 11.4, 12.6])
    with pm.Model() as model:
        mu = pm.Normal("mu", 0.0, 1e6)
        pm.Normal("y", mu, 0.5, observed=y)
    return Case(model, normal_mean(y, 0.5, 0.0, 1e6))


def cauchy_effect_size():
    """JZS-style t test: a Cauchy effect size, with a proper prior on the variance."""
    y = np.array([1.3, 0.2, 2.1, 0.9, -0.4, 1.7, 1.1, 0.6, 1.9, 0.8])
    width, shape, scale = 0.6, 2.0, 1.5
    with pm.Model() as model:
        delta = pm.Cauchy("delta", 0.0, width)
        sd = pt.sqrt(pm.InverseGamma("variance", shape, scale))
        pm.Normal("y", delta * sd, sd, observed=y)

    def log_f(log_g):  # a Cauchy is N(0, g) with g ~ InverseGamma(1/2, width**2 / 2)
        g = np.exp(log_g)
        spread = scale / shape * (np.eye(y.size) + g)
        fit = stats.multivariate_t(np.zeros(y.size), spread, df=2 * shape).logpdf(y)
        return fit + stats.invgamma.logpdf(g, 0.5, scale=width**2 / 2) + log_g

    return Case(model, log_quad(log_f, -10.0, 19.0))


def initval_strategies():
    """A vector initval far in the tail, and one given by name."""
    y = np.array([0.4, -1.1, 0.8])
    with pm.Model() as model:
        shift = pm.Normal("shift", 0.0, 0.5, initval="prior")
        mu = pm.Normal("mu", shift, 1.0, shape=3, initval=[30.0, -30.0, 30.0])
        pm.Normal("y", mu, 0.6, observed=y)
    return Case(model, gaussian(y, 0.25 + 1.36 * np.eye(3)))


def dirichlet_batched():
    """The rows of a transition matrix."""
    alpha, counts = np.full(3, 0.8), np.array([[11, 3, 1], [2, 9, 4], [0, 5, 10]])
    with pm.Model() as model:
        pm.Multinomial("y", 15, pm.Dirichlet("p", alpha, shape=(3, 3)), observed=counts)
    return Case(model, stats.dirichlet_multinomial.logpmf(counts, alpha, 15).sum())


def zero_sum_normal():
    """Sum-to-zero effects with an unknown scale."""
    y = np.array([1.9, 0.2, -0.8, 1.1, 2.7])
    with pm.Model() as model:
        effect = pm.ZeroSumNormal("effect", sigma=pm.HalfNormal("scale", 1.5), shape=5)
        pm.Normal("y", pm.Normal("mean", 0.0, 2.0) + effect, 0.5, observed=y)

    def log_f(scale):
        cov = 4.0 + scale**2 * (np.eye(5) - 1 / 5) + 0.25 * np.eye(5)
        return stats.halfnorm.logpdf(scale, scale=1.5) + gaussian(y, cov)

    return Case(model, log_quad(log_f, 0.0, 14.0))


def zero_sum_two_axes():
    """An interaction whose rows and columns all sum to zero."""
    y = np.random.default_rng(31).normal(size=(3, 4))
    with pm.Model() as model:
        effect = pm.ZeroSumNormal("effect", sigma=1.3, n_zerosum_axes=2, shape=(3, 4))
        pm.Normal("y", effect, 0.6, observed=y)
    cov = 1.3**2 * np.kron(np.eye(3) - 1 / 3, np.eye(4) - 1 / 4) + 0.6**2 * np.eye(12)
    return Case(model, gaussian(y.ravel(), cov))


def _trivariate(n):
    cov = [[1.0, 0.5, -0.3], [0.5, 1.0, 0.2], [-0.3, 0.2, 1.0]]
    return np.random.default_rng(33).normal(size=(n, 3)) @ np.linalg.cholesky(cov).T


def lkj_corr():
    """A 3 x 3 correlation matrix, which LKJCorr gives as its Cholesky factor."""
    y, eta = _trivariate(12), 2.0
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(3), chol=pm.LKJCorr("chol", n=3, eta=eta), observed=y)
    # Under LKJ, r12, r13 and the partial correlation r23.1 are independent scaled Betas.
    r, log_w = gauss(-1.0, 1.0, panels=4)
    direct, partial = (log_w + stats.beta.logpdf(r, a, a, -1, 2) for a in (eta + 0.5, eta))
    rest = 1 - r**2
    second, third = ((y[:, j] - np.outer(r, y[:, 0])) / np.sqrt(rest)[:, None] for j in (1, 2))
    squares = (second**2).sum(1)[:, None, None] + (third**2).sum(1)[:, None]
    form = (squares - 2 * (second @ third.T)[..., None] * r) / rest + y[:, 0] @ y[:, 0]
    direct, partial = (part - len(y) / 2 * np.log(rest) for part in (direct, partial))
    total = logsumexp(direct[:, None, None] + direct[:, None] + partial - form / 2)
    return Case(model, total - y.size / 2 * np.log(2 * np.pi))


def _wishart_precision(y, nu, scale):
    """Log evidence of rows y ~ N(0, precision), precision ~ Wishart(nu, scale)."""
    n, d = y.shape
    inverse = np.linalg.inv(scale)
    before, after = (np.linalg.slogdet(m)[1] for m in (inverse, inverse + y.T @ y))
    gammas = multigammaln((nu + n) / 2, d) - multigammaln(nu / 2, d)
    return gammas + (nu * before - (nu + n) * after - n * d * np.log(np.pi)) / 2


def lkj_cholesky_cov_3():
    """LKJ(eta) with chi(2 eta + 2) scales is Wishart(2 eta + 2, I): conjugate as a precision."""
    y = _trivariate(15)
    with pm.Model() as model:
        chi = pm.CustomDist.dist(
            6.0, dist=lambda nu, size: pt.sqrt(pm.ChiSquared.dist(nu, size=size))
        )
        chol, _, _ = pm.LKJCholeskyCov("packed", n=3, eta=2.0, sd_dist=chi)
        pm.MvNormal("y", np.zeros(3), tau=chol @ chol.T / 6, observed=y)
    return Case(model, _wishart_precision(y, 6, np.eye(3) / 6))


def wishart_precision():
    """A 3 x 3 Wishart precision matrix."""
    y, scale = _trivariate(10), 0.2 * np.eye(3) + 0.05
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(3), tau=pm.Wishart("precision", nu=5, V=scale), observed=y)
    return Case(model, _wishart_precision(y, 5, scale))


def _von_mises(y, kappa, prior_mean, prior_kappa):
    """Log evidence of y ~ VonMises(mu, kappa), mu ~ VonMises(prior_mean, prior_kappa)."""

    def log_i0(x):
        return np.log(i0e(x)) + x

    after = np.abs(prior_kappa * np.exp(1j * prior_mean) + kappa * np.exp(1j * y).sum())
    return log_i0(after) - log_i0(prior_kappa) - y.size * (np.log(2 * np.pi) + log_i0(kappa))


def von_mises_across_the_seam():
    """The posterior of a direction straddles ±π."""
    y = np.array([3.0, -2.9, 2.7, -3.1, -2.6, 2.9])
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("direction", 1.0, 0.5), 4.0, observed=y)
    return Case(model, _von_mises(y, 4.0, 1.0, 0.5))


def von_mises_weak_data():
    """Two directions with an unknown concentration; their posteriors go all round the circle."""
    y = np.array([[0.4, -2.8], [2.1, 2.5], [-1.2, -1.9]])
    with pm.Model() as model:
        direction = pm.VonMises("direction", 0.0, 0.3, shape=2)
        pm.VonMises("y", direction, pm.Gamma("kappa", 2.0, 1.0), observed=y)

    def log_f(kappa):
        return stats.gamma.logpdf(kappa, 2.0) + sum(_von_mises(c, kappa, 0.0, 0.3) for c in y.T)

    return Case(model, log_gauss(log_f, 0.0, 40.0))


def vague_gamma_precision():
    """The BUGS prior Gamma(0.001, 0.001): half of its draws underflow to zero."""
    y = np.array([0.8, -1.9, 0.3, 2.4, -0.6, 1.2, -1.1])
    with pm.Model() as model:
        pm.Normal("y", 0.0, tau=pm.Gamma("precision", 0.001, 0.001), observed=y)
    return Case(
        model, gamma_kernel(0.001, 0.001, y.size / 2, y @ y / 2) - y.size / 2 * np.log(2 * np.pi)
    )


def scales_far_apart():
    """Parameters of size 1e-6, 1 and 1e6 side by side."""
    scales = np.array([1e-6, 1.0, 1e6])
    y = scales * np.array([[1.3, -0.4, 2.2], [0.9, 0.1, 2.9], [1.6, -0.7, 2.4]])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", scales, 2 * scales), 0.4 * scales, observed=y)
    return Case(
        model, sum(normal_mean(c, 0.4 * s, s, 2 * s) for c, s in zip(y.T, scales, strict=True))
    )


def narrow_and_far_from_zero():
    """A spread of 0.001 around a million."""
    offsets = np.array([0.0011, -0.0004, 0.0019])
    y = 1e6 + offsets
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 1e6, 0.01), 0.001, observed=y)
    return Case(model, normal_mean(y - 1e6, 0.001, 0.0, 0.01))


def heavy_tailed_posterior():
    """A Cauchy prior in conflict with one Cauchy observation: two humps and power-law tails."""
    with pm.Model() as model:
        pm.Cauchy("y", pm.Cauchy("mu", 0.0, 1.0), 2.0, observed=15.0)
    return Case(model, stats.cauchy.logpdf(15.0, 0.0, 3.0))


def half_cauchy_scale():
    """A HalfCauchy scale, with data a thousand times wider than the prior's median."""
    y = np.array([1200.0, -450.0, 2300.0, -1700.0])
    with pm.Model() as model:
        pm.Normal("y", 0.0, pm.HalfCauchy("sigma", 1.0), observed=y)

    def log_f(log_sd):
        sd = np.exp(log_sd)
        return stats.halfcauchy.logpdf(sd) + log_sd + stats.norm.logpdf(y[:, None], 0, sd).sum(0)

    return Case(model, log_gauss(log_f, 3.0, 16.0))


def custom_prior_from_dist():
    """A shifted exponential as CustomDist(dist=...): it is bounded, but has no transform."""
    y = np.array([0.52, 0.31, 0.44])

    def shifted(shift, rate, size):
        return shift + pm.Exponential.dist(rate, size=size)

    with pm.Model() as model:
        pm.Normal("y", pm.CustomDist("delay", 0.3, 4.0, dist=shifted), 0.2, observed=y)

    def log_f(x):
        return stats.expon.logpdf(x, 0.3, 0.25) + stats.norm.logpdf(y[:, None], x, 0.2).sum(0)

    return Case(model, log_gauss(log_f, 0.3, 3.0))


def mixture_prior():
    """A continuous spike-and-slab prior, with the posterior on both parts."""
    y, weights, sds = np.array([0.9, 0.2, 1.1, 0.5]), [0.7, 0.3], [0.05, 2.0]
    with pm.Model() as model:
        pm.Normal("y", pm.NormalMixture("mu", w=weights, mu=[0, 0], sigma=sds), 0.8, observed=y)
    return Case(model, logsumexp([normal_mean(y, 0.8, 0.0, sd) for sd in sds], b=weights))


def _ring(n):
    return (np.roll(np.eye(n), 1, axis=0) + np.roll(np.eye(n), -1, axis=0)).astype(int)


def conditional_autoregression():
    """PyMC's CAR density drops its constants, here both in the prior and in the likelihood."""
    y, ring = np.array([0.4, -0.3, 1.1, 0.6]), _ring(4)
    with pm.Model() as model:
        field = pm.CAR("field", np.zeros(4), ring, alpha=0.7, tau=1.5)
        pm.CAR("y", field, ring, alpha=0.2, tau=0.8, observed=y)
    cov = sum(
        np.linalg.inv(tau * (2 * np.eye(4) - a * ring)) for a, tau in ((0.7, 1.5), (0.2, 0.8))
    )
    return Case(model, stats.multivariate_normal(np.zeros(4), cov).logpdf(y))


def lkj_with_scales_of_either_sign():
    """Only the positive half of a normal `sd_dist` counts, so the prior needs a factor 4."""
    with pm.Model() as model:
        _, _, sds = pm.LKJCholeskyCov("cov", n=2, eta=2.0, sd_dist=pm.Normal.dist(0, 1))
        pm.Normal("y", sds[0], 1.0, observed=0.5)
    kept = 2 * stats.norm.sf(0, 0.25, np.sqrt(0.5))
    return Case(model, stats.norm.logpdf(0.5, 0, np.sqrt(2)) + np.log(kept))


def parent_that_can_be_invalid():
    """A negative rate has no density, which cuts the prior of the rate at 0."""
    with pm.Model() as model:
        rate = pm.Normal("rate", 1, 1)
        pm.Poisson("latent", rate)
        pm.Normal("y", rate, 1.0, observed=0.5)
    kept = stats.norm.logsf(0, 0.75, np.sqrt(0.5)) - stats.norm.logsf(0, 1, 1)
    return Case(model, stats.norm.logpdf(0.5, 1, np.sqrt(2)) + kept)


def bounds_that_can_cross():
    """Half of all pairs of bounds leave no interval."""
    with pm.Model() as model:
        p = pm.Uniform("p", pm.Uniform("lower"), pm.Uniform("upper"))
        pm.Bernoulli("y", p, observed=[1, 1])
    # E[p²] = E[l² + lu + u²] / 3, for the smaller and the larger of two uniforms.
    return Case(model, np.log((1 / 6 + 1 / 4 + 1 / 2) / 3))
