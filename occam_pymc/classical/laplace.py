"""The Laplace approximation of an evidence."""

from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.classical.optimum import Search
from occam_pymc.evidences.fitting import Fit
from occam_pymc.inference.sampling.climbing import Objective, climb, derivatives
from occam_pymc.reading.variables import evaluate_at, log_jacobians

STARTS = 4
LARGE_ERROR = 1.0


@dataclass(frozen=True)
class Laplace:
    """`log_prior` is the normalised density at the peak, on the model's own scale."""

    log_evidence: float
    log_prior: float
    place: str


def laplace(fit: Fit, search: Search, n_identified: int, rng: np.random.Generator) -> Laplace:
    """Expand around the best fit, as Equation 7 does, or else around the posterior's mode.

    On a ridge or a boundary the likelihood has no peak. The posterior still has one, in the
    unconstrained coordinates, since the prior curves where the likelihood is flat. Where that
    peak is a kink, the draws give its width (Lewis & Raftery, 1997).
    """
    model, best, target = fit.model, search.most_likely, fit.model.target()
    if not target.dimension:
        return Laplace(best.height, 0.0, "best fit")

    def log_posterior(points: Array) -> Array:
        return np.add(*target.log_density(points)) - fit.log_mass

    place, peak, scale = "best fit", None, fit.points.std(axis=0) + 1e-12
    if n_identified == target.dimension and not best.on_edge.any():
        peak = _peak(search.log_likelihood, best.point[None], scale)
    # Equation 7 takes the prior as flat across the peak, and fails where it is not.
    log_evidence = fit.result.estimate.value
    if peak is None or not abs(log_posterior(peak[0])[0] + peak[1] - log_evidence) < LARGE_ERROR:
        heights = log_posterior(fit.points)
        starts = fit.points[np.argsort(-heights)[:STARTS]]
        place, peak = "posterior mode", _peak(log_posterior, starts, scale)
        if peak is None:
            covariance = 2 * np.pi * np.atleast_2d(np.cov(fit.points.T))
            place, peak = "best draw", (starts[:1], np.linalg.slogdet(covariance)[1] / 2)
    point, log_volume = peak
    height, jacobians = log_posterior(point)[0], list(log_jacobians(model).values())
    terms = evaluate_at(model, jacobians, point, rng) if jacobians else []
    log_jacobian = sum(term.sum() for term in terms if term is not None)
    log_prior = height - search.log_likelihood(point)[0] - log_jacobian
    return Laplace(float(height + log_volume), float(log_prior), place)


def _peak(function: Objective, starts: Array, scale: Array) -> tuple[Array, float] | None:
    """The top, as one row, and the log volume under the Gaussian of height 1 that matches it."""

    def objective(points: Array) -> Array:
        return np.nan_to_num(function(points), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    summits = climb(objective, starts, 3 * scale, np.ones(len(scale), dtype=bool))
    top = summits.heights.argmax(keepdims=True)
    point, basis = summits.points[top], summits.bases[top]
    if not summits.smooth[top[0]]:
        return None
    values = np.linalg.eigvalsh(derivatives(objective, point, summits.heights[top], basis)[1][0])
    # The basis reaches across the posterior, so a smaller curvature marks a plateau.
    if values.min() < 0.01:
        return None
    return point, float(np.linalg.slogdet(basis[0])[1] + np.log(2 * np.pi / values).sum() / 2)
