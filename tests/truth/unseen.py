"""A blind test: everyday models that were written without running the estimator on them.

Effects are integrated on a grid or in closed form, and the remaining hubs by `over_hubs`.
"""

import itertools
from collections.abc import Callable
from functools import cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.special import expit, gammaln, i0e, log_expit, ndtr, softmax

from tests.truth.case import Case
from tests.truth.groups import HALF, NORMAL, over_hubs

REFINEMENT = 1.0  # Raise it to check convergence: every grid grows finer, and the effects' wider.


class Effect:
    """A value `link(x)` for each participant. `log_density` is that of x, up to a constant."""

    def __init__(self, build: Callable, log_density: Callable, priors, link, centre, width):
        self.build, self.log_density, self.priors = build, log_density, priors
        self.link, self.centre, self.width = link, centre, width

    def rule(self, reach, count):
        """Nodes, and their weights given the hubs. A spline serves groups narrower than a step."""
        coarse, fine = (np.linspace(-reach, reach, k) for k in (count, 7 * count))
        basis = CubicSpline(coarse, np.eye(count))(fine)
        nodes, x = (self.centre + self.width * np.sinh(u) for u in (coarse, fine))

        def weights(kind, axes):
            hubs = [axis.reshape(-1, 1) for axis in np.meshgrid(*axes, indexing="ij")]
            logs = np.atleast_2d(self.log_density(x, kind, *hubs) + np.log(np.cosh(fine)))
            return softmax((logs - logs.max(axis=1, keepdims=True)).clip(-100), axis=1) @ basis

        return self.link(nodes), weights


def _normal(name, mean, sd, log=False, centred=False):
    """`sd` scales the priors of both the group's mean and its SD."""

    def build(n):
        mu, tau = pm.Normal(f"{name}_mu", mean, sd), pm.HalfNormal(f"{name}_sd", sd)
        x = pm.Normal(name, mu, tau, shape=n) if centred else mu + tau * pm.Normal(name, shape=n)
        return pt.exp(x) if log else x

    def log_density(x, _, mu, tau):
        return -(((x - mu) / tau) ** 2) / 2

    priors = stats.norm(mean, sd), stats.halfnorm(0, sd)
    return Effect(build, log_density, priors, np.exp if log else np.asarray, mean, sd / 2)


def _beta(name):
    def build(n):
        mean, size = pm.Beta(f"{name}_mean", 2, 2), pm.Gamma(f"{name}_size", 4, 0.3)
        return pm.Beta(name, mean * size, (1 - mean) * size, shape=n)

    def log_density(x, _, mean, size):
        return size * (mean * log_expit(x) + (1 - mean) * log_expit(-x))

    return Effect(build, log_density, (stats.beta(2, 2), stats.gamma(4, 0, 1 / 0.3)), expit, 0, 1)


def _gamma(name, typical):
    def build(n):
        mean = pm.LogNormal(f"{name}_mean", np.log(typical), 0.7)
        shape = pm.Gamma(f"{name}_shape", 3, 0.3)
        return pm.Gamma(name, shape, shape / mean, shape=n)

    def log_density(x, _, mean, shape):
        return shape * (x - np.exp(x) / mean)

    priors = stats.lognorm(0.7, 0, typical), stats.gamma(3, 0, 1 / 0.3)
    return Effect(build, log_density, priors, np.exp, np.log(typical), 0.4)


