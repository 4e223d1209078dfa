import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import occam_models as om
import occam_pymc as oc
from occam_pymc.comparison.predictive import importance, scores
from tests.truth import hierarchies
from tests.truth.cases import CASES
from tests.truth.quadrature import TABLES, exact_loo

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
GRID = np.random.default_rng(0).normal(1, 1, (4, 3)).round(1)
COORDS = {"person": ["a", "b", "c", "d"], "item": [10, 20, 30]}


def mean_model(y, sd=1.0, dims=None, coords=COORDS):
    with pm.Model(coords=coords) as model:
        pm.Normal("y", pm.Normal("mu", 0, 2), sd, observed=y, dims=dims)
    return model


def exact_elpd(groups, sd=1.0):
    """log p(group | rest) under `mean_model`, for each group of values."""

    def log_evidence(parts):
        y = np.concatenate(parts)
        return stats.multivariate_normal(np.zeros(len(y)), sd**2 * np.eye(len(y)) + 4).logpdf(y)

    groups = [np.atleast_1d(group) for group in groups]
    rests = [groups[:k] + groups[k + 1 :] for k in range(len(groups))]
    return log_evidence(groups) - np.array([log_evidence(rest) for rest in rests])


def pointwise(model, **options):
    return oc.compare({"m": model}, random_seed=0, **options).pointwise["m"]


def test_loo_is_within_a_third_of_exact_leave_one_out_on_table_a():
    counts = TABLES["A"].counts
    result = oc.compare(om.integration_models(counts, trials=20), random_seed=0)
    for rule, exact in {"FLMP": -35.41, "LIM": -40.99, "TSD": -36.44}.items():
        assert result.table.loc[rule, "elpd_loo"] == pytest.approx(exact, abs=0.3)
    assert result.table["loo_reliable"].all()
    refitted = result.pointwise["FLMP"]["refitted"].to_numpy()
    assert refitted.any()
    np.testing.assert_allclose(
        result.pointwise["FLMP"]["elpd_loo"][refitted],
        exact_loo("FLMP", counts, 20).ravel()[refitted],
        atol=0.15,
    )


def test_past_the_limit_of_refits_loo_is_marked(monkeypatch):
    monkeypatch.setattr(scores, "MAX_REFITS", 0)
    # One observation is so precise that the posterior without it is a hundred times wider.
    result = oc.compare({"m": mean_model(GRID[0], sd=np.array([0.01, 1, 1]))}, random_seed=0)
    assert not result.table.loc["m", "loo_reliable"]
    assert "LOO of model 'm' is unreliable" in result.warnings[0]


def test_loo_and_waic_agree_with_arviz_and_the_definition():
    result = oc.compare({"a": mean_model(GRID), "b": mean_model(GRID, sd=2)}, random_seed=0)
    idata, row = result["a"].idata, result.table.loc["a"]
    assert row["elpd_loo"] == pytest.approx(az.loo(idata).elpd)
    assert row["elpd_loo"] == pytest.approx(exact_elpd(GRID.ravel()).sum(), abs=0.1)
    draws = idata["log_likelihood"]["y"].to_numpy().reshape(-1, 12)
    penalty = draws.var(axis=0, ddof=1).sum()
    assert row["elpd_waic"] == pytest.approx(np.log(np.exp(draws).mean(axis=0)).sum() - penalty)
    theirs = az.compare(
        {name: az.loo(result[name].idata, pointwise=True) for name in "ab"}, round_to="none"
    )
    for column in ("elpd", "elpd_diff", "dse", "se", "p", "weight"):
        np.testing.assert_allclose(result.loo[column], theirs[column], atol=1e-3)
    np.testing.assert_allclose(result.table["elpd_diff_se"], theirs["dse"].loc[result.table.index])
    np.testing.assert_allclose(
        result.waic["elpd"], result.table["elpd_waic"].loc[result.waic.index]
    )


def test_stacking_weights_survive_very_low_pointwise_values():
    y = 40.0 + GRID.ravel() / 100

    def fixed(mu):
        with pm.Model() as model:
            pm.Normal("y", mu + pm.Normal("tiny", 0, 1e-4), observed=y)
        return model

    loo = oc.compare({"near": fixed(0.1), "far": fixed(0.0)}, random_seed=0).loo
    assert loo.loc["near", "weight"] == pytest.approx(1, abs=1e-3)


def test_large_data_are_scored_in_chunks(monkeypatch):
    monkeypatch.setattr(scores, "ELEMENTS_AT_ONCE", 50_000)
    monkeypatch.setattr(importance, "ELEMENTS_AT_ONCE", 1000)
    y = np.r_[np.random.default_rng(1).normal(size=398), 12.0, -13.0]
    table = pointwise(mean_model(y))
    rest = (y.sum() - y) / (399 + 1 / 4)
    exact = stats.norm.logpdf(y, rest, np.sqrt(1 + 1 / (399 + 1 / 4)))
    np.testing.assert_allclose(table["elpd_loo"], exact, atol=0.06)
    assert table["pareto_k"][-2:].notna().all()


def test_several_observed_variables_and_missing_values_count_each_seen_value_once():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2)
        pm.Normal("u", mu, observed=np.r_[GRID[0], np.nan])
        pm.Normal("v", mu, observed=GRID[1:])
    np.testing.assert_allclose(pointwise(model)["elpd_loo"], exact_elpd(GRID.ravel()), atol=0.05)


