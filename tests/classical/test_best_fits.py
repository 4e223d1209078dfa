import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import occam_models as om
import occam_pymc as oc
from tests.truth.quadrature import RULES, TABLES


@given(st.lists(st.integers(0, 12), min_size=5, max_size=5), st.booleans())
@pytest.mark.filterwarnings("ignore::occam_models.DataWarning")
def test_ordered_rates_are_the_isotonic_regression(counts, rising):
    model = om.detection_rates(counts, trials=12, order="increasing" if rising else "decreasing")
    exact = optimize.isotonic_regression(np.array(counts) / 12, increasing=rising).x
    fit = oc.best_fit(model)
    assert fit["p"].values == pytest.approx(exact, abs=1e-3)
    assert fit.log_likelihood == pytest.approx(
        stats.binom.logpmf(counts, 12, exact).sum(), abs=1e-5
    )
    assert bool(fit.on_boundary) == (len({0.0, 1.0, *exact.round(9)}) < 7)


@pytest.mark.parametrize("by_potential", [False, True])
def test_other_ways_to_order_tie_as_well(by_potential):
    y = np.array([0.3, 1.4, 0.8, 2.5])
    with pm.Model() as model:
        if by_potential:
            mu = pm.Normal("mu", shape=4)
            pm.Potential("order", pt.where(pt.diff(mu) >= 0, 0, -np.inf))
        else:
            mu = pm.Normal("mu", shape=4, transform=pm.distributions.transforms.ordered)
        pm.Normal("y", mu, 0.5, observed=y)
    fit = oc.best_fit(model, potentials={"order": "prior"} if by_potential else None)
    assert fit["mu"].values == pytest.approx([0.3, 1.1, 1.1, 2.5], abs=2e-3)
    assert fit.reliable


def test_neither_the_prior_nor_a_jacobian_has_any_weight():
    y = np.array([104.0, 131.0, 95.0, 120.0, 88.0])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 0.1), pm.Gamma("sigma", 50, 100), observed=y)
    fit = oc.best_fit(model)
    assert [fit["mu"], fit["sigma"]] == pytest.approx([y.mean(), y.std()], rel=1e-4)


def test_an_optimum_beyond_a_bound_lies_on_it():
    with pm.Model() as model:
        mu = pt.stack([pm.HalfNormal("low"), pm.Uniform("high", -1, 2), pm.Flat("free")])
        pm.Normal("y", mu, observed=[-1.0, 3.0, 7.0])
        pm.Multinomial("z", 10, pm.Dirichlet("p", [3, 3, 3, 3]), observed=[7, 0, 3, 0])
    fit = oc.best_fit(model)
    assert [fit["low"], fit["high"]] == pytest.approx([0, 2], abs=1e-12)
    assert fit["p"].values == pytest.approx([0.7, 0, 0.3, 0], abs=1e-5)
    assert fit.on_boundary == ("low", "high", "p")


def test_the_edge_of_the_likelihood_is_found():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Exponential("top", 0.1), observed=[0.4, 3.7, 2.2])
    assert oc.best_fit(model)["top"] == pytest.approx(3.7, rel=1e-5)


def test_the_highest_of_many_peaks_is_found():
    x = np.sort(np.random.default_rng(0).uniform(0, 10, 40))
    with pm.Model() as model:
        pm.Normal("y", pt.sin(pm.Uniform("rate", 0, 20) * x), 0.3, observed=np.sin(13.7 * x))
    assert oc.best_fit(model)["rate"] == pytest.approx(13.7)


def test_a_change_point_is_the_best_of_all_splits():
    y = np.random.default_rng(0).poisson(np.where(np.arange(60) < 41, 2, 6))
    with pm.Model() as model:
        rates, change = pm.Exponential("rates", 1, shape=2), pm.DiscreteUniform("change", 1, 59)
        pm.Poisson("y", pt.where(np.arange(60) < change, rates[0], rates[1]), observed=y)
    splits = [np.split(y, [k]) for k in range(1, 60)]
    exact = max(sum(stats.poisson.logpmf(p, p.mean()).sum() for p in parts) for parts in splits)
    assert oc.best_fit(model).log_likelihood == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("rule", list(RULES))
def test_scipy_finds_nothing_better_and_confirms_the_likelihood(rule):
    table = TABLES["A"]

    def log_likelihood(supports):
        a, b = np.split(stats.norm.ppf(supports.clip(1e-12, 1 - 1e-12)), [2])
        p = RULES[rule].probability(np.sort(a)[:, None], np.sort(b))
        return stats.binom.logpmf(table.counts, 20, p).sum()

    fit = oc.best_fit(om.integration_models(table.counts, trials=20))[rule]
    found = np.r_[fit["factor_1_support"], fit["factor_2_support"]]
    assert log_likelihood(found) == pytest.approx(fit.log_likelihood, abs=1e-4)
    start = np.r_[0.3, 0.7, np.linspace(0.1, 0.9, 8)]
    rival = optimize.minimize(lambda x: -log_likelihood(x), start, bounds=[(0.001, 0.999)] * 10)
    assert fit.log_likelihood > -rival.fun - 1e-6
    assert "9 of 10" in fit.warnings[0]


def test_least_squares_weighs_proportions_equally_and_leaves_out_the_noise():
    with pm.Model() as counts:
        pm.Binomial("y", [10, 1000, 0], pm.Uniform("p"), observed=[2, 600, 0])
    with pm.Model() as measurements:
        pm.Laplace("y", pm.Normal("mu"), pm.HalfNormal("b"), observed=[1.0, 2.0, 9.0])
    first, second = oc.best_fit({"a": counts, "b": measurements}, method="least_squares").values()
    assert [first["p"], first.sse] == pytest.approx([0.4, 0.08], abs=1e-6)
    assert first.predicted["y"].values == pytest.approx([0.4, 0.4, np.nan], nan_ok=True, abs=1e-6)
    assert list(second.parameters) == ["mu"]
    assert second["mu"] == pytest.approx(4)


def test_a_seed_fixes_the_point_on_a_ridge():
    model = om.flmp(TABLES["A"].counts, trials=20)
    assert oc.best_fit(model).parameters.equals(oc.best_fit(model).parameters)


@pytest.mark.parametrize(
    ("options", "message"), [({"method": "map"}, "least_squares"), ({"n_starts": 0}, "from 1 up")]
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        oc.best_fit(om.detection_rates([1, 2], trials=5), **options)


def test_impossible_data_are_explained():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Uniform("top"), observed=[5.0])
    with pytest.raises(oc.ModelError, match="impossible at every point"):
        oc.best_fit(model)


@pytest.mark.parametrize(
    ("x", "y", "is_separated"),
    [
        ([1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1], True),
        ([0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 1], True),
        ([1, 2, 3, 4, 5, 6], [0, 0, 1, 0, 1, 1], False),
        ([0, 0, 1, 1], [0, 1, 0, 1], False),
    ],
)
def test_a_logistic_fit_says_so_exactly_when_the_responses_are_separated(x, y, is_separated):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a") + pm.Normal("b") * np.array(x), observed=y)
    assert any("no peak" in text for text in oc.best_fit(model).warnings) is is_separated
