"""Batched NumPy must give what PyTensor gives, point by point."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.conditional.op import ifelse
from pytensor.graph.op import Op
from pytensor.raise_op import Assert

from occam_pymc.batching import batched_function, function
from occam_pymc.batching.rules import ruled_kernel

DATA = np.random.default_rng(0).normal(size=(4, 3))


def learner(x, k):
    def step(trial, values, rates):
        return values[trial].inc(rates[0] * (1 - values[trial])), pt.special.log_softmax(values)

    values, logs = pytensor.scan(
        step, np.array([0, 2, 1, 2, 2]), [x[0], None], [x[1]], return_updates=False
    )
    return values + logs


def two_lags(x, k):
    start = {"initial": x[:2], "taps": [-2, -1]}
    return pytensor.scan(lambda a, b: a - 0.5 * b, None, start, n_steps=5, return_updates=False)


def spd(x):
    return x @ x.T + pt.eye(3)


def for_each_row(signature, operation, *operands):
    return pt.vectorize(operation, signature)(*map(pt.as_tensor, operands))


def decay(row, rate):
    return pytensor.scan(
        lambda new, old, rate: old * rate + new, row, row[0], rate, return_updates=False
    )


def lopsided(x, lower):
    """Symmetric by the triangle that a solver is told to read."""
    return spd(x) + (pt.triu(x, 1) if lower else pt.tril(x, -1))


EXPRESSIONS = {
    "powers": lambda x, k: x**3 + (x - 1) ** 8 + x**k + k**5 + abs(x) ** 2.5 + x**-3,
    "interpolation": lambda x, k: pt.interp(x.ravel(), np.arange(-1.5, 2), DATA[:, 0]),
    "repeat": lambda x, k: pt.repeat(x, np.array([2, 0, 3]), axis=1),
    "looped index": lambda x, k: for_each_row(
        "(n),()->()", lambda row, at: row[at], x, (k + np.arange(6).reshape(2, 3)) % 3
    ),
    "looped scan": lambda x, k: for_each_row("(n),()->(n)", decay, DATA[:, None], x[0]),
    "looped join": lambda x, k: for_each_row(
        "(n),(m)->(k)", lambda a, b: pt.concatenate([a, b]), x[:, None], DATA
    ),
    "symmetric solve": lambda x, k: (
        pt.linalg.solve(lopsided(x, True), x, assume_a="sym", lower=True)
        + pt.linalg.solve(lopsided(x, False), x, assume_a="sym", lower=False)
    ),
    "two solves": lambda x, k: pt.linalg.solve(x, DATA, b_ndim=1) + pt.linalg.solve(x.T, x[0]),
    "factored solve": lambda x, k: (
        pt.linalg.cho_solve((spd(x), True), DATA, b_ndim=1)
        + pt.linalg.cho_solve((spd(x), False), x[0])
        + pt.linalg.solve(spd(x.T), x[1], assume_a="pos")
    ),
    "broadcast": lambda x, k: x[0, :, None] * DATA.T + k,
    "softplus": lambda x, k: pt.softplus(40 * x) + pt.log1mexp(-abs(x) - 0.1),
    "branches": lambda x, k: pt.where(DATA[:3] > 0, -pt.softplus(-900 * x), -pt.softplus(900 * x)),
    "bounds": lambda x, k: (pt.sigmoid(pt.sqrt(x)) >= 0) * 2 + (pt.sigmoid(x) <= 0.5),
    "clip": lambda x, k: pt.clip(x, -0.3, x[0, 0] ** 2),
    "switch": lambda x, k: pt.where(x > 99, 0.0, pt.where(x > 0, k, DATA[:3])),
    "integers": lambda x, k: (k + 7) // 2 + k % 2 + pt.round(x).astype("int64"),
    "reductions": lambda x, k: x.sum(0) + x.max(1) + x.prod() + x.std() + (x > 0).any(0),
    "softmax": lambda x, k: pt.special.softmax(300 * x, axis=0) + pt.logsumexp(300 * x, axis=1),
    "cumulative": lambda x, k: x.cumsum(1) + x.cumprod(0) + x.cumsum()[-1],
    "sort": lambda x, k: pt.sort(x, axis=-1) + pt.argsort(x, axis=0) + x.argmax(1) + x.argmax(),
    "join": lambda x, k: pt.concatenate([x, DATA, pt.stack([x[0, 1], k, 2.0])[None]]),
    "split": lambda x, k: pt.split(x, [1, 2], n_splits=2, axis=1)[1],
    "reshape": lambda x, k: x.T.reshape((-1,))[::2] + pt.tile(x[0], 2)[:5] + pt.repeat(x[1], 2)[1:],
    "triangles": lambda x, k: pt.tril(x) + pt.diag(x[0]) + pt.diagonal(x) + pt.diagonal(x, 1)[0],
    "fixed index": lambda x, k: x[[0, 2, 2], [1, 0, 1]] + x[:, [2, 2, 0]] + x[DATA[:3] > 0].sum(),
    "free index": lambda x, k: x[k] + x[:, k] + x[k, 1] + pt.constant(DATA)[k] + x[1:, k].sum(),
    "free indices": lambda x, k: x[:, (k + np.arange(4)) % 3] + x[k, np.array([0, 1, 1, 2])],
    "free slice": lambda x, k: x[: k + 1].mean() + x[x > x.mean()].std() + pt.arange(k + 1).sum(),
    "write": lambda x, k: x[0].set(DATA[0])[[1, 1], [2, 2]].inc(x[0, :2])[:, 1].inc(k),
    "free write": lambda x, k: x[k].set(1.0)[:, k].inc(x[0])[(k + np.arange(4)) % 3, 0].inc(2.0),
    "products": lambda x, k: DATA @ x + (x @ DATA.T).T + (x @ x)[0] + x[0] @ x[1],
    "stacked products": lambda x, k: np.stack([DATA, -DATA]) @ x + pt.einsum("ij,kj->ik", DATA, x),
    "cholesky": lambda x, k: pt.linalg.cholesky(spd(x)) + pt.linalg.cholesky(spd(x), lower=False),
    "triangular": lambda x, k: pt.linalg.solve_triangular(spd(x), DATA, lower=True, b_ndim=1),
    "upper": lambda x, k: pt.linalg.solve_triangular(spd(x), x, lower=False, unit_diagonal=True),
    "solve": lambda x, k: pt.linalg.solve(spd(x), x[0]) + pt.linalg.inv(spd(x)) + pt.linalg.det(x),
    "ifelse": lambda x, k: ifelse(k > 0, x, -x) + ifelse(x[0, 0] > 0, DATA[0], DATA[1]),
    "scan": learner,
    "scan with lags": two_lags,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
@pytest.mark.parametrize("count", [1, 3, 7])
def test_a_batch_equals_pytensor_on_each_point(name, count):
    x, k = pt.tensor("x", shape=(3, 3)), pt.lscalar("k")
    output = EXPRESSIONS[name](x, k)
    rng = np.random.default_rng(count)
    xs, ks = rng.normal(size=(3, 3, count)), rng.integers(3, size=count)
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        one = pytensor.function([x, k], output, on_unused_input="ignore")
        expected = np.stack([one(xs[..., i], ks[i]) for i in range(count)], axis=-1)
    (result,) = batched_function([x, k], [output], {})([xs, ks], count)
    np.testing.assert_allclose(result, expected, rtol=1e-7, atol=1e-10)


@given(st.floats(-5, 5), st.integers(1, 4), st.integers(2, 40))
def test_graphs_that_differ_in_a_constant_or_a_length_never_share_a_result(shift, power, length):
    x, data = pt.dscalar("x"), np.arange(length) / 7
    graph = ((x + shift) ** power * data).mean()
    (result,) = batched_function([x], [graph], {})([np.array([0.5, 2.0])], 2)
    expected = (np.array([0.5, 2.0]) + shift) ** power * data.mean()
    np.testing.assert_allclose(result, expected, atol=1e-9)


def test_an_index_out_of_range_in_a_loop_spoils_its_own_point_alone():
    at = pt.lvector("at")
    picked = for_each_row("(n),()->()", lambda row, k: row[k], DATA, at).sum()
    indices = np.array([[0, 0, 2, 1], [1, 3, 2, 1], [2, 0, 2, 1], [0, 0, 2, 1]])
    (result,) = batched_function([at], [picked], {})([indices], 4)
    expected = [DATA[range(4), [0, 1, 2, 0]].sum(), np.nan, DATA[:, 2].sum(), DATA[:, 1].sum()]
    np.testing.assert_allclose(result, expected)


def test_other_data_of_another_length_compile_nothing(monkeypatch):
    def build(length):
        x = pt.dscalar("x")
        return batched_function([x], [pt.tanh(x * np.arange(length) + length / 7.3)], {})

    build(20)
    monkeypatch.setattr(function, "rewritten", None)
    (result,) = build(31)([np.array([0.1])], 1)
    np.testing.assert_allclose(result[:, 0], np.tanh(0.1 * np.arange(31) + 31 / 7.3))


def test_users_operations_that_compare_equal_keep_their_own_state():
    class Shift(Op):
        __props__ = ()
        itypes = otypes = (pt.dscalar,)

        def __init__(self, amount):
            self.amount = amount

        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.asarray(inputs[0] + self.amount)

    x = pt.dscalar("x")
    results = [batched_function([x], [Shift(a)(x)], {})([np.zeros(1)], 1)[0] for a in (3.0, 4.0)]
    np.testing.assert_array_equal(results, [[3.0], [4.0]])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: Assert()(x, x < 5),
        lambda x: pt.constant(np.arange(4.0))[x.astype("int64")],
        lambda x: 1 / pt.linalg.inv(pt.diag(pt.stack([x * (x < 5), 1.0])) + 0 * DATA[:2, :2])[0, 0],
        lambda x: pt.linalg.cholesky(x * pt.sign(5 - x) * pt.ones((1, 1)))[0, 0] ** 2,
    ],
)
def test_an_undefined_point_spoils_no_other_point_or_output(spoil):
    x, values = pt.dscalar("x"), np.array([1.0, 2.0, 3.0, 9.0, 2.0])
    spoiled, other = batched_function([x], [spoil(x), -x], {})([values], 5)
    np.testing.assert_allclose(spoiled[[0, 1, 2, 4]], [1, 2, 3, 2])
    assert not spoiled[3] > 0
    np.testing.assert_array_equal(other, -values)


def test_chunks_are_bounded_by_the_size_of_the_data():
    x = pt.dscalar("x")
    compiled = batched_function([x], [x * np.arange(100_000)], {})
    sizes = [chunk.size for (chunk,) in compiled.chunks([np.ones(50)], 50)]
    assert sum(sizes) == 50 * 100_000
    assert max(sizes) <= 200_000


def test_a_function_that_reuses_its_buffer_gives_each_point_its_own_result():
    buffer = np.empty(2)

    @pytensor.wrap_py([pt.dscalar], [pt.dvector])
    def fill(x):
        buffer[:] = x
        return buffer

    x = pt.dscalar("x")
    (result,) = batched_function([x], [fill(x)], {})([np.arange(5.0)], 5)
    np.testing.assert_array_equal(result, [range(5)] * 2)


@pytest.mark.parametrize("reduce", [pt.max, pt.min, pt.sum, pt.prod, pt.any, pt.all, pt.argmax])
def test_a_reduction_runs_on_the_whole_batch(reduce):
    assert ruled_kernel(reduce(pt.matrix(), axis=0).owner, [True])
