import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import occam_pymc as oc
from occam_pymc.batching import function
from tests.studies.rates import QUICK, build, exact, exact_by_subject, rate_models, subjects

DATA = subjects(6)


@pytest.fixture(scope="module")
def result():
    return oc.compare_groups(build, DATA, "subject", **QUICK)


def test_each_groups_evidence_is_the_closed_form(result):
    assert list(result.log_evidence.columns) == ["same", "different"]
    assert np.all(abs(result.log_evidence - exact_by_subject(DATA)) < 4 * result.se)
    assert result.reliable.all(axis=None)
    assert result.warnings == ()
    assert not result.draws


def test_the_summaries_are_sums_and_counts_of_exact_values(result):
    margins = exact_by_subject(DATA) @ [1, -1]
    factor = result.log_bayes_factor("same", "different")
    assert abs(factor.value - margins.sum()) < 4 * factor.se
    assert result.table.loc["same", "wins"] == (margins > 0).sum()
    assert result.table["log_bf"].min() == -abs(factor.value)


def test_a_groups_result_does_not_depend_on_the_others(result):
    some = oc.compare_groups(build, DATA[DATA["subject"] > 3], "subject", **QUICK)
    pd.testing.assert_frame_equal(some.log_evidence, result.log_evidence.loc[4:], check_exact=True)


