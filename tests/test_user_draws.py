"""`evidence(model, idata=...)`, on draws that PyMC or an exact sampler made."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import occam_pymc as oc
from occam_pymc.inference import mode_checks
from occam_pymc.inference.proposals.mixture import fit_mixture
from tests.test_evidences import assert_right
from tests.truth.cases import CASES
from tests.truth.hierarchies import correlated_effects, hierarchical_binomial

QUIET = {"random_seed": 0, "progressbar": False, "cores": 1, "compute_convergence_checks": False}
HITS = np.array([3, 9, 14])


def rates(hits=HITS, prior=1.0):
    with pm.Model() as model:
        pm.Binomial("y", n=20, p=pm.Beta("p", prior, prior, shape=len(hits)), observed=hits)
    return model


def exact_draws(count=1000, **groups):
    draws = stats.beta(1 + HITS, 21 - HITS).rvs((4, count, 3), np.random.default_rng(0))
    return az.from_dict({"posterior": {"p": draws}, **groups})


@pytest.fixture(scope="module")
def trace():
    return pm.sample(chains=4, tune=300, model=rates(), nuts_sampler="nutpie", **QUIET)


@pytest.mark.parametrize(
    "sample",
    [
        lambda: pm.sample(chains=2, tune=300, nuts_sampler="pymc", **QUIET),
        lambda: pm.sample(3000, chains=2, step=pm.Metropolis(), **QUIET),
        lambda: pm.sample_smc(1500, chains=2, **QUIET),
        exact_draws,
    ],
)
def test_draws_from_any_sampler_give_the_exact_evidence_and_are_kept(sample):
    with rates() as model:
        idata = sample()
    result = oc.evidence(model, idata=idata, random_seed=0)
    assert_right(result, -3 * np.log(21), 0.01)
    np.testing.assert_allclose(result.idata["posterior"]["p"], idata["posterior"]["p"])


@pytest.mark.parametrize("centred", [True, False])
def test_nutpie_draws_of_a_hierarchy_give_the_exact_evidence(centred):
    model, exact, _ = hierarchical_binomial(100, centred)
    idata = pm.sample(chains=4, tune=400, model=model, nuts_sampler="nutpie", **QUIET)
    assert_right(oc.evidence(model, idata=idata, random_seed=0), exact)


@pytest.mark.parametrize(
    "name", ["change_point", "ordered_unequal_normal", "missing_values", "von_mises_weak_data"]
)
def test_the_rules_about_priors_hold_for_given_draws(name):
    model, exact, _ = CASES[name]()
    idata = oc.evidence(model, random_seed=0).idata
    assert_right(oc.evidence(model, idata=idata, random_seed=1), exact)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: rates(HITS + 1), "values of 'y' differ"),
        (lambda: rates(prior=1.2), "recorded another density"),
        (lambda: CASES["diffuse_prior"]().model, "differ|lack"),
    ],
)
def test_draws_of_other_data_or_another_model_are_refused(trace, model, message):
    with pytest.raises(oc.ModelError, match=message):
        oc.evidence(model(), idata=trace)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: rates(HITS + 2), "do not follow its posterior"),
        (lambda: rates(prior=6.0), "do not follow its posterior"),
        (lambda: rates(HITS[:2]), "shape"),
    ],
)
def test_bare_draws_are_checked_against_the_density(model, message):
    with pytest.raises(oc.ModelError, match=message):
        oc.evidence(model(), idata=exact_draws(), random_seed=0)


def slow():
    draws = np.repeat(exact_draws(8)["posterior"]["p"].to_numpy(), 125, axis=1)
    return az.from_dict({"posterior": {"p": draws}})


def stuck():
    idata = exact_draws()
    idata["posterior"]["p"][0] *= 0.5
    return idata


@pytest.mark.parametrize(
    ("draws", "message", "check"),
    [
        (lambda: exact_draws(25), "only 100 posterior draws", "draws"),
        (
            lambda: exact_draws(sample_stats={"diverging": np.eye(4, 1000, dtype=bool)}),
            "diverged",
            "divergences",
        ),
        (stuck, "R-hat", "R-hat"),
        (slow, "worth only", "effective draws"),
    ],
)
def test_poor_draws_make_the_result_unreliable(draws, message, check):
    with pytest.warns(oc.EvidenceWarning, match=message):
        result = oc.evidence(rates(), idata=draws(), random_seed=0)
    assert not result.reliable
    assert result.checks.loc[check, "status"] == "failed"


def one_of_two_modes(fold):
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("mu") - fold), 0.1, observed=2.0)
    draws = np.random.default_rng(0).normal((2 + fold) / 1.01, 101**-0.5, (4, 1000))
    return oc.evidence(model, idata=az.from_dict({"posterior": {"mu": draws}}), random_seed=0)


def test_chains_that_all_sit_in_one_of_two_modes_are_caught_and_the_other_is_placed():
    with pytest.warns(oc.EvidenceWarning, match=r"posterior draws miss, near mu = -1\.[67]"):
        result = one_of_two_modes(0.3)
    assert not result.reliable
    assert result.checks.loc["modes", "status"] == "failed"


def test_chains_in_one_of_two_mirror_modes_give_the_evidence_of_both():
    result = one_of_two_modes(0.0)
    assert_right(result, np.log(2) + stats.norm.logpdf(2, 0, np.sqrt(1.01)))
    assert (result.idata["posterior"]["mu"] > 0).all()
    assert "mirror modes" in result.warnings[0]


def test_draws_of_correlated_effects_give_the_exact_evidence():
    """Both the covariance and the effects are held in other coordinates than the sampler's."""
    model, exact, _ = correlated_effects(1.0, 0.3, centred=True)
    idata = pm.sample(chains=4, tune=400, model=model, nuts_sampler="nutpie", **QUIET)
    assert_right(oc.evidence(model, idata=idata, random_seed=0), exact)


def test_a_part_of_the_known_mode_does_not_count_as_a_missed_one(monkeypatch):
    def finds_the_known_mode(meter, prior_draws, draws, proposal, log_evidence, rng):
        part = draws.points[draws.points[:, 0] > np.median(draws.points[:, 0])]
        return [(fit_mixture(part, np.ones(len(part))), log_evidence)]

    monkeypatch.setattr(mode_checks, "lost_modes", finds_the_known_mode)
    assert oc.evidence(rates(), idata=exact_draws(), random_seed=0).reliable