def _participants(n, effects, observe, log_terms, shared=(), kinds=None, nodes=12):
    """`observe` takes the effects as columns. `log_terms` takes a participant's index, the effects
    and the shared hubs, and its last axis sums to the log likelihood."""
    with pm.Model() as model:
        observe(*(effect.build(n)[:, None] for effect in effects))
    kinds = np.zeros(n, dtype=int) if kinds is None else kinds
    reach, count = (7, 201) if len(effects) == 1 else (4, 91)
    rules = [e.rule(reach + np.log(REFINEMENT), round(count * REFINEMENT)) for e in effects]
    grids = [grid[..., None] for grid in np.ix_(*(grid for grid, _ in rules))]

    @cache
    def fits(*hubs):
        with np.errstate(divide="ignore", over="ignore"):
            logs = np.array([log_terms(i, *grids, *hubs).sum(axis=-1) for i in range(n)])
        tops = logs.max(axis=tuple(range(1, logs.ndim)), keepdims=True)
        return np.exp((logs - tops).clip(-100)), tops.sum()

    def log_likelihood(values):
        axes, totals = iter(values), []
        own = [[next(axes) for _ in effect.priors] for effect in effects]
        rows = {k: [w(k, a) for (_, w), a in zip(rules, own, strict=True)] for k in set(kinds)}
        for hubs in itertools.product(*axes):
            tables, total = fits(*hubs)
            for kind, (first, *second) in rows.items():
                for x in np.tensordot(tables[kinds == kind], first, (1, 1)):
                    total += np.log((x.T @ second[0].T if second else x).clip(1e-300))
            totals.append(total)
        return np.stack(totals, axis=-1).reshape([len(axis) for axis in values])

    priors = [prior for effect in effects for prior in effect.priors] + list(shared)
    return Case(model, over_hubs(log_likelihood, priors, round(nodes * REFINEMENT)))


def _integrate(model, log_likelihood, priors, nodes=12):
    """For a likelihood of the hubs alone, which broadcasts."""
    nodes = round(nodes * REFINEMENT)
    return Case(model, over_hubs(lambda axes: log_likelihood(*np.ix_(*axes)), priors, nodes))


def _log_binomial(k, n, p):
    p = np.clip(p, 1e-300, 1 - 1e-16)
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    return ways + k * np.log(p) + (n - k) * np.log1p(-p)


def _log_normals(squares, count, variance):
    return -(squares / variance + count * np.log(2 * np.pi * variance)) / 2


def _binomial_task(rng, truth, trials, chance, effects, **options):
    """`chance` serves both NumPy and PyTensor; the package to use is its first argument."""
    n, p = len(truth[0]), chance(np, *(x[:, None] for x in truth))
    y, trials = rng.binomial(trials, p), np.broadcast_to(trials, p.shape)

    def observe(*x):
        pm.Binomial("y", trials, chance(pt, *x), observed=y)

    def log_terms(i, *x):
        return _log_binomial(y[i], trials[i], chance(np, *x))

    return _participants(n, effects, observe, log_terms, **options)


def signal_detection(n=28):
    rng = np.random.default_rng(101)
    truth, trials = rng.normal([1.4, 0.2], [0.5, 0.3], (n, 2)).T, rng.integers(6, 90, (n, 1))

    def chance(xp, d, c):
        return (ndtr if xp is np else pm.math.invprobit)(d * np.array([0.5, -0.5]) - c)

    return _binomial_task(rng, truth, trials, chance, [_normal("d", 1, 1), _normal("c", 0, 0.7)])


def forgetting(n=4):
    rng, lags = np.random.default_rng(102), np.array([0, 1, 3, 7, 14, 30, 60])

    def chance(_, start, decay):
        return start * (1.0 + lags) ** -decay

    truth, effects = (rng.beta(12, 3, n), rng.gamma(8, 0.05, n)), [_beta("a"), _gamma("b", 0.4)]
    return _binomial_task(rng, truth, 18, chance, effects, nodes=16)


def process_dissociation(n=70):
    """A processing tree: recollection, or else familiarity, under inclusion and exclusion."""
    rng = np.random.default_rng(103)

    def chance(_, recollect, familiar):
        return recollect * np.array([1, 0]) + (1 - recollect) * familiar

    truth = rng.beta(4, 6, n), rng.beta(7, 7, n)
    return _binomial_task(rng, truth, 32, chance, [_beta("recollect"), _beta("familiar")])


def _choice_task(rng, truth, logits, effects):
    n, y = len(truth[0]), rng.binomial(1, expit(logits(*(x[:, None] for x in truth))))

    def observe(*x):
        pm.Bernoulli("y", logit_p=logits(*x), observed=y)

    return _participants(n, effects, observe, lambda i, *x: log_expit((2 * y[i] - 1) * logits(*x)))


