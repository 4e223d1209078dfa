"""What a variable's transform does to its prior."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import ChainedTransform
from pytensor.graph.basic import Variable, equal_computations

from occam_pymc.private_names import usual_transform
from occam_pymc.reading.coordinates import OwnCoordinates

# These put a variable on a surface; without one, its density has no volume to integrate over.
SURFACES = {"simplex", "sumto1", "zerosum", "cholesky_corr", "cholesky-cov"}


def parts_of(transform: Any) -> list[Any]:
    """A chain's transforms, starting from the constrained side."""
    if isinstance(transform, ChainedTransform):
        return [part for link in transform.transform_list for part in parts_of(link)]
    return [] if transform is None else [transform]


def over_one_period(transform: Any) -> Any:
    """The circular transform repeats the density for ever, so an interval takes its place."""
    parts = parts_of(transform)
    if all(part.name != "circular" for part in parts):
        return transform
    if type(transform).__module__.startswith("pymc.dims"):
        return _dims_interval()
    period = transforms.Interval(-np.pi, np.pi)
    parts = [period if part.name == "circular" else part for part in parts]
    return ChainedTransform(parts) if len(parts) > 1 else period


def _dims_interval() -> Any:
    from pymc.dims.distributions.transforms import IntervalTransform  # Slow to import.

    return IntervalTransform(-np.pi, np.pi)


def distribution_of(rv: Variable) -> Any:
    """The operation that draws `rv`, behind any `pymc.dims` wrappers."""
    op = rv.owner.op
    while type(op).__name__ in {"XTensorFromTensor", "Transpose", "DimShuffle"}:
        rv = rv.owner.inputs[0]
        op = rv.owner.op
    return getattr(op, "core_op", op)


def default_transform(rv: Variable) -> Any:
    return over_one_period(usual_transform(distribution_of(rv), rv))


def covers_support(parts: list[Any], rv: Variable) -> bool:
    """Whether these transforms are known to cut nothing off the distribution of `rv`."""
    if not parts or isinstance(parts[-1], OwnCoordinates):
        return True
    default = default_transform(rv)
    if len(parts) > 1 or default is None or parts[0].name != default.name:
        return False
    if default.name != "interval":
        return type(parts[0]) is type(default) or hasattr(rv.type, "dims")
    if hasattr(rv.type, "dims"):
        return False
    given, usual = (
        [pt.as_tensor(bound) for bound in part.get_a_and_b(rv.owner.inputs)[:2]]
        for part in (parts[0], default)
    )
    return equal_computations(given, usual)


def leaves_support(transform: Any, rv: Variable) -> bool:
    """Whether nothing keeps `rv` within bounds that it has, or may have."""
    is_bounded = not rv.type.dtype.startswith("float") or default_transform(rv) is not None
    return transform is None and is_bounded


def lacks_its_surface(transform: Any, rv: Variable) -> bool:
    needed = getattr(default_transform(rv), "name", None) in SURFACES
    return needed and not any(part.name in SURFACES for part in parts_of(transform))


def sorting_of(transform: Any, rv: Variable) -> tuple[Any, bool] | None:
    """If the transform only orders `rv`: the scale that it sorts on, and whether upwards."""
    *before, last = parts_of(transform) or [None]
    if not isinstance(last, transforms.Ordered) or not covers_support(before, rv):
        return None
    if last.positive and (before or default_transform(rv) is not transforms.log):
        return None
    return (before[0] if before else None), last.ascending


def is_ordered_backwards(transform: Any, rv: Variable) -> bool:
    """Below an upper bound alone, PyMC orders the distances to that bound, not the values."""
    parts = parts_of(transform)
    if [part.name for part in parts] != ["interval", "ordered"] or hasattr(rv.type, "dims"):
        return False
    return parts[0].get_a_and_b(rv.owner.inputs)[2:] == (False, True)
