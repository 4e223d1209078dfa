"""Cognitive models as their users write them, each with its evidence by quadrature."""

from functools import cache, partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import wrap_py
from scipy import stats
from scipy.special import expit, log_expit, logsumexp

import occam_models as om
from tests.truth.case import Case
from tests.truth.cases.graphs import scan_q_learning
from tests.truth.integrals import gauss

PANELS = 5
NEGLIGIBLE = 25  # In logs, below the peak.


def log_integral(log_f, box):
    """Integrate exp(log_f), which broadcasts over its arguments, zooming in on where it lies."""
    for panels in (2, 2, PANELS):
        axes, log_weights = zip(*(gauss(*side, panels) for side in box), strict=True)
        values = log_f(*np.ix_(*axes))
        matters = np.nonzero(values > values.max() - NEGLIGIBLE)
        edges = [np.r_[side[0], axis, side[1]] for side, axis in zip(box, axes, strict=True)]
        box = [(e[i.min()], e[i.max() + 2]) for e, i in zip(edges, matters, strict=True)]
    return logsumexp(values + sum(np.ix_(*log_weights)))


def _categorisation_data(source):
    """Coordinates, whether each stimulus is a trained member of A or of B, choices of A, trials."""
    if source == "Nosofsky":
        rows = om.load_nosofsky_1989().query("condition == 'angle'")
        x, members = rows[["angle", "size"]], [rows["trained_category"] == k for k in (1, 0)]
    else:
        stimuli = om.load_kruschke_1993().groupby(["dim1", "dim2", "category"], as_index=False)
        rows = stimuli[["n_category1", "n_trials"]].sum()
        x, members = rows[["dim1", "dim2"]], [rows["category"] == k for k in (1, 2)]
    counts, trials = rows[["n_category1", "n_trials"]].to_numpy().T
    return x.to_numpy(), np.array(members), counts, trials


def _distances(x, members, prototypes):
    """For each category, the distances of (stimuli, stored items, dimensions)."""
    stored = [x[own].mean(axis=0, keepdims=True) if prototypes else x[own] for own in members]
    return [np.abs(x[:, None] - items) for items in stored]


def categorisation(source, prototypes):
    """The generalised context model (Nosofsky, 1986), or its rival that stores only means."""
    x, members, counts, trials = _categorisation_data(source)
    with pm.Model() as model:
        c, w, bias = pm.Uniform("c", 0, 10), pm.Beta("w", 1, 1), pm.Beta("bias", 2, 2)
        a, b = (
            pt.exp(-c * (w * d[..., 0] + (1 - w) * d[..., 1])).sum(axis=1)
            for d in _distances(x, members, prototypes)
        )
        p = pm.Deterministic("p", bias * a / (bias * a + (1 - bias) * b))
        pm.Binomial("y", n=trials, p=p, observed=counts)
    return Case(model, _categorisation_exact(source, prototypes))


@cache
def _categorisation_exact(source, prototypes):
    x, members, counts, trials = _categorisation_data(source)
    ways = np.sum(stats.binom.logpmf(counts, trials, 0.5) + trials * np.log(2))

    def log_f(c, w, bias):
        weights = c[..., None] * np.stack([w, 1 - w], axis=-1)
        a, b = (
            logsumexp(-np.tensordot(weights, d, (-1, -1)), axis=-1)
            for d in _distances(x, members, prototypes)
        )
        odds = a - b + np.log(bias / (1 - bias))[..., None]
        fit = log_expit(odds) @ trials - odds @ (trials - counts)
        return ways + fit + np.log(6 * bias * (1 - bias) / 10)

    return log_integral(log_f, [(0, 10), (0, 1), (0, 1)])


def _recall_categories(cluster, retrieve, single):
    """Both words adjacent, both apart, one word, neither."""
    return [
        cluster * retrieve,
        (1 - cluster) * single**2,
        2 * (1 - cluster) * single * (1 - single),
        cluster * (1 - retrieve) + (1 - cluster) * (1 - single) ** 2,
    ]


