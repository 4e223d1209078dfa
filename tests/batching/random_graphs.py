"""Random expressions in 3 x 3 arrays of every dtype, built from each operation that has a rule."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.conditional.op import ifelse
from pytensor.raise_op import Assert

DTYPES = ("bool", "int8", "uint8", "int32", "int64", "float32", "float64", "complex128")
ROWS = np.array([2, 0, 0])


def values(dtype, shape, rng):
    match np.dtype(dtype).kind:
        case "b":
            return rng.random(shape) < 0.5
        case "i":
            return rng.integers(-5, 6, shape).astype(dtype)
        case "u":
            return rng.integers(0, 9, shape).astype(dtype)
        case "c":
            return rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return rng.normal(size=shape).astype(dtype)


def index(x):
    """From 0 to 2, according to the point."""
    return (x[0].real > 0).sum() % 3


def well_conditioned(x):
    x = pt.tanh(x.real.astype("float64"))
    return x @ x.T + pt.eye(3)


def running(a, b):
    def step(row, last):
        return pt.where(row.real > 0, last + row, last).astype(last.dtype), row * last

    states, products = pytensor.scan(step, a, [b[0], None], return_updates=False)
    return states + products


def looped(a, b):
    return pt.vectorize(lambda row, other: row[index(other[None])] * other, "(n),(n)->(n)")(a, b)


def side(rng):
    return int(rng.integers(-2, 2))


# Each takes two arrays and a generator.
OPERATIONS = [
    lambda a, b, rng: a + b,
    lambda a, b, rng: a * b * a,
    lambda a, b, rng: a - b,
    lambda a, b, rng: a / (abs(b) + 1.5),
    lambda a, b, rng: a.astype("int32") // 3 + b.astype("int8") % 4,
    lambda a, b, rng: a ** int(rng.integers(2, 5)),
    lambda a, b, rng: pt.maximum(a, b) + pt.minimum(a, 1),
    lambda a, b, rng: pt.clip(a, -1, b),
    lambda a, b, rng: pt.exp(1j * a.real),
    lambda a, b, rng: pt.imag(a) + pt.angle(b + 0.3j) + abs(a),
    lambda a, b, rng: pt.conj(a) * b,
    lambda a, b, rng: pt.sigmoid(a) + pt.softplus(b),
    lambda a, b, rng: pt.log1mexp(-abs(a) - 0.3) + pt.gammaln(abs(b) + 1.3),
    lambda a, b, rng: pt.sin(a) + pt.sqrt(abs(b)) + pt.sign(a.real),
    lambda a, b, rng: a.real > b.real + 0.123,
    lambda a, b, rng: (a & b) | ~a,
    lambda a, b, rng: pt.where(a.real > 0.123, a, b),
    lambda a, b, rng: pt.where(b.real > 0.123, -a, a),
    lambda a, b, rng: (a.real + 0.123).astype(rng.choice(["int16", "float32", "complex128"])),
    lambda a, b, rng: pt.fill(a, b[0]),
    lambda a, b, rng: a.sum(side(rng), keepdims=True) + b,
    lambda a, b, rng: a.sum(0, dtype="float32", acc_dtype="float64") + b,
    lambda a, b, rng: a.prod(side(rng)) + b,
    lambda a, b, rng: a.max(side(rng)) + b.min(),
    lambda a, b, rng: pt.max(a[:0], 0, initial=-np.inf) < pt.min(b, side(rng), initial=np.inf),
    lambda a, b, rng: a.any(0) & b.all(1)[:, None],
    lambda a, b, rng: a.cumsum(side(rng)),
    lambda a, b, rng: a.cumprod(side(rng)),
    lambda a, b, rng: pt.sort(a, side(rng)),
    lambda a, b, rng: pt.argsort(a, side(rng), stable=True) + b.argmax(side(rng)),
    lambda a, b, rng: pt.searchsorted(np.array([-0.877, 0.123, 1.123]), a, "right"),
    lambda a, b, rng: a.T[::-1],
    lambda a, b, rng: pt.diagonal(a) + pt.tril(b),
    lambda a, b, rng: pt.concatenate([a, b], side(rng)).reshape((2, 3, -1))[1],
    lambda a, b, rng: pt.stack([a[0, 1], b[2, 2], a[1, 1]]) + b,
    lambda a, b, rng: pt.concatenate(pt.split(a, [1, 2], n_splits=2, axis=1)[::-1], axis=1),
    lambda a, b, rng: pt.repeat(a, np.array([2, 0, 1]), axis=side(rng) % 2),
    lambda a, b, rng: a[ROWS] + b[ROWS, ROWS[::-1]],
    lambda a, b, rng: a[index(b)] + a[:, index(b)][:, None],
    lambda a, b, rng: a[(ROWS + index(b)) % 3],
    lambda a, b, rng: a[: index(b) + 1].sum(0) + b,
    lambda a, b, rng: a[1].set(b[0]),
    lambda a, b, rng: a[ROWS].inc(b.astype(a.dtype)),
    lambda a, b, rng: a[:, index(b)].inc(a[0]),
    lambda a, b, rng: a[(ROWS + index(b)) % 3, 1].inc(a[0]),
    lambda a, b, rng: a @ b,
    lambda a, b, rng: (pt.stack([a, b]) @ b)[1],
    lambda a, b, rng: pt.linalg.cholesky(well_conditioned(a), lower=side(rng) < 0),
    lambda a, b, rng: pt.linalg.solve(well_conditioned(a), b, assume_a=rng.choice(["gen", "pos"])),
    lambda a, b, rng: pt.linalg.solve_triangular(well_conditioned(a), b, lower=side(rng) < 0),
    lambda a, b, rng: pt.linalg.inv(well_conditioned(a)) + pt.linalg.det(well_conditioned(b)),
    lambda a, b, rng: pt.special.softmax(a.real * 1.0, axis=side(rng)),
    lambda a, b, rng: ifelse(index(b) > 0, a, a.T * a),
    lambda a, b, rng: ifelse(index(b) > 0, a[index(b) + 2 - 2 * index(b)], a[0]) + b,
    lambda a, b, rng: Assert()(a, index(b) < 3),
    lambda a, b, rng: running(a, b),
    lambda a, b, rng: looped(a, b),
]


def random_graph(rng, n_operations=4):
    """Two inputs, and an output that also reads a constant."""
    inputs = [pt.tensor(dtype=str(rng.choice(DTYPES)), shape=(3, 3)) for _ in range(2)]
    pool = [pt.constant(values(rng.choice(DTYPES), (3, 3), rng)), *inputs]
    while len(pool) < 3 + n_operations:
        pair = [pool[-1], pool[rng.integers(len(pool))]][:: rng.choice([1, -1])]
        try:
            result = OPERATIONS[rng.integers(len(OPERATIONS))](*pair, rng)
        except TypeError, NotImplementedError, ValueError, OverflowError:  # Not for these dtypes.
            continue
        pool.append(pt.specify_shape(pt.broadcast_to(result, (3, 3)), (3, 3)))
    return inputs, pool[-1]
