"""Integrate out the parameters that belong to one left-out group alone.

A participant's own parameters follow their data so closely that no weighting can remove those
data. With them integrated out, the score is the prediction of a new participant, and the
weights act on the group's parameters only (Vehtari et al., 2016).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from occam_pymc.arrays import Array
from occam_pymc.comparison.predictive.cells import with_normal_cells
from occam_pymc.evidences.fitting import Fit
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.structure.blocks import MAX_HUBS, blocks_given, terms_at
from occam_pymc.inference.structure.hierarchy import Hierarchy, read_hierarchy
from occam_pymc.inference.structure.reduction import integrals_at
from occam_pymc.reading.terms import is_imputed

DRAWS = 1000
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
    points: Array
    hierarchy: Hierarchy
    owned: sparse.csr_array  # Which of its blocks each of the rows has.


def has_missing_parameters(fit: Fit) -> bool:
    """Whether values missing from a vector had to be sampled, and so lie in its likelihood."""
    return any(is_imputed(fit.model.graph, rv) for rv in fit.model.terms.parameters)


def integrate_own_parameters(
    fit: Fit, groups: sparse.csr_array, rng: np.random.Generator, report: Callable[[int], None]
) -> Integrated | None:
    """None unless some groups have parameters of their own."""
    meter, points = Meter(fit.model.target(), np.inf, report), fit.points
    if not points.shape[1] or not meter.target.levels or len(points) < DRAWS / 10:
        return None
    # A change point touches one observation nearby, and all of them from further off.
    wide = np.r_[meter.target.draw_prior(PRIOR_DRAWS, rng), points[:1]]
    wide = np.where(np.isfinite(wide), wide, points[0])
    touches = _incidence(meter, rng.choice(points, 2), rng, [wide.min(axis=0), wide.max(axis=0)])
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
    if not blocks.hold_at(meter, points, rng):
        return None

    hierarchy = read_hierarchy(meter, blocks, points, rng)
    if meter.target.cost > CHEAP_COST:
        points = points[:: max(1, len(points) // DRAWS)]
    integrals = integrals_at(hierarchy, points, rng)
    terms = np.flatnonzero(blocks.owners >= 0)
    members = sparse.csr_array((np.ones(len(terms)), (terms, blocks.owners[terms])))
    owned = (groups[:, : members.shape[0]] @ members > 0).astype(float)
    rows, outside = np.flatnonzero(owned.sum(axis=1)), np.flatnonzero(blocks.owners < 0)
    outside = outside[outside >= len(discrete) + n_prior]
    parts = np.array_split(points, 1 + len(points) * meter.target.cost // 2**21)
    rest = np.hstack([terms_at(meter, part)[outside] for part in parts])
    integrals[:, 0] -= rest.sum(axis=0)  # A hierarchy counts these terms with its first block.
    including, independent = (
        owned[rows] @ values + groups[rows][:, outside] @ rest for values in integrals
    )
    columns = np.flatnonzero(is_own).tolist()
    return Integrated(rows, columns, including, independent, points, hierarchy, owned[rows])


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


def _incidence(
    meter: Meter, bases: Array, rng: np.random.Generator, far: Sequence[Array] = ()
) -> sparse.csr_array:
    """Which terms (rows) change with which coordinates (columns), at any of the `bases`.

    Each coordinate is nudged, and also set to its value in each of the `far` points. What is not
    finite out there does not count, since one failed check voids all the terms of a variable.
    """
    assert meter.target.log_terms is not None
    d, found = meter.target.dimension, []
    nudges = [(b, rng.uniform(0.05, 0.1, d) * np.maximum(1, 1e-6 * np.abs(b)), True) for b in bases]
    for base, steps, is_near in [*nudges, *((bases[0], x - bases[0], False) for x in far)]:
        (before,) = meter.target.log_terms(base[None])
        tolerance = 1e-12 * (1 + np.abs(before))
        changes = [
            ~(np.abs(chunk - before) <= tolerance) & (is_near or np.isfinite(chunk))
            for chunk in meter.target.log_terms(base + np.diag(steps))
        ]
        found.append(sparse.hstack([sparse.csc_array(change) for change in changes]))
        meter.charge(d + 1)
    return sparse.csr_array(sum(found), dtype=float)