PAIRS = np.array([106, 41, 107, 166])


def processing_tree():
    """The pair-clustering tree (Batchelder & Riefer, 1980)."""
    with pm.Model() as model:
        p = _recall_categories(*(pm.Beta(name, 1, 1) for name in ("c", "r", "u")))
        pm.Multinomial("y", n=PAIRS.sum(), p=pt.stack(p), observed=PAIRS)
    return Case(model, _tree_exact())


@cache
def _tree_exact():
    ways = stats.multinomial.logpmf(PAIRS, PAIRS.sum(), [0.25] * 4) + PAIRS.sum() * np.log(4)

    def log_f(*rates):
        categories = _recall_categories(*rates)
        return ways + sum(n * np.log(p) for n, p in zip(PAIRS, categories, strict=True))

    return log_integral(log_f, [(0, 1)] * 3)


def _response_times():
    return 0.25 + np.random.default_rng(0).wald(1.0 / 3.0, 1.0, 200)


def shifted_wald():
    """A drift towards one threshold, after a non-decision time."""
    times = _response_times()
    with pm.Model() as model:
        drift, threshold = pm.Gamma("drift", 3, 1), pm.Gamma("threshold", 2, 2)
        shift = pm.Uniform("shift", 0, times.min())
        pm.Wald("y", mu=threshold / drift, lam=threshold**2, alpha=shift, observed=times)
    return Case(model, _wald_exact())


@cache
def _wald_exact():
    times = _response_times()

    def log_f(v, a, shift):
        t = times - shift[..., None]
        squares = a**2 * (1 / t).sum(-1) - 2 * len(times) * a * v + v**2 * t.sum(-1)
        fit = len(times) * np.log(a / np.sqrt(2 * np.pi)) - 1.5 * np.log(t).sum(-1) - squares / 2
        prior = stats.gamma.logpdf(v, 3) + stats.gamma.logpdf(a, 2, scale=0.5)
        return fit + prior - np.log(times.min())

    return log_integral(log_f, [(0, 10), (0, 5), (0, times.min())])


def _gambles():
    """Gains and losses of 100 even gambles, and whether a simulated person took each."""
    rng = np.random.default_rng(0)
    gains, losses = rng.uniform(1, 8, 100), rng.uniform(0.5, 4, 100)
    return gains, losses, rng.random(100) < expit(1.5 * (gains**0.8 - 1.8 * losses**0.8))


def black_box():
    """Prospect theory in plain NumPy, which PyTensor can neither read nor differentiate."""
    gains, losses, taken = _gambles()

    @wrap_py(itypes=[pt.dscalar, pt.dscalar], otypes=[pt.dvector])
    def worth(curvature, aversion):
        return gains**curvature - aversion * losses**curvature

    with pm.Model() as model:
        value = worth(pm.Uniform("curvature", 0.0, 1.5), pm.Uniform("aversion", 0.0, 5.0))
        pm.Bernoulli("y", logit_p=pm.Uniform("beta", 0.0, 5.0) * value, observed=taken)
    return Case(model, _gambles_exact())


@cache
def _gambles_exact():
    def log_f(curvature, aversion, beta):
        fit = sum(
            log_expit((1 if took else -1) * beta * (gain**curvature - aversion * loss**curvature))
            for gain, loss, took in zip(*_gambles(), strict=True)
        )
        return fit - np.log(1.5 * 5 * 5)

    return log_integral(log_f, [(0, 1.5), (0, 5), (0, 5)])


COGNITIVE = {
    **{
        f"{name} {source}": partial(categorisation, source, name == "prototype")
        for source in ("Nosofsky", "Kruschke")
        for name in ("GCM", "prototype")
    },
    "MPT": processing_tree,
    "Q-learning": scan_q_learning,
    "shifted Wald": shifted_wald,
    "black box": black_box,
}
