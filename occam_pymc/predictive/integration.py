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
from occam_pymc.estimators.block_proposal import fit_blocks
from occam_pymc.estimators.blocks import MAX_HUBS, Blocks, blocks_given, factorises, incidence
from occam_pymc.estimators.meter import Meter
from occam_pymc.fitting import Fit
from occam_pymc.target.terms import is_imputed

DRAWS = 1000
PAIRS = 32


@dataclass(frozen=True)
class Integrated:
    """The log likelihood of the groups in `rows`, at posterior draws of the shared parameters.

    `log_likelihood` includes the posterior draw of the group's own parameters, which makes the
    mean of its inverse exact, for LOO. `independent` does not, so its mean is exact, for WAIC.
    """

    rows: Array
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
    if meter.target.discrete or len(points) < DRAWS / 10:
        return None
    touches = incidence(meter, points[rng.choice(len(points), 2)], rng)
    # The terms are the prior's, then the likelihood's, then a constant.
    n_prior = touches.shape[0] - groups.shape[1] - 1
    padding = [sparse.csr_array((groups.shape[0], n)) for n in (n_prior, 1)]
    groups = sparse.csr_array(sparse.hstack([padding[0], groups, padding[1]]))
    blocks = _own_blocks(fit, touches, groups)
    if blocks is None or not factorises(meter, blocks, points, rng):
        return None

    proposal = fit_blocks(blocks, points, np.full(len(points), 0.5)).widened()
    points = points[:: max(1, len(points) // DRAWS)]
    integrals = [proposal.integrate(meter, points, PAIRS, rng, given)[0] for given in (True, False)]
    owned = ((groups @ blocks.summer[:-1].T) > 0).astype(float)
    rows = np.flatnonzero(owned.sum(axis=1))
    outside_blocks = Blocks(
        blocks.labels, sparse.csr_array(groups[rows] * blocks.summer[[-1]].toarray())
    )
    rest = outside_blocks.parts(meter, points)
    return Integrated(rows, *(owned[rows] @ values[:-1] + rest for values in integrals))


def _own_blocks(fit: Fit, touches: sparse.csr_array, groups: sparse.csr_array) -> Blocks | None:
    """Blocks that reach one group each, and whose prior integrates to 1 without that group."""
    model = fit.model
    is_own = ((groups @ touches) > 0).sum(axis=0) == 1
    # For each term of the prior: the coordinates that it is the density of.
    subjects = []
    for term, values in zip(
        model.prior_terms, next(model.log_terms(fit.points[:1], model.prior_terms)), strict=True
    ):
        columns = np.isin(np.arange(len(is_own)), model.layout.columns.get(term, []))
        is_normalised = term in model.priors and model.priors[term].log_mass == 0
        is_own &= is_normalised | ~columns
        subjects.append((values.size, columns if is_normalised else None))

    while True:
        before, start = is_own.sum(), 0
        for size, subject in subjects:
            terms = touches[start : start + size]
            is_shared = np.ones(size, bool) if subject is None else terms @ (subject & ~is_own) > 0
            is_own &= terms.T @ is_shared == 0
            start += size
        if not is_own.any() or (~is_own).sum() > MAX_HUBS:
            return None
        blocks = blocks_given(touches, ~is_own)
        is_spread = ((groups @ blocks.summer[:-1].T) > 0).sum(axis=0) > 1
        is_own &= ~is_spread[blocks.labels]
        if is_own.sum() == before:
            return blocks
