"""Predict held-out participants from the fit to everyone, with no further fit.

Weights of one over a fold's integrals take it out of the hubs' posterior. Its members' own
parameters are then drawn anew from the group, and pooled with their posterior draws, which reach
the surprising observations (Veach & Guibas, 1995).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, stats

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.comparison.predictive.importance import ELEMENTS_AT_ONCE, smoothed_loo
from occam_pymc.comparison.predictive.integration import Integrated, integrate_own_parameters
from occam_pymc.comparison.predictive.scores import DOUBTFUL_K, UNVISITED_SHARE
from occam_pymc.comparison.predictive.unvisited import Unvisited
from occam_pymc.evidences.fitting import Fit

RUNS = 32
FEWEST_EFFECTIVE = 20
NEW_DRAWS = 4  # Of each participant's own parameters, for each draw of the hubs.


@dataclass(frozen=True)
class Reweighted:
    """A fold's scores. `runs` holds what each run of draws adds to the errors of their two sums."""

    elpd: Array
    lppd: Array
    joint: float
    runs: Array


def reweighted_folds(
    fit: Fit,
    rows: Array,
    labels: Array,
    codes: Array,
    rng: np.random.Generator,
    report: Callable[[int], None],
) -> dict[int, Reweighted]:
    """The folds for which the weights will do. The arrays run over the observations."""
    model, owners = fit.model, pd.factorize(labels)[0]
    if model.layout.discrete or fit.result.doubts:
        return {}
    shape = owners.max() + 1, len(model.pointwise(fit.points[:1]))
    groups = sparse.csr_array((np.ones(len(rows)), (owners, rows)), shape)
    integrated = integrate_own_parameters(fit, groups, rng, report)
    if integrated is None or len(integrated.rows) < shape[0]:
        return {}
    fold_of = np.empty(shape[0], dtype=int)
    fold_of[owners] = codes % (codes.max() + 2)  # Those that are never predicted come last.
    members = sparse.csr_array((np.ones(shape[0]), (fold_of, range(shape[0]))))
    log_integrals = members @ integrated.log_likelihood
    joint = -log_mean_exp(-log_integrals, axis=1)
    log_weights = joint[:, None] - log_integrals

    count = len(integrated.points)
    runs = np.eye(RUNS)[np.arange(count) * RUNS // count] / count
    origin = model.pointwise(integrated.points[:1], rows)
    sums, (squares, seen) = np.zeros((len(rows), RUNS)), np.zeros((2, len(rows)))
    lowest, voids = np.full(len(joint), np.inf), 0
    for is_new, part, points, log_ratios in _draws(integrated, shape[1], rng):
        report(len(points))
        terms = np.nan_to_num(model.pointwise(points), nan=-np.inf, neginf=-np.inf)
        own, likelihoods = groups @ terms, np.exp(terms[rows] - origin)
        balance = np.logaddexp(log_ratios, own - integrated.log_likelihood[:, part])
        weighted = likelihoods * np.exp(log_weights[fold_of, part] - balance)[owners]
        sums += weighted @ runs[part]
        squares += (weighted**2).sum(axis=1)
        voids += (own == -np.inf).all(axis=0).sum()  # One invalid parameter can void all terms.
        if not is_new:
            seen += likelihoods.sum(axis=1) / count
            lowest = np.minimum(lowest, (members @ own).min(axis=1))
    unvisited = Unvisited(fit, members @ groups, integrated.columns, rng)
    is_blind = (unvisited.log_mass(lowest) + joint > np.log(UNVISITED_SHARE)) | unvisited.bounding()

    found, totals, shares = {}, sums.sum(axis=1), np.exp(log_weights) @ runs
    for fold in range(codes.max() + 1):
        held = codes == fold
        is_sharp = ((totals[held] * count) ** 2 >= FEWEST_EFFECTIVE * squares[held]).all()
        is_light = smoothed_loo(log_integrals[fold])[1] <= DOUBTFUL_K
        if is_sharp and is_light and not (is_blind[fold] or voids):
            errors = (sums[held] / totals[held, None] - shares[fold]).sum(axis=0)
            elpd, lppd = (origin[held, 0] + np.log(means[held]) for means in (totals, seen))
            both = np.array([errors, runs.sum(axis=0) - shares[fold]])
            found[fold] = Reweighted(elpd, lppd, float(joint[fold]), both)
    return found


def _draws(
    integrated: Integrated, n_terms: int, rng: np.random.Generator
) -> Iterator[tuple[bool, slice, Array, Array]]:
    """Chunks of posterior and of new points, with each group's log of proposal over prior."""
    hubs, posterior = integrated.hierarchy.split(integrated.points)
    h, step = integrated.hierarchy.near(hubs), max(1, ELEMENTS_AT_ONCE // 2 // n_terms)
    standard = stats.norm() if h.is_normal else stats.t(4)
    for part in (slice(start, start + step) for start in range(0, len(hubs), step)):
        centre, spread = (array[:, None] for array in h.group(hubs[part])[:2])
        for draw in range(NEW_DRAWS + 1):
            z = posterior[..., part]
            z = centre + spread * standard.rvs(z.shape, random_state=rng) if draw else z
            log_proposals = (standard.logpdf((z - centre) / spread) - np.log(spread)).sum(axis=0)
            log_ratios = integrated.owned @ (log_proposals - h.log_priors(hubs[part], z)[0])[0]
            yield bool(draw), part, h.points(hubs[part], z), log_ratios + np.log(NEW_DRAWS)
