"""What is known about each variable's prior: its mass, and how to draw from it."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.multivariate import CARRV, ICARRV
from pytensor.graph.basic import Variable
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable
from scipy.special import gammaln

from occam_pymc.batching import is_foreign
from occam_pymc.reading.graph import ModelGraph, has_users_density
from occam_pymc.reading.transforms import covers_support, default_transform, parts_of, sorting_of

IMPROPER = (FlatRV, HalfFlatRV, ICARRV)


@dataclass(frozen=True)
class Prior:
    """One variable's prior, given its parents.

    `log_mass` is the log integral of PyMC's density for it, or None if that is not known.
    """

    log_mass: float | None
    drawable: bool
    flat: bool = False
    sorting: tuple[Any, bool] | None = None

    def draw(self, rv: Variable) -> Variable:
        """A draw that obeys the order, from one that ignores it."""
        if self.sorting is None:
            return rv
        scale, ascending = self.sorting
        ordered = pt.sort(rv if scale is None else scale.forward(rv, *rv.owner.inputs), axis=-1)
        ordered = ordered if ascending else ordered[..., ::-1]
        return ordered if scale is None else scale.backward(ordered, *rv.owner.inputs)


def read_prior(graph: ModelGraph, rv: Variable, shape: tuple[int, ...]) -> Prior:
    transform = graph.transforms[rv]
    if not is_written_as_normalised(graph, rv):
        is_flat = any(isinstance(op, IMPROPER) for op in graph.own_operations(rv))
        return Prior(log_mass=None, drawable=False, flat=is_flat)
    # The missing part of a vector has its density in the likelihood, not in a term of its own.
    drawable = can_draw(graph, rv) and not isinstance(rv.owner.op, PartialObservedRV)
    if covers_support(parts_of(transform), rv):
        return Prior(log_mass=0.0, drawable=drawable)
    if (sorting := sorting_of(transform, rv)) and is_exchangeable(graph, rv):
        # Each of the K! orders of exchangeable values is equally likely.
        log_mass = -prod(shape[:-1]) * float(gammaln(shape[-1] + 1))
        return Prior(log_mass, drawable, sorting=sorting)
    return Prior(log_mass=None, drawable=False)


def is_written_as_normalised(graph: ModelGraph, rv: Variable) -> bool:
    """Whether its density is known to integrate to 1 before any transform cuts it down."""
    is_unknown = (
        isinstance(op, IMPROPER) or has_users_density(op) for op in graph.own_operations(rv)
    )
    return not (any(is_unknown) or _cuts_its_scales(rv))


def _cuts_its_scales(rv: Variable) -> bool:
    """LKJCholeskyCov keeps only the positive part of its `sd_dist`, and does not normalise it."""
    if "LKJCholeskyCov" not in type(rv.owner.op).__name__:
        return False
    return getattr(default_transform(rv.owner.inputs[-1]), "name", "") not in ("log", "logodds")


def can_draw(graph: ModelGraph, rv: Variable) -> bool:
    return not any(map(_resists_batching, graph.own_operations(rv)))


def _resists_batching(op: Any) -> bool:
    rejects = isinstance(op, Scan) and op.info.as_while
    return rejects or isinstance(op, CustomDistRV | CARRV) or is_foreign(op)


def is_exchangeable(graph: ModelGraph, rv: Variable) -> bool:
    op = rv.owner.op
    if any(isinstance(inner, CustomSymbolicDistRV) for inner in graph.own_operations(rv)):
        return False  # Its parameters may be hidden in its inner graph.
    if getattr(op, "ndim_supp", None) != 0 or not hasattr(op, "dist_params"):
        return False
    if not isinstance(op, RandomVariable) and not op.extended_signature:
        return False
    params = [p for p in op.dist_params(rv.owner) if p.type.ndim and not p.type.broadcastable[-1]]
    if any(op.ndims_params) or any(p in graph.values or graph.parents(p) for p in params):
        return False
    if any(isinstance(o, RandomVariable) for p in params for o in graph.own_operations(p)):
        return False
    return all(np.all(value == value[..., :1]) for value in graph.evaluate(params))
