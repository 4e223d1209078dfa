import numpy as np
import pytest
from scipy import stats

import occam_pymc as oc
from tests.truth.cognitive import COGNITIVE, log_integral


@pytest.mark.parametrize("name", COGNITIVE)
def test_every_seed_agrees_with_quadrature(name):
    model, exact, options = COGNITIVE[name]()
    for seed in range(3):
        result = oc.evidence(model, random_seed=seed, progressbar=False, **options)
        assert result.reliable, result.warnings
        assert result.se <= 0.01
        assert result.log_evidence == pytest.approx(exact, abs=4 * result.se)


def test_the_quadrature_finds_a_narrow_ridge():
    def log_f(x, y):
        return stats.norm.logpdf(x, 1.0, 0.1) + stats.norm.logpdf(y, x, 0.03) + np.log(3)

    assert log_integral(log_f, [(0, 5), (-2, 5)]) == pytest.approx(np.log(3), abs=1e-4)
