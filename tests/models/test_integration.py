import warnings
from math import factorial, log

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import occam_models as om
from tests.models.evaluate import PLAIN, evaluator, prior_draws

COUNTS = np.array([[1, 5, 9], [4, 13, 19]])
THETA, LAMBDA = np.array([0.3, 0.8]), np.array([0.1, 0.45, 0.9])
SUPPORTS = {"factor_1_support": THETA, "factor_2_support": LAMBDA}
CHOICES = np.arange(18).reshape(2, 3, 3)


def equation_9c(theta, lam):
    a, b = stats.norm.ppf(theta), stats.norm.ppf(lam)
    return stats.norm.cdf(np.sign(a + b) * np.sqrt(np.abs(a**2 + np.sign(a * b) * b**2)))


EQUATIONS = {
    "FLMP": lambda theta, lam: theta * lam / (theta * lam + (1 - theta) * (1 - lam)),
    "LIM": lambda theta, lam: (theta + lam) / 2,
    "TSD": equation_9c,
}
each_model = pytest.mark.parametrize("name", EQUATIONS)


def build(name, *args, **options):
    return getattr(om, name.lower())(*args, **options)


def increasing(size):
    values = st.lists(st.floats(0.001, 0.999), min_size=size, max_size=size, unique=True)
    return values.filter(lambda v: 0.5 not in v).map(np.sort)


@each_model
def test_density_is_the_published_equation_with_every_constant(name):
    evaluate = evaluator(build(name, COUNTS, trials=20), "p")

    @given(increasing(2), increasing(3))
    def check(theta, lam):
        log_likelihood, log_prior, p = evaluate(factor_1_support=theta, factor_2_support=lam)
        expected = EQUATIONS[name](theta[:, None], lam)
        np.testing.assert_allclose(p, expected, atol=1e-6)
        assert log_likelihood == pytest.approx(stats.binom.logpmf(COUNTS, 20, expected).sum())
        assert log_prior == pytest.approx(log(factorial(2) * factorial(3)))

    check()


def test_observations_carry_the_factors_and_their_levels():
    rows = om.load_asi_ashi()
    models = om.integration_models(
        rows, factors=["visual", "audio"], response="n_ashi", trials="n_trials"
    )
    assert list(models) == ["FLMP", "LIM", "TSD"]
    for model in models.values():
        assert model.named_vars_to_dims["y"] == model.named_vars_to_dims["p"] == ("visual", "audio")
        assert model.coords == {"visual": ("s", "sh"), "audio": (1, 2, 3, 4, 5, 6)}


def test_a_cell_with_no_trials_adds_nothing():
    seen = np.array([[1, 0, 1], [1, 1, 1]])
    log_likelihood, _ = evaluator(om.lim(COUNTS * seen, trials=20 * seen))(**SUPPORTS)
    cells = stats.binom.logpmf(COUNTS, 20, (THETA[:, None] + LAMBDA) / 2)
    assert log_likelihood == pytest.approx((cells * seen).sum())


@pytest.mark.parametrize(("order", "density"), [("decreasing", 2 * 6), (None, 2)])
def test_order_sets_the_prior_of_its_factor(order, density):
    evaluate = evaluator(om.lim(COUNTS[:, ::-1], trials=20, order={"factor_2": order}))
    assert evaluate(THETA, LAMBDA[::-1])[1] == pytest.approx(log(density))
    assert np.isfinite(evaluate(THETA, LAMBDA)[1]) == (order is None)


def test_three_factors_combine_like_two():
    third, counts = np.array([0.2, 0.6]), np.full((2, 3, 2), 5)
    cues = np.array(np.meshgrid(THETA, LAMBDA, third, indexing="ij"))
    total = (np.sign(cues - 0.5) * stats.norm.ppf(cues) ** 2).sum(axis=0)
    expected = {
        "FLMP": special.expit(special.logit(cues).sum(axis=0)),
        "LIM": cues.mean(axis=0),
        "TSD": stats.norm.cdf(np.sign(total) * np.sqrt(np.abs(total))),
    }
    for name, model in om.integration_models(counts, trials=10).items():
        np.testing.assert_allclose(evaluator(model, "p")(THETA, LAMBDA, third)[2], expected[name])


@each_model
def test_a_cue_presented_alone_gives_its_own_support(name):
    model = build(name, np.full((3, 4), 5), trials=10, absent=["factor_1", "factor_2"])
    p = evaluator(model, "p")(**SUPPORTS)[2]
    np.testing.assert_allclose(p[:2, :3], EQUATIONS[name](THETA[:, None], LAMBDA))
    np.testing.assert_allclose(p[:2, 3], THETA)
    np.testing.assert_allclose(p[2], [*LAMBDA, 0.5])


