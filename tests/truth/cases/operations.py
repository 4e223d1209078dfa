"""Models whose operations are easy to get wrong on a batch of points."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.ops import wrap_py
from pytensor.conditional.op import ifelse
from scipy import stats
from scipy.special import logsumexp

from tests.truth.case import Case
from tests.truth.integrals import gaussian, log_gauss

TABLE = np.array([0.5, 1.5, 2.0])


def _over_a_normal(log_likelihood, breaks=()):
    edges = [-9, *breaks, 9]
    return logsumexp(
        [
            log_gauss(lambda a: log_likelihood(a) + stats.norm.logpdf(a), *ends)
            for ends in pairwise(edges)
        ]
    )


def cumsum_of_booleans():
    steps = np.array([-1.0, 0, 1])
    with pm.Model() as model:
        pm.Normal("y", pt.cumsum(pm.Normal("a") > steps)[-1], 0.3, observed=3.0)
    chances = np.diff(stats.norm.cdf([-np.inf, *steps, np.inf]))
    return Case(model, np.log(chances @ stats.norm.pdf(3, np.arange(4), 0.3)))


def cumsum_of_small_integers():
    with pm.Model() as model:
        steps = (pm.Normal("a") > np.array([-1.0, 0, 1])).astype("int8") * np.int8(100)
        pm.Normal("y", pt.cumsum(steps)[-1] / 100.0, 0.3, observed=3.0)
    return Case(model, cumsum_of_booleans().exact)


def complex_amplitude():
    with pm.Model() as model:
        pm.Normal("y", pt.imag(pt.exp(1j * pm.Normal("a"))), 0.2, observed=0.8)
    return Case(model, _over_a_normal(lambda a: stats.norm.logpdf(0.8, np.sin(a), 0.2)))


def interfering_paths():
    """The Born rule, as in quantum models of cognition."""
    with pm.Model() as model:
        state = pt.stack([1.0, pt.exp(1j * pm.Uniform("phase", 0, np.pi))])
        amplitude = (np.array([[1, 1], [1, -1]]) / 2 @ state)[0]
        pm.Binomial("y", 20, abs(amplitude) ** 2, observed=14)
    exact = log_gauss(lambda x: stats.binom.logpmf(14, 20, np.cos(x / 2) ** 2), 0, np.pi)
    return Case(model, exact - np.log(np.pi))


def ifelse_with_unequal_branches():
    with pm.Model() as model:
        a, one, three = pm.Normal("a"), pm.Data("one", [2.0]), pm.Data("three", [1.0, 2, 3])
        pm.Normal("y", ifelse(a > 0, a * one, a * three).sum(), 1, observed=3.0)
    exact = _over_a_normal(lambda a: stats.norm.logpdf(3, np.where(a > 0, 2, 6) * a), [0])
    return Case(model, exact)


def ifelse_that_guards_an_index():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 5)
        pm.Normal("y", ifelse(k < 3, pt.constant(TABLE)[k], np.float64(1)), observed=1.2)
    return Case(model, np.log(stats.norm.pdf(1.2, [*TABLE, 1, 1, 1]).mean()))


def ifelse_that_guards_an_index_in_scan():
    def step(t, total, shift):
        return total + ifelse(t + shift < 3, pt.constant(TABLE)[t + shift], np.float64(0))

    with pm.Model() as model:
        shift = pm.DiscreteUniform("shift", 0, 3)
        totals = pytensor.scan(step, np.arange(5), np.float64(0), shift, return_updates=False)
        pm.Normal("y", totals[-1], observed=3.0)
    return Case(model, np.log(stats.norm.pdf(3, [4, 3.5, 2, 0]).mean()))


def ifelse_that_guards_the_data_in_scan():
    def step(t, total, a):
        return total + ifelse(t < 3, a * pt.constant(TABLE)[t], a)

    with pm.Model() as model:
        totals = pytensor.scan(
            step, np.arange(5), np.float64(0), pm.Normal("a"), return_updates=False
        )
        pm.Normal("y", totals[-1], observed=3.0)
    return Case(model, stats.norm.logpdf(3, 0, np.hypot(6, 1)))


def black_box_in_scan_undefined_outside_the_prior():
    @wrap_py([pt.dscalar, pt.dscalar], [pt.dscalar])
    def decayed(value, rate):
        if not 0 <= rate <= 1:
            raise RuntimeError("The rate is not a share.")
        return np.asarray(value * rate)

    with pm.Model() as model:
        rate = pm.Uniform("rate", default_transform=None)
        trace = pytensor.scan(decayed, None, np.float64(1), rate, n_steps=2, return_updates=False)
        pm.Normal("y", trace[-1], 0.2, observed=0.8)
    return Case(model, log_gauss(lambda rate: stats.norm.logpdf(0.8, rate**2, 0.2), 0, 1))


def scan_of_no_steps():
    with pm.Model() as model:
        a, trials = pm.Normal("a"), pm.Data("trials", np.empty(0))
        states, products = pytensor.scan(
            lambda x, last: (last + x, last * x), trials, [a, None], return_updates=False
        )
        pm.Normal("y", a + states.sum() + products.sum(), observed=0.7)
    return Case(model, stats.norm.logpdf(0.7, 0, np.sqrt(2)))


def sum_of_forty_terms():
    """PyTensor's Python code stops at 32."""
    x = np.linspace(0.1, 1, 40)
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Normal("y", pt.add(*(pt.tanh(a * value) for value in x)) / 40, 0.3, observed=0.2)
    means = lambda a: np.tanh(np.multiply.outer(a, x)).mean(axis=-1)  # noqa: E731
    return Case(model, _over_a_normal(lambda a: stats.norm.logpdf(0.2, means(a), 0.3)))


def logp_that_reads_its_data():
    y = np.array([0.1, 0.5])

    def logp(value, mu):
        return pm.logp(pm.Normal.dist(mu), value.eval())

    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("mu"), logp=logp, observed=y)
    return Case(model, gaussian(y, np.eye(2) + 1))


def _two_uniforms(**keywords):
    with pm.Model() as model:
        parts = pm.Uniform.dist([0.0, 2.0], [1.0, 4.0])
        pm.Normal("y", pm.Mixture("x", [0.3, 0.7], parts, **keywords), observed=1.5)
    masses = np.diff(stats.norm.cdf([[0, 1], [2, 4]], 1.5)).ravel()
    return Case(model, np.log(masses @ [0.3, 0.7 / 2]))


def mixture_of_a_vector_of_uniforms():
    return _two_uniforms()


def mixture_of_a_vector_of_uniforms_without_a_transform():
    return _two_uniforms(default_transform=None)


def potential_that_negates_unsigned_data():
    k = np.array([1, 2, 3], dtype="uint8")
    with pm.Model() as model:
        pm.Potential("y", 0.1 * pm.Normal("a") * (-pm.Data("k", k) - 0.3))
    return Case(model, (0.1 * (k + 0.3).sum()) ** 2 / 2)
