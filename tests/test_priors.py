import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import gammaln

import occam_pymc as oc


@pytest.mark.parametrize("decreasing", [False, True])
def test_density_is_k_factorial_over_the_volume_on_ordered_vectors_only(decreasing):
    dist = oc.OrderedUniform.dist(-1, 3, decreasing=decreasing, shape=3)
    values = np.array([[-0.5, 0.0, 2.0], [0.0, -0.5, 2.0], [-2.0, 0.0, 2.0], [0.0, 1.0, 3.5]])
    density = pm.logp(dist, values[:, ::-1] if decreasing else values).eval()
    np.testing.assert_allclose(density, [np.log(6 / 4**3), -np.inf, -np.inf, -np.inf])


@pytest.mark.parametrize("decreasing", [False, True])
def test_draws_have_the_beta_marginals_of_order_statistics(decreasing):
    dist = oc.OrderedUniform.dist([0, 2], [1, 6], decreasing=decreasing, shape=(4000, 2, 4))
    draws = pm.draw(dist, random_seed=0)
    unit = (draws - np.array([[0], [2]])) / np.array([[1], [4]])
    unit = unit[..., ::-1] if decreasing else unit
    assert np.all(np.diff(unit) > 0)
    for k in range(4):
        assert stats.kstest(unit[..., k].ravel(), stats.beta(k + 1, 4 - k).cdf).pvalue > 1e-4


def test_standard_normals_become_order_statistics():
    supports = oc.ordered_from_normal(np.random.default_rng(0).normal(size=(8000, 5))).eval()
    for k in range(5):
        assert stats.kstest(supports[:, k], stats.beta(k + 1, 5 - k).cdf).pvalue > 1e-4


@pytest.fixture(scope="module", params=[False, True])
def round_trip(request):
    with pm.Model() as model:
        x = oc.OrderedUniform("x", -2, 5, decreasing=request.param, shape=4)
    (value,) = model.replace_rvs_by_values([x])
    back = model.rvs_to_transforms[x].forward(value, *x.owner.inputs)
    return model.compile_fn([back, model.logp()], inputs=model.value_vars, point_fn=False)


@given(st.lists(st.floats(-3, 3), min_size=4, max_size=4))
def test_the_transform_inverts_and_makes_the_prior_standard_normal(round_trip, z):
    back, density = round_trip(np.array(z))
    np.testing.assert_allclose(back, z, atol=1e-5)
    assert density == pytest.approx(stats.norm.logpdf(z).sum())


def test_dims_and_random_bounds_work_with_prior_predictive_draws():
    with pm.Model(coords={"person": ["a", "b"], "level": range(3)}):
        top = pm.Uniform("top", 1, 2)
        oc.OrderedUniform("x", 0, top, dims=("person", "level"))
        prior = pm.sample_prior_predictive(200, random_seed=0).prior
    assert prior["x"].dims == ("chain", "draw", "person", "level")
    assert (prior["x"] <= prior["top"]).all()
    assert prior["x"].max() > 1.5


def test_nuts_recovers_the_prior_means():
    with pm.Model():
        oc.OrderedUniform("x", shape=3)
        idata = pm.sample(1000, tune=300, chains=2, cores=1, random_seed=0, progressbar=False)
    means = idata.posterior["x"].mean(("chain", "draw"))
    np.testing.assert_allclose(means, [0.25, 0.5, 0.75], atol=0.03)


def test_it_can_be_observed():
    with pm.Model() as model:
        oc.OrderedUniform("x", 0, 2, observed=[0.1, 0.5, 0.7, 1.9])
    assert model.logp().eval() == pytest.approx(gammaln(5) - 4 * np.log(2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "shape= or dims="),
        ({"lower": 2, "upper": 1, "shape": 3}, "lower below upper"),
        ({"upper": np.inf, "shape": 3}, "finite bounds"),
    ],
)
def test_bad_arguments_name_the_cure(arguments, message):
    with pytest.raises(ValueError, match=message):
        oc.OrderedUniform.dist(**arguments)
