import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import occam_pymc as oc
from occam_models import integration_models
from occam_pymc.studies import fixed_design
from tests.studies.rates import QUICK, exact, rate_models

MODELS = rate_models([0, 0])
ONLY = {"criteria": ["evidence"], **QUICK}
SETS = {"near": {"rate": 0.5, "rates": [0.4, 0.6]}, "far": {"rate": 0.2, "rates": [0.1, 0.9]}}


@pytest.fixture(scope="module")
def from_prior():
    return oc.recover(MODELS, n_datasets=200, **ONLY)


def test_evidences_of_simulated_data_are_the_closed_form(from_prior):
    z = (from_prior.log_evidence - exact(from_prior.datasets["y"])) / from_prior.se
    assert z.abs().max(axis=None) < 4.5
    assert from_prior.se.max(axis=None) <= 0.05
    assert not from_prior.draws


def test_the_confusion_matrix_matches_enumeration(from_prior):
    tables = np.indices((21, 21)).reshape(2, -1).T
    chances = np.exp(exact(tables))
    expected = chances.T @ np.eye(2)[chances.argmax(axis=1)]
    assert np.all(abs(from_prior.confusion() - expected) < 3.5 * from_prior.confusion_se())


def test_probabilities_on_data_from_the_prior_are_calibrated(from_prior):
    assert from_prior.calibrated
    assert from_prior.calibration["count"].sum() == 800


def test_a_model_that_draws_from_the_wrong_distribution_is_not_calibrated():
    models = {}
    for name, mean, drawn in (("left", -1.0, 1.0), ("right", 1.0, 1.0)):
        with pm.Model() as models[name]:
            pm.CustomDist(
                "y",
                logp=lambda y, mean=mean: -((y - mean) ** 2) / 2,
                random=lambda rng, size, drawn=drawn: rng.normal(drawn, size=size),
                observed=[0.5],
            )
    with pytest.warns(oc.EvidenceWarning, match="not calibrated"):
        assert oc.recover(models, n_datasets=40, **ONLY).calibrated is False


def test_data_follow_the_given_parameters():
    result = oc.recover(MODELS, n_datasets=100, parameters=SETS, **ONLY)
    means = result.datasets["y"].reshape(4, 100, 2).mean(axis=1)
    np.testing.assert_allclose(means, [[10, 10], [8, 12], [4, 4], [2, 18]], atol=0.9)
    assert result.confusion(by_set=True).loc[("far", "different"), "different"] == 1
    assert result.confusion_se(by_set=True).min(axis=None) > 0
    assert result.calibration is None


def test_least_squares_never_prefers_the_nested_model_and_shares_ties():
    result = oc.recover(MODELS, n_datasets=20, criteria=["sse", "aic", "bic"], **QUICK)
    hits = result.datasets["y"]
    sse = (hits[:, 0] - hits[:, 1]) ** 2 / 800
    np.testing.assert_allclose(result.differences("different", "same", "sse"), sse, atol=1e-7)
    ties = (sse == 0).reshape(2, 20).mean(axis=1)
    assert ties.any()
    np.testing.assert_allclose(result.confusion("sse")["same"], ties / 2)
    best = stats.binom.logpmf(hits, 20, hits / 20).sum(axis=1)
    np.testing.assert_allclose(result.scores("bic")["different"], 2 * np.log(40) - 2 * best, 1e-4)
    with pytest.raises(ValueError, match="criteria="):
        result.confusion("evidence")


def test_loo_and_waic_find_a_large_difference():
    models = rate_models([0] * 6)
    sets = {"far": {"rate": 0.5, "rates": [0.1, 0.9] * 3}}
    result = oc.recover(models, n_datasets=1, parameters=sets, criteria=["loo", "waic"], **QUICK)
    assert result.table.xs("different", level="generator")["different"].tolist() == [1, 1]


def test_other_generators_replace_the_models():
    generators = {"coin": rate_models([0, 0], shape=1e6)["same"], "fixed": lambda rng: [3, 17]}
    result = oc.recover(MODELS, n_datasets=20, generators=generators, **ONLY)
    assert list(result.confusion().index) == ["coin", "fixed"]
    assert result.datasets["y"][:20].std() < 3.2  # It is 2.2 for a coin, and 6 for a flat prior.
    np.testing.assert_allclose(result.log_evidence.iloc[-1], exact([3, 17]), atol=0.15)


def test_invalid_responses_fail_alone():
    responses = iter([[1.5, 2], [3, 4], [np.nan, 1]])
    with pytest.warns(oc.EvidenceWarning, match="2 of 3 data sets.*fractions"):
        result = oc.recover(
            MODELS, n_datasets=3, generators={"odd": lambda rng: next(responses)}, **ONLY
        )
    assert result.confusion().loc["odd", "same"] == 1


def test_variables_without_a_value_are_drawn_given_the_others():
    with pm.Model() as model:
        each = pm.Normal("each", pm.Normal("mean", 0, 10), 1, shape=2)
        pm.Normal("y", each, 0.5, observed=[0.0, 1.0])
    sets = {"high": {"groups": {"mean": 7}}}
    result = oc.recover({"groups": model}, n_datasets=100, parameters=sets, **ONLY)
    assert stats.kstest(result.datasets["y"].ravel(), stats.norm(7, 1.25**0.5).cdf).pvalue > 0.001
    assert "no value for ['each']" in result.warnings[0]


