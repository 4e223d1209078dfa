import arviz as az
import numpy as np
import pytest

from occam_pymc.inference.checks import doubts_of
from occam_pymc.inference.sampling.chains import Chains


@pytest.mark.parametrize("dimension", [1, 50])
def test_one_narrow_chain_gets_the_r_hat_of_arviz(dimension):
    draws = np.random.default_rng(0).normal(size=(4, 1000, dimension))
    assert not doubts_of(Chains(draws).checks())
    draws[0, :, -1] *= 0.05
    assert f"R-hat {float(az.rhat(draws[..., -1])):.2f}" in doubts_of(Chains(draws).checks())[0]


def test_a_single_chain_whose_spread_shrinks_is_doubted():
    draws = np.random.default_rng(0).normal(size=(1, 2000, 2))
    assert not doubts_of(Chains(draws).checks())
    draws[0, 1500:] *= 0.05
    assert "R-hat" in doubts_of(Chains(draws).checks())[0]
