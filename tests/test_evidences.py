import pickle
import warnings
from dataclasses import FrozenInstanceError

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytensor import sparse
from pytensor.raise_op import Assert
from scipy import stats
from scipy.sparse import csr_matrix

import occam_models as om
import occam_pymc as oc
from occam_pymc.evidences import inference_data
from tests.truth import hierarchies
from tests.truth.adversarial import ADVERSARIAL
from tests.truth.cases import CASES
from tests.truth.quadrature import TABLES, exact_log_evidence

BUILDERS = {"FLMP": om.flmp, "LIM": om.lim, "TSD": om.tsd}


def assert_right(result, exact, largest_se=0.02):
    assert result.reliable, result.warnings
    assert result.se <= largest_se
    assert result.log_evidence == pytest.approx(exact, abs=4.5 * result.se + 1e-9)


def coin(hits=7, trials=9, **prior):
    with pm.Model() as model:
        pm.Binomial(
            "y", n=trials, p=pm.Beta("p", **{"alpha": 1, "beta": 1, **prior}), observed=hits
        )
    return model


@pytest.mark.parametrize("name", [*CASES, *ADVERSARIAL])
def test_each_kind_of_model_gets_its_exact_evidence(name):
    model, exact, options = {**CASES, **ADVERSARIAL}[name]()
    assert_right(oc.evidence(model, random_seed=0, **options), exact)


@pytest.mark.parametrize("rule", BUILDERS)
@pytest.mark.parametrize("name", TABLES)
def test_the_papers_models_match_quadrature(name, rule):
    table = TABLES[name]
    result = oc.evidence(BUILDERS[rule](table.counts, trials=table.trials), random_seed=0)
    assert_right(result, table.exact[rule], 0.01)


@settings(max_examples=8)
@given(st.sampled_from(list(BUILDERS)), st.sampled_from([5, 30, 200]), st.integers(0, 10**6))
def test_simulated_tables_match_quadrature(rule, trials, seed):
    rng = np.random.default_rng(seed)
    counts = rng.binomial(trials, np.sort(rng.uniform(size=8)).reshape(4, 2).T)
    result = oc.evidence(BUILDERS[rule](counts, trials=trials), random_seed=seed)
    assert_right(result, exact_log_evidence(rule, counts, trials), 0.01)


@given(st.integers(0, 300), st.integers(0, 300), st.floats(0.2, 30), st.floats(0.2, 30))
def test_any_beta_binomial_is_right(hits, misses, alpha, beta):
    result = oc.evidence(coin(hits, hits + misses, alpha=alpha, beta=beta), random_seed=hits)
    assert_right(result, stats.betabinom.logpmf(hits, hits + misses, alpha, beta))


@pytest.mark.parametrize(
    ("build", "arguments", "method"),
    [
        (hierarchies.hierarchical_binomial, (30, True), "bridge"),
        (hierarchies.hierarchical_normal, (30, False), "bridge"),
        (hierarchies.correlated_effects, (0.1, 1.0, True), "bridge"),
        (hierarchies.correlated_effects, (1.0, 0.03, False), "bridge"),
        (hierarchies.hierarchical_binomial, (300, False), "bridge"),
        (hierarchies.hierarchical_normal, (100, True), "bridge"),
        (hierarchies.correlated_regression, (100,), "bridge"),  # Its coefficients are a field.
    ],
)
def test_large_models_take_the_better_route_and_are_right(build, arguments, method):
    model, exact, _ = build(*arguments)
    result = oc.evidence(model, random_seed=0)
    assert result.method == method
    assert_right(result, exact)


@pytest.mark.parametrize("method", ["smc", "nuts"])
@pytest.mark.parametrize(
    "name", ["ordered_unequal_normal", "von_mises_weak_data", "missing_values"]
)
def test_every_route_follows_the_same_rules_about_priors(name, method):
    model, exact, options = CASES[name]()
    result = oc.evidence(model, method=method, target_se=0.02, random_seed=0, **options)
    assert_right(result, exact)


def test_nuts_measures_a_large_model_without_blocks():
    model, exact, _ = hierarchies.correlated_regression(100)
    result = oc.evidence(model, method="nuts", random_seed=0)
    assert result.plans.index.tolist() == ["nuts+, chains"]
    assert_right(result, exact)


def test_nuts_refuses_what_it_cannot_sample():
    with pytest.raises(oc.ModelError, match=r'discrete parameter.*method="bridge"'):
        oc.evidence(CASES["change_point"]().model, method="nuts")


def test_both_estimates_are_visible():
    estimates = oc.evidence(coin(), random_seed=0).estimates
    assert list(estimates.index) == ["smc", "bridge", "importance"]
    assert np.all(np.abs(estimates["log_evidence"] - np.log(0.1)) < 4 * estimates["se"])


