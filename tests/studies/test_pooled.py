import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import gammaln

from occam_models import integration_models
from occam_pymc.reading import compile_model
from occam_pymc.reading.linear_likelihood import linear_family
from occam_pymc.studies.pooled import pooled_evidences
from tests.studies.rates import exact, rate_models
from tests.truth.quadrature import TABLES


def pool(model, datasets, seed=0):
    """Rows of estimate and error, NaN where the pool gave none; None without a pool."""
    compiled, rng = compile_model(model), np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        family = linear_family([compiled.with_responses({"y": y}) for y in datasets], rng)
        if family is None:
            return None
        return np.array(
            [found or (np.nan, np.nan) for found in pooled_evidences(family, 0.05, rng)]
        )


def test_error_bars_cover_over_independent_pools():
    model, z = rate_models([0] * 4)["different"], []
    for seed in range(20):
        hits = np.random.default_rng(seed).integers(21, size=(12, 4))
        value, se = pool(model, hits, seed).T
        z += list((value - exact(hits)[:, 1]) / se)
    z = np.array(z)[~np.isnan(z)]  # The pool may decline a data set.
    assert len(z) > 220
    assert 0.9 < np.mean(np.abs(z) < 1.96) < 0.995
    assert abs(np.mean(z)) < 0.25


@pytest.mark.parametrize("name", ["FLMP", "LIM", "TSD"])
def test_tables_a_to_c_match_quadrature(name):
    tables = [TABLES[key] for key in "ABC"]
    model = integration_models(tables[0].counts, trials=20)[name]
    value, se = pool(model, [table.counts for table in tables]).T
    assert np.all(abs(value - [table.exact[name] for table in tables]) < 4 * se)


def test_a_normal_of_unknown_variance_has_a_pool():
    data = np.random.default_rng(0).normal(1, 2, (15, 6))
    with pm.Model() as model:
        precision = pm.Gamma("precision", 3, 6)
        pm.Normal("y", pm.Normal("mean", tau=precision), tau=precision, observed=data[0])
    value, se = pool(model, data).T
    truth = stats.multivariate_t(np.zeros(6), 2 * (np.eye(6) + 1), df=6).logpdf(data)
    assert np.all(abs(value - truth) < 4 * se)


def test_a_multinomial_has_a_pool():
    data = np.random.default_rng(0).multinomial(12, [0.2, 0.3, 0.5], 15)
    with pm.Model() as model:
        pm.Multinomial("y", 12, pm.Dirichlet("p", np.ones(3)), observed=data[0])
    value, se = pool(model, data).T
    assert np.all(abs(value - (gammaln(3) + gammaln(13) - gammaln(15))) < 4 * se)


def test_a_likelihood_outside_the_exponential_family_has_none():
    data = np.random.default_rng(0).normal(size=(30, 3))
    with pm.Model() as model:
        pm.Laplace("y", pm.Normal("mean"), 1, observed=data[0])
    assert pool(model, data) is None


def test_a_support_that_moves_with_the_data_gets_no_wrong_answer():
    data = np.random.default_rng(0).uniform(0, 0.02, (15, 3))
    data[0, 0] = 0.05
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Uniform("top", 0, 10), observed=data[0])
    value, se = pool(model, data).T
    truth = np.log((data.max(axis=1) ** -2 - 0.01) / 20)
    assert np.isnan(value).sum() >= 14
    assert not np.any(abs(value - truth) > 4 * se)
