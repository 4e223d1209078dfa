import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import occam_models as om
import occam_pymc as oc
from occam_pymc.evidences.prior_routes import draw_from_prior
from occam_pymc.inference.reference.gibbs import GibbsChains
from occam_pymc.reading import compile_model
from tests.truth.cases import CASES
from tests.truth.quadrature import TABLES

METHODS = ["prior", "gibbs"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("table", "ABC")
def test_the_papers_estimators_match_quadrature(table, method):
    for name, model in om.integration_models(TABLES[table].counts, trials=20).items():
        result = oc.evidence(model, method=method, target_se=0.06, random_seed=1)
        assert result.reliable
        assert result.log_evidence == pytest.approx(TABLES[table].exact[name], abs=4 * result.se)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "name",
    ["ordered_uniform_decreasing", "ordered_by_potential", "bound_is_parameter", "change_point"],
)
def test_restricted_dependent_and_discrete_priors_are_handled(name, method):
    case = CASES[name]()
    result = oc.evidence(case.model, method=method, target_se=0.05, random_seed=1, **case.options)
    assert result.log_evidence == pytest.approx(case.exact, abs=4 * result.se)


@pytest.mark.parametrize("method", METHODS)
def test_the_posterior_and_the_running_estimate_are_right(method):
    result = oc.evidence(om.detection_rates([7], trials=9), method=method, random_seed=1)
    draws = result.idata["posterior"]["p"].values.ravel()
    assert stats.kstest(draws, stats.beta(8, 3).cdf).statistic < 0.04
    running = result.running
    assert running.index.is_monotonic_increasing
    assert running.iloc[-1].tolist() == pytest.approx([result.log_evidence, result.se])
    assert ((running["log_evidence"] + np.log(10)).abs() < 4 * running["se"]).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_sum_that_a_few_draws_carry_is_unreliable(method):
    table = TABLES["asi_ashi_1a"]
    model = om.flmp(table.counts, trials=table.trials)
    with pytest.warns(oc.EvidenceWarning, match="A few draws carry the sum"):
        assert not oc.evidence(model, method=method, max_evaluations=50_000, random_seed=1).reliable


def test_the_gibbs_chains_are_correlated_and_keep_the_prior():
    target = compile_model(om.detection_rates([1, 2, 3, 4], trials=9)).target()
    points = GibbsChains(target, [np.arange(4)], 2000, np.random.default_rng(0))(10)
    before, last = points.reshape(10, 2000, 4)[-2:]
    assert stats.kstest(last.ravel(), "norm").pvalue > 0.001
    assert np.corrcoef(before[:, 0], last[:, 0])[0, 1] > 0.1


def test_draws_obey_a_potential_in_the_prior():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("positive", pt.where(x > 0, 0, -np.inf))
        pm.Normal("y", x, observed=5.0)
    compiled = compile_model(model, potentials={"positive": "prior"})
    draws = draw_from_prior(compiled, 1500, np.random.default_rng(0))
    assert draws.shape == (1500, 1)
    assert stats.kstest(draws[:, 0], "halfnorm").statistic < 0.06


def test_an_improper_prior_cannot_be_drawn_from():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=[1.0, 2.0])
    for method in METHODS:
        with pytest.raises(oc.ModelError, match="improper prior on 'mu'"):
            oc.evidence(model, method=method, improper=["mu"])
    with pytest.raises(oc.ModelError, match="improper prior on 'mu'"):
        draw_from_prior(compile_model(model), 1, np.random.default_rng(0))