def test_the_recorded_seed_repeats_the_result_and_another_does_not():
    first = oc.evidence(coin())
    again = oc.evidence(coin(), random_seed=first.random_seed)
    assert (again.log_evidence, again.se) == (first.log_evidence, first.se)
    assert again.idata["posterior"].equals(first.idata["posterior"])
    assert oc.evidence(coin(), random_seed=first.random_seed + 1).log_evidence != first.log_evidence


def test_initval_does_not_change_the_evidence():
    plain, moved = (oc.evidence(coin(**prior), random_seed=3) for prior in ({}, {"initval": 0.99}))
    assert plain.log_evidence == moved.log_evidence


def test_the_model_is_left_as_it_was():
    model, _, options = CASES["ordered_by_potential"]()
    before = pytensor.dprint(list(model.named_vars.values()), file="str")
    oc.evidence(model, **options)
    assert pytensor.dprint(list(model.named_vars.values()), file="str") == before


def test_data_changed_between_two_calls_are_seen():
    with pm.Model() as model:
        pm.Binomial("y", n=pm.Data("n", 9), p=pm.Uniform("p"), observed=7)
        assert_right(oc.evidence(model, random_seed=0), -np.log(10))
        pm.set_data({"n": 99})
        assert_right(oc.evidence(model, random_seed=0), -np.log(100))


def test_work_goes_on_until_a_tight_target_is_met():
    table = TABLES["A"]
    result = oc.evidence(om.lim(table.counts, trials=20), target_se=0.001, random_seed=0)
    assert_right(result, table.exact["LIM"], 0.001)


def test_a_spent_budget_reports_the_larger_error_with_a_warning():
    with pytest.warns(oc.EvidenceWarning, match="max_evaluations"):
        result = oc.evidence(coin(), target_se=1e-6, max_evaluations=200_000, random_seed=0)
    assert result.n_evaluations <= 200_000
    assert result.se > 1e-6
    assert_right(result, np.log(0.1))


@pytest.mark.parametrize("method", ["bridge", "smc", "nuts"])
@pytest.mark.parametrize("budget", [100, 1000, 10_000])
@pytest.mark.parametrize("name", ["distant_mode_2d", "ordered_unequal_normal"])
def test_a_starved_run_is_marked_unreliable(name, budget, method):
    model = {**CASES, **ADVERSARIAL}[name]().model
    with pytest.warns(oc.EvidenceWarning, match="max_evaluations"):
        result = oc.evidence(model, max_evaluations=budget, method=method, random_seed=0)
    assert not result.reliable
    assert result.n_evaluations <= budget


def spoiled(border, value):
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("y", pt.where(x > border, value, -50 * x**2))
    return model


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_undefined_densities_far_from_the_posterior_are_only_counted(value):
    result = oc.evidence(spoiled(1.0, value), random_seed=0)
    assert_right(result, -np.log(101) / 2)
    assert "NaN or +inf at" in result.warnings[0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_undefined_densities_beside_the_posterior_make_it_unreliable(value):
    with pytest.warns(oc.EvidenceWarning, match="NaN or"):
        assert not oc.evidence(spoiled(0.1, value), random_seed=0).reliable


def test_an_error_in_the_users_function_reaches_the_user():
    @pytensor.wrap_py([pt.dscalar], [pt.dscalar])
    def fails(x):
        raise KeyError("my mistake")

    with pm.Model() as model:
        pm.Potential("y", fails(pm.Normal("x")))
    with pytest.raises(KeyError, match="my mistake"):
        oc.evidence(model)


def test_the_users_function_never_sees_what_the_prior_rules_out():
    @pytensor.wrap_py([pt.dscalar], [pt.dscalar])
    def strict(x):
        assert x >= 0
        return np.asarray(-x)

    with pm.Model() as model:
        pm.Potential("y", strict(pm.Exponential("x", 1, default_transform=None)))
    assert_right(oc.evidence(model, random_seed=0), np.log(0.5))


def test_a_restriction_that_changes_a_parents_prior_is_reported():
    with pytest.warns(oc.EvidenceWarning, match="changes the prior"):
        oc.evidence(CASES["restriction_depends_on_parent"]().model, random_seed=0)
    with warnings.catch_warnings(action="error"):
        assert oc.evidence(CASES["ordered_unequal_normal"]().model, random_seed=0).warnings == ()


def test_idata_holds_the_posterior_and_its_densities_with_dims_and_coords():
    with pm.Model(coords={"group": ["a", "b"]}) as model:
        p = pm.Beta("p", 2, 3, dims="group")
        pm.Deterministic("gap", p[1] - p[0])
        pm.Binomial("y", n=pm.Data("n", 20), p=p, observed=[4, 15], dims="group")
    idata = oc.evidence(model, random_seed=0).idata
    p = idata["posterior"]["p"]
    assert list(p["group"]) == ["a", "b"]
    np.testing.assert_allclose(p.mean(("chain", "draw")), [6 / 25, 17 / 25], atol=0.008)
    np.testing.assert_allclose(idata["posterior"]["gap"], p.sel(group="b") - p.sel(group="a"))
    np.testing.assert_allclose(idata["log_prior"]["p"], stats.beta.logpdf(p, 2, 3), atol=1e-9)
    np.testing.assert_allclose(idata["log_likelihood"]["y"], stats.binom.logpmf([4, 15], 20, p))
    assert idata["observed_data"]["y"].sel(group="b") == 15
    assert idata["constant_data"]["n"] == 20


def test_missing_values_are_drawn_from_the_predictive_distribution():
    posterior = oc.evidence(CASES["missing_values"]().model, random_seed=0).idata["posterior"]
    residuals = (posterior["y_unobserved"] - posterior["mu"]).to_numpy()
    assert residuals.std() == pytest.approx(0.75, rel=0.05)
    assert (posterior["y"][..., 0] == 4.1).all()


def test_large_arrays_are_stored_only_on_request(monkeypatch):
    monkeypatch.setattr(inference_data, "LARGEST_STORED", 20_000)
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Deterministic("fit", pm.Normal("b") * np.arange(30)), observed=np.ones(30)
        )
    lean, full = (oc.evidence(model, store_all=flag).idata for flag in (False, True))
    assert "log_likelihood" not in lean.children
    assert list(lean["posterior"]) == ["b"]
    assert "store_all=True" in lean.attrs["left_out"]
    assert full["log_likelihood"]["y"].shape == full["posterior"]["fit"].shape


