"""Our own coordinates, against their numerical Jacobians."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.optimize import approx_fprime

from occam_pymc.batching import batched_function
from occam_pymc.reading.coordinates import MatrixOfScalesAndAngles, ScalesAndAngles, Whitened

MEAN_AND_COVARIANCE = pt.as_tensor([1.0, 2, 3]), pt.as_tensor(np.eye(3) * [1, 2, 3] + 0.7)


@pytest.mark.parametrize(
    ("transform", "length", "inputs"),
    [(ScalesAndAngles(n), n * (n + 1) // 2, ()) for n in (1, 2, 5)]
    + [(MatrixOfScalesAndAngles(n), n * (n + 1) // 2, ()) for n in (1, 4)]
    + [(Whitened(), 3, MEAN_AND_COVARIANCE)],
)
def test_a_transform_inverts_and_knows_its_jacobian(transform, length, inputs):
    value, point = pt.tensor(shape=(length,)), np.random.default_rng(0).normal(size=length)
    constrained = transform.backward(value, *inputs)
    outputs = transform.forward(constrained, *inputs), transform.log_jac_det(value, *inputs)
    if constrained.ndim == 2:
        constrained = constrained[np.tril_indices(transform.size)]
    function = batched_function([value], [constrained, *outputs], {})

    _, again, log_jacobian = function([point[:, None]], 1)
    jacobian = approx_fprime(point, lambda x: function([x[:, None]], 1)[0][:, 0])
    np.testing.assert_allclose(again[:, 0], point)
    assert log_jacobian[0] == pytest.approx(np.linalg.slogdet(np.atleast_2d(jacobian))[1], abs=1e-4)
