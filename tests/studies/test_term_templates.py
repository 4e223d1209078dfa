"""Densities from a template against those that PyMC derives for the model itself."""

import numpy as np
import pymc as pm
import pytest
from pymc.logprob.basic import transformed_conditional_logp
from scipy import stats

from occam_pymc.reading import compile_model, term_templates
from tests.truth.cases import CASES


def both_ways(model, **options):
    compiled = compile_model(model, **options)
    graph, variables = compiled.graph, list(compiled.graph.values)
    if graph.read_by_user:
        pytest.skip("A density of the user's never goes through a template.")
    direct = transformed_conditional_logp(
        variables, rvs_to_values=graph.values, rvs_to_transforms=graph.transforms
    )
    templated = term_templates.derive_terms(graph.values, graph.transforms)
    kept = [k for k, rv in enumerate(variables) if rv in compiled.priors or rv in graph.observed]
    points = np.random.default_rng(0).normal(size=(4, compiled.layout.dimension))
    if compiled.function_of(compiled.likelihood_terms).calls_user_code:
        points = compiled.start.draw(4, np.random.default_rng(0))
    return [
        graph.function(compiled.layout.inputs, [terms[k] for k in kept])(
            compiled.layout.split(points), 4
        )
        for terms in (direct, templated)
    ]


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
@pytest.mark.parametrize("name", CASES)
def test_a_template_gives_the_density_of_the_model(name):
    case = CASES[name]()
    options = {k: v for k, v in case.options.items() if k in ("potentials", "improper")}
    for direct, templated in zip(*both_ways(case.model, **options), strict=True):
        np.testing.assert_allclose(templated, direct, rtol=1e-9, atol=1e-12)


def regression(x, y, width):
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("slope", -width, width) * x, observed=y)
    return model


def test_other_data_reuse_the_template_and_other_constants_do_not_leak(monkeypatch):
    rng, derived = np.random.default_rng(1), []
    derive = term_templates._derive
    monkeypatch.setattr(term_templates, "_derive", lambda *a: derived.append(1) or derive(*a))
    for width in (3.25, 3.25, 7.25, 3.25):
        x, y = rng.normal(size=(2, 11))
        compiled = compile_model(regression(x, y, width))
        graph = compiled.graph
        term = term_templates.derive_terms(graph.values, graph.transforms)[1]
        (found,) = graph.function(compiled.layout.inputs, [term])([np.array([1.0])], 1)
        np.testing.assert_allclose(found[:, 0], stats.norm.logpdf(y, width * np.tanh(0.5) * x))
    assert len(derived) == 2


def test_a_users_density_is_never_cached():
    for shift in (1.0, 2.0):
        with pm.Model() as model:
            mean = pm.Normal("mean")
            pm.CustomDist("y", mean, logp=lambda y, m, s=shift: -((y - m - s) ** 2), observed=0.3)
        for direct, templated in zip(*both_ways(model), strict=True):
            np.testing.assert_allclose(templated, direct)