def test_more_groups_with_other_numbers_of_trials_compile_nothing(monkeypatch):
    def by_trial(rows):
        with pm.Model() as model:
            pm.Bernoulli("y", pm.Uniform("rate"), observed=rows["hit"])
        return {"rate": model}

    def trials(*counts):
        return pd.concat(pd.DataFrame({"who": n, "hit": np.arange(n) % 3 // 2}) for n in counts)

    oc.compare_groups(by_trial, trials(20), "who", **QUICK)
    monkeypatch.setattr(function, "rewritten", None)
    result = oc.compare_groups(by_trial, trials(30, 45), "who", **QUICK)
    assert result.failures.empty
    assert result.log_evidence.loc[30, "rate"] == pytest.approx(-20.652, abs=0.05)  # B(11, 21)


def test_a_failing_group_is_recorded_and_left_out_for_every_model():
    def fragile(rows):
        if rows["subject"].iloc[0] == 2:
            raise KeyError("no such column")
        return build(rows)

    with pytest.warns(oc.EvidenceWarning, match=r"1 of 6 groups \(2\) failed"):
        result = oc.compare_groups(fragile, DATA, "subject", **QUICK)
    assert "no such column" in result.failures.loc[2, "error"]
    assert list(result.included) == [0, 1, 3, 4, 5]
    total = np.delete(exact_by_subject(DATA), 2, axis=0).sum(axis=0)
    np.testing.assert_allclose(
        result.table.loc[["same", "different"], "log_evidence"], total, atol=0.2
    )


def test_a_group_where_one_fit_fails_counts_for_neither_model(monkeypatch):
    from occam_pymc.studies import scoring

    calls, fit_model = iter(range(100)), scoring.fit_model
    monkeypatch.setattr(scoring, "fit_model", lambda *a: fit_model(*a) if next(calls) else 1 / 0)
    with pytest.warns(oc.EvidenceWarning, match="ZeroDivisionError"):
        result = oc.compare_groups(build, DATA.head(4), "subject", **QUICK)
    assert result.log_evidence.loc[0].isna().tolist() == [True, False]
    assert result.table.loc["different", "log_evidence"] == result.log_evidence.loc[1, "different"]


def test_a_model_with_zero_evidence_loses_and_is_flagged():
    def bounded(rows):
        models = {}
        for name, upper in (("narrow", 1), ("wide", 10)):
            with pm.Model() as models[name]:
                pm.Uniform("y", 0, pm.Uniform("top", 0, upper), observed=rows["y"])
        return models

    data = pd.DataFrame({"who": ["a", "b", "c"], "y": [0.2, 3.0, 11.0]})
    with pytest.warns(oc.EvidenceWarning):
        result = oc.compare_groups(bounded, data, "who", max_evaluations=1e5, **QUICK)
    assert result.log_evidence.loc["b", "narrow"] == -np.inf
    assert not result.reliable.loc["b", "narrow"]
    assert result.winner.to_dict() == {"a": "narrow", "b": "wide"}
    assert result.table.index[0] == "wide"
    assert np.isfinite(result.random_effects).all(axis=None)
    assert any("('c')" in text and "leave them out" in text for text in result.warnings)


def test_differing_parameter_shapes_are_reported():
    data = pd.concat([DATA.head(6), DATA.head(1)])
    with pytest.warns(oc.EvidenceWarning, match=r"groups \(0\): different has rates \(3,\)"):
        oc.compare_groups(build, data, "subject", **QUICK)


@pytest.mark.parametrize("labels", [("s1", "S1"), ("s1", " s1\xa0"), (7, "7"), ("07", "7.0")])
def test_labels_that_look_like_one_group_are_reported(labels):
    data = DATA.head(6).assign(subject=np.repeat(np.array([*labels, "70"], dtype=object), 2))
    with pytest.warns(oc.EvidenceWarning, match="labels of 2 of 3 groups .* differ only in"):
        oc.compare_groups(build, data, "subject", **QUICK)


@pytest.mark.parametrize(
    "data",
    [
        DATA.reindex(range(14)),
        DATA.convert_dtypes().reindex(range(14)),
        DATA.astype({"subject": str}),
        DATA.astype({"subject": pd.CategoricalDtype(range(9))}),
        DATA.set_index("subject"),
        DATA.sort_values("subject", ascending=False, kind="stable").set_axis([0] * 12),
    ],
    ids=["empty rows", "nullable", "text", "unused categories", "in the index", "reordered"],
)
def test_untidy_rows_give_the_same_evidences(data, result):
    untidy = oc.compare_groups(lambda rows: build(rows.astype(int)), data, "subject", **QUICK)
    np.testing.assert_array_equal(untidy.log_evidence, result.log_evidence)
    assert untidy.warnings == ()


def test_a_group_with_other_models_is_a_failure():
    def uneven(rows):
        return build(rows) if rows["subject"].iloc[0] else {"same": build(rows)["same"]}

    with pytest.warns(oc.EvidenceWarning, match="build returned the models"):
        result = oc.compare_groups(uneven, DATA.head(6), "subject", **QUICK)
    assert list(result.included) == [1, 2]


def test_warnings_from_build_are_reported_once():
    def noisy(rows):
        warnings.warn(f"Dropped {len(rows)} rows.", stacklevel=1)
        return build(rows)

    (text,) = oc.compare_groups(noisy, DATA.head(4), "subject", **QUICK).warnings
    assert "2 of 2 groups" in text


def test_draws_and_other_criteria_come_on_request():
    data = pd.DataFrame({"lab": "x", "subject": 1, "hits": [4, 15], "trials": 20})
    result = oc.compare_groups(
        build, data, ["lab", "subject"], criteria=["aic", "loo"], keep_draws=True, **QUICK
    )
    rate = result.evidence(("x", 1), "same").idata["posterior"]["rate"]
    assert float(rate.mean()) == pytest.approx(20 / 42, abs=0.01)
    aic = 2 - 2 * stats.binom.logpmf([4, 15], 20, 19 / 40).sum()
    assert result.scores("aic").iloc[0, 0] == pytest.approx(aic, abs=1e-4)
    loo = 2 * exact([4, 15])[0] + 2 * np.log(21)
    assert result.scores("loo").iloc[0, 0] == pytest.approx(loo, abs=0.3)


def test_prior_probabilities_enter_the_winner():
    priors = {"same": 1e-9, "different": 1}
    result = oc.compare_groups(build, DATA.head(6), "subject", prior_probabilities=priors, **QUICK)
    assert set(result.winner) == {"different"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"by": "participant"}, "must name columns"),
        ({"data": DATA.to_numpy()}, "DataFrame"),
        ({"data": DATA.head(0)}, "no rows"),
        ({"data": DATA.assign(subject=DATA["subject"].where(DATA.index > 1))}, "2 rows have no"),
        ({"build": rate_models([1, 2])}, "Pass a function"),
        ({"build": lambda rows: build(rows)["same"]}, "Every group failed.*Return a dict"),
        ({"cores": 0}, "cores"),
        ({"criteria": ["dic"]}, "Choose one or more"),
        ({"draws": 100}, "no option 'draws'"),
        ({"checkpoint": "no/such/folder/a.nc"}, "folder that exists"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        oc.compare_groups(**{"build": build, "data": DATA, "by": "subject", **QUICK, **changes})


def test_loo_does_not_rank_models_that_leave_out_different_things():
    def vectors_and_values(rows):
        y = rows["y"].to_numpy().reshape(4, 3)
        with pm.Model(coords={"item": range(4), "part": range(3)}) as vectors:
            mean = pm.Normal("mean") * np.ones(3)
            pm.MvNormal("y", mean, np.eye(3), observed=y, dims=("item", "part"))
        with pm.Model(coords=vectors.coords) as values:
            pm.Normal("y", pm.Normal("mean"), observed=y, dims=("item", "part"))
        return {"vectors": vectors, "values": values}

    data = pd.DataFrame({"who": 1, "y": np.random.default_rng(0).normal(size=12)})
    with pytest.warns(oc.EvidenceWarning, match="cannot rank"):
        result = oc.compare_groups(vectors_and_values, data, "who", criteria=["loo"], **QUICK)
    assert result.scores("loo").isna().all(axis=None)
    assert any("4 and 12" in text and "loo_by=" in text for text in result.warnings)
    # They are one model, so they tie once both leave out whole items.
    result = oc.compare_groups(vectors_and_values, data, "who", loo_by="item", **QUICK)
    assert np.ptp(result.scores("loo").to_numpy()) < 0.2