@pytest.mark.parametrize("name", ["FLMP", "LIM"])
def test_three_responses_are_multinomial_with_flat_dirichlet_supports(name):
    rng = np.random.default_rng(1)
    first, second = rng.dirichlet(np.ones(3), 2), rng.dirichlet(np.ones(3), 2)
    models = om.integration_models(CHOICES, response=list("abc"), order=None, absent="factor_2")
    assert list(models) == ["FLMP", "LIM"]
    both = first[:, None] * second if name == "FLMP" else first[:, None] + second
    p = np.concatenate([both / both.sum(axis=-1, keepdims=True), first[:, None]], axis=1)
    log_likelihood, log_prior = evaluator(models[name])(first, second)
    assert log_likelihood == pytest.approx(
        stats.multinomial.logpmf(CHOICES, CHOICES.sum(axis=-1), p).sum()
    )
    assert log_prior == pytest.approx(4 * log(2))


def test_a_rule_can_add_a_parameter():
    def weighted(context, cue):
        weight = pm.Uniform("weight")
        return weight * context + (1 - weight) * cue

    evaluate = evaluator(om.integration_model(COUNTS, weighted, trials=20), "p")
    p = evaluate(weight=0.2, **SUPPORTS)[2]
    np.testing.assert_allclose(p, 0.2 * THETA[:, None] + 0.8 * LAMBDA)


def test_a_rule_can_ignore_a_factor():
    model = om.integration_model(COUNTS, lambda context, cue: cue, trials=20)
    np.testing.assert_allclose(evaluator(model, "p")(**SUPPORTS)[2], [LAMBDA, LAMBDA])


def test_a_rule_that_leaves_the_unit_interval_is_not_silently_clipped():
    model = om.integration_model(COUNTS, lambda context, cue: context + cue, trials=20)
    with pytest.raises(Exception, match="p <= 1"), np.errstate(invalid="ignore"):
        evaluator(model)(**SUPPORTS)


def test_detection_rates_are_the_supports_of_one_factor():
    log_likelihood, log_prior = evaluator(om.detection_rates([4, 11, 15], trials=20))(LAMBDA)
    assert log_likelihood == pytest.approx(stats.binom.logpmf([4, 11, 15], 20, LAMBDA).sum())
    assert log_prior == pytest.approx(log(6))


def test_beta_supports_have_the_density_of_sorted_beta_draws():
    model = om.detection_rates([4, 11, 15], trials=20, prior=(2, 5))
    evaluate = evaluator(model, "factor_1_support")
    _, log_prior, supports = evaluate(stats.beta.cdf(LAMBDA, 2, 5))
    np.testing.assert_allclose(supports, LAMBDA)
    assert log_prior == pytest.approx(log(6))
    assert not model.potentials


def test_unordered_beta_supports_are_independent():
    model = om.lim(COUNTS, trials=20, order=None, prior={"factor_2": 3})
    assert evaluator(model)(**SUPPORTS)[1] == pytest.approx(stats.beta.logpdf(LAMBDA, 3, 3).sum())


def test_every_setting_of_the_prior_has_the_same_graph():
    def structure(**priors):
        model = om.flmp([COUNTS, COUNTS], trials=20, participant="subject", **priors)
        variables = pytensor.graph.ancestors([model["y"]])
        return [(v.type, str(v.owner.op) if v.owner else None) for v in variables]

    assert structure(prior=1, spread=1) == structure(prior=(0.3, 2), spread=0.7)


def ordered_by_hand(z):
    """Each value is the minimum of the uniforms that remain above the last one."""
    values, last = [], 0.0
    for k, quantile in enumerate(stats.norm.cdf(z)):
        last += (1 - last) * stats.beta.ppf(quantile, 1, len(z) - k)
        values.append(last)
    return np.array(values)


@each_model
def test_hierarchy_has_the_documented_density(name):
    rng = np.random.default_rng(2)
    counts = rng.binomial(6, 0.5, (4, 2, 3))
    layout = {"participant": "subject", "factors": ["a", "b"], "order": {"b": "decreasing"}}
    model = build(name, counts, trials=6, spread={"a": 0.5}, **layout)
    assert model.named_vars_to_dims["y"] == ("subject", "a", "b")
    normals = {rv.name: rng.normal(size=rv.type.shape) for rv in model.free_RVs if rv.ndim}
    log_likelihood, log_prior = evaluator(model)(a_sd=0.4, b_sd=0.9, **normals)

    a = [ordered_by_hand(z) for z in normals["a_group_z"] + 0.4 * normals["a_offset"]]
    b = [ordered_by_hand(z[::-1])[::-1] for z in normals["b_group_z"] + 0.9 * normals["b_offset"]]
    p = EQUATIONS[name](np.array(a)[:, :, None], np.array(b)[:, None])
    assert log_likelihood == pytest.approx(stats.binom.logpmf(counts, 6, p).sum())
    assert log_prior == pytest.approx(
        sum(stats.norm.logpdf(z).sum() for z in normals.values())
        + stats.halfnorm.logpdf([0.4, 0.9], scale=[0.5, 1]).sum()
    )