def test_a_partly_missing_vector_is_scored_on_its_seen_values():
    y = np.array([[0.3, np.nan], [1.2, 0.4], [np.nan, -0.5], [0.9, 1.4], [0.1, 0.6]])
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", 0, 2) * np.ones(2), np.eye(2), observed=y)
    exact = exact_elpd([row[~np.isnan(row)] for row in y])
    np.testing.assert_allclose(pointwise(model)["elpd_loo"], exact, atol=0.1)


def test_an_observation_that_bounds_the_posterior_is_refitted():
    y = np.array([1.2, 4.4, 0.7, 3.1, 2.6])

    def log_evidence(values):
        return np.log(2 / (2 + len(values))) - (2 + len(values)) * np.log(values.max())

    exact = [log_evidence(y) - log_evidence(np.delete(y, k)) for k in range(5)]
    np.testing.assert_allclose(
        pointwise(CASES["uniform_endpoint"]().model)["elpd_loo"], exact, atol=0.1
    )


def difference(other):
    models = {"a": mean_model(GRID, dims=("person", "item")), "b": other}
    result = oc.compare(models, random_seed=0)
    return result.table["elpd_diff_se"].max(skipna=False), " ".join(result.warnings)


@pytest.mark.parametrize(
    "other",
    [
        lambda: mean_model(GRID.T, dims=("item", "person")),
        lambda: mean_model(
            GRID[::-1], dims=("person", "item"), coords={**COORDS, "person": list("dcba")}
        ),
        lambda: mean_model(GRID.ravel()),
    ],
)
def test_rearranged_data_pair_by_their_labels_or_their_order(other):
    error, warnings = difference(other())
    assert error < 0.1  # The models are the same. A wrong pairing gives about 2.
    assert warnings == ""


def test_equal_values_alone_do_not_pair_observations():
    error, warnings = difference(mean_model(GRID.ravel()[::-1]))
    assert np.isnan(error)
    assert "withheld" in warnings


@pytest.mark.parametrize(
    "by", ["person", np.array(list("abcd"))[:, None], np.repeat(list("abcd"), 3)]
)
def test_groups_are_left_out_together(by):
    table = pointwise(mean_model(GRID, dims=("person", "item")), loo_by=by)
    assert list(table.index) == list("abcd")
    np.testing.assert_allclose(table["elpd_loo"], exact_elpd(list(GRID)), atol=0.1)


def test_groups_follow_missing_values_and_other_arrangements():
    y = np.where(np.eye(4, 3, dtype=bool), np.nan, GRID)
    models = {
        "a": mean_model(y, dims=("person", "item")),
        "b": mean_model(y.T, dims=("item", "person")),
    }
    result = oc.compare(models, loo_by="person", random_seed=0)
    exact = exact_elpd([row[~np.isnan(row)] for row in y])
    for table in result.pointwise.values():
        np.testing.assert_allclose(table["elpd_loo"].sort_index(), exact, atol=0.1)


@pytest.mark.parametrize("centred", [True, False])
def test_leaving_out_a_participant_predicts_a_new_one(centred):
    table = pointwise(hierarchies.hierarchical_binomial(30, centred).model, loo_by="participant")
    assert table["reliable"].all()
    np.testing.assert_allclose(
        table["elpd_loo"], hierarchies.hierarchical_binomial_loo(30), atol=0.1
    )


def test_learning_models_are_labelled_as_conditional_on_their_history():
    result = oc.compare({"m": CASES["scan_learning_rate"]().model}, random_seed=0)
    assert "conditional on the observed history" in result.warnings[0]


def test_groups_with_equal_sums_but_other_values_do_not_pair():
    def labelled(who):
        with mean_model(np.array([-1.0, 1, -3, 3])) as model:
            pm.Data("who", who)
        return model

    models = {"a": labelled([0, 0, 1, 1]), "b": labelled([1, 1, 0, 0])}
    result = oc.compare(models, loo_by="who", random_seed=0)
    assert result.table["elpd_diff"].isna().sum() == 1
    assert "groups hold different data" in result.warnings[-1]


def test_vectors_and_single_values_compare_only_by_group():
    with pm.Model(coords=COORDS) as joint:
        mean = pm.Normal("mu", 0, 2) * np.ones(3)
        pm.MvNormal("y", mean, np.eye(3), observed=GRID, dims=("person", "item"))
    models = {"joint": joint, "single": mean_model(GRID, dims=("person", "item"))}
    result = oc.compare(models, random_seed=0)
    assert "totals do not compare" in result.warnings[0]
    assert "over 4 observations or 12 observations" in result.methods_paragraph()
    result = oc.compare(models, loo_by="person", random_seed=0)
    np.testing.assert_allclose(result.table["elpd_diff"], 0, atol=0.2)


def test_the_methods_paragraph_says_that_groups_were_left_out():
    result = oc.compare(
        {"m": mean_model(GRID, dims=("person", "item"))}, loo_by="person", random_seed=0
    )
    assert "over 4 groups of observations" in result.methods_paragraph()


def test_log_likelihoods_that_span_more_than_a_float_keep_their_mean():
    draws = np.random.default_rng(0).normal(-5, [[0.1], [900], [900]], (3, 400))
    draws[2] = np.r_[np.full(399, -2000.0), 0]
    with np.errstate(all="ignore"):
        table = importance.importance_scores(lambda: iter(np.split(draws, 4, axis=1)), 400)
    np.testing.assert_allclose(table["lppd"], special.logsumexp(draws, axis=1, b=1 / 400))
    np.testing.assert_allclose(table["p_waic"], draws.var(axis=1, ddof=1))
    assert np.isfinite(table["elpd_loo"]).all()
