import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import occam_models as om
import occam_pymc as oc
from occam_pymc.evidences import evidence
from tests.truth.quadrature import TABLES

Y = np.array([1.0, 3.0, 2.0, 5.0, 3.0, 4.0])
SLEEP = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])  # Cushny & Peebles (1905).


def model_of(observe):
    with pm.Model() as model:
        observe(pm.Uniform("p", 0.1, 0.9))
    return model


def normal(y=Y):
    return model_of(lambda p: pm.Normal("y", 5 * p, observed=y))


def binomial(n=10, y=Y):
    return model_of(lambda p: pm.Binomial("y", n, p, observed=y))


@pytest.fixture(scope="module")
def table_a():
    return oc.compare(om.integration_models(TABLES["A"].counts, trials=20), random_seed=0)


def test_the_table_ranks_models_by_their_exact_evidence(table_a):
    table = table_a.table
    assert list(table.index) == ["FLMP", "TSD", "LIM"]
    assert list(table.columns) == [
        *("log_evidence", "se", "log_bf", "log_bf_se", "probability", "reliable", "elpd_loo"),
        *("elpd_diff", "elpd_diff_se", "p_loo", "loo_reliable", "elpd_waic", "p_waic"),
        "waic_reliable",
    ]
    exact = np.array([TABLES["A"].exact[name] for name in table.index])
    assert np.all(np.abs(table["log_bf"] - (exact - exact[0])) <= 4 * table["log_bf_se"])
    np.testing.assert_allclose(
        table["probability"], np.exp(exact) / np.exp(exact).sum(), atol=0.005
    )


def test_a_bayes_factor_carries_both_errors(table_a):
    factor = table_a.log_bayes_factor("LIM", "TSD")
    assert factor.value == table_a["LIM"].log_evidence - table_a["TSD"].log_evidence
    assert factor.se == pytest.approx(np.hypot(table_a["LIM"].se, table_a["TSD"].se))
    assert factor.reliable
    with pytest.raises(KeyError, match=r"no model 'flmp'.*FLMP"):
        table_a["flmp"]


@pytest.fixture(scope="module")
def finished():
    return {
        "a": oc.evidence(binomial(), random_seed=0),
        "b": oc.evidence(binomial(), random_seed=1),
    }


@given(st.floats(1e-3, 1e3))
def test_prior_odds_multiply_the_bayes_factor(finished, odds):
    result = oc.compare(finished, prior_probabilities={"b": 1, "a": odds})
    posterior_odds = result.table.loc["a", "probability"] / result.table.loc["b", "probability"]
    assert np.log(posterior_odds) == pytest.approx(
        np.log(odds) + result.log_bayes_factor("a", "b").value
    )


def test_a_models_result_depends_on_its_name_and_not_on_its_company():
    pair = oc.compare({"a": binomial(), "b": binomial()}, random_seed=5)
    alone = oc.compare({"b": binomial()}, random_seed=5)
    assert pair["a"].log_evidence != pair["b"].log_evidence == alone["b"].log_evidence
    assert oc.evidence(binomial(), random_seed=alone["b"].random_seed).se == alone["b"].se


def test_unreliability_follows_the_number(finished):
    with pytest.warns(oc.EvidenceWarning):
        starved = oc.evidence(binomial(), max_evaluations=500, random_seed=0)
    result = oc.compare({**finished, "c": starved})
    assert not result.log_bayes_factor("a", "c").reliable
    assert result.log_bayes_factor("a", "b").reliable
    assert not result.table.loc["c", ["reliable", "loo_reliable"]].any()


def trials(p):
    pm.Bernoulli("y", p, observed=(np.arange(10) < Y[:, None]).ravel())


def censored(p):
    pm.Censored("y", pm.Normal.dist(5 * p), lower=None, upper=5.0, observed=Y)


def with_times(n):
    return lambda p: (pm.Binomial("y", n, p, observed=Y), pm.Normal("t", p, observed=Y / 7))


DIFFERENT_DATA = {
    "log": (normal, lambda: normal(np.log(Y)), "values differ.*LogNormal"),
    "one value": (normal, lambda: normal(Y + 1e-4 * (Y == 5)), "values differ"),
    "dropped row": (normal, lambda: normal(Y[1:]), "6 observed values and the other 5"),
    "missing row": (normal, lambda: normal(np.r_[np.nan, Y[1:]]), "6 observed values"),
    "mass and density": (normal, binomial, "densities where the other gives probabilities"),
    "censoring": (normal, lambda: model_of(censored), "same censoring"),
    "another n": (binomial, lambda: binomial(12), "numbers of trials differ"),
    "another n in a mixture": (
        binomial,
        lambda: model_of(lambda p: pm.ZeroInflatedBinomial("y", 0.9, 12, p, observed=Y)),
        "numbers of trials differ",
    ),
    "another n under a bound": (
        binomial,
        lambda: model_of(lambda p: pm.Truncated("y", pm.Binomial.dist(12, p), lower=1, observed=Y)),
        "numbers of trials differ",
    ),
    "another n beside other data": (
        lambda: model_of(with_times(10)),
        lambda: model_of(with_times(12)),
        "numbers of trials differ",
    ),
    "a point mass": (
        normal,
        lambda: model_of(
            lambda p: pm.Mixture(
                "y", [0.1, 0.9], [pm.DiracDelta.dist(3.0), pm.Normal.dist(p)], observed=Y
            )
        ),
        "densities where the other gives probabilities",
    ),
    "trials": (binomial, lambda: model_of(trials), "counts or single trials"),
}


