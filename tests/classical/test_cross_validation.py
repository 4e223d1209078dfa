import arviz as az
import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import occam_models as om
import occam_pymc as oc
from occam_pymc.classical import held_out
from occam_pymc.classical.folds import split
from tests.classical.linear import Linear, line, quadratic_data


def assert_exact(result, name, data, forward=False, largest_se=0.3):
    """Both scores equal the closed forms, on the folds that the result reports."""
    index, everything = result.pointwise.index.to_frame(index=False), np.arange(len(data.y))
    pointwise = joint = 0.0
    for _, held in index.groupby("fold")["observation"]:
        training = everything[: held.min()] if forward else np.setdiff1d(everything, held)
        pointwise += sum(data.log_predictive([i], training) for i in held)
        joint += data.log_predictive(held, training)
    row = result.table.loc[name]
    assert row["reliable"]
    assert row["mc_se"] < largest_se
    assert row["elpd"] == pytest.approx(pointwise, abs=4 * row["mc_se"])
    assert row["elpd_joint"] == pytest.approx(joint, abs=4 * row["joint_mc_se"])


@pytest.mark.parametrize(
    ("options", "n_scored", "n_folds"),
    [
        ({"folds": 4}, 12, 4),
        ({}, 12, 12),
        ({"by": np.repeat(["ann", "bo", "cy"], 4)}, 12, 3),
        ({"held_out": np.arange(12) % 3 == 0}, 4, 1),
        ({"by": np.arange(12) // 2, "held_out": [0, 5]}, 4, 1),
        ({"forward": True, "folds": 3}, 9, 3),
        ({"forward": True, "by": np.arange(12) // 4}, 8, 2),
    ],
)
def test_each_scheme_matches_the_closed_form(options, n_scored, n_folds):
    data = line(12)
    result = oc.cross_validate(data.model(), random_seed=1, **options)
    assert (len(result.pointwise), len(result.folds)) == (n_scored, n_folds)
    assert_exact(result, "model", data, options.get("forward", False))


def test_the_ninth_order_polynomial_loses_and_arviz_agrees():
    exact = {str(degree): quadratic_data(degree) for degree in (9, 2)}
    models = {k: om.polynomial(x, d.y, int(k), scale=3, sigma=0.4) for k, (x, d) in exact.items()}
    result = oc.cross_validate(models, folds=5, random_seed=1)
    for name, (_, data) in exact.items():
        assert_exact(result, name, data)
    table = az.compare(result.elpd_data, round_to="none")
    assert list(table.index) == list(result.table.index) == ["2", "9"]
    assert table["dse"].tolist() == pytest.approx(result.table["elpd_diff_se"].tolist())


def test_a_held_out_participant_is_predicted_from_the_population():
    y = np.array([[0.4, 0.9], [-1.1, -0.2], [2.8, 2.1]])
    with pm.Model(coords={"who": ["ann", "bo", "cy"], "trial": [1, 2]}) as model:
        own = pm.Normal("own", pm.Normal("mu"), dims="who")
        pm.Normal("y", own[:, None], 0.5, observed=y, dims=("who", "trial"))
    result = oc.cross_validate(model, by="who", random_seed=1)
    assert list(result.folds.index) == ["ann", "bo", "cy"]
    design = np.c_[np.ones(6), np.repeat(np.eye(3), 2, axis=0)]
    assert_exact(result, "model", Linear(design, y.ravel(), 0.5, 1.0))


def participants(n, trials, last=0.0):
    rng = np.random.default_rng(n)
    y = rng.normal(rng.normal(0.5, 1, (n, 1)), 0.5, (n, trials))
    y[-1] += last
    return y, np.repeat(np.eye(n), trials, axis=0)


def fits_in(monkeypatch):
    fits, fit_model = [], held_out.fit_model
    monkeypatch.setattr(held_out, "fit_model", lambda *a: fits.append(a) or fit_model(*a))
    return fits


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("options", [{}, {"held_out": [3, 29]}], ids=str)
def test_folds_of_many_participants_are_exact_without_a_fit_of_their_own(
    options, is_shared, monkeypatch
):
    (y, members), fits = participants(30, 4, last=2.5), fits_in(monkeypatch)
    trend = np.linspace(-1, 1, 4) * is_shared
    with pm.Model(coords={"who": range(30), "trial": range(4)}) as model:
        means = pm.Normal("own", pm.Normal("mu"), dims="who")[:, None]
        means = means + pm.Normal("slope") * trend if is_shared else means
        pm.Normal("y", means, 0.5, observed=y, dims=("who", "trial"))
    result = oc.cross_validate(model, by="who", random_seed=1, **options)
    design = np.c_[np.ones(y.size), members, np.tile(trend, 30)]
    assert_exact(result, "model", Linear(design, y.ravel(), 0.5, 1.0), largest_se=0.6)
    assert len(fits) <= 3


def test_new_participants_of_a_beta_group_are_predicted_as_by_quadrature(monkeypatch):
    rng, fits = np.random.default_rng(0), fits_in(monkeypatch)
    y = rng.binomial(1, rng.beta(3, 2, (20, 1)), (20, 10))
    with pm.Model(coords={"who": range(20), "trial": range(10)}) as model:
        mean = pm.Uniform("mean")
        rate = pm.Beta("rate", 5 * mean, 5 * (1 - mean), dims="who")
        pm.Bernoulli("y", rate[:, None], observed=y, dims=("who", "trial"))
    result = oc.cross_validate(model, by="who", random_seed=1)
    grid, hits = np.linspace(0.001, 0.999, 999), y.sum(axis=1, keepdims=True)
    a, b = 5 * grid, 5 * (1 - grid)
    logs = special.betaln(a + hits, b + 10 - hits) - special.betaln(a, b)
    blind = special.softmax(logs.sum(axis=0) - logs, axis=1)
    row, means = result.table.loc["model"], (blind @ grid)[:, None]
    assert row["elpd"] == pytest.approx(
        stats.bernoulli.logpmf(y, means).sum(), abs=4 * row["mc_se"]
    )
    joint = special.logsumexp(logs, b=blind, axis=1).sum()
    assert row["elpd_joint"] == pytest.approx(joint, abs=4 * row["joint_mc_se"])
    assert row["mc_se"] < 0.3
    assert len(fits) == 1


def test_a_participant_who_alone_moves_the_group_gets_a_fit(monkeypatch):
    (y, members), fits = participants(12, 4, last=40), fits_in(monkeypatch)
    with pm.Model(coords={"who": range(12), "trial": range(4)}) as model:
        own = pm.Normal("own", pm.Normal("mu"), dims="who")
        pm.Normal("y", own[:, None], 0.5, observed=y, dims=("who", "trial"))
    with pytest.warns(oc.EvidenceWarning, match="rest on a few draws"):
        result = oc.cross_validate(model, by="who", held_out=[11], random_seed=1)
    exact = Linear(np.c_[np.ones(y.size), members], y.ravel(), 0.5, 1.0)
    row, joint = result.table.loc["model"], exact.log_predictive(np.arange(44, 48), np.arange(44))
    assert row["elpd_joint"] == pytest.approx(joint, abs=4 * row["joint_mc_se"])
    assert len(fits) == 2


def test_empty_cells_are_not_scored_and_transposed_models_share_their_folds():
    counts, trials = np.array([[3, 0, 7], [1, 4, 9]]), np.array([[10, 0, 10], [10, 10, 12]])

    def pooled(turn):
        with pm.Model(coords={"a": [0, 1], "b": [0, 1, 2]}) as model:
            dims = ("b", "a") if turn is np.transpose else ("a", "b")
            pm.Binomial("y", turn(trials), pm.Uniform("p"), observed=turn(counts), dims=dims)
        return model

    models = {"as is": pooled(np.asarray), "turned": pooled(np.transpose)}
    result = oc.cross_validate(models, random_seed=1)
    k, n = counts[trials > 0], trials[trials > 0]
    exact = stats.betabinom.logpmf(k, n, 1 + k.sum() - k, 1 + (n - k).sum() - (n - k))
    for name in models:
        assert result.pointwise[name].tolist() == pytest.approx(exact, abs=0.02)


def test_a_surprising_observation_is_scored_though_few_blind_draws_reach_it():
    data = Linear(np.ones((4, 1)), np.array([0.0, 0.2, 6.0, 6.1]), 1.0, 10.0)
    result = oc.cross_validate(data.model(), held_out=data.y > 1, random_seed=1)
    assert_exact(result, "model", data)


def test_a_model_without_parameters_is_scored_exactly():
    with pm.Model() as model:
        pm.Bernoulli("y", special.expit(1.0), observed=[1, 1, 0, 1])
    row = oc.cross_validate(model, folds=2).table.iloc[0]
    assert row["elpd"] == pytest.approx(special.log_expit([1, 1, -1, 1]).sum())
    assert row["reliable"]


def test_a_seed_fixes_the_result():
    first, second = (oc.cross_validate(line(8).model(), folds=2, random_seed=3) for _ in range(2))
    assert first.pointwise.equals(second.pointwise)


@given(st.lists(st.integers(0, 30), min_size=4).filter(lambda x: len(set(x)) > 3), st.booleans())
def test_folds_keep_groups_whole_and_never_learn_from_what_they_predict(labels, forward):
    labels = np.array(labels)
    folds = split(labels, 3, forward, np.random.default_rng(0))
    for fold in range(3):
        held, training = labels[folds.codes == fold], labels[folds.training(fold)]
        assert len(held)
        assert len(training)
        assert training.max() < held.min() if forward else not set(held) & set(training)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "from 2 up"),
        ({"folds": 9}, "at most 8"),
        ({"by": "who"}, "do not fit"),
        ({"held_out": [0, 1]}, "mask of True and False"),
        ({"held_out": np.ones(8, dtype=bool)}, "none is left"),
        ({"by": np.arange(8), "held_out": [9]}, "names 9"),
        ({"by": np.arange(8), "held_out": [1], "folds": 2}, "only fold"),
        ({"by": list("aabbccdd"), "forward": True}, "text has none"),
    ],
)
def test_bad_folds_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        oc.cross_validate(line(8).model(), **options)


def test_a_potential_likelihood_is_refused():
    with pm.Model() as model:
        pm.Potential("y", -(pm.Normal("x") ** 2))
    with pytest.raises(oc.ModelError, match="cannot be cross-validated"):
        oc.cross_validate(model)
