"""The rule for random variables: one call of the generator for the whole batch."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.random.basic import CategoricalRV, DirichletRV
from pytensor.tensor.random.op import RandomVariable
from scipy.special import softmax

from occam_pymc.arrays import Array
from occam_pymc.batching.rules import REAL, Flags, Kernel, Stream, part_of, rule

SMALL_CONCENTRATION = 0.1  # Below this, a gamma draw can round to 0.


@rule(RandomVariable, kinds=REAL)
def _draw(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    def draw(stream: Stream, size: Any, *params: Array) -> list[Any]:
        leading = [
            np.moveaxis(param, -1, 0) if flag else np.asarray(param)[None]
            for param, flag in zip(params, batched[2:], strict=True)
        ]
        if size is None:
            pairs = zip(leading, op.ndims_params, strict=True)
            size = np.broadcast_shapes(*(p.shape[1 : p.ndim - core] for p, core in pairs))
        draws = _draws_where_possible(op, stream, leading, tuple(map(int, size)))
        draws = np.moveaxis(np.asarray(draws, dtype=op.dtype), 0, -1)
        stream.failed[stream.points] |= has_overflowed(draws)
        return [stream, draws]

    return draw if batched[0] else None


def has_overflowed(batch: Array) -> Array:
    """The points with an integer at the end of its range, where NaN and huge values land."""
    if batch.dtype.kind != "i" or batch.itemsize < 4:
        return np.zeros(batch.shape[-1], dtype=bool)
    half = np.iinfo(batch.dtype).max // 2
    return ((batch > half) | (batch < -half)).any(axis=tuple(range(batch.ndim - 1)))


def _draws_where_possible(
    op: Any, stream: Stream, params: list[Array], size: tuple[int, ...]
) -> Array:
    """A generator refuses a whole batch for one bad parameter, so halves find the culprits."""
    count = len(stream.points)
    try:
        return _draws(op, stream.rng, params, (count, *size))
    except ValueError, OverflowError, np.linalg.LinAlgError:
        if count > 1:
            return np.concatenate(
                [
                    _draws_where_possible(
                        op,
                        part_of(stream, half),
                        [p[half] if len(p) > 1 else p for p in params],
                        size,
                    )
                    for half in (slice(count // 2), slice(count // 2, None))
                ]
            )
        stream.failed[stream.points] = True
        lengths = {
            name: length
            for param, names in zip(params, op.inputs_sig, strict=True)
            for name, length in zip(names[::-1], param.shape[::-1], strict=False)
        }
        return np.zeros((1, *size, *(lengths[name] for name in op.output_sig)))


def _draws(op: Any, rng: np.random.Generator, params: list[Array], size: tuple[int, ...]) -> Array:
    # A float would carry a NaN along, but an integer hides it.
    if not op.dtype.startswith("float") and any(np.isnan(param).any() for param in params):
        raise ValueError
    # PyTensor draws these two one at a time.
    if type(op) is CategoricalRV:
        return _categories(params[0], rng, size)
    if type(op) is DirichletRV:
        return _shares(params[0], rng, (*size, params[0].shape[-1]))
    return op.rng_fn(rng, *params, size)


def _categories(chances: Array, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    edges = chances.cumsum(axis=-1)
    if np.any(chances < 0) or not np.allclose(edges[..., -1], 1):
        raise ValueError
    return (edges[..., :-1] < rng.random((*size, 1))).sum(axis=-1)


def _shares(concentrations: Array, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    if np.any(concentrations < 0):
        raise ValueError
    if not np.any(concentrations < SMALL_CONCENTRATION):
        gammas = rng.standard_gamma(concentrations, size)
        return gammas / gammas.sum(axis=-1, keepdims=True)
    # Gamma(a) is Gamma(a + 1) U^(1 / a), whose log cannot underflow (Marsaglia & Tsang, 2000).
    boosted = np.log(rng.standard_gamma(concentrations + 1.0, size))
    return softmax(boosted - rng.standard_exponential(size) / concentrations, axis=-1)
