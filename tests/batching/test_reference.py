"""With a rule broken on purpose, no wrong number gets out."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.scalar import basic as scalar
from scipy import stats

import occam_pymc as oc
from occam_pymc.batching import batched_function, elementwise, function, reference
from tests.truth.integrals import log_gauss

FAULTS = {
    "everywhere": lambda x: np.sin(x) + 0.05,
    "in large batches": lambda x: np.sin(x) + 0.05 * (x.shape[-1] > 100),
    # The prior has a thousandth of its mass there.
    "in the posterior": lambda x: np.sin(x) + 0.05 * ((x > 2.9) & (x < 3.5)),
    "to nothing": lambda x: np.full(x.shape, np.nan),
}


@pytest.fixture
def break_sine(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(function, "_cache", OrderedDict())
        yield lambda fault: patch.setitem(elementwise.FUNCTIONS, scalar.Sin, FAULTS[fault])


def wave(y=3.2):
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Normal("y", pm.Deterministic("mean", a + 0.3 * pt.sin(a)), 0.03, observed=y)
    return model


def exact(y=3.2):
    def log_joint(a):
        return stats.norm.logpdf(y, a + 0.3 * np.sin(a), 0.03) + stats.norm.logpdf(a)

    return log_gauss(log_joint, y - 1, y + 1)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_rule_is_caught_and_the_evidence_is_right(break_sine, fault):
    break_sine(fault)
    with pytest.warns(oc.EvidenceWarning, match="differed from PyTensor"):
        result = oc.evidence(wave(), random_seed=0)
    assert result.reliable
    assert result.log_evidence == pytest.approx(exact(), abs=4 * result.se)
    draws = result.idata["posterior"]
    np.testing.assert_allclose(draws["mean"], draws["a"] + 0.3 * np.sin(draws["a"]))


def test_a_fault_that_only_a_late_group_meets_is_caught(break_sine):
    break_sine("in the posterior")
    data = pd.DataFrame({"group": range(4), "y": [0.1, -0.3, 0.4, 3.2]})
    result = oc.compare_groups(
        lambda rows: {"wave": wave(rows["y"].item())}, data, "group", cores=1, random_seed=0
    )
    errors = result.log_evidence["wave"] - data["y"].map(exact)
    assert (abs(errors) < 4 * result.se["wave"]).all()
    assert "differed from PyTensor" in " ".join(result.warnings)


def test_a_best_fit_is_right_under_a_broken_rule(break_sine):
    break_sine("in the posterior")
    a = oc.best_fit(wave())["a"].item()
    assert a + 0.3 * np.sin(a) == pytest.approx(3.2, abs=1e-4)


def test_an_ill_conditioned_graph_raises_no_false_alarm():
    x, grid = pt.dscalar("x"), np.linspace(0, 1, 30)
    nearly_singular = pt.exp(-((grid[:, None] - grid) ** 2) / x) + 1e-14 * np.eye(30)
    solved = batched_function([x], [pt.linalg.solve(nearly_singular, np.cos(9 * grid))], {})
    solved([np.linspace(1, 5, 50)], 50)
    assert solved.is_faithful


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
def test_single_precision_raises_no_false_alarm(dtype, monkeypatch):
    monkeypatch.setattr(reference, "compiled", None)  # Not even a second opinion is needed.
    x = np.arange(1, 101).astype(dtype)
    with pm.Model() as model:
        mean = pm.Normal("a") + pm.Normal("b") * pt.log(x)
        pm.Normal("y", mean, pm.HalfNormal("s"), observed=np.log(x * 1.0) + np.sin(x * 1.0) / 10)
    assert oc.evidence(model, random_seed=0).warnings == ()
