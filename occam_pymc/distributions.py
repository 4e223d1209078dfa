"""The ordered-uniform prior: the sorted values of independent uniform draws."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import get_support_shape_1d, rv_size_is_none
from pymc.distributions.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from occam_pymc.private_names import usual_transform


def ordered_from_normal(z: TensorLike) -> TensorVariable:
    """Map independent standard normals to ordered uniforms on (0, 1), along the last axis.

    The k-th of K values is the smallest of the K - k + 1 uniforms that lie above its
    predecessor, so ``log(1 - u[k]) = log(1 - u[k - 1]) + log Φ(-z[k]) / (K - k + 1)``.
    Any proper prior on ``z`` thus gives a normalised prior on increasing vectors.

    Examples
    --------
    >>> import pymc as pm, occam_pymc as oc
    >>> with pm.Model():
    ...     group = pm.Normal("group", shape=4)
    ...     supports = oc.ordered_from_normal(pm.Normal("z", group, 0.5, shape=(30, 4)))
    """
    z = pt.as_tensor_variable(z).astype("float64")
    if z.ndim == 0:
        raise ValueError("ordered_from_normal orders the last axis, so z cannot be a scalar.")
    # Going through the smaller tail keeps full precision at both ends.
    tail = pt.erfc(pt.where(z < 0, -z, z) / np.sqrt(2)) / 2
    log_survival = pt.where(z < 0, pt.log1p(-tail), pt.log(tail))
    return -pt.expm1(pt.cumsum(log_survival / _values_left(z), axis=-1))


def _values_left(vectors: TensorVariable) -> TensorVariable:
    return pt.arange(vectors.shape[-1], 0, -1).astype("float64")


class OrderedNormalTransform(Transform):
    """The coordinates in which an ordered-uniform prior is exactly N(0, I)."""

    name = "orderednormal"
    ndim_supp = 1

    def __init__(self, decreasing: bool) -> None:
        self.decreasing = decreasing

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        lower, upper = map(pt.shape_padright, inputs[2:4])
        # Rounding must not carry a value past the upper bound.
        rising = pt.minimum(lower + (upper - lower) * ordered_from_normal(value), upper)
        return _turned(rising, self.decreasing)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        lower, upper = map(pt.shape_padright, inputs[2:4])
        log_rest = pt.log1p(-(_turned(value, self.decreasing) - lower) / (upper - lower))
        before = pt.concatenate([pt.zeros_like(log_rest[..., :1]), log_rest[..., :-1]], axis=-1)
        z = -pt.ndtri_exp((log_rest - before) * _values_left(value))
        return pt.specify_shape(z, value.type.shape)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        log_normal = -0.5 * (pt.sqr(value) + np.log(2 * np.pi)).sum(axis=-1)
        return log_normal - _log_height(value, *inputs[2:4])


def _turned(vectors: TensorVariable, decreasing: bool) -> TensorVariable:
    return vectors[..., ::-1] if decreasing else vectors


def _log_height(value: TensorVariable, lower: TensorLike, upper: TensorLike) -> TensorVariable:
    """The constant log density, log K! - K log(upper - lower)."""
    levels = value.shape[-1].astype("float64")
    return pt.gammaln(levels + 1) - levels * pt.log(upper - lower)


class OrderedUniformRV(SymbolicRandomVariable):
    """Its third parameter, the ranks 1 to K, carries the length of the vector."""

    name = "ordered_uniform"
    extended_signature = "[rng],[size],(),(),(k),()->[rng],(k)"
    _print_name = ("OrderedUniform", "\\operatorname{OrderedUniform}")

    @classmethod
    def rv_op(cls, *params: TensorVariable, size: Any = None, rng: Any = None) -> TensorVariable:
        lower, upper, ranks, decreasing = params
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        batch = pt.broadcast_shape(lower, upper) if rv_size_is_none(size) else size
        next_rng, uniforms = pt.random.uniform(
            lower[..., None],
            upper[..., None],
            size=(*batch, ranks.shape[-1]),
            rng=rng,
            return_next_rng=True,
        )
        draws = _turned(pt.sort(uniforms, axis=-1), _flag(decreasing))
        inputs = [rng, size, *params]
        return cls(inputs=inputs, outputs=[next_rng, draws])(*inputs)


class OrderedUniform(Continuous):
    """K values between two bounds, uniform over all vectors that are in order.

    The density is ``K! / (upper - lower) ** K`` on ordered vectors and 0 elsewhere. The
    order runs over the last axis; earlier axes hold independent vectors.

    Parameters
    ----------
    lower, upper : tensor_like of float, default 0 and 1
        Finite bounds: scalars, or one for each vector.
    decreasing : bool, default False
        Order from the largest value to the smallest.
    shape, dims
        One of them is required. The last entry gives K.

    Examples
    --------
    >>> import pymc as pm, occam_pymc as oc
    >>> with pm.Model():
    ...     rates = oc.OrderedUniform("rates", shape=3)
    ...     hits = pm.Binomial("hits", n=20, p=rates, observed=[4, 11, 15])
    """

    rv_type = OrderedUniformRV
    rv_op = OrderedUniformRV.rv_op

    @classmethod
    def dist(
        cls,
        lower: TensorLike = 0.0,
        upper: TensorLike = 1.0,
        *,
        decreasing: bool = False,
        **kwargs: Any,
    ) -> TensorVariable:
        levels = get_support_shape_1d(None, shape=_as_tuple(kwargs.get("shape")))
        if levels is None:
            raise ValueError(
                "OrderedUniform needs to know how many values to order. Pass shape= or dims=."
            )
        lower, upper = (pt.as_tensor_variable(bound, dtype="float64") for bound in (lower, upper))
        _check_bounds(lower, upper)
        ranks = pt.arange(1, levels + 1)
        return super().dist([lower, upper, ranks, pt.constant(bool(decreasing))], **kwargs)

    def support_point(rv: TensorVariable, size: Any, *params: TensorVariable) -> TensorVariable:
        lower, upper, ranks, decreasing = params
        share = ranks / (ranks.shape[-1] + 1)
        means = lower[..., None] + (upper - lower)[..., None] * _turned(share, _flag(decreasing))
        return pt.broadcast_to(means, rv.shape)

    def logp(value: TensorVariable, *params: TensorVariable) -> TensorVariable:
        lower, upper, ranks, decreasing = params
        rising = _turned(value, _flag(decreasing))
        inside = (
            (rising[..., 0] >= lower)
            & (rising[..., -1] <= upper)
            & (rising[..., 1:] >= rising[..., :-1]).all(axis=-1)
        )
        density = pt.where(inside, _log_height(ranks, lower, upper), -np.inf)
        return check_parameters(density, lower < upper, msg="lower < upper")


def _as_tuple(shape: Any) -> tuple[Any, ...] | None:
    if shape is None or isinstance(shape, tuple):
        return shape or None
    return (shape,) if np.ndim(shape) == 0 else tuple(shape)


def _flag(constant: TensorVariable) -> bool:
    return bool(pt.get_underlying_scalar_constant_value(constant))


def _check_bounds(lower: TensorVariable, upper: TensorVariable) -> None:
    low, high = (getattr(bound, "data", np.nan) for bound in (lower, upper))
    if np.isinf(low).any() or np.isinf(high).any() or np.any(low >= high):
        raise ValueError("OrderedUniform needs finite bounds, with lower below upper.")


@usual_transform.register(OrderedUniformRV)
def _ordered_uniform_transform(op: OrderedUniformRV, rv: TensorVariable) -> Transform:
    return OrderedNormalTransform(_flag(rv.owner.inputs[-1]))
