import numpy as np
import pymc as pm
import pytest

import occam_pymc as oc
from occam_pymc.data.observations import describe_data
from occam_pymc.data.same_data import check_same_data, pairing
from occam_pymc.reading import compile_model

Y = np.array([0.3, -1.1, 0.0, 2.7])


def normal(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=y)
    return describe_data(compile_model(model))


@pytest.mark.parametrize("unit", [1e-60, 1e-15, 1.0, 1e50])
def test_the_check_does_not_depend_on_the_unit(unit):
    check_same_data({"a": normal(unit * Y), "b": normal(unit * (Y + 0.1 + 0.2 - 0.3))})
    with pytest.raises(oc.ModelError, match="values differ"):
        check_same_data({"a": normal(unit * Y), "b": normal(2 * unit * Y)})


def test_a_float32_copy_is_the_same_but_data_that_float32_cannot_tell_apart_are_not():
    check_same_data({"a": normal(Y), "b": normal(Y.astype("float32").astype(float))})
    with pytest.raises(oc.ModelError, match="values differ"):
        check_same_data({"a": normal(1.7e9 + Y), "b": normal(1.7e9 - Y)})


def test_equal_counts_out_of_other_trials_are_not_the_same_observation():
    def counts(trials):
        with pm.Model() as model:
            pm.Binomial("y", trials, pm.Uniform("p"), observed=[4, 4, 3])
        return describe_data(compile_model(model))

    assert pairing(counts([5, 20, 9]), counts([5, 20, 9])).tolist() == [0, 1, 2]
    assert pairing(counts([5, 20, 9]), counts([20, 5, 9])) is None
