"""What kind of number a distribution gives for each value, behind PyMC's wrappers."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np
from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import DiracDeltaRV, PartialObservedRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from occam_pymc.arrays import Array
from occam_pymc.reading.graph import ModelGraph, generators_of
from occam_pymc.reading.layout import is_discrete
from occam_pymc.reading.transforms import SURFACES, default_transform, distribution_of

COUNTS = {"binomial", "beta_binomial", "betabinom", "multinomial", "dirichlet_multinomial"}
SINGLE_TRIALS = {"bernoulli", "categorical"}
LUMPING = {
    "Clip",
    "Maximum",
    "Minimum",
    "Floor",
    "Ceil",
    "RoundHalfToEven",
    "RoundHalfAwayFromZero",
}


class Measure(IntEnum):
    """What the likelihood of a value is. Only equal measures can be compared."""

    UNKNOWN = 0
    MASS = 1
    DENSITY = 2
    DENSITY_ON_A_SURFACE = 3


def _parts(rv: Variable) -> Iterator[Variable]:
    """The variable, and the distributions that it mixes, censors or truncates."""
    yield rv
    op, inputs = rv.owner.op, rv.owner.inputs
    if isinstance(op, MixtureRV) or "Hurdle" in type(op).__name__:
        inner = inputs[2:]
    elif isinstance(op, TruncatedRV):
        inner = [op.base_rv_op.make_node(*inputs[:-2]).default_output()]
    else:
        inner = inputs[:1] if isinstance(op, CensoredRV | PartialObservedRV) else []
    for part in inner:
        yield from _parts(part)


def _lumps_its_draws(rv: Variable) -> bool:
    """Whether a `CustomDist(dist=...)` clips or rounds what it draws."""
    if not isinstance(op := rv.owner.op, CustomSymbolicDistRV):
        return False
    return any(
        type(getattr(v.owner.op, "scalar_op", None)).__name__ in LUMPING and generators_of([v])
        for v in ancestors(op.fgraph.outputs)
        if v.owner
    )


def has_point_masses(rv: Variable) -> bool:
    """Whether a continuous variable puts probability on single values."""
    return not is_discrete(rv) and any(
        isinstance(part.owner.op, CensoredRV | DiracDeltaRV) or _lumps_its_draws(part)
        for part in _parts(rv)
    )


def _fixed(graph: ModelGraph, parameter: Variable, values: Array) -> Array:
    """A parameter for each value, or NaN if it depends on a variable or has another shape."""
    if not any(v in graph.values for v in graph.own_graph(parameter)):
        (array,) = graph.evaluate([parameter])
        if array.size and np.all(array == array.flat[0]):
            return np.array(array.flat[0], dtype=float)
        if array.ndim == values.ndim and all(
            n in (1, m) for n, m in zip(array.shape, values.shape, strict=True)
        ):
            return array.astype(float)
    return np.array(np.nan)


def trials_of(graph: ModelGraph, rv: Variable, values: Array) -> Array:
    """The number of trials behind each value, or NaN where there is none to be read."""
    for part in _parts(rv):
        op = distribution_of(part)
        kind = getattr(op, "name", None)
        if kind in SINGLE_TRIALS and part is rv:
            return np.array(1.0)
        if kind in COUNTS and op.ndim_supp and not isinstance(rv.owner.op, PartialObservedRV):
            return values.sum(axis=-1, keepdims=True)
        if kind in COUNTS and op is part.owner.op and not op.ndim_supp:
            return _fixed(graph, op.dist_params(part.owner)[0], values)
    return np.array(np.nan)


def measure_of(graph: ModelGraph, rv: Variable, values: Array) -> Array:
    measure = np.full(values.shape, Measure.MASS if is_discrete(rv) else Measure.DENSITY, "int8")
    for part in () if is_discrete(rv) else _parts(rv):
        op, is_whole = part.owner.op, bool(np.all(values == np.rint(values)))
        # A CustomDist's dtype is float unless the user says otherwise.
        if (isinstance(op, CustomDistRV) and is_whole) or _lumps_its_draws(part):
            return np.full_like(measure, Measure.UNKNOWN)
        if isinstance(op, CensoredRV | DiracDeltaRV):
            atoms = part.owner.inputs[1:]
            for atom in (_fixed(graph, parameter, values) for parameter in atoms):
                if np.isnan(atom).all():
                    return np.full_like(measure, Measure.UNKNOWN)
                measure[values == atom] = Measure.MASS
    is_vector = getattr(rv.owner.op, "ndim_supp", 0) and not is_discrete(rv)
    if is_vector and getattr(default_transform(rv), "name", "") in SURFACES:
        measure[...] = Measure.DENSITY_ON_A_SURFACE
    return measure
