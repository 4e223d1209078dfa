"""How many directions in a model's parameter space the data can tell apart."""

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.classical.multistart import SAME_HEIGHT
from occam_pymc.classical.optimum import Search
from occam_pymc.inference.sampling.climbing import derivatives
from occam_pymc.reading.compiled import flattened

PROBES = 5
STEP = 2e-3
LEAST_SENSITIVITY = 1e-6
LEAST_CURVATURE = 0.1
FAR_OUT = 5.0


def count_identified(search: Search, rng: np.random.Generator) -> int:
    """The rank of the map from parameters to predictions, near the best fit but off its edges.

    An edge or a tie at the best fit is a fact about the data, not about the model.
    """
    optimum, d = search.most_likely, search.model.layout.dimension
    if not d:
        return 0
    around = optimum.folded + rng.normal(0, 0.3, (PROBES, d)) @ optimum.basis
    rank = _typical_rank(search, around, optimum.basis, 0.0)
    if rank < search.parameters.count:
        # A fit that ran off to infinity is flat there, so draws from the prior are asked too.
        draws = search.candidates[:PROBES]
        axes = np.diag(0.1 * np.minimum(np.median(np.abs(draws), axis=0), 1))
        rank = max(rank, _typical_rank(search, draws, axes, LEAST_SENSITIVITY))
    if _has_joint_terms(search):
        rank = max(rank, _curved_directions(search))
    return min(rank, search.parameters.count)


def has_no_peak(search: Search) -> bool:
    """Whether points far from the best fit are as good, where a peak would have fallen away."""
    optimum = search.most_likely
    # A coordinate that is no parameter of the likelihood is flat in any case.
    if not 0 < search.parameters.count == len(optimum.folded) or optimum.on_edge.any():
        return False
    steps = [10 * optimum.basis, -10 * optimum.basis]
    if np.abs(optimum.folded).max() > FAR_OUT:  # A narrow cone leads on, which the axes miss.
        steps.append(1000 * optimum.folded[None])
    heights = search.inside_support(search.log_likelihood)(optimum.folded + np.vstack(steps))
    return bool(optimum.is_smooth and np.any(heights > optimum.height - SAME_HEIGHT))


def _typical_rank(search: Search, points: Array, basis: Array, least_share: float) -> int:
    """The median passes over a point that fell beside a kink, or where the model has no value."""
    found = [_sensitivities(search, point, basis) for point in points]
    ranks = [np.sum(s > max(LEAST_SENSITIVITY, least_share * s[0])) for s in found if len(s)]
    return int(np.median(ranks)) if ranks else 0


def _sensitivities(search: Search, folded: Array, basis: Array) -> Array:
    """The singular values of the Jacobian, largest first."""
    model, responses = search.model, search.responses
    offsets = STEP * np.array([1, -1, 2, -2])[:, None, None] * basis
    points = search.folding.points((folded + offsets).reshape(-1, len(folded)))
    terms = np.hstack([flattened(c) for c in model.log_terms(points, model.likelihood_terms)])
    spread = np.std(responses.values) if len(responses.values) > 1 else 1.0
    rows = np.vstack([terms, responses.expected_values(points) / (spread or 1.0)])
    up, down, far_up, far_down = np.hsplit(rows, 4)
    jacobian = (8 * (up - down) - (far_up - far_down)) / (12 * STEP)
    return np.linalg.svd(jacobian[np.isfinite(jacobian).all(axis=1)], compute_uv=False)


def _has_joint_terms(search: Search) -> bool:
    """One term for many values, such as a Potential's, shows only one direction at a time."""
    return bool(search.model.terms.likelihood_potentials) or any(
        v.unit_ndim < v.values.ndim and np.isnan(v.trials).all() for v in search.responses.data
    )


def _curved_directions(search: Search) -> int:
    def objective(folded: Array) -> Array:
        return search.log_likelihood(search.folding.points(folded))

    point = search.most_likely.folded[None]
    _, curvature, _ = derivatives(
        objective, point, objective(point), search.most_likely.basis[None]
    )
    return int(np.sum(np.linalg.eigvalsh(curvature[0]) > LEAST_CURVATURE))
