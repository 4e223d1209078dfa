"""Coordinates of our own, where PyMC's would leave the posterior a funnel.

Where a scale can be near 0, the centred form has a funnel with an endless neck, which samplers
and proposals miss alike. The funnel that a non-centred form can have is finite.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import ChainedTransform
from pytensor.assumptions import assume
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.linalg import cholesky
from pytensor.tensor.random.basic import MvNormalRV
from pytensor.tensor.random.op import RandomVariable

from occam_pymc.batching import is_foreign

LOCATION_SCALE = {"normal", "t", "cauchy", "laplace", "logistic", "lognormal"}


class OwnCoordinates(transforms.Transform):
    """They cover the whole support."""

    def log_gain(self, value: Variable, *inputs: Variable) -> Variable:
        """What they add to the log density that PyMC's samplers record."""
        return self.log_jac_det(value, *inputs)


class Standardised(OwnCoordinates):
    """The non-centred form of a location-scale variable, whose last parameters those two are."""

    name = "standardised"
    ndim_supp = 0

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        return inputs[-2] + inputs[-1] * value

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return (value - inputs[-2]) / inputs[-1]

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return pt.fill(value, pt.log(inputs[-1]))

    def log_term(self, rv: Variable, value: Variable, parameters: list[Variable]) -> Variable:
        """The density in these coordinates: going there and back loses digits at a tiny scale."""
        *shapes, _, scale = parameters
        op = pt.random.basic.normal if rv.owner.op.name == "lognormal" else rv.owner.op
        _, standard = op(*shapes, 0.0, 1.0, rng=rv.owner.inputs[0], return_next_rng=True)
        return pt.where(scale > 0, pm.logp(standard, value, warn_rvs=False), -np.inf)


class Whitened(Standardised):
    """The non-centred form of a multivariate normal."""

    ndim_supp = 1

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        return inputs[-2] + pt.matvec(cholesky(inputs[-1]), value)

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        offsets = value - inputs[-2]
        return pt.linalg.solve_triangular(cholesky(inputs[-1]), offsets, lower=True, b_ndim=1)

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return pt.fill(value[..., 0], pt.log(_pivots(inputs[-1])).sum(axis=-1))

    def log_term(self, rv: Variable, value: Variable, parameters: list[Variable]) -> Variable:
        log_normal = -0.5 * (value**2 + np.log(2 * np.pi)).sum(axis=-1)
        return pt.where((_pivots(parameters[-1]) > 0).all(axis=-1), log_normal, -np.inf)


def _pivots(covariance: Variable) -> Variable:
    return pt.diagonal(cholesky(covariance), axis1=-2, axis2=-1)


class ScalesAndAngles(OwnCoordinates):
    """A packed Cholesky factor as log standard deviations and atanh of partial correlations.

    The LKJ prior makes these independent. PyMC's entries all shrink with their row's scale.
    """

    name = "scales-and-angles"
    ndim_supp = 1

    def __init__(self, size: int) -> None:
        self.size = size

    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's row and column, and the place of its row's diagonal."""
        row, column = np.tril_indices(self.size)
        return row, column, np.flatnonzero(row == column)[row]

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        row, column, diagonal = self._layout()
        is_earlier = (row[:, None] == row) & (column[:, None] < column)
        left = pt.exp(value[..., diagonal] - _log_cosh(value) @ is_earlier.astype(float))
        return pt.where(row == column, left, left * pt.tanh(value))

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        row, column, _ = self._layout()
        in_row = row[:, None] == row
        is_later = in_row & (column[:, None] > column)
        whole, later = value**2 @ in_row.astype(float), value**2 @ is_later.astype(float)
        return pt.where(row == column, pt.log(whole) / 2, pt.arcsinh(value / pt.sqrt(later)))

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        row, column, _ = self._layout()
        return (value * ((row == column) * (row + 1)) - _log_cosh(value) * (row - column)).sum(-1)

    def log_gain(self, value: Variable, *inputs: Variable) -> Variable:
        return ScalesAndAngles.log_jac_det(self, value) - self._log_pivots(value).sum(axis=-1)

    def _log_pivots(self, value: Variable) -> Variable:
        row, column, _ = self._layout()
        is_in_row = (row[:, None] == np.arange(self.size)).astype(float)
        return pt.where(row == column, value, -_log_cosh(value)) @ is_in_row


class MatrixOfScalesAndAngles(ScalesAndAngles):
    """A covariance or precision matrix, by those coordinates of its Cholesky factor."""

    name = "cholesky-cov"

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        row, column, _ = self._layout()
        zeros = pt.zeros((*value.shape[:-1], self.size, self.size), dtype=value.dtype)
        factor = assume(zeros[..., row, column].set(super().backward(value)), lower_triangular=True)
        return factor @ factor.mT

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        row, column, _ = self._layout()
        return super().forward(cholesky(value)[..., row, column])

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        of_square = (self._log_pivots(value) * np.arange(self.size, 0, -1)).sum(axis=-1)
        return super().log_jac_det(value) + of_square + self.size * np.log(2)


def _log_cosh(x: Variable) -> Variable:
    return pt.logaddexp(x, -x) - np.log(2)


def own_coordinates(transform: Any, rv: Variable, free: Collection[Variable]) -> Any:
    """Our transform for `rv`, or else PyMC's. Only a scale that is `free` can make a funnel."""
    op = rv.owner.op
    if type(transform) is transforms.CholeskyCovPacked and (length := rv.type.shape[-1]):
        return ScalesAndAngles(int(np.sqrt(2 * length)))
    if type(transform) is transforms.CholeskyCovTransform and rv.type.shape[-1]:
        return MatrixOfScalesAndAngles(rv.type.shape[-1])
    if not isinstance(op, RandomVariable) or is_foreign(op):
        return transform
    is_plain = transform is (transforms.log if op.name == "lognormal" else None)
    if not is_plain or set(ancestors(rv.owner.inputs[-1:])).isdisjoint(free):
        return transform
    if isinstance(op, MvNormalRV):
        return Whitened()
    if op.name not in LOCATION_SCALE:
        return transform
    return ChainedTransform([transform, Standardised()]) if transform else Standardised()