def test_a_restricted_prior_is_drawn_from_as_it_is_normalised():
    with pm.Model() as model:
        mean = pm.Normal("mean")
        pm.Potential("positive", pm.math.switch(mean > 0, 0, -np.inf))
        pm.Normal("y", mean, 0.01, observed=[0.0])
    result = oc.recover(
        {"half": model}, n_datasets=60, criteria=["sse"], potentials={"positive": "prior"}, **QUICK
    )
    assert stats.kstest(result.datasets["y"].ravel(), stats.halfnorm.cdf).pvalue > 0.001


def sticky_models(choices):
    models = {}
    for name, index in (("coin", np.zeros(len(choices), int)), ("sticky", np.r_[0, choices[:-1]])):
        with pm.Model() as models[name]:
            pm.Bernoulli("y", pm.Uniform("p", shape=2)[index], observed=choices)
    return models


def test_build_and_simulate_let_predictors_follow_the_responses():
    generators = {
        "coin": lambda rng: rng.integers(2, size=200),
        "sticky": lambda rng: np.cumsum(rng.random(200) < 0.1) % 2,
    }
    result = oc.recover(sticky_models, generators=generators, n_datasets=3, **ONLY)
    margins = result.differences("sticky", "coin").groupby("generator")
    assert margins.min()["sticky"] > 30
    assert margins.max()["coin"] < 4


def with_scan():
    with pm.Model() as model:
        rate, y = pm.Uniform("rate"), np.array([0.0, 1, 1])
        values = pytensor.scan(
            lambda y, value, rate: value + rate * (y - value),
            sequences=[y],
            outputs_info=[np.float64(0.5)],
            non_sequences=[rate],
            return_updates=False,
        )
        pm.Normal("y", values, observed=y)
    return model


def with_potential():
    with pm.Model() as model:
        pm.Potential("y", -(pm.Normal("mean") ** 2))
    return model


def with_shared_responses():
    with pm.Model() as model:
        y = pm.Data("responses", [0.0, 1, 3])
        pm.Normal("y", pm.Normal("slope") * y[::-1], observed=y)
    return model


def with_lag():
    return sticky_models(np.arange(20) // 3 % 2)["sticky"]


@pytest.mark.parametrize("make", [with_scan, with_potential, with_shared_responses, with_lag])
def test_models_whose_predictors_may_be_responses_must_be_rebuilt(make):
    with pytest.raises(oc.ModelError, match=r"build\(data\)"):
        oc.recover({"model": make()}, **ONLY)


def test_responses_in_a_data_container_can_be_swapped_under_any_name():
    with pm.Model() as model:
        pm.Binomial("hits", 20, pm.Uniform("rate"), observed=pm.Data("responses", [0, 0]))
    result = oc.recover({**MODELS, "same": model}, n_datasets=2, **ONLY)
    np.testing.assert_allclose(result.log_evidence, exact(result.datasets["hits"]), atol=0.2)


def test_supports_out_of_order_are_refused():
    sets = {"a": {"factor_1_support": [0.7, 0.3], "factor_2_support": [0.2, 0.8]}}
    with pytest.raises(ValueError, match=r"'factor_1_support'.*rules out"):
        oc.recover(integration_models([[0, 0], [0, 0]], trials=5), parameters=sets, **ONLY)


def test_an_improper_prior_cannot_generate():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mean"), observed=[0.0, 1.0])
    with pytest.raises(oc.ModelError, match="improper"):
        oc.recover({"flat": model}, improper=["mean"], **ONLY)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_datasets": 0}, "whole number"),
        ({"n_datasets": 10**9}, "limit"),
        ({"parameters": {"rate": 0.5}}, "named sets"),
        ({"parameters": {"a": {"rat": 0.5}}}, "'rat'.*not a free variable"),
        ({"parameters": {"a": {"rates": [0.1, 0.2, 0.3]}}}, r"shape \(2,\)"),
        ({"parameters": {"a": {"rate": 1.5}}}, "rules out"),
        ({"generators": {"g": lambda rng: [1, 2, 3]}}, "shapes"),
        ({"generators": {"g": [1, 2]}}, "generators must map"),
        ({"models": sticky_models}, "generators must map"),
        ({"models": MODELS["same"]}, "must be a dict"),
        ({"models": {**rate_models([1, 2]), "same": rate_models([2, 1])["same"]}}, "arrange"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        oc.recover(**{"models": MODELS, **ONLY, **changes})


def test_equal_placeholders_under_other_labels_are_refused():
    models = {}
    for name, labels in (("a", ["easy", "hard"]), ("b", ["hard", "easy"])):
        with pm.Model(coords={"task": labels}) as models[name]:
            pm.Binomial("y", 20, pm.Uniform("p", dims="task"), observed=[0, 0], dims="task")
    with pytest.raises(oc.ModelError, match="arrange"):
        oc.recover(models, **ONLY)


def test_data_sets_get_their_own_fits_if_their_pool_fails(monkeypatch):
    monkeypatch.setattr(fixed_design, "pooled_evidences", lambda *_: 1 / 0)
    result = oc.recover(rate_models([0, 0]), n_datasets=10, criteria=["evidence"], **QUICK)
    assert np.all(abs(result.log_evidence - exact(result.datasets["y"])) < 4 * result.se)


def test_evidences_stay_with_their_data_sets_over_many_pools(monkeypatch):
    monkeypatch.setattr(fixed_design, "BATCH", 12)
    result = oc.recover(rate_models([0, 0]), n_datasets=45, criteria=["evidence"], **QUICK)
    assert set(result._fits["method"]) == {"pool"}
    assert np.all(abs(result.log_evidence - exact(result.datasets["y"])) < 4.5 * result.se)


def test_twenty_data_sets_say_nothing_of_calibration():
    result = oc.recover(MODELS, n_datasets=10, **ONLY)
    assert result.calibrated is None
    assert "probabilities" not in str(result)
