"""The rule for random variables: one call of the generator for the whole batch."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor.random.basic import CategoricalRV, DirichletRV
from pytensor.tensor.random.op import RandomVariable

from occam_pymc.arrays import Array
from occam_pymc.batching.kernels import Flags, Kernel, Stream, rule


@rule.register(RandomVariable)
def _draw(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    def draw(stream: Stream, size: Any, *params: Array) -> list[Any]:
        leading = [
            np.moveaxis(param, -1, 0) if flag else np.asarray(param)[None]
            for param, flag in zip(params, batched[2:], strict=True)
        ]
        if size is None:
            pairs = zip(leading, op.ndims_params, strict=True)
            size = np.broadcast_shapes(*(p.shape[1 : p.ndim - core] for p, core in pairs))
        draws = _draws_where_valid(op, stream.rng, leading, (stream.count, *map(int, size)))
        return [stream, np.moveaxis(np.asarray(draws, dtype=op.dtype), 0, -1)]

    return draw if batched[0] else None


def _draws_where_valid(
    op: Any, rng: np.random.Generator, params: list[Array], size: tuple[int, ...]
) -> Array:
    """Where a point's parameters are invalid its density is zero, so any draw will do."""
    try:
        return _draws(op, rng, params, size)
    except (ValueError, OverflowError, np.linalg.LinAlgError):
        if size[0] == 1:
            lengths = {
                name: length
                for param, names in zip(params, op.inputs_sig, strict=True)
                for name, length in zip(names[::-1], param.shape[::-1], strict=False)
            }
            return np.zeros((*size, *(lengths[name] for name in op.output_sig)))
        half = size[0] // 2
        parts = [(slice(half), half), (slice(half, None), size[0] - half)]
        return np.concatenate(
            [
                _draws_where_valid(
                    op, rng, [p[rows] if len(p) > 1 else p for p in params], (n, *size[1:])
                )
                for rows, n in parts
            ]
        )


def _draws(op: Any, rng: np.random.Generator, params: list[Array], size: tuple[int, ...]) -> Array:
    # PyTensor draws these two one at a time.
    if isinstance(op, CategoricalRV):
        return (params[0].cumsum(axis=-1)[..., :-1] < rng.random((*size, 1))).sum(axis=-1)
    if isinstance(op, DirichletRV):
        gammas = rng.standard_gamma(params[0], (*size, params[0].shape[-1]))
        return gammas / gammas.sum(axis=-1, keepdims=True)
    return op.rng_fn(rng, *params, size)
