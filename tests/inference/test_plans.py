"""Which plans run, what they record, and the modes that they must not lose."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import occam_pymc as oc
from occam_pymc.inference.meter import BudgetSpentError, Meter
from occam_pymc.inference.structure.symmetries import find_group, first_fold
from occam_pymc.reading import Target, compile_model
from tests.test_evidences import assert_right, coin
from tests.truth import fields, mirrors
from tests.truth.case import gaussian_bumps
from tests.truth.integrals import gaussian


@pytest.mark.parametrize("name", [name for name in mirrors.MIRRORS if name != "4 components"])
def test_no_mode_is_lost(name):
    model, exact, _ = mirrors.MIRRORS[name]()
    assert_right(oc.evidence(model, random_seed=0), exact, 0.05)


def test_the_draws_visit_mirror_modes_by_their_masses():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("a", 0.2)), 0.1, observed=2.0)
    draws = oc.evidence(model, random_seed=0).idata["posterior"]["a"]
    up, down = stats.norm.pdf([2, -2], 0.2, np.sqrt(1.01))
    assert (draws > 0).mean() == pytest.approx(up / (up + down), abs=0.04)


def group_of(model):
    meter = Meter(compile_model(model).target(), np.inf)
    with np.errstate(all="ignore"):
        return find_group(meter), meter


@pytest.mark.parametrize(("k", "size"), [(2, 2), (3, 6), (4, 24), (6, 720)])
def test_every_labelling_of_a_mixture_is_found(k, size):
    assert len(group_of(mirrors.separate_components(k).model)[0].maps) == size


def test_two_factors_have_eight_mirror_modes_and_a_regression_has_none():
    y = np.random.default_rng(0).normal(size=(9, 4))
    with pm.Model() as factors:
        scores, loadings = pm.Normal("scores", shape=(9, 2)), pm.Normal("loadings", shape=(2, 4))
        pm.Normal("y", scores @ loadings, observed=y)
    with pm.Model() as regression:
        pm.Normal("y", y[:, 1:] @ pm.Normal("b", shape=3), observed=y[:, 0])
    assert len(group_of(factors)[0].maps) == 8
    assert group_of(regression)[0] is None


@given(st.integers(0, 2**32 - 1))
def test_exactly_one_image_of_a_point_lies_in_the_fold(seed):
    group, meter = group_of(mirrors.separate_components(3).model)
    point = np.random.default_rng(seed).normal(size=(1, meter.target.dimension))
    images = group.images(np.repeat(point, 6, axis=0), group.maps)
    fold = first_fold(group, meter.target)
    folded = np.add(*fold.target.log_density(images))
    assert np.isfinite(folded).sum() == 1
    assert folded.max() == pytest.approx(np.add(*meter.target.log_density(point))[0] + np.log(6))
    np.testing.assert_allclose(fold.folded(images), images[[folded.argmax()] * 6], atol=1e-12)


def test_a_mode_that_nuts_misses_in_one_block_is_included():
    model, exact, _ = mirrors.hierarchy_with_a_second_mode(20)
    result = oc.evidence(model, method="nuts", random_seed=0)
    assert_right(result, exact)
    assert result.plans.index.tolist() == ["nuts, blocks"]


def test_a_mode_that_nuts_misses_is_recorded_and_then_included():
    model, exact, _ = gaussian_bumps([[0, 0], [2, 2]], [0.3, 0.06], [0.5, 0.5])
    result = oc.evidence(model, method="nuts", random_seed=0)
    assert_right(result, exact)
    assert result.plans["used"].tolist()[-1]
    assert len(result.plans) > 1
    assert "{" not in " ".join(result.plans["outcome"])
    assert "did not pass" in result.methods_paragraph()


def regression():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(100, 70)), rng.normal(size=100)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("b", shape=70), 1, observed=y)
    return model, gaussian(y, x @ x.T + np.eye(100))


@pytest.mark.filterwarnings("ignore::occam_pymc.EvidenceWarning")
@pytest.mark.parametrize("budget", [40_000, 60_000, 200_000])
def test_a_small_budget_falsifies_nothing_and_the_record_names_what_ran(budget):
    model, exact = regression()
    result = oc.evidence(model, max_evaluations=budget, random_seed=0)
    assert result.n_evaluations <= budget
    assert "diverged" not in " ".join(result.warnings)
    assert not result.reliable or abs(result.log_evidence - exact) < 4.5 * result.se
    assert result.reliable or budget < 200_000
    ran_nuts = result.plans["used"].idxmax().startswith("nuts")
    assert (result.method == "nuts") == ran_nuts == ("No-U-Turn" in result.methods_paragraph())
    assert not ran_nuts or budget > 50_000


def test_a_meter_refuses_evaluations_past_its_own_budget_or_that_of_the_whole():
    whole = Meter(Target(1, lambda x: (x[:, 0], x[:, 0]), None), 10)
    whole.part(8).evaluate(np.zeros((7, 1)))
    for meter in (whole.part(2), whole.part(100), whole):
        with pytest.raises(BudgetSpentError):
            meter.evaluate(np.zeros((4, 1)))
    assert whole.used == 7


def test_the_checks_are_listed_with_their_limits():
    checks = oc.evidence(coin(), random_seed=0).checks
    assert list(checks.columns) == ["value", "limit", "status"]
    assert set(checks.loc[["overlap", "coverage", "modes"], "status"]) == {"passed"}
    assert checks.loc["overlap", "value"] > checks.loc["overlap", "limit"]


def test_a_search_that_the_budget_rules_out_is_skipped_and_that_is_a_doubt():
    with pytest.warns(oc.EvidenceWarning):
        result = oc.evidence(coin(), max_evaluations=1000, random_seed=0)
    assert result.checks.loc["modes", "status"] == "skipped"
    assert not result.reliable


@pytest.mark.parametrize("name", fields.FIELDS)
def test_a_gaussian_field_is_integrated_out_and_no_tail_is_lost(name):
    model, exact, _ = fields.FIELDS[name]()
    result = oc.evidence(model, random_seed=0)
    assert_right(result, exact)
    assert result.plans.index.tolist() == ["smc, field"]


def walk(likelihood):
    y = np.random.default_rng(0).normal(size=12).cumsum()
    with pm.Model() as model:
        steps = pm.Normal("steps", 0, pm.Uniform("size", 0.999, 1.001), shape=12)
        pm.Normal("y", likelihood(steps.cumsum()), observed=y)
    return model, y


def test_the_draws_of_a_field_have_its_posterior_mean_and_covariance():
    model, y = walk(lambda path: path)
    draws = oc.evidence(model, random_seed=0).idata["posterior"]["steps"].to_numpy().reshape(-1, 12)
    sums = np.tril(np.ones((12, 12)))
    covariance = np.linalg.inv(np.eye(12) + sums.T @ sums)
    np.testing.assert_allclose(draws.mean(axis=0), covariance @ sums.T @ y, atol=0.08)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.08)


def test_a_field_that_is_normal_only_where_the_prior_lies_fails_its_check():
    with pm.Model() as model:
        steps = pm.Normal("steps", 0, pm.Uniform("size", 0.9, 1.1), shape=12)
        total = steps.sum()
        pm.Normal("y", total + pm.math.maximum(total - 50, 0), observed=55.0)
    result = oc.evidence(model, random_seed=0)
    assert "not normal" in result.plans.loc["smc, field", "outcome"]
    assert not result.plans.loc["smc, field", "used"]


@pytest.mark.parametrize("case", [mirrors.separate_components(2), fields.random_walk(30, 0.3)])
def test_a_population_that_collapses_for_want_of_evaluations_is_unreliable(case):
    with pytest.warns(oc.EvidenceWarning, match="max_evaluations"):
        assert not oc.evidence(case.model, max_evaluations=100, random_seed=0).reliable
