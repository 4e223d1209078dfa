"""Models with tens to thousands of parameters and an exact evidence.

The data depend only on the size, so the centred and non-centred forms share their exact values.
The observed variable is "y", and its first dim is "participant".
"""

from functools import cache

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import expit, logsumexp

from tests.truth.case import Case
from tests.truth.integrals import gauss

TRIALS = 30
EFFECT_SDS = np.array([0.9, 0.7, 0.5])
NOISE_SD = 0.8
# An intercept, a slope and a curvature, left correlated so that a participant's effects are too.
DESIGN = np.vander(np.linspace(-1.5, 1.5, 10), 3, increasing=True)


def hierarchical_binomial(n_parameters, centred):
    """Logit-normal rates: a group mean, a group SD and `n_parameters - 2` participants."""
    hits = _binomial_data(n_parameters)
    with pm.Model(coords={"participant": range(len(hits))}) as model:
        mu, tau = pm.Normal("mu", 0.0, 1.5), pm.HalfNormal("tau", 1.0)
        logit = _effects(mu, tau, centred, "participant")
        pm.Binomial("y", TRIALS, logit_p=logit, observed=hits, dims="participant")
    return Case(model, _binomial_exact(n_parameters)[0])


def hierarchical_binomial_loo(n_parameters, centred=True):
    """Each participant's log predictive probability, given all other participants."""
    return _binomial_exact(n_parameters)[1].copy()


def hierarchical_normal(n_parameters, centred):
    """Three effects per participant, each with a group mean and SD; sizes round down to threes."""
    y = _normal_data(n_parameters)
    coords = {"participant": range(len(y)), "trial": range(len(DESIGN)), "term": range(3)}
    with pm.Model(coords=coords) as model:
        mu, tau = pm.Normal("mu", 0.0, 2.0, dims="term"), pm.HalfNormal("tau", 1.0, dims="term")
        effects = _effects(mu, tau, centred, ("participant", "term"))
        pm.Normal("y", effects @ DESIGN.T, NOISE_SD, observed=y, dims=("participant", "trial"))
    return Case(model, _normal_exact(n_parameters)[0])


def hierarchical_normal_loo(n_parameters, centred=True):
    """The joint log predictive density of each participant's trials, given all others."""
    return _normal_exact(n_parameters)[1].copy()


def correlated_effects(spread, noise, centred):
    """Two effects for each of 20 participants, with an LKJ prior on their correlation."""
    rng = np.random.default_rng(20)
    y = rng.multivariate_normal([0, 1], spread**2 * (1 + np.eye(2)) / 2 + noise**2 * np.eye(2), 20)
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("packed", n=2, eta=2.0, sd_dist=pm.HalfNormal.dist(1.0))
        mu = pm.Normal("mu", 0.0, 2.0, shape=2)
        if centred:
            effects = pm.MvNormal("effects", mu, chol=chol, shape=y.shape)
        else:
            effects = mu + pm.Normal("offsets", shape=y.shape) @ chol.T
        pm.Normal("y", effects, noise, observed=y)
    return Case(model, _correlated_exact(y, noise))


def _correlated_exact(y, noise):
    """The effects and their means integrate out, which leaves two scales and a correlation."""
    (sd, log_w), (rho, log_v) = gauss(0, 4, panels=5), gauss(-1, 1, panels=4)
    log_w, log_v = log_w + stats.halfnorm.logpdf(sd), log_v + stats.beta.logpdf(rho, 2, 2, -1, 2)
    a, b, rho = np.meshgrid(sd, sd, rho, indexing="ij")
    cov = np.stack([a * a, rho * a * b, rho * a * b, b * b], axis=-1).reshape(*a.shape, 2, 2)
    cov, n, mean = cov + noise**2 * np.eye(2), len(y), y.mean(axis=0)

    def log_normals(scatter, count, cov):
        distance = np.einsum("...ij,ij->...", np.linalg.inv(cov), scatter)
        return -(count * np.linalg.slogdet(2 * np.pi * cov)[1] + distance) / 2

    within = log_normals((y - mean).T @ (y - mean), n - 1, cov) - np.log(n)
    between = log_normals(np.outer(mean, mean), 1, cov / n + 4 * np.eye(2))
    return logsumexp(within + between + log_w[:, None, None] + log_w[:, None] + log_v)


def correlated_regression(n_parameters):
    """A normal-inverse-gamma regression, with neighbouring predictors correlated at 0.9."""
    rng = np.random.default_rng(n_parameters)
    n, k = 2 * n_parameters, n_parameters - 1
    correlation = 0.9 ** np.abs(np.subtract.outer(np.arange(k), np.arange(k)))
    x = rng.normal(size=(n, k)) @ np.linalg.cholesky(correlation).T
    y = x @ rng.normal(0.0, 0.5, k) + rng.normal(size=n)
    with pm.Model() as model:
        sd = pm.math.sqrt(pm.InverseGamma("variance", 3.0, 2.0))
        pm.Normal("y", x @ pm.Normal("slope", 0.0, 0.5 * sd, shape=k), sd, observed=y)
    spread = 2.0 / 3.0 * (np.eye(n) + 0.25 * x @ x.T)
    return Case(model, stats.multivariate_t(np.zeros(n), spread, df=6.0).logpdf(y))