def test_an_evidence_is_frozen_and_can_be_pickled():
    result = oc.evidence(coin(), random_seed=0)
    with pytest.raises(FrozenInstanceError):
        result.se = 0
    assert pickle.loads(pickle.dumps(result)).log_evidence == result.log_evidence


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "no method 'magic'.*bridge"),
        ({"target_se": 0}, "positive number"),
        ({"target_se": "small"}, "positive number"),
        ({"max_evaluations": 5}, "at least 100"),
        ({"random_seed": -1}, "integer from 0"),
        ({"random_seed": 1.5}, "integer from 0"),
        ({"potentials": ["x"]}, "must be a dict"),
        ({"potentials": {"x": "prior"}}, "no Potential 'x'"),
        ({"improper": ["q"]}, "no free variable 'q'"),
        ({"idata": {}}, "DataTree"),
    ],
)
def test_a_bad_argument_names_the_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        oc.evidence(coin(), **options)


def test_only_a_model_is_accepted():
    with pytest.raises(TypeError, match=r"function.*pm\.Model"):
        oc.evidence(coin)


def test_a_dim_may_hold_a_slash():
    with pm.Model(coords={"ba/da": [1, 2]}) as model:
        pm.Binomial("y", n=9, p=pm.Uniform("p", dims="ba/da"), observed=[2, 7], dims="ba/da")
    assert oc.evidence(model).idata["posterior"]["p"].dims[-1] == "ba\N{DIVISION SLASH}da"


def test_an_order_that_pymc_reverses_is_reported():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        means = pm.TruncatedNormal("means", upper=1, shape=2, transform=ordered)
        pm.Normal("y", means, observed=[-1.0, 0.5])
    with pytest.warns(oc.EvidenceWarning, match="'means' has only an upper bound"):
        draws = oc.evidence(model, random_seed=0).idata["posterior"]["means"].to_numpy()
    assert np.all(draws[..., 0] >= draws[..., 1])


def test_a_sparse_matrix_of_parameters_is_refused_with_the_cure():
    with pm.Model() as model:
        scaled = sparse.col_scale(sparse.as_sparse(csr_matrix(np.eye(2))), pm.Normal("b", shape=2))
        pm.Normal("y", sparse.sp_sum(scaled, axis=1), observed=[0.0, 1.0])
    with pytest.raises(oc.ModelError, match="make this one dense"):
        oc.evidence(model)


def test_nuts_samples_a_model_that_is_undefined_at_the_origin():
    with pm.Model() as model:
        mean = pm.Normal("mean", 50.0, 1.0)
        pm.Normal("y", Assert()(mean, mean > 1), observed=49.0)
    result = oc.evidence(model, method="nuts", random_seed=0)
    assert_right(result, stats.norm.logpdf(49, 50, np.sqrt(2)))
