"""Every rule against PyTensor, over random graphs, dtypes and sizes of batch."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import applys_between
from pytensor.link.vm import VMLinker
from pytensor.tensor.extra_ops import CumOp

from occam_pymc.batching import batched_function, rules
from tests.batching.random_graphs import DTYPES, OPERATIONS, random_graph, values

pytestmark = pytest.mark.filterwarnings("ignore")  # Overflows, and complex numbers cast to real.
PYTHON = Mode(VMLinker(use_cloop=False, c_thunks=False), "fast_run").excluding(
    "fusion", "inplace", "BlasOpt"
)


def compare_with_pytensor(inputs, output, count, rng):
    """False if PyTensor itself cannot compute this graph for these dtypes."""
    batch = [values(variable.dtype, (3, 3, count), rng) for variable in inputs]
    with pytensor.config.change_flags(cxx="", on_opt_error="ignore"):
        try:
            one = pytensor.function(inputs, output, mode=PYTHON, on_unused_input="ignore")
            expected = np.stack([one(*(x[..., k] for x in batch)) for k in range(count)], axis=-1)
        except TypeError, NotImplementedError:
            return False
    # Past the check, which would put PyTensor's values in the place of wrong ones.
    (result,) = batched_function(inputs, [output], {})._evaluate(batch, count)
    is_single = any("32" in v.dtype or v.dtype == "complex64" for v in variables(inputs, output))
    tolerance = 1e-3 if is_single else 1e-7
    np.testing.assert_allclose(result * 1.0, expected * 1.0, rtol=tolerance, atol=tolerance)
    return True


def variables(inputs, output):
    nodes = applys_between(inputs, [output])
    return [v for node in nodes for v in node.inputs + node.outputs if hasattr(v, "dtype")]


@pytest.mark.parametrize("number", range(len(OPERATIONS)))
def test_each_operation_equals_pytensor_for_every_dtype(number):
    rng, compared = np.random.default_rng(number), 0
    for dtype in DTYPES:
        inputs = [pt.tensor(dtype=dtype, shape=(3, 3)) for _ in range(2)]
        try:
            output = OPERATIONS[number](*inputs, rng)
        except TypeError, NotImplementedError, ValueError, OverflowError:
            continue
        compared += compare_with_pytensor(inputs, output, int(rng.choice([2, 3, 9])), rng)
    assert compared >= 4


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(2, 4), st.sampled_from([1, 2, 3, 5, 40]))
def test_a_random_graph_equals_pytensor(seed, n_operations, count):
    rng = np.random.default_rng(seed)
    assume(compare_with_pytensor(*random_graph(rng, n_operations), count, rng))


def test_no_operation_with_a_rule_has_an_attribute_that_the_rule_has_not_met():
    """A new release of PyTensor may add one. The rule must then read it, or decline it."""
    known = {
        *("scalar_op", "axis", "dtype", "acc_dtype", "mode", "kind", "side", "i", "ndim"),
        *("input_ndim", "new_order", "offset", "axis1", "axis2", "len_splits", "n_outs"),
        *("lower", "unit_diagonal", "b_ndim", "assume_a", "core_op", "signature", "name"),
        *("idx_list", "set_instead_of_inc", "ignore_duplicates", "msg", "exc_type"),
        *("true_branch", "false_branch", "output_types", "upcast_discrete_output", "initial"),
        # These only permit the reuse of memory.
        *("inplace", "inplace_pattern", "view", "as_view", "overwrite_a", "overwrite_b"),
        "destroyhandler_tolerate_aliased",
    }
    assert {name for kind in rules.RULES for name in getattr(kind, "__props__", ())} == known


def test_a_subclass_that_computes_otherwise_does_not_get_its_parents_rule():
    class Backwards(CumOp):
        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.cumsum(inputs[0][::-1])

    x, batch = pt.dvector("x"), np.arange(12.0).reshape(2, 6)
    function = batched_function([x], [Backwards(0)(x)], {})
    np.testing.assert_array_equal(function([batch], 6)[0], batch[::-1].cumsum(axis=0))


@pytest.mark.parametrize("axis", [0, 1, None])
def test_the_gradient_of_a_product_is_the_product_of_the_others(axis):
    x, batch = pt.dmatrix("x"), np.random.default_rng(0).normal(size=(2, 3, 20))
    batch[0, 1, ::3] = 0
    (result,) = batched_function([x], [pt.grad(x.prod(axis=axis).sum(), x)], {})([batch], 20)
    for cell in np.ndindex(2, 3):
        others = batch.copy()
        others[cell] = 1
        products = others.prod(axis=(0, 1) if axis is None else axis, keepdims=True)
        np.testing.assert_allclose(result[cell], np.broadcast_to(products, batch.shape)[cell])