def _effects(mu, tau, centred, dims):
    if centred:
        return pm.Normal("effect", mu, tau, dims=dims)
    return pm.Deterministic("effect", mu + tau * pm.Normal("z", dims=dims), dims=dims)


def _midpoints(bounds, nodes):
    """A grid over a box, and the log volume of a cell; exact enough where the edges vanish."""
    steps = [(upper - lower) / nodes for lower, upper in bounds]
    axes = [box[0] + h * (np.arange(nodes) + 0.5) for box, h in zip(bounds, steps, strict=True)]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(bounds)), np.log(steps).sum()


def _binomial_data(n_parameters):
    rng = np.random.default_rng(n_parameters)
    return rng.binomial(TRIALS, expit(rng.normal(0.5, 0.9, n_parameters - 2)))


@cache
def _binomial_exact(n_parameters, nodes=70, reach=1.0):
    hits = _binomial_data(n_parameters)
    width = reach * 12 / np.sqrt(len(hits))
    box = [(centre - width, centre + width) for centre in (0.5, np.log(0.9))]
    grid, log_cell = _midpoints(box, nodes)
    mu, tau = grid[:, 0], np.exp(grid[:, 1])
    logits, step = np.linspace(-16, 16, round(640 * reach**2) + 1, retstep=True)
    by_count = stats.binom.pmf(np.arange(TRIALS + 1), TRIALS, expit(logits)[:, None])
    kernel = np.exp(-0.5 * ((logits - mu[:, None]) / tau[:, None]) ** 2)
    log_fit = np.log(kernel @ by_count * step / (np.sqrt(2 * np.pi) * tau[:, None]))
    log_prior = stats.norm.logpdf(mu, 0.0, 1.5) + stats.halfnorm.logpdf(tau) + np.log(tau)
    joint = log_cell + log_prior + log_fit @ np.bincount(hits, minlength=TRIALS + 1)
    total = logsumexp(joint)
    return total, total - logsumexp(joint[:, None] - log_fit, axis=0)[hits]


def _normal_data(n_parameters):
    rng = np.random.default_rng(n_parameters)
    effects = rng.normal([1.0, 0.5, -0.3], EFFECT_SDS, size=(n_parameters // 3 - 2, 3))
    return rng.normal(effects @ DESIGN.T, NOISE_SD)


@cache
def _normal_exact(n_parameters, nodes=60, reach=1.0):
    """Integrate effects and group means in closed form, and the three group SDs on a grid."""
    y = _normal_data(n_parameters)
    # A participant's trials speak only through their least-squares effects.
    fitted = y @ np.linalg.pinv(DESIGN).T
    error = NOISE_SD**2 * np.linalg.inv(DESIGN.T @ DESIGN)
    within = stats.norm.logpdf(y, fitted @ DESIGN.T, NOISE_SD).sum(axis=1)
    within += np.linalg.slogdet(2 * np.pi * error)[1] / 2

    # The integrand is even in each SD, so an edge at zero costs the midpoint rule nothing.
    width = reach * (6 / np.sqrt(len(y)) + 14 / len(y))
    tau, log_cell = _midpoints([(max(sd - width, 0), sd + width) for sd in EFFECT_SDS], nodes)
    log_prior = log_cell + stats.halfnorm.logpdf(tau).sum(axis=1)
    cov = error + tau[:, None] ** 2 * np.eye(3)

    def log_joint(cov, groups):
        """The density of equally large sets of fitted effects, grid points by sets."""
        n, mean = groups.shape[1], groups.mean(axis=1, keepdims=True)
        spread = _log_gaussians(cov, (groups - mean).mT @ (groups - mean), n - 1)
        return (
            spread + _log_gaussians(cov / n + 4.0 * np.eye(3), mean.mT @ mean, 1) - 1.5 * np.log(n)
        )

    joint = log_prior + log_joint(cov, fitted[None])[:, 0]
    total = logsumexp(joint)
    # Without an outlying participant, SDs that all the data rule out can matter again.
    kept = joint > total - 70 * reach
    others = np.stack([np.delete(fitted, i, axis=0) for i in range(len(y))])
    rest = logsumexp(log_prior[kept, None] + log_joint(cov[kept], others), axis=0)
    return total + within.sum(), total - rest + within


def _log_gaussians(cov, scatter, n):
    """The log density of n centred normal vectors, for each covariance and each scatter matrix."""
    form = np.linalg.inv(cov).reshape(-1, 9) @ scatter.reshape(-1, 9).T
    return -(form + n * np.linalg.slogdet(2 * np.pi * cov)[1][:, None]) / 2
