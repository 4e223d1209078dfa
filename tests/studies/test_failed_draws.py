"""A data set that cannot be drawn is a failure, and no other takes its place."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import occam_pymc as oc
from occam_pymc.data.simulation import simulate
from occam_pymc.reading import compile_model

X = np.array([0.0, 10, 20, 30])


def draws(build, count=4000):
    with pm.Model() as model:
        build()
    return simulate(compile_model(model), {}, count, np.random.default_rng(0))["y"]


def test_rates_too_large_to_draw_from_are_reported_failures():
    models = {}
    for name in ("slope", "flat"):
        with pm.Model() as models[name]:
            slope = pm.Normal("b") if name == "slope" else 0
            pm.Poisson("y", pt.exp(pm.Normal("a", 3, 0.1) + slope * X), observed=[3, 5, 9, 14])
    with pytest.warns(oc.EvidenceWarning, match="its draw failed"):
        result = oc.recover(models, n_datasets=30, criteria="aic", cores=1, random_seed=0)
    responses = result.datasets["y"]
    has_failed = np.isnan(responses).any(axis=1)
    assert np.all(responses[~has_failed, 0] > 0)  # At a rate of 20, a 0 has odds of 2e-9.
    assert set(result.index[has_failed]) == set(result.failures.index)


def shares(first):
    return pt.stack([first, 1 - first])


FAILING = {  # Each fails where a standard normal exceeds 1.
    "a huge rate": lambda a: pm.Poisson("y", pt.exp(43.66 * a), observed=[1]),
    "a negative scale": lambda a: pm.Normal("y", 0, 1 - a, observed=[1.0]),
    "a chance above 1": lambda a: pm.Binomial("y", 5, pt.exp(a - 1), observed=[1]),
    "a negative share": lambda a: pm.Categorical("y", shares(pt.exp(a - 1)), observed=[1]),
    "a share of NaN": lambda a: pm.Categorical("y", shares(pt.tanh((1 - a) ** 0.5)), observed=[1]),
    "a part of a mixture": lambda a: pm.ZeroInflatedPoisson("y", 0.5, 1 - a, observed=[1]),
    "a latent count": lambda a: pm.Normal("y", pm.Poisson("k", pt.exp(43.66 * a)), observed=[1.0]),
    "a cast of NaN": lambda a: pm.DiscreteWeibull("y", 0.5, 1 + (1 - a) ** 0.5, observed=[1]),
    "a count past 64 bits": lambda a: pm.Geometric("y", pt.where(a > 1, 1e-300, 0.5), observed=[1]),
    "an index": lambda a: pm.Normal("y", pt.constant([0.5])[(a > 1) * 1], observed=[1.0]),
}


@pytest.mark.parametrize("kind", FAILING)
def test_the_share_of_failed_draws_is_that_of_the_impossible_parameters(kind):
    failed = np.isnan(draws(lambda: FAILING[kind](pm.Normal("a"))))
    assert failed.mean() == pytest.approx(stats.norm.sf(1), abs=4 * np.sqrt(0.14 / 4000))


@pytest.mark.parametrize("concentrations", [[0.001, 0.002, 0.001], [0.001, 2.0, 0.05], [1e-8] * 3])
def test_dirichlet_draws_have_their_moments_at_tiny_concentrations(concentrations):
    found = draws(lambda: pm.Dirichlet("y", concentrations, observed=np.full(3, 1 / 3)))
    true = stats.dirichlet(concentrations)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert np.all(abs(found.mean(axis=0) - true.mean()) < 4 * np.sqrt(true.var() / 4000))


def test_a_sparse_dirichlet_prior_generates_counts_in_one_category():
    with pm.Model() as model:
        pm.Multinomial("y", 10, pm.Dirichlet("p", np.full(3, 0.001)), observed=[3, 3, 4])
    result = oc.recover({"m": model}, n_datasets=20, criteria="sse", cores=1, random_seed=0)
    assert np.mean(result.datasets["y"].max(axis=1) == 10) > 0.8
    assert len(set(result.datasets["y"].argmax(axis=1))) == 3


def test_a_logp_that_reads_its_data_reads_the_simulated_data():
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Normal("mu"),
            logp=lambda value, mu: pm.logp(pm.Normal.dist(mu), value.eval()),
            random=lambda mu, rng, size: rng.normal(mu, size=size),
            observed=[0.1, 0.5],
        )
    result = oc.recover({"m": model}, n_datasets=12, criteria="evidence", cores=1, random_seed=0)
    exact = stats.multivariate_normal(np.zeros(2), np.eye(2) + 1).logpdf(result.datasets["y"])
    assert np.all(abs(result.log_evidence["m"] - exact) < 4.5 * result.se["m"])
