"""Curves, psychophysical laws and retention functions."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import occam_models as om
from tests.models.evaluate import evaluator

X, Y = np.array([0.0, 1, 4, 9, 16]), np.array([0.2, 1.1, 1.9, 3.2, 3.9])
U = X / 16
INTERVALS, RECALLED = np.array([1, 3, 6, 9, 12, 18]), np.array([94, 77, 40, 26, 24, 16])


def assert_density(model, point, mean, log_prior):
    found = evaluator(model)(sigma=0.3, **point)
    assert found[0] == pytest.approx(stats.norm.logpdf(Y, mean, 0.3).sum())
    assert found[1] == pytest.approx(log_prior + stats.halfnorm.logpdf(0.3, scale=2.5))


@pytest.mark.parametrize("degree", [0, 1, 9])
def test_polynomial_weighs_legendre_terms(degree):
    weights = np.linspace(1, -1, degree + 1)
    mean = sum(w * special.eval_legendre(k, 2 * U - 1) for k, w in enumerate(weights))
    log_prior = stats.norm.logpdf(weights, scale=5).sum()
    assert_density(om.polynomial(X, Y, degree, scale=5), {"coefficients": weights}, mean, log_prior)


def test_exponential_and_cyclic_curves_have_the_documented_density():
    trend = {"first": 4 - 3.0, "last": 4 - 3 * np.exp(-2), "rate": -2.0}
    mean = 4 - 3 * np.exp(-2 * U)
    log_prior = stats.norm.logpdf(list(trend.values()), scale=[5, 5, 3]).sum()
    assert_density(om.exponential(X, Y, scale=5), trend, mean, log_prior)

    wave = {"sine": 0.5 * np.cos(1), "cosine": 0.5 * np.sin(1), "cycles": 1.5, "damping": 0.7}
    mean += 0.5 * np.exp(-0.7 * U) * np.sin(3 * np.pi * U + 1)
    log_prior += stats.norm.logpdf([wave["sine"], wave["cosine"]], scale=1.25).sum()
    log_prior += np.log(1 / 5) + stats.halfnorm.logpdf(0.7, scale=3)
    assert_density(om.cyclic(X, Y, scale=5), trend | wave, mean, log_prior)


def test_exponential_with_rate_zero_is_a_line():
    mean = evaluator(om.exponential(X, Y, sigma=1), "mu")(first=1, last=3, rate=0)[2]
    np.testing.assert_allclose(mean, 1 + 2 * U)


def test_the_three_curves_have_two_three_and_seven_parameters():
    models = om.curve_models(X, Y, sigma=1).values()
    assert [sum(np.prod(rv.type.shape) for rv in m.free_RVs) for m in models] == [2, 3, 7]


def test_psychophysical_laws_have_the_documented_density():
    models = om.psychophysical_models(X, Y, scale=5)
    point = {"height": 4.4, "exponent": 0.5}
    log_prior = stats.halfnorm.logpdf(4.4, scale=5) + np.log(1 / 4)
    assert_density(models["Stevens"], point, 1.1 * np.sqrt(X), log_prior)
    assert evaluator(models["Stevens"], "k")(sigma=1, **point)[2] == pytest.approx(1.1)
    log_prior = stats.halfnorm.logpdf(1.3, scale=5 / np.log(17)) + stats.lognorm.logpdf(1.2, 2)
    assert_density(models["Fechner"], {"k": 1.3, "offset": 1.2}, 1.3 * np.log(X + 1.2), log_prior)


def test_the_default_scale_follows_the_units_of_the_response():
    small = evaluator(om.linear(X, Y))([2, 1], 0.3)
    large = evaluator(om.linear(X, 1000 * Y))([2000, 1000], 300)
    np.testing.assert_allclose(np.subtract(small, large), np.log(1000) * np.array([5, 3]))


def test_halving_the_logistic_range_doubles_the_prior_and_keeps_the_fit():
    x, counts = np.array([-1, 0, 2]), [4, 11, 18]
    full, half = map(evaluator, om.logistic_pair(x, counts, 20, bound=3).values())
    fit = stats.binom.logpmf(counts, 20, 1 / (1 + np.exp(-1.2 * x))).sum()
    np.testing.assert_allclose([full(1.2), half(1.2)], [[fit, -np.log(6)], [fit, -np.log(3)]])
    assert half(-1.2)[1] == -np.inf < full(-1.2)[1]


@pytest.mark.parametrize(("a", "b"), [(0.9, 0.2), (1.4, 0.1)])
def test_retention_curves_are_capped_binomials(a, b):
    curves = {"exponential": a * np.exp(-b * INTERVALS), "power": a * INTERVALS**-b}
    for name, model in om.retention_models(INTERVALS, RECALLED, 100).items():
        fit = stats.binom.logpmf(RECALLED, 100, np.minimum(curves[name], 1 - 1e-5)).sum()
        np.testing.assert_allclose(evaluator(model)(a=a, b=b), [fit, -2 * np.log(1.5)])


def test_missing_responses_are_left_out_and_the_rest_keep_their_positions():
    rows = pd.DataFrame({"x": [" 1", "2", "3"], "y": pd.array([1.5, None, 2.5])}, index=[7, 7, 0])
    with pytest.warns(om.DataWarning, match="1 of 3 observations"):
        model = om.linear(rows.x, rows.y)
    assert model.coords["observation"] == (0, 2)
    assert model.rvs_to_values[model["y"]].data.tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: om.linear(X, Y[1:]), "one value for each"),
        (lambda: om.linear(0 * X, Y), "at least two values"),
        (lambda: om.linear([1, None], [1, 2]), "where there is a response"),
        (lambda: om.linear(pd.Series(X), pd.Series(Y)[::-1]), "y has another index than x"),
        (lambda: om.linear(X, 0 * Y), "y is always 0"),
        (lambda: om.logistic([0, 1], [0, 0], 0), "no responses"),
        (lambda: om.linear(X, Y, sigma=0), "sigma= is 0"),
        (lambda: om.polynomial(X, Y, 1.5), "whole number"),
        (lambda: om.stevens(X - 1, Y), "ratio scale"),
        (lambda: om.power_retention([0, 1], [9, 5], 10), "above 0"),
        (lambda: om.exponential_retention([-1, 1], [9, 5], 10), "Count time"),
        (lambda: om.exponential_retention([0, 1], [0.9, 0.5], 10), "proportions"),
        (lambda: om.logistic([0, 1], [11, 5], 10), "more than its trials"),
    ],
)
def test_bad_data_get_the_cause_and_the_cure(build, message):
    with pytest.raises(ValueError, match=message):
        build()