@pytest.mark.parametrize("name", DIFFERENT_DATA)
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_different_data_are_refused_before_any_sampling(name, monkeypatch):
    monkeypatch.setattr(evidence, "fit_model", None)
    first, second, message = DIFFERENT_DATA[name]
    with pytest.raises(oc.ModelError, match=f"'a' and 'b' do not explain the same data.*{message}"):
        oc.compare({"a": first(), "b": second()})


def test_a_finished_evidence_is_checked_too(finished):
    with pytest.raises(oc.ModelError, match="same data"):
        oc.compare({**finished, "c": binomial(y=Y + 1)})


@pytest.mark.parametrize(
    "other",
    [
        lambda p: pm.Poisson("counts", 6 * p, observed=Y),
        lambda p: pm.Binomial("y", [10] * 6 + [0], p, observed=np.r_[Y, 0]),
        lambda p: (
            pm.Binomial("u", 10, p, observed=Y[:2]),
            pm.Binomial("v", 10, p, observed=Y[2:]),
        ),
    ],
)
def test_the_same_data_in_another_form_are_accepted_and_paired(other):
    table = oc.compare({"a": binomial(), "b": model_of(other)}, random_seed=0).table
    assert table["elpd_diff"].notna().all()


def test_a_potential_likelihood_is_marked_unchecked_and_has_no_loo():
    hidden = model_of(lambda p: pm.Potential("y", pm.logp(pm.Binomial.dist(10, p), Y)))
    result = oc.compare({"a": binomial(), "b": hidden}, random_seed=0)
    factor = result.log_bayes_factor("a", "b")
    assert abs(factor.value) < 4 * factor.se
    assert np.isnan(result.table.loc["b", "elpd_loo"])
    assert "could not be checked" in result.warnings[0]
    assert "no LOO or WAIC, because a Potential" in result.warnings[1]


def t_test(effect, power=1.0):
    with pm.Model() as model:
        variance = pm.HalfFlat("variance")
        pm.Potential("jeffreys", -power * pt.log(variance))
        delta = pm.Cauchy("delta", 0, 0.5**0.5) if effect else 0.0
        pm.Normal("y", delta * pt.sqrt(variance), pt.sqrt(variance), observed=SLEEP)
    return model


SHARED = {"potentials": {"jeffreys": "prior"}, "improper": ["variance"], "random_seed": 0}


def test_a_shared_improper_prior_gives_the_published_bayes_factor():
    result = oc.compare({"null": t_test(False), "effect": t_test(True)}, **SHARED)
    factor = result.log_bayes_factor("effect", "null")
    assert factor.value == pytest.approx(np.log(17.25888), abs=4 * factor.se)
    assert "only differences" in result.warnings[0]


def test_improper_priors_that_differ_are_refused():
    with pytest.raises(oc.ModelError, match="differ in their improper priors"):
        oc.compare({"null": t_test(False), "effect": t_test(True, power=0.5)}, **SHARED)
    with pytest.raises(oc.ModelError, match="differ in their improper priors"):
        oc.compare({"null": oc.evidence(t_test(False), **SHARED), "proper": normal(SLEEP)})


def test_models_without_parameters_compare_exactly():
    def fixed(p):
        with pm.Model() as model:
            pm.Binomial("y", 10, p, observed=Y)
        return model

    table = oc.compare({"low": fixed(0.3), "half": fixed(0.5)}).table
    exact = [stats.binom.logpmf(Y, 10, p).sum() for p in (0.3, 0.5)]
    for column in ("log_evidence", "elpd_loo", "elpd_waic"):
        np.testing.assert_allclose(table[column], exact, rtol=1e-6)
    assert (table["se"] == 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"idata": None}, r"evidence\(model, idata"),
        ({"draws": 100}, "no option 'draws'"),
        ({"potentials": {"x": "prior"}}, "No model has a Potential 'x'"),
        ({"prior_probabilities": [1, 2, 3]}, "prior_probabilities"),
        ({"prior_probabilities": {"b": 1}}, "prior_probabilities"),
        ({"prior_probabilities": [-1]}, "prior_probabilities"),
        ({"loo_by": "person"}, "do not fit model 'a'"),
        ({"loo_by": [1] * 6}, "one group"),
    ],
)
def test_a_bad_argument_names_the_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        oc.compare({"a": binomial()}, **options)


@pytest.mark.parametrize("models", [{}, [1, 2], {3: None}, {"a": "model"}])
def test_models_must_be_a_dict_of_names_and_models(models):
    with pytest.raises(TypeError, match=r"dict|string|pm\.Model"):
        oc.compare(models)


def test_a_mixture_of_censored_parts_is_censored_too():
    def lapses(p):
        parts = [pm.Censored.dist(pm.Normal.dist(mu), None, 5.0) for mu in (5 * p, 3.0)]
        pm.Mixture("y", [0.9, 0.1], parts, observed=Y)

    result = oc.compare({"plain": model_of(censored), "lapses": model_of(lapses)}, random_seed=0)
    assert result.table["elpd_diff"].notna().all()
