"""Priors on the support that each level of a factor gives to the response."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

import occam_pymc as oc
from occam_models.arguments import positive
from occam_models.factors import Factor
from occam_models.likelihood import off_the_edges
from occam_models.table import RESPONSE_DIM, Table

type Beta = tuple[float, float] | None


def add_supports(table: Table, factor: Factor, prior: Any, spread: Any) -> TensorVariable:
    """Add a factor's supports to the open model. Their axes: [participant,] level[, response]."""
    beta = _beta(prior, table.n_responses)
    spread = positive(spread, "spread", or_zero=True)
    shared = table.participant is None or spread == 0
    if table.n_responses > 2:
        if shared:
            return _dirichlet(f"{factor.name}_support", table, factor, beta)
        return _individual_choices(table, factor, beta, spread)
    return _shared(factor, beta) if shared else _individual(table, factor, beta, spread)


def _shared(factor: Factor, beta: Beta) -> TensorVariable:
    name = f"{factor.name}_support"
    axis = {"dims": factor.level_dim, "shape": len(factor.levels)}
    if factor.direction is None:
        return pm.Uniform(name, **axis) if beta is None else pm.Beta(name, *beta, **axis)
    decreasing = factor.direction == "decreasing"
    if beta is None:
        return oc.OrderedUniform(name, decreasing=decreasing, **axis)
    quantile = oc.OrderedUniform(f"{factor.name}_quantile", decreasing=decreasing, **axis)
    return pm.Deterministic(name, _beta_quantile(quantile, beta), dims=factor.level_dim)


def _individual(table: Table, factor: Factor, beta: Beta, spread: float) -> TensorVariable:
    """Scatter participants around the group, where the prior is N(0, I) and has no constraint."""
    name, dim = factor.name, factor.level_dim
    group = pm.Normal(f"{name}_group_z", dims=dim, shape=len(factor.levels))
    pm.Deterministic(f"{name}_group_support", _from_normal(group, factor, beta), dims=dim)
    z = group + _deviations(table, factor, spread, (dim,), group.type.shape)
    dims = (table.participant, dim)
    return pm.Deterministic(f"{name}_support", _from_normal(z, factor, beta), dims=dims)


def _individual_choices(table: Table, factor: Factor, beta: Beta, spread: float) -> TensorVariable:
    dims = (factor.level_dim, RESPONSE_DIM)
    group = _dirichlet(f"{factor.name}_group_support", table, factor, beta)
    deviations = _deviations(table, factor, spread, dims, group.type.shape)
    supports = pt.special.softmax(
        pt.log(off_the_edges(group, table.n_responses)) + deviations, axis=-1
    )
    return pm.Deterministic(f"{factor.name}_support", supports, dims=(table.participant, *dims))


def _deviations(
    table: Table, factor: Factor, spread: float, dims: tuple[str, ...], shape: tuple[int, ...]
) -> TensorVariable:
    # Not centred: a few trials in each cell say little about any one participant.
    sd = pm.HalfNormal(f"{factor.name}_sd", spread)
    offset = pm.Normal(
        f"{factor.name}_offset", dims=(table.participant, *dims), shape=(len(table.counts), *shape)
    )
    return sd * offset


def _dirichlet(name: str, table: Table, factor: Factor, beta: Beta) -> TensorVariable:
    concentration = np.full((len(factor.levels), table.n_responses), beta[0] if beta else 1.0)
    dims = (factor.level_dim, RESPONSE_DIM)
    return pm.Dirichlet(name, concentration, dims=dims, shape=concentration.shape)


def _from_normal(z: TensorVariable, factor: Factor, beta: Beta) -> TensorVariable:
    if factor.direction is None:
        uniform = pm.math.invprobit(z)
    elif factor.direction == "increasing":
        uniform = oc.ordered_from_normal(z)
    else:
        uniform = oc.ordered_from_normal(z[..., ::-1])[..., ::-1]
    return uniform if beta is None else _beta_quantile(uniform, beta)


def _beta_quantile(uniform: TensorVariable, beta: tuple[float, float]) -> TensorVariable:
    """Turn sorted uniform draws into sorted Beta draws, so the prior stays exactly normalised."""
    return pt.betaincinv(*beta, off_the_edges(uniform))


def _beta(prior: Any, n_responses: int) -> Beta:
    if prior is None:
        return None
    shapes = np.asarray(prior)
    valid = shapes.shape in [(), (2,)] and shapes.dtype.kind in "iuf"
    if not (valid and np.all((shapes > 0) & (shapes < np.inf))):
        raise ValueError(
            f"prior= is {prior!r}. Give the two positive shapes of a Beta, as in prior=(2, 5), "
            "one number for both, or a dict of these by factor."
        )
    # NumPy floats keep their type in the graph, so that every setting has the same structure.
    a, b = np.broadcast_to(shapes.astype(np.float64), 2)
    if n_responses > 2 and a != b:
        raise ValueError(
            f"prior={prior!r} favours one of two responses, but there are {n_responses}. Give "
            "one number, the concentration of a symmetric Dirichlet."
        )
    return a, b