@pytest.mark.parametrize("order", ["increasing", None])
def test_group_supports_have_the_prior_of_the_pooled_model(order):
    model = om.detection_rates(COUNTS, trials=20, participant="who", prior=(2, 5), order=order)
    (group,) = prior_draws(model, ["factor_1_group_support"], 500)
    truth = np.random.default_rng(3).beta(2, 5, (5000, 3))
    truth = np.sort(truth) if order else truth
    assert stats.ks_2samp(group, truth).pvalue.min() > 0.001


def test_hierarchy_of_three_responses_scatters_log_supports():
    model = om.lim(CHOICES, response=list("abc"), order=None, participant="who", prior=2)
    rng = np.random.default_rng(4)
    group, offset = rng.dirichlet(np.ones(3), 3), rng.normal(size=(2, 3, 3))
    _, log_prior, p = evaluator(model, "p")(group, 0.5, offset)
    np.testing.assert_allclose(p, special.softmax(np.log(group) + 0.5 * offset, axis=-1))
    assert log_prior == pytest.approx(
        stats.dirichlet.logpdf(group.T, [2, 2, 2]).sum()
        + stats.halfnorm.logpdf(0.5)
        + stats.norm.logpdf(offset).sum()
    )


def test_no_spread_gives_every_participant_the_same_supports():
    model = om.lim([COUNTS, COUNTS], trials=20, participant="subject", spread=0)
    expected = 2 * stats.binom.logpmf(COUNTS, 20, (THETA[:, None] + LAMBDA) / 2).sum()
    assert evaluator(model)(**SUPPORTS)[0] == pytest.approx(expected)


def test_sixty_listeners_have_ten_group_parameters_and_eight_each():
    model = om.flmp(np.full((60, 2, 6), 3), trials=6, participant="subject")
    assert sum(np.prod(rv.type.shape) for rv in model.free_RVs) == 10 + 60 * 8


@each_model
@pytest.mark.parametrize("prior", [None, 0.2])
def test_density_and_gradient_are_finite_on_the_cusp_and_in_the_tails(name, prior):
    model = build(name, [[0, 5, 20], [0, 13, 19]], trials=20, order={"factor_1": None}, prior=prior)
    logp = model.logp()
    outputs = [logp, *pytensor.grad(logp, model.value_vars)]
    evaluate = pytensor.function(model.value_vars, outputs, mode=PLAIN)
    for first, second in [(0, 0), (-30, 12), (30, -12), (30, 12), (-30, -12)]:
        with np.errstate(all="ignore"):
            values = evaluate(np.full(2, float(first)), np.full(3, float(second)))
        assert all(np.isfinite(value).all() for value in values)


def test_tsd_has_a_finite_gradient_exactly_on_its_cusp():
    model = om.tsd([[3]], trials=20, order=None)
    gradient = pytensor.grad(model.logp(), model.value_vars)
    assert np.isfinite(pytensor.function(model.value_vars, gradient, mode=PLAIN)([0], [0])).all()


def test_a_model_built_inside_another_stays_apart():
    with pm.Model() as outer:
        om.flmp(COUNTS, trials=20)
    assert not outer.named_vars


def test_each_notice_comes_once_and_points_at_the_caller():
    rows = pd.DataFrame({"cue": [1, 2, 2], "said": [0, 1, None]})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        om.integration_models(rows, factors="cue", response="said")
    assert [(w.category, w.filename) for w in caught] == [(om.DataWarning, __file__)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": (2, -1)}, "positive shapes"),
        ({"prior": "beta"}, "positive shapes"),
        ({"prior": {"audio": 2}}, "'audio', which is not a factor"),
        ({"spread": -1}, "from 0 up"),
        ({"factors": ["x", "y"]}, "'y' for itself"),
    ],
)
def test_a_bad_setting_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        om.flmp(COUNTS, trials=20, **options)


def test_models_refuse_designs_that_they_do_not_cover():
    with pytest.raises(ValueError, match="two responses"):
        om.tsd(CHOICES, response=list("abc"), order=None)
    with pytest.raises(ValueError, match="symmetric Dirichlet"):
        om.lim(CHOICES, response=list("abc"), order=None, prior=(1, 2))
    with pytest.raises(ValueError, match="one factor"):
        om.detection_rates(COUNTS, trials=20)
    with pytest.raises(ValueError, match="Pass order= to tabulate"):
        om.flmp(om.tabulate(COUNTS, trials=20), order=None)
