import numpy as np
import pymc as pm
import pytest
from scipy import stats

import occam_pymc as oc

SHAPES = {"flat": (1, 1), "high": (8, 2), "low": (2, 4)}
PRIORS = {"flat": 0.1, "high": 0.2, "low": 0.3, "chance": 0.4}
EVIDENCES = {name: stats.betabinom.pmf(7, 10, *shape) for name, shape in SHAPES.items()}
EVIDENCES["chance"] = stats.binom.pmf(7, 10, 0.5)
JOINT = {name: PRIORS[name] * EVIDENCES[name] for name in PRIORS}


@pytest.fixture(scope="module")
def result():
    models = {}
    for name in PRIORS:
        with pm.Model() as models[name]:
            pm.Binomial("y", 10, pm.Beta("p", *SHAPES[name]) if name in SHAPES else 0.5, observed=7)
    return oc.compare(models, prior_probabilities=PRIORS, random_seed=1)


def test_averaged_draws_follow_the_exact_mixture(result):
    draws = result.averaged_draws(dict.fromkeys(SHAPES, "p") | {"chance": 0.5})
    total = sum(JOINT.values())
    assert (draws == 0.5).mean() == pytest.approx(JOINT["chance"] / total, abs=0.005)
    assert np.array_equal(draws[0] == 0.5, draws["model"] == "chance")

    def cdf(p):
        parts = [JOINT[name] * stats.beta.cdf(p, a + 7, b + 3) for name, (a, b) in SHAPES.items()]
        return sum(parts) / (total - JOINT["chance"])

    assert stats.kstest(draws.values[draws.values != 0.5], cdf).statistic < 0.04
    assert draws.equals(result.averaged_draws(dict.fromkeys(SHAPES, "p") | {"chance": 0.5}))


def test_a_family_weighs_its_members_by_their_priors(result):
    learned = sum(JOINT[name] for name in SHAPES)
    factor = result.family_log_bayes_factor(list(SHAPES), "chance")
    exact = np.log(learned / 0.6 / EVIDENCES["chance"])
    assert factor.value == pytest.approx(exact, abs=4 * factor.se)
    table = result.families({"learned": list(SHAPES), "chance": "chance"})
    assert table["probability"]["learned"] == pytest.approx(
        learned / sum(JOINT.values()), abs=0.002
    )
    assert table["log_bf"].to_dict() == pytest.approx({"chance": 0, "learned": factor.value})


def test_families_of_one_are_the_models_themselves(result):
    factors = result.family_log_bayes_factor("high", "low"), result.log_bayes_factor("high", "low")
    assert vars(factors[0]) == pytest.approx(vars(factors[1]))


def test_elements_pair_by_label_and_a_scalar_stands_for_all():
    counts, models = {"a": 2, "b": 9}, {}
    for name, labels in (("ab", ["a", "b"]), ("ba", ["b", "a"]), ("same", ["a", "b"])):
        with pm.Model(coords={"group": labels}) as models[name]:
            p = pm.Uniform("p", dims=None if name == "same" else "group")
            pm.Binomial("y", 10, p, observed=[counts[k] for k in labels], dims="group")
    draws = oc.compare(models, random_seed=1).averaged_draws("p")[0]
    means = draws.groupby("model").mean().sel(group=["a", "b"]).transpose("model", "group")
    assert means.sel(model=["ab", "ba"]).values.ravel() == pytest.approx(
        [0.25, 5 / 6] * 2, abs=0.02
    )
    assert np.ptp(means.sel(model="same").values) == 0


def test_mistakes_are_explained(result):
    with pytest.raises(KeyError, match="'chance' has no 'p'"):
        result.averaged_draws("p")
    with pytest.raises(KeyError, match="no model 'hgih'"):
        result.family_log_bayes_factor("hgih", "low")
    with pytest.raises(ValueError, match="named twice"):
        result.families({"a": ["flat", "low"], "b": ["low"]})
    with pytest.raises(ValueError, match="at least one model"):
        result.family_log_bayes_factor([], "low")


@pytest.mark.parametrize("order", [1, -1])
def test_named_dims_pair_by_label_and_the_others_by_position(order):
    counts, models = np.array([[1, 4], [7, 9]]), {}
    for name, labels, dims in (
        ("unnamed", "ab", None),
        ("half named", "ba", ("sample", None)),
        ("named", "ab", ("sample", "item")),
    )[::order]:
        with pm.Model(coords={"sample": list(labels), "item": ["x", "y"]}) as models[name]:
            p = pm.Deterministic("p", pm.Uniform("rate", shape=(2, 2)), dims=dims)
            pm.Binomial("y", 10, p, observed=counts if labels == "ab" else counts[::-1])
    draws = oc.compare(models, random_seed=1).averaged_draws("p")[0]
    for _, own in draws.sel(sample=["a", "b"], item=["x", "y"]).groupby("model"):
        assert own.mean("draw").to_numpy() == pytest.approx((counts + 1) / 12, abs=0.02)
