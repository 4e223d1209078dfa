import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import occam_pymc as oc
from occam_pymc.reading import compile_model
from occam_pymc.reading.gradients import batched_gradient
from occam_pymc.reading.variables import evaluate_at, points_from
from tests.truth.cases import CASES

Y = np.array([0.3, -1.2, 0.8])


def normal_mean(**prior):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", **prior), observed=Y)
    return model


def test_the_two_factors_are_the_prior_and_the_likelihood():
    points = np.array([[-0.4], [2.0]])
    log_prior, log_likelihood = compile_model(normal_mean(sigma=3)).target().log_density(points)
    np.testing.assert_allclose(log_prior, stats.norm.logpdf(points[:, 0], 0, 3))
    np.testing.assert_allclose(log_likelihood, stats.norm.logpdf(Y, points).sum(axis=1))


def test_an_invalid_parameter_gives_minus_infinity_at_that_point_alone():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Normal("sd", 1), observed=Y)
    _, log_likelihood = compile_model(model).target().log_density(np.array([[2.0], [-1.0]]))
    np.testing.assert_allclose(log_likelihood, [stats.norm.logpdf(Y, 0, 2).sum(), -np.inf])


def test_later_changes_to_the_data_do_not_reach_a_compiled_model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu") * pm.Data("x", np.ones(3)), observed=pm.Data("seen", Y))
        compiled = compile_model(model)
        pm.set_data({"x": np.zeros(3), "seen": 2 * Y})
    np.testing.assert_allclose(compiled.pointwise(np.ones((1, 1)))[:, 0], stats.norm.logpdf(Y, 1))


def test_new_responses_leave_the_predictors_alone():
    with pm.Model() as model:
        data = pm.Data("data", Y)
        pm.Normal("y", pm.Normal("mu") * data, observed=data)
    other = compile_model(model).with_responses({"y": np.zeros(3)})
    np.testing.assert_allclose(other.pointwise(np.ones((1, 1)))[:, 0], stats.norm.logpdf(0, Y))


def test_children_of_an_ordered_variable_are_drawn_given_its_sorted_values():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered)
        child = pm.Normal("child", mu[1], 0.01)
        pm.Normal("y", child, observed=Y)
    compiled, rng = compile_model(model), np.random.default_rng(0)
    (draws,) = evaluate_at(compiled, [child], compiled.target().draw_prior(20_000, rng), rng)
    assert draws.mean() == pytest.approx(1 / np.sqrt(np.pi), abs=0.025)  # The larger of two.


@pytest.mark.parametrize(
    "name", ["ordered_uniform_rates", "lkj_cholesky_cov", "bound_is_parameter"]
)
def test_named_values_lead_back_to_their_points(name):
    compiled, rng = compile_model(CASES[name]().model), np.random.default_rng(0)
    points, variables = rng.normal(size=(5, compiled.layout.dimension)), compiled.layout.variables
    values = dict(
        zip(
            [rv.name for rv in variables],
            evaluate_at(compiled, variables, points, rng),
            strict=True,
        )
    )
    np.testing.assert_allclose(points_from(compiled, values, rng), points, atol=1e-7)


@pytest.mark.parametrize(
    "name", ["ordered_uniform_averaging", "dirichlet_batched", "named_dims", "scan_learning_rate"]
)
def test_the_gradient_matches_finite_differences(name):
    compiled = compile_model(CASES[name]().model)
    target = compiled.target()
    point, steps = (
        np.random.default_rng(0).normal(size=target.dimension),
        1e-6 * np.eye(target.dimension),
    )
    up, down = (np.add(*target.log_density(point + sign * steps)) for sign in (1, -1))
    gradient = batched_gradient(compiled, point[None])[0]
    np.testing.assert_allclose(gradient, (up - down) / 2e-6, rtol=1e-4, atol=1e-5)


def refused(build):
    with pm.Model() as model:
        build()
    return model


def observe(mu, **keywords):
    pm.Normal("y", mu, observed=Y, **keywords)


def flat_in_log(value):
    return -pt.log(value)


