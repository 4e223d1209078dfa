"""Integrate out the parameters that belong to one left-out group alone.

A participant's own parameters follow their data so closely that no weighting can remove those
data. With them integrated out, the score is the prediction of a new participant, and the
weights act on the group's parameters only (Vehtari et al., 2016).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from occam_pymc.arrays import Array
from occam_pymc.comparison.predictive.cells import with_normal_cells
from occam_pymc.evidences.fitting import Fit
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.proposals.block_proposal import fit_blocks
from occam_pymc.inference.structure.blocks import (
    MAX_HUBS,
    Blocks,
    blocks_given,
    factorises,
    incidence,
)
from occam_pymc.reading.terms import is_imputed

DRAWS = 1000
PAIRS = 32
PRIOR_DRAWS = 64
CHEAP_COST = 100


@dataclass(frozen=True)
class Integrated:
    """The log likelihood of the groups in `rows`, at posterior draws of the shared parameters.

    `log_likelihood` includes the posterior draw of the group's own parameters, which makes the
    mean of its inverse exact, for LOO. `independent` does not, so its mean is exact, for WAIC.
    """

    rows: Array
    columns: list[int]  # The coordinates that were integrated out.
    log_likelihood: Array
    independent: Array


def has_missing_parameters(fit: Fit) -> bool:
    """Whether values missing from a vector had to be sampled, and so lie in its likelihood."""
    return any(is_imputed(fit.model.graph, rv) for rv in fit.model.terms.parameters)


def integrate_own_parameters(
    fit: Fit, groups: sparse.csr_array, rng: np.random.Generator, report: Callable[[int], None]
) -> Integrated | None:
    """None unless some groups have parameters of their own."""
    meter, points = Meter(fit.model.target(), np.inf, report), fit.points
    if not points.shape[1] or len(points) < DRAWS / 10:
        return None
    # A change point touches one observation nearby, and all of them from further off.
    wide = np.r_[meter.target.draw_prior(PRIOR_DRAWS, rng), points[:1]]
    wide = np.where(np.isfinite(wide), wide, points[0])
    touches = incidence(meter, rng.choice(points, 2), rng, [wide.min(axis=0), wide.max(axis=0)])
    # The terms are the prior's, then the likelihood's, then a constant.
    n_prior = touches.shape[0] - groups.shape[1] - 1
    if n_prior < 0:
        return None
    touches = touches + _own_terms(fit, touches.shape)
    is_own = _own_coordinates(fit, touches[:n_prior], groups @ touches[n_prior:-1])
    discrete = list(meter.target.discrete)
    meter.target, points = with_normal_cells(meter.target, points, rng)
    jacobians = sparse.eye_array(len(is_own), format="csr")[discrete]
    touches = sparse.csr_array(sparse.vstack([jacobians, touches]))
    padding = [sparse.csr_array((groups.shape[0], n)) for n in (len(discrete) + n_prior, 1)]
    groups = sparse.csr_array(sparse.hstack([padding[0], groups, padding[1]]))
    if not is_own.any() or (~is_own).sum() > MAX_HUBS:
        return None
    blocks = blocks_given(touches, ~is_own)
    if not factorises(meter, blocks, points, rng):
        return None

    proposal = fit_blocks(blocks, points, np.full(len(points), 0.5)).widened()
    if meter.target.cost > CHEAP_COST:
        points = points[:: max(1, len(points) // DRAWS)]
    integrals = [proposal.integrate(meter, points, PAIRS, rng, given)[0] for given in (True, False)]
    owned = ((groups @ blocks.summer[:-1].T) > 0).astype(float)
    rows = np.flatnonzero(owned.sum(axis=1))
    outside_blocks = Blocks(
        blocks.labels, sparse.csr_array(groups[rows] * blocks.summer[[-1]].toarray())
    )
    rest = outside_blocks.parts(meter, points)
    columns = np.flatnonzero(is_own).tolist()
    return Integrated(rows, columns, *(owned[rows] @ values[:-1] + rest for values in integrals))


def _own_terms(fit: Fit, shape: tuple[int, int]) -> sparse.csr_array:
    """Which coordinates each term of the prior is the density of. No nudge shows a flat one."""
    model, start = fit.model, 0
    marks = sparse.lil_array(shape)
    terms = next(model.log_terms(fit.points[:1], model.prior_terms))
    for term, values in zip(model.prior_terms, terms, strict=True):
        leading = values.shape[:-1]
        if values.size and model.layout.shapes.get(term, (-1,))[: len(leading)] == leading:
            columns = np.reshape(model.layout.columns.get(term, []), (values.size, -1))
            rows = np.flatnonzero(values)
            marks[np.repeat(start + rows, columns.shape[1]), columns[rows].ravel().astype(int)] = 1
        start += values.size
    return marks.tocsr()


def _own_coordinates(fit: Fit, in_prior: sparse.csr_array, in_groups: sparse.csr_array) -> Array:
    """Those whose block reaches one group, and whose prior integrates to 1 without that group.

    The matrices say which coordinates enter each term of the prior, and each group's likelihood.
    """
    model, d = fit.model, in_prior.shape[1]
    # For each term of the prior: the coordinates that it is the normalised density of.
    subjects, start, is_own = [sparse.csr_array((0, d))], 0, np.zeros(d, dtype=bool)
    terms = next(model.log_terms(fit.points[:1], model.prior_terms))
    for term, values in zip(model.prior_terms, terms, strict=True):
        is_normalised = term in model.priors and model.priors[term].log_mass == 0
        columns = np.isin(np.arange(d), model.layout.columns[term] if is_normalised else [])
        is_own |= columns
        subjects.append(in_prior[start : (start := start + values.size)] * columns)
    subject = sparse.csr_array(sparse.vstack(subjects))
    # A parent reaches whatever its children reach.
    reach, descent = sparse.csr_array(in_groups > 0, dtype=float), subject.T @ in_prior
    for _ in model.priors:
        reach = sparse.csr_array(reach + reach @ descent > 0, dtype=float)
    is_own &= reach.sum(axis=0) == 1
    while True:
        is_shared = (subject @ ~is_own > 0) | (subject.sum(axis=1) == 0)
        still_own = is_own & (in_prior.T @ is_shared == 0)
        if still_own.sum() == is_own.sum():
            return is_own
        is_own = still_own
