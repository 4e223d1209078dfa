import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.tools.eval_measures import aicc

import occam_models as om
import occam_pymc as oc
from occam_pymc.classical.fit_criteria import criteria_of
from occam_pymc.reading import compile_model
from tests.classical.linear import line


def regression(design, y):
    with pm.Model() as model:
        weights = pm.Normal("weights", shape=design.shape[1])
        pm.Normal("y", design @ weights, pm.HalfNormal("sigma"), observed=y)
    return model


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_every_criterion_equals_statsmodels_in_any_unit(unit):
    data = line()
    y, n = unit * data.y, len(data.y)
    ols = sm.OLS(y, data.design).fit()
    assert oc.criteria(regression(data.design, y)).iloc[0].to_dict() == pytest.approx(
        {
            "max_log_likelihood": ols.llf,
            "n_parameters": 3,
            "n_identified": 3,
            "aic": ols.info_criteria("aic", dk_params=1),
            "aicc": aicc(ols.llf, n, 3),
            "bic": ols.info_criteria("bic", dk_params=1),
            "sse": ols.ssr,
            "r_squared": ols.rsquared,
            "rmsd": np.sqrt(ols.ssr / n),
            "rmsea": np.sqrt(ols.ssr / (n - 3)),
        },
        rel=1e-6,
        abs=0,
    )


def test_raw_powers_up_to_the_ninth_are_fitted_and_identified():
    x = np.linspace(0, 1, 30)
    design, y = np.vander(x, 10), x**2 + np.random.default_rng(0).normal(0, 0.1, 30)
    row = oc.criteria(regression(design, y)).iloc[0]
    assert row["max_log_likelihood"] == pytest.approx(sm.OLS(y, design).fit().llf, abs=1e-4)
    assert row["n_identified"] == 11


def test_a_repeated_predictor_is_not_identified():
    data = line()
    row = oc.criteria(regression(data.design[:, [0, 1, 1]], data.y)).iloc[0]
    assert (row["n_parameters"], row["n_identified"]) == (4, 3)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_empty_cells_and_missing_values_are_neither_data_nor_parameters():
    def table(counts, trials):
        with pm.Model() as model:
            pm.Binomial("y", np.array(trials), pm.Uniform("p"), observed=counts)
        return oc.criteria(model).iloc[0]

    padded = table(np.ma.masked_less([3, 0, -1, 8, 5], 0), [10, 0, 7, 20, 10])
    assert padded.to_dict() == pytest.approx(table([3, 8, 5], [10, 20, 10]).to_dict(), abs=1e-6)
    best = stats.binom.logpmf([3, 8, 5], [10, 20, 10], 0.4).sum()
    assert padded[["bic", "rmsea"]].tolist() == pytest.approx([np.log(40) - 2 * best, 0.1])


def test_a_multinomial_cell_counts_its_trials_once():
    counts = np.array([[5, 3, 2], [1, 5, 4], [6, 1, 3]])
    with pm.Model() as model:
        pm.Multinomial("y", 10, pm.Dirichlet("p", np.ones(3)), observed=counts)
    best = stats.multinomial.logpmf(counts, 10, counts.mean(axis=0) / 10).sum()
    row = oc.criteria(model).iloc[0]
    assert row["bic"] == pytest.approx(2 * np.log(30) - 2 * best)
    assert row["sse"] == pytest.approx(3 * (counts / 10).var(axis=0).sum())
    assert oc.criteria(model, sample_size=10)["bic"].item() == pytest.approx(
        2 * np.log(10) - 2 * best
    )


@pytest.mark.parametrize("centred", [True, False])
def test_a_hierarchy_gets_no_criteria_and_a_reason(centred):
    who = np.repeat(np.arange(4), 3)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu"), pm.HalfNormal("tau")
        own = pm.Normal("own", mu, tau, shape=4) if centred else mu + tau * pm.Normal("z", shape=4)
        pm.Normal("y", own[who], pm.HalfNormal("sigma"), observed=np.sin(np.arange(12)))
    with pytest.warns(oc.EvidenceWarning, match="hierarchical.*'tau'"):
        table = oc.criteria({"people": model})
    assert table.drop(columns="n_parameters").isna().all(axis=None)
    assert table.attrs["warnings"][0].startswith("people: ")