def discounting(n=40):
    """Hyperbolic: 10 after a delay in weeks, or a smaller amount now."""
    rng = np.random.default_rng(104)
    delay, now = np.repeat([1, 3, 8, 20, 52], 7), np.tile(np.linspace(1, 9, 7), 5)
    truth = rng.lognormal([-2.3, 0], [1.0, 0.4], (n, 2)).T
    effects = [_normal("k", -2, 1.5, log=True, centred=True), _normal("beta", 0, 1, log=True)]
    return _choice_task(rng, truth, lambda k, beta: beta * (10 / (1 + k * delay) - now), effects)


def loss_aversion(n=110):
    """Everyone is about equally consistent, so one group SD is near 0."""
    rng = np.random.default_rng(105)
    gain, loss = np.repeat([1, 2, 3, 4, 6], 5), np.tile([0.5, 1, 1.5, 2, 3], 5)
    truth = rng.lognormal([0.6, 0.1], [0.35, 0.02], (n, 2)).T
    effects = [_normal("aversion", 0.5, 0.7, log=True), _normal("beta", 0, 0.7, log=True)]
    return _choice_task(rng, truth, lambda aversion, beta: beta * (gain - aversion * loss), effects)


def psychometric(n=9):
    rng, level = np.random.default_rng(106), np.linspace(-2.5, 2.5, 6)
    threshold, slope = rng.normal(0.2, 0.5, (n, 1)), rng.lognormal(0.7, 0.3, (n, 1))
    y = rng.binomial(30, 0.03 + 0.94 * expit(slope * (level - threshold)))

    def observe(threshold, slope):
        lapse, seen = pm.Beta("lapse", 1.5, 20), pm.math.sigmoid(slope * (level - threshold))
        pm.Binomial("y", 30, lapse / 2 + (1 - lapse) * seen, observed=y)

    def log_terms(i, threshold, slope, lapse):
        return _log_binomial(y[i], 30, lapse / 2 + (1 - lapse) * expit(slope * (level - threshold)))

    effects = [_normal("threshold", 0, 1, centred=True), _normal("slope", 0.5, 0.7, log=True)]
    return _participants(n, effects, observe, log_terms, [stats.beta(1.5, 20)])


def shifted_wald(n=18, trials=40):
    """One boundary for all. A participant's shift is a uniform share of their fastest time."""
    rng = np.random.default_rng(107)
    y = rng.uniform(0.15, 0.3, (n, 1)) + rng.wald(1 / rng.gamma(14, 0.2, (n, 1)), 1, (n, trials))
    fastest = y.min(axis=1, keepdims=True)

    def observe(drift, share):
        bound = pm.LogNormal("bound", 0, 0.5)
        pm.Wald("y", mu=bound / drift, lam=bound**2, alpha=share * fastest, observed=y)

    def log_terms(i, drift, share, bound):
        t = y[i] - share * fastest[i]
        rest = np.log(bound) - np.log(2 * np.pi * t**3) / 2 - bound**2 / (2 * t)
        rest, mean = rest.sum(axis=-1, keepdims=True), t.mean(axis=-1, keepdims=True)
        return rest + trials * drift * (bound - drift * mean / 2)

    def uniform(x, _):
        return log_expit(x) + log_expit(-x)

    share = Effect(lambda n: pm.Uniform("share", shape=n), uniform, (), expit, 1, 0.7)
    return _participants(n, [_gamma("drift", 3), share], observe, log_terms, [stats.lognorm(0.5)])


def three_observers(n=3, trials=25):
    """Lognormal response times, with a location and a spread for each observer."""
    rng = np.random.default_rng(108)
    y = rng.lognormal(rng.normal(-0.6, 0.25, (n, 1)), rng.lognormal(-1, 0.2, (n, 1)), (n, trials))

    def observe(mu, sd):
        pm.LogNormal("y", mu, sd, observed=y)

    def log_terms(i, mu, sd):
        return _log_normals((np.log(y[i]) - mu) ** 2, 1, sd**2) - np.log(y[i])

    effects = [_normal("mu", -0.5, 0.5, centred=True), _normal("sd", -1, 0.5, True, centred=True)]
    return _participants(n, effects, observe, log_terms, nodes=20)


