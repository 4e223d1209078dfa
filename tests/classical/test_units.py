"""A best fit is the same in any units. SciPy finds the true ones, on standardised predictors."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import occam_pymc as oc

RNG = np.random.default_rng(0)
U, V = RNG.uniform(0, 1, (2, 200))
UNITS = {  # The offset and the scale of the predictors.
    "plain": (0, 1),
    "calendar years": (1990, 30),
    "dollars": (2e4, 6e4),
    "timestamps": (1.7e9, 3e7),
    "milliseconds since 1970": (1.7e12, 3e9),
    "metres of light": (4e-7, 3e-7),
}


class Numbers:
    exp, sigmoid, cdf = np.exp, special.expit, special.ndtr


class Symbols:
    exp, sigmoid, cdf = pt.exp, pt.sigmoid, pm.math.invprobit


# Each gives a mean from (library, coefficients, u, v), with true coefficients for standard units.
CURVES = {
    "logistic": (lambda f, b, u, v: f.sigmoid(b[0] + b[1] * u), [-1.2, 2.4]),
    "two predictors": (lambda f, b, u, v: f.sigmoid(b[0] + b[1] * u + b[2] * v), [-1, 3, -1.5]),
    "guess and lapse": (lambda f, b, u, v: 0.25 + 0.7 * f.cdf(b[0] + b[1] * u), [-2, 4]),
    "probit": (lambda f, b, u, v: f.cdf(b[0] + b[1] * u + b[2] * v), [-1, 3, -1.5]),
    "growth": (lambda f, b, u, v: f.exp(b[0] + b[1] * u), [0.5, 1.5]),
}


@cache
def responses(curve):
    mean, truth = CURVES[curve]
    rng, means = np.random.default_rng(1), mean(Numbers, truth, U, V)
    return rng.poisson(means) if curve == "growth" else rng.binomial(1, means)


@cache
def true_fit(curve):
    (mean, truth), y = CURVES[curve], responses(curve)
    density = stats.poisson if curve == "growth" else stats.bernoulli
    losses = (
        lambda b: -density.logpmf(y, mean(Numbers, b, U, V)).sum(),
        lambda b: ((y - mean(Numbers, b, U, V)) ** 2).sum(),
    )
    return [optimize.minimize(loss, np.array(truth, dtype=float)).fun for loss in losses]


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("curve", CURVES)
def test_the_units_of_a_predictor_do_not_change_a_best_fit(curve, units):
    (mean, truth), (offset, scale) = CURVES[curve], UNITS[units]
    with pm.Model() as model:
        b = pm.Normal("b", 0, 10, shape=len(truth))
        means = mean(Symbols, b, offset + scale * U, offset + scale * V)
        (pm.Poisson if curve == "growth" else pm.Bernoulli)("y", means, observed=responses(curve))
    row = oc.criteria(model).iloc[0]
    assert [-row["max_log_likelihood"], row["sse"]] == pytest.approx(true_fit(curve), abs=2e-3)
    assert row["n_identified"] == len(truth)
    assert oc.best_fit(model, method="least_squares").sse == pytest.approx(row["sse"], abs=2e-3)


@pytest.mark.parametrize("seconds", [1e-6, 1, 1e3, 1e6])
@pytest.mark.parametrize("prior", ["HalfNormal", "Uniform"])
def test_the_unit_of_time_does_not_change_the_fit_of_a_decay(seconds, prior):
    lags, recalled = np.array([1.0, 3, 6, 9, 12, 18]), np.array([94, 77, 40, 26, 24, 16])
    with pm.Model() as model:
        rate = pm.HalfNormal("rate") if prior == "HalfNormal" else pm.Uniform("rate", 0, 1e6)
        pm.Binomial("y", 100, pm.Uniform("a") * pt.exp(-rate * lags * seconds), observed=recalled)
    best = optimize.minimize(
        lambda b: ((recalled / 100 - b[0] * np.exp(-b[1] * lags)) ** 2).sum(),
        [0.9, 0.1],
        bounds=[(0, 1), (0, 1)],
    )
    assert oc.criteria(model).iloc[0]["sse"] == pytest.approx(best.fun, rel=1e-3)


@pytest.mark.parametrize("seconds", [1e-3, 1, 1e3, 1e6])
def test_the_unit_does_not_change_the_fit_of_a_threshold_and_a_width(seconds):
    x, hits = np.arange(1.0, 9), np.array([21, 19, 24, 27, 33, 37, 38, 39])
    with pm.Model() as model:
        z = (x * seconds - pm.Normal("threshold")) / pm.HalfNormal("width")
        pm.Binomial("y", 40, 0.5 + 0.48 * pt.sigmoid(z), observed=hits)
    best = optimize.minimize(
        lambda b: (
            -stats.binom.logpmf(hits, 40, 0.5 + 0.48 * special.expit((x - b[0]) / b[1])).sum()
        ),
        [4.5, 1],
    )
    assert oc.best_fit(model).log_likelihood == pytest.approx(-best.fun, abs=1e-3)


def test_the_smallest_sse_is_no_larger_than_that_of_the_most_likely_fit():
    rng = np.random.default_rng(0)
    year, income = rng.uniform(1990, 2020, 200), rng.normal(5e4, 1e4, 200)
    y = rng.binomial(1, special.expit(0.08 * (year - 2005) + 5e-5 * (income - 5e4)))
    with pm.Model() as model:
        b = pm.Normal("b", 0, 10, shape=2)
        pm.Bernoulli("y", logit_p=b[0] + b[1] * year, observed=y)
    fit = optimize.least_squares(lambda b: y - special.expit(b[0] + b[1] * (year - 2005)), [0, 0])
    row = oc.criteria(model).iloc[0]
    assert row["sse"] == pytest.approx(2 * fit.cost, abs=1e-4)
    assert row["sse"] <= oc.best_fit(model).sse
    assert row["r_squared"] > 0