def test_the_built_in_hierarchy_is_recognised():
    model = om.flmp([[[0, 2], [1, 4]], [[1, 1], [2, 5]]], trials=6, participant="who")
    with pytest.raises(oc.ModelError, match="hierarchical"):
        oc.best_fit(model)


def test_effect_sizes_in_units_of_the_noise_are_no_hierarchy():
    data = line()
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma")
        pm.Normal("y", data.design @ (sigma * pm.Normal("d", shape=2)), sigma, observed=data.y)
    exact = sm.OLS(data.y, data.design).fit().llf
    assert oc.criteria(model)["max_log_likelihood"].item() == pytest.approx(exact)


@pytest.mark.parametrize("count", [2, 5, 8])
def test_an_interpolating_curve_has_an_unbounded_likelihood_but_an_sse(count):
    x = np.arange(count)
    with pytest.warns(oc.EvidenceWarning) as caught:
        row = oc.criteria(om.polynomial(x, np.cos(2.0 * x), count - 1)).iloc[0]
    assert "unbounded" in str(caught[0].message)
    assert row[["max_log_likelihood", "aic", "bic", "rmsea"]].isna().all()
    assert row["r_squared"] == pytest.approx(1)


def test_a_potential_needs_a_sample_size():
    with pm.Model() as model:
        pm.Potential("y", -pt.sum((pm.Normal("x", shape=2) - np.array([1.0, 2.0])) ** 2) - 3)
    with pytest.warns(oc.EvidenceWarning):
        without, given = (oc.criteria(model, sample_size=s).iloc[0] for s in (None, 50))
    assert without[["aic", "n_identified"]].tolist() == pytest.approx([10, 2])
    assert np.isnan(without["bic"])
    assert given["bic"] == pytest.approx(6 + 2 * np.log(50))


def test_a_copy_with_other_responses_is_fitted_to_those():
    model = compile_model(om.detection_rates([1, 2, 3], trials=10))
    for counts, sse in (([1, 2, 3], 0), ([6, 2, 9], 0.08)):
        copy = model.with_responses({"y": np.array(counts)})
        found = criteria_of(copy, np.random.default_rng(0), ["sse"])
        assert found["sse"] == pytest.approx(sse, abs=1e-8)


def test_other_data_and_a_bad_sample_size_are_refused():
    first, second = (om.detection_rates(counts, trials=9) for counts in ([1, 2], [1, 3]))
    with pytest.raises(oc.ModelError, match="same data"):
        oc.criteria({"a": first, "b": second})
    with pytest.raises(ValueError, match="sample_size"):
        oc.criteria(first, sample_size=0)


def test_very_precise_data_are_not_taken_for_an_unbounded_likelihood():
    data = line()
    y = data.y + 1e7 * data.design[:, 1]
    found = oc.criteria(regression(data.design, y))["max_log_likelihood"].item()
    assert found == pytest.approx(sm.OLS(data.y, data.design).fit().llf, abs=1e-4)


@pytest.mark.filterwarnings("ignore:.*RMSEA needs")
def test_a_fit_that_runs_off_to_infinity_is_still_identified():
    with pm.Model() as model:
        pm.Binomial("y", 20, logit_p=pm.Normal("logit", shape=3), observed=[0, 10, 20])
    row = oc.criteria(model, n_starts=4).iloc[0]
    assert row["max_log_likelihood"] == pytest.approx(stats.binom.logpmf(10, 20, 0.5), abs=1e-5)
    assert row["n_identified"] == 3


def test_many_correlated_parameters_are_fitted():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(80, 1)) + 0.01 * rng.normal(size=(80, 40))
    y = rng.normal(size=80)
    found = oc.criteria(regression(design, y))["max_log_likelihood"].item()
    assert found == pytest.approx(sm.OLS(y, design).fit().llf, abs=1e-5)