ORDERED, LOG = pm.distributions.transforms.ordered, pm.distributions.transforms.log
REFUSALS = {
    "flat": (
        lambda: observe(pm.Flat("mu")),
        r"improper prior on 'mu' \(Flat\).*improper=\[\"mu\"\]",
    ),
    "half flat": (lambda: observe(pm.HalfFlat("mu")), r"improper prior on 'mu' \(HalfFlat\)"),
    "ordered flat": (lambda: observe(pm.Flat("mu", shape=3, transform=ORDERED)), "improper prior"),
    "flat start of a walk": (
        lambda: observe(pm.GaussianRandomWalk("mu", init_dist=pm.Flat.dist(), shape=3)),
        "improper prior on 'mu'",
    ),
    "custom 1/x": (
        lambda: observe(pm.CustomDist("mu", logp=flat_in_log, transform=LOG)),
        "improper prior on 'mu'",
    ),
    "custom constant": (lambda: observe(pm.CustomDist("mu", logp=pt.zeros_like)), "improper prior"),
    "ambiguous potential": (
        lambda: (observe(mu := pm.Normal("mu")), pm.Potential("extra", -(mu**2))),
        r'potentials=\{"extra": "prior" \| "likelihood"\}',
    ),
    "minibatch": (
        lambda: pm.Normal(
            "y", pm.Normal("mu"), observed=pm.Minibatch(Y, batch_size=2), total_size=3
        ),
        "Minibatch.*all the data",
    ),
    "total size": (lambda: observe(pm.Normal("mu"), total_size=30), "total_size"),
    "simulator": (
        lambda: pm.Simulator(
            "y", lambda rng, mu, size: rng.normal(mu, size=size), pm.Normal("mu"), observed=Y
        ),
        "Simulator.*density",
    ),
    "no data": (lambda: pm.Normal("mu"), "no likelihood.*observed="),
    "impossible data": (
        lambda: pm.Binomial("y", 5, pm.Uniform("p"), observed=[2, 6]),
        "zero evidence: no draw has a finite likelihood",
    ),
    "point masses": (
        lambda: observe(pm.Censored("mu", pm.Normal.dist(), lower=0, upper=None)),
        "point masses",
    ),
    "clipped": (
        lambda: observe(
            pm.CustomDist("mu", dist=lambda size: pt.clip(pm.Normal.dist(size=size), 0, 1))
        ),
        "point masses",
    ),
    "improper likelihood": (
        lambda: pm.GaussianRandomWalk("y", pm.Normal("mu"), init_dist=pm.Flat.dist(), observed=Y),
        "improper distribution",
    ),
    "simplex without its transform": (
        lambda: observe(pm.Dirichlet("mu", np.ones(3), default_transform=None)),
        "default transform of 'mu'",
    ),
    "random potential": (
        lambda: pm.Potential("y", pm.Normal("mu") * pm.Normal.dist()),
        "draws random numbers",
    ),
    "too many parameters": (
        lambda: observe(pm.Normal("mu", shape=6000)[0]),
        "6,000 parameters.*5,000",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_model_without_an_evidence_is_refused_with_its_name_and_the_cure(name):
    build, message = REFUSALS[name]
    with pytest.raises(oc.ModelError, match=f"Model 'bad'.*{message}"):
        oc.compare({"bad": refused(build)})


def test_a_potential_on_differences_leaves_a_flat_prior_improper():
    with pm.Model() as model:
        observe(mu := pm.Flat("mu", shape=3))
        pm.Potential("smooth", -(pt.diff(mu) ** 2).sum())
    with pytest.raises(oc.ModelError, match="improper prior on 'mu'"):
        oc.evidence(model, potentials={"smooth": "prior"})


def test_a_potential_can_make_a_flat_prior_proper():
    with pm.Model() as model:
        observe(mu := pm.Flat("mu"))
        pm.Potential("shape", -((mu / 2) ** 2) / 2)
    result = oc.evidence(model, potentials={"shape": "prior"}, random_seed=0)
    exact = stats.multivariate_normal(np.zeros(3), np.eye(3) + 4).logpdf(Y)
    assert result.log_evidence == pytest.approx(exact, abs=4 * result.se)


def test_unequal_priors_hidden_in_a_custom_dist_are_not_taken_as_exchangeable():
    with pm.Model() as model:
        mu = pm.CustomDist(
            "mu", dist=lambda size: pm.Normal.dist([0.0, 3.0]), shape=2, transform=ORDERED
        )
        pm.Normal("y", mu.sum(), observed=2.0)  # The sum is independent of the order.
    result = oc.evidence(model, random_seed=0)
    assert result.log_evidence == pytest.approx(stats.norm.logpdf(2, 3, 3**0.5), abs=4 * result.se)


def test_models_that_differ_in_the_length_of_a_dim_share_no_static_shape():
    for n in (3, 5, 12):
        with pm.Model(coords={"person": range(n)}) as model:
            pm.Normal("y", pm.Normal("mu", dims="person"), observed=np.ones(n), dims="person")
        np.testing.assert_allclose(batched_gradient(compile_model(model), np.zeros((1, n))), 1)


@pytest.mark.parametrize("family", [pm.Normal, pm.Cauchy, pm.Laplace, pm.Logistic, pm.LogNormal])
def test_non_centred_coordinates_keep_the_prior_of_each_family(family):
    with pm.Model() as model:
        scale = pm.Exponential("scale", 1)
        observe(effect := family("effect", 0.4, scale, shape=3))
    idata = oc.evidence(model, target_se=0.05, random_seed=0).idata
    values, scales = (idata["posterior"][name][0, :5].to_numpy() for name in ("effect", "scale"))
    expected = pm.logp(family.dist(0.4, scales[:, None]), values).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(idata["log_prior"][effect.name][0, :5], expected, rtol=1e-6)