def colour_wheel(n=16, trials=60):
    """Working memory: an error is von Mises if the item was stored, and uniform otherwise."""
    rng = np.random.default_rng(109)
    errors = rng.vonmises(0, rng.gamma(9, 1, (n, 1)), (n, trials))
    y = np.where(rng.random((n, trials)) < rng.beta(9, 3, (n, 1)), errors, 0)
    y = np.where(y == 0, rng.uniform(-np.pi, np.pi, y.shape), y)

    def observe(stored, kappa):
        recall = pt.log(stored) + pm.logp(pm.VonMises.dist(0, kappa), y)
        pm.Potential("y", pt.logaddexp(recall, pt.log1p(-stored) - np.log(2 * np.pi)))

    def log_terms(i, stored, kappa):
        recall = np.exp(kappa * (np.cos(y[i]) - 1)) / i0e(kappa)
        return np.log((stored * recall + 1 - stored).clip(1e-300) / (2 * np.pi))

    return _participants(n, [_beta("stored"), _normal("kappa", 2, 0.7, True)], observe, log_terms)


def bandit(n=22, trials=80):
    """Q-learning with feedback on both arms, so that one difference of values is the state."""
    rng = np.random.default_rng(110)
    good = 0.5 + 0.25 * (-1) ** (np.arange(trials) // 20)
    gaps = (rng.binomial(1, good, (n, trials)) - rng.binomial(1, 1 - good, (n, trials))) * 1.0

    def learn(gap, q, rate):
        return q + rate * (gap - q)

    def values(gaps, rate):
        steps = itertools.accumulate(gaps[:-1], lambda q, g: learn(g, q, rate), initial=0 * rate)
        return np.concatenate(list(steps), axis=-1)

    rate, beta = rng.beta(3, 7, (n, 1)), rng.gamma(6, 0.6, (n, 1))
    y = rng.binomial(1, expit(beta * values(gaps.T[..., None], rate)))

    def observe(rate, beta):
        start, seen = pt.zeros(n), pt.as_tensor(gaps.T[:-1])
        q = pytensor.scan(learn, [seen], [start], [rate[:, 0]], return_updates=False)
        pm.Bernoulli("y", logit_p=beta * pt.concatenate([start[None], q]).T, observed=y)

    def log_terms(i, rate, beta):
        return log_expit((2 * y[i] - 1) * values(gaps[i], rate) * beta)

    return _participants(n, [_beta("rate"), _gamma("beta", 3)], observe, log_terms)


def patients_and_controls(patients=17, controls=35):
    """Overdispersed counts of errors in four blocks."""
    rng, kinds = np.random.default_rng(111), np.repeat([1, 0], [patients, controls])
    mean = rng.lognormal(1.2 + 0.6 * kinds, 0.4)[:, None]
    y = rng.negative_binomial(6, 6 / (6 + mean), (len(kinds), 4))

    def build(_):
        mu, gap, sd = pm.Normal("mu", 1, 1), pm.Normal("gap"), pm.HalfNormal("sd")
        return pm.LogNormal("rate", mu + gap * kinds, sd)

    def observe(rate):
        pm.NegativeBinomial("y", mu=rate, alpha=pm.Gamma("alpha", 2, 0.2), observed=y)

    def log_density(x, kind, mu, gap, sd):
        return -(((x - mu - gap * kind) / sd) ** 2) / 2

    def log_terms(i, rate, alpha):
        ways = gammaln(y[i] + alpha) - gammaln(alpha) - gammaln(y[i] + 1)
        return ways - alpha * np.log1p(rate / alpha) - y[i] * np.log1p(alpha / rate)

    effect = Effect(build, log_density, (stats.norm(1), NORMAL, HALF), np.exp, 1.4, 0.2)
    return _participants(len(y), [effect], observe, log_terms, [stats.gamma(2, 0, 5)], kinds, 11)


def outlier(n=21):
    """One participant swapped the keys, and the group's degrees of freedom are unknown."""
    rng = np.random.default_rng(112)
    truth = np.append(rng.normal(1.3, 0.35, n - 1), -1.8)

    def build(n):
        nu, mu, sd = 1 + pm.Gamma("nu", 2, 0.2), pm.Normal("mu", 0, 2), pm.HalfNormal("sd")
        return pm.StudentT("skill", nu=nu, mu=mu, sigma=sd, shape=n)

    def log_density(x, _, excess, mu, sd):
        return -(excess + 2) / 2 * np.log1p(((x - mu) / sd) ** 2 / (1 + excess))

    def chance(xp, skill):
        return (expit if xp is np else pm.math.sigmoid)(skill)

    priors = stats.gamma(2, 0, 5), stats.norm(0, 2), HALF
    effect = Effect(build, log_density, priors, np.asarray, 1, 1)
    return _binomial_task(rng, [truth], 80, chance, [effect])


def waiting(n=900, trials=5):
    """Persistence: Weibull times to give up, censored when the reward arrives."""
    rng = np.random.default_rng(113)
    y = (rng.lognormal(0.3, 0.5, (n, 1)) * rng.weibull(2, (n, trials))).clip(max=2.5)

    def observe(scale):
        pm.Censored("y", pm.Weibull.dist(2, scale), upper=2.5, observed=y)

    def log_terms(i, scale):
        return (y[i] < 2.5) * (np.log(2 * y[i]) - 2 * np.log(scale)) - (y[i] / scale) ** 2

    return _participants(n, [_normal("scale", 0, 0.7, log=True)], observe, log_terms)


def random_slopes(n=45):
    """Reaction times over eight days, with correlated intercepts and slopes."""
    rng, x = np.random.default_rng(114), np.column_stack([np.ones(8), np.linspace(-1, 1, 8)])
    y = rng.normal(rng.multivariate_normal([1, 0.5], [[0.5, 0.15], [0.15, 0.12]], n) @ x.T, 0.5)
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("packed", n=2, eta=2.0, sd_dist=pm.Exponential.dist(1.0))
        effects = pm.Normal("mu", 0, 2, shape=2) + pm.Normal("z", shape=(n, 2)) @ chol.T
        pm.Normal("y", effects @ x.T, pm.HalfNormal("noise"), observed=y)
    # The columns are orthogonal, so each participant's trials rotate into two scores and noise.
    norms = np.linalg.norm(x, axis=0)
    scores = y @ x / norms
    mean, scatter = scores.mean(axis=0), n * np.cov(scores.T, bias=True)

    def log_pairs(s, count, u, v, c):
        det = u * v - c * c
        squares = (v * s[0, 0] - 2 * c * s[0, 1] + u * s[1, 1]) / det
        return -(squares + count * np.log(4 * np.pi**2 * det)) / 2

    def log_likelihood(a, b, rho, noise):
        u, v = (a * norms[0]) ** 2 + noise**2, (b * norms[1]) ** 2 + noise**2
        c, wide = rho * a * b * norms.prod(), 4 * n * norms**2
        rest = _log_normals(np.sum(y**2) - np.sum(scores**2), 6 * n, noise**2)
        between = log_pairs(n * np.outer(mean, mean), 1, u + wide[0], v + wide[1], c)
        return rest + log_pairs(scatter, n - 1, u, v, c) + between

    priors = [stats.expon(), stats.expon(), stats.beta(2, 2, -1, 2), HALF]
    return _integrate(model, log_likelihood, priors, 16)


def crossed(n=120, m=200):
    """Subjects by items. The design is complete, so the strata of its ANOVA are independent."""
    rng = np.random.default_rng(115)
    y = rng.normal(0.4 + rng.normal(0, 0.5, (n, 1)) + rng.normal(0, 0.15, m), 1.0)
    with pm.Model() as model:
        subject = pm.Normal("subject", 0, pm.HalfNormal("subject_sd"), shape=(n, 1))
        item = pm.HalfNormal("item_sd") * pm.Normal("item", shape=m)
        pm.Normal("y", pm.Normal("mu") + subject + item, pm.HalfNormal("noise"), observed=y)
    rows, columns = y.size * y.mean(axis=1).var(), y.size * y.mean(axis=0).var()

    def log_likelihood(a, b, noise):
        return (
            _log_normals(y.size * y.var() - rows - columns, (n - 1) * (m - 1), noise**2)
            + _log_normals(rows, n - 1, noise**2 + m * a**2)
            + _log_normals(columns, m - 1, noise**2 + n * b**2)
            + _log_normals(y.size * y.mean() ** 2, 1, noise**2 + m * a**2 + n * b**2 + y.size)
        )

    return _integrate(model, log_likelihood, [HALF] * 3)


def nested(schools=30):
    """Pupils in classes in schools, with unequal numbers at both levels."""
    rng = np.random.default_rng(116)
    school = np.repeat(np.arange(schools), rng.integers(1, 8, schools))
    sizes = rng.integers(2, 16, len(school))
    room = np.repeat(np.arange(len(school)), sizes)
    y = rng.normal(rng.normal(rng.normal(0.3, 0.5, schools)[school], 0.35)[room], 0.9)
    with pm.Model() as model:
        top = pm.Normal("school", pm.Normal("mu"), pm.HalfNormal("school_sd"), shape=schools)
        middle = pm.Normal("class", top[school], pm.HalfNormal("class_sd"))
        pm.Normal("y", middle[room], pm.HalfNormal("noise"), observed=y)
    means = np.bincount(room, y) / sizes

    def pool(x, variance, members):
        """Replace each set of normal measurements by one, and return the factor left over."""
        pooled = 1 / ((1 / variance) @ members)
        mean = (x / variance) @ members * pooled
        spread = _log_normals((x - mean @ members.T) ** 2, 1, variance).sum(axis=-1)
        return mean, pooled, spread - _log_normals(0, 1, pooled).sum(axis=-1)

    def log_likelihood(a, b, noise):
        pupils = _log_normals(np.sum((y - means[room]) ** 2), len(y) - len(sizes), noise**2)
        variance = b[..., None] ** 2 + noise[..., None] ** 2 / sizes
        x, variance, classes = pool(means, variance, np.eye(schools)[school])
        x, variance, rest = pool(x, variance + a[..., None] ** 2, np.ones((schools, 1)))
        grand = _log_normals(x**2, 1, variance + 1)[..., 0]
        return pupils - np.log(sizes).sum() / 2 + classes + rest + grand

    return _integrate(model, log_likelihood, [HALF] * 3)


def mood(days=250):
    """A latent AR(1) state under noise, which the Kalman filter integrates out."""
    rng = np.random.default_rng(117)
    y = rng.normal([*itertools.accumulate(rng.normal(0, 0.5, days), lambda x, e: 0.8 * x + e)], 0.6)
    with pm.Model() as model:
        rho, step = pm.Uniform("rho", -1, 1, shape=1), pm.HalfNormal("step")
        state = pm.AR("state", rho, step, init_dist=pm.Normal.dist(shape=1), shape=days)
        pm.Normal("y", state, pm.HalfNormal("noise"), observed=y)

    def log_likelihood(rho, step, noise):
        mean, variance, total = 0.0, 1.0, 0.0
        for value in y:
            total = total + _log_normals((value - mean) ** 2, 1, variance + noise**2)
            gain = variance / (variance + noise**2)
            mean, variance = rho * (mean + gain * (value - mean)), gain * (rho * noise) ** 2
            variance = variance + step**2
        return total

    return _integrate(model, log_likelihood, [stats.uniform(-1, 2), HALF, HALF], 24)


def ridge(n=600, k=450):
    """The predictors share five factors, and the coefficients' scale is unknown."""
    rng = np.random.default_rng(118)
    x = rng.normal(size=(n, k)) + rng.normal(size=(n, 5)) @ rng.normal(0, 0.3, (5, k))
    y = rng.normal(x @ rng.normal(0, 0.08, k), 1.0)
    with pm.Model() as model:
        slopes = pm.Normal("slope", 0, pm.HalfNormal("scale", 0.3), shape=k)
        pm.Normal("y", x @ slopes, pm.HalfNormal("noise", 2), observed=y)
    values, vectors = np.linalg.eigh(x @ x.T)

    def log_likelihood(scale, noise):
        variances = scale[..., None] ** 2 * values.clip(0) + noise[..., None] ** 2
        return _log_normals((y @ vectors) ** 2, 1, variances).sum(axis=-1)

    return _integrate(model, log_likelihood, [stats.halfnorm(0, 0.3), stats.halfnorm(0, 2)])


def diets(n=20):
    """Dirichlet-multinomial counts of four kinds of prey, one of them rare."""
    rng = np.random.default_rng(119)
    totals = rng.integers(10, 60, n)
    y = rng.multinomial(totals, rng.dirichlet([6, 3.5, 2, 0.6], n))
    with pm.Model() as model:
        alpha = pm.Dirichlet("mean", np.ones(4)) * pm.LogNormal("size", 2, 1)
        pm.Multinomial("y", totals, pm.Dirichlet("p", alpha, shape=(n, 4)), observed=y)

    def log_likelihood(a, b, c, size):
        """The mean is a stick broken at three independent Beta shares."""
        mean = a, (1 - a) * b, (1 - a) * (1 - b) * c, (1 - a) * (1 - b) * (1 - c)

        def log_ways(alpha, counts):
            return sum(gammaln(alpha + k) - gammaln(k + 1) for k in counts) - n * gammaln(alpha)

        ways = sum(log_ways(size * share, k) for share, k in zip(mean, y.T, strict=True))
        return ways - log_ways(size, totals)

    priors = [*(stats.beta(1, k) for k in (3, 2, 1)), stats.lognorm(1, 0, np.exp(2))]
    return _integrate(model, log_likelihood, priors)


def signed_trait(n=35):
    """Two tests load on one trait. Flipping all traits and loadings leaves the density alone."""
    rng = np.random.default_rng(120)
    y = rng.binomial(12, expit(0.4 + rng.normal(size=(n, 1)) * [1.1, -0.7]))
    with pm.Model() as model:
        logits = pm.Normal("trait", shape=(n, 1)) * pm.Normal("loading", shape=2)
        pm.Binomial("y", 12, logit_p=pm.Normal("ease") + logits, observed=y)
    z, step = np.linspace(-7, 7, round(141 * REFINEMENT), retstep=True)

    def log_likelihood(*hubs):
        first, second, ease = (hub[..., None, None] for hub in hubs)
        a = np.exp(_log_binomial(y[:, :1], 12, expit(ease + first * z)))
        b = np.exp(_log_binomial(y[:, 1:], 12, expit(ease + second * z)))
        return np.log(np.einsum("...z,...z", a, b * NORMAL.pdf(z) * step)).sum(axis=-1)

    # By symmetry, a half-normal first loading gives the same evidence with only one mode.
    return _integrate(model, log_likelihood, [HALF, NORMAL, NORMAL])


UNSEEN = {
    "lognormal times, 3 observers": three_observers,
    "forgetting curves, 4 participants": forgetting,
    "psychometric functions, shared lapse": psychometric,
    "t group with an outlier": outlier,
    "colour wheel": colour_wheel,
    "shifted Wald": shifted_wald,
    "Q-learning, Beta and Gamma groups": bandit,
    "patients and controls": patients_and_controls,
    "signal detection, unequal trials": signal_detection,
    "delay discounting": discounting,
    "correlated random slopes": random_slopes,
    "process dissociation": process_dissociation,
    "loss aversion, one SD near 0": loss_aversion,
    "censored waiting times": waiting,
    "trait of either sign": signed_trait,
    "Dirichlet-multinomial": diets,
    "classes in schools": nested,
    "latent AR(1)": mood,
    "subjects by items": crossed,
    "ridge regression": ridge,
}
