import numpy as np
import pymc as pm
import pytest

from occam_pymc.data.expectations import Responses
from occam_pymc.reading import compile_model


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_each_kind_of_response_is_on_the_scale_of_its_expectation():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Binomial("counts", np.array([10, 0]), x, observed=[4, 0])
        pm.LogNormal("times", x, 1.0, observed=[2.0, np.nan, 3.0])
        pm.Categorical("choice", [x, 1 - x], observed=[1, 0])
        pm.Cauchy("wild", x, 1.0, observed=[1.0])
    responses = Responses(compile_model(model))
    expected, mean = responses.expected(np.array([[0.3]])), np.exp(0.8)
    for name, (seen, wanted) in {
        "counts": ([0.4, np.nan], [0.3, np.nan]),
        "times": ([2, np.nan, 3], [mean, np.nan, mean]),
        "choice": ([[0, 1], [1, 0]], [[0.3, 0.7], [0.3, 0.7]]),
    }.items():
        np.testing.assert_allclose(responses.observed[name], seen)
        np.testing.assert_allclose(expected[name][0], wanted)
    assert responses.without_mean == ["wild"]
