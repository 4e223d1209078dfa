"""Each observation's or group's LOO and WAIC score, with refits where weighting fails."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import sparse

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.estimators.meter import Meter
from occam_pymc.estimators.refit import refit
from occam_pymc.estimators.undefined import nearby
from occam_pymc.evidences import Evidence
from occam_pymc.fitting import Fit, one_thread
from occam_pymc.options import derived_seed
from occam_pymc.predictive.importance import ELEMENTS_AT_ONCE, importance_scores, smoothed_loo
from occam_pymc.predictive.integration import has_missing_parameters, integrate_own_parameters

GOOD_K = 0.7
DOUBTFUL_K = 0.5
CHEAP_COST = 100
MAX_REFITS = 40
MAX_REFIT_DIMENSION = 60
REFIT_SE = 0.05
REFIT_BUDGET = 3_000_000
SUPPORT_PROBES = 256


def predictive_scores(
    result: Evidence,
    labels: Array | None = None,
    report: Callable[[int], None] = lambda count: None,
) -> pd.DataFrame | str:
    """One row for each seen observation, or for each of their `labels`; or why there is none.

    The columns are `elpd_loo`, `lppd`, `p_waic`, `pareto_k`, `refitted` and `reliable`.
    """
    data, fit = result._observations, result._fit
    if data.no_pointwise:
        return data.no_pointwise
    if labels is None and result._scores is not None:
        return result._scores
    if fit is None and "log_likelihood" not in result.idata.children:
        return "its pointwise log likelihood was too large to be stored"
    rows = np.flatnonzero(data.rows)
    codes, index = (np.arange(len(rows)), None) if labels is None else pd.factorize(labels)
    groups = sparse.csr_array(
        (np.ones(len(rows)), (codes, rows)), (codes.max() + 1, len(data.rows))
    )
    with one_thread(), np.errstate(all="ignore"):
        scores = (
            _stored_scores(result, groups)
            if fit is None
            else fit_scores(fit, groups, result.random_seed, labels is not None, report)
        )
    scores["reliable"] &= result.reliable
    if index is not None:
        return scores.set_axis(index)
    object.__setattr__(result, "_scores", scores)  # Refits are too dear to repeat.
    return scores


def _stored_scores(result: Evidence, groups: sparse.csr_array) -> pd.DataFrame:
    terms = result.idata["log_likelihood"].data_vars.values()
    n_draws = (
        result.idata["log_likelihood"].sizes["chain"] * result.idata["log_likelihood"].sizes["draw"]
    )
    summed = groups @ np.hstack([term.to_numpy().reshape(n_draws, -1) for term in terms]).T
    scores = importance_scores(lambda: iter([summed]), n_draws)
    return scores.assign(refitted=False, reliable=~(scores["pareto_k"] > GOOD_K))


def fit_scores(
    fit: Fit,
    groups: sparse.csr_array,
    seed: int,
    by_label: bool,
    report: Callable[[int], None] = lambda count: None,
) -> pd.DataFrame:
    """Scores for `groups`, a matrix that sums the pointwise terms into what is left out."""
    model, points = fit.model, fit.points
    step = max(1, ELEMENTS_AT_ONCE // groups.shape[1])

    @lru_cache(maxsize=1)  # Small data are one chunk, which smoothing reads a second time.
    def chunk(start: int) -> Array:
        report(len(points[start : start + step]))
        return groups @ model.pointwise(points[start : start + step])

    scores = importance_scores(lambda: map(chunk, range(0, len(points), step)), len(points))
    rng = np.random.default_rng(derived_seed(seed, "loo"))
    bounding = _bound_the_posterior(fit, groups, step, rng)
    # WAIC for single observations keeps its usual meaning, given each one's own parameters.
    is_marginal = by_label or has_missing_parameters(fit)
    if (is_marginal or (scores["pareto_k"] > GOOD_K).any()) and (
        integrated := integrate_own_parameters(fit, groups, rng, report)
    ):
        rows, fresh = integrated.rows, integrated.independent
        scores.loc[rows, ["elpd_loo", "pareto_k"]] = list(
            map(smoothed_loo, integrated.log_likelihood)
        )
        if is_marginal:
            scores.loc[rows, ["lppd", "p_waic"]] = np.c_[
                log_mean_exp(fresh, axis=1), fresh.var(axis=1)
            ]
    failed = (scores["pareto_k"] > GOOD_K).to_numpy() | bounding
    refitted, elpd = np.zeros(len(scores), dtype=bool), scores["elpd_loo"].to_numpy().copy()
    # Smoothing is a little optimistic well below the usual limit. Small models can afford better.
    is_cheap = model.target().cost <= CHEAP_COST
    wanted = failed | (scores["pareto_k"] > DOUBTFUL_K).to_numpy() & is_cheap
    wanted = wanted if wanted.sum() <= MAX_REFITS else failed.copy()
    can_refit = points.shape[1] <= MAX_REFIT_DIMENSION and not fit.result.doubts
    if can_refit and wanted.sum() <= MAX_REFITS:
        for group in np.flatnonzero(wanted):
            meter = Meter(model.target(groups[[group]].toarray()[0] == 0), REFIT_BUDGET, report)
            without = refit(meter, model.target(), points, REFIT_SE / (1 + is_cheap), rng)
            is_good = not without.doubts and without.estimate.se <= REFIT_SE
            if is_good or failed[group]:
                elpd[group] = fit.result.estimate.value + fit.log_mass - without.estimate.value
                refitted[group], failed[group] = True, not is_good
    return scores.assign(elpd_loo=elpd, refitted=refitted, reliable=~failed)


def _bound_the_posterior(
    fit: Fit, groups: sparse.csr_array, step: int, rng: np.random.Generator
) -> Array:
    """Groups that alone rule out nearby points, which neither weights nor Pareto k can see."""
    model, found = fit.model, np.zeros(groups.shape[0], dtype=bool)
    if not model.layout.dimension:
        return found
    _, probes = nearby(fit.points, min(SUPPORT_PROBES, 4 * step), rng)
    probes = probes[np.isfinite(model.log_sum(probes, model.prior_terms))]
    if not len(probes):
        return found
    impossible = groups @ (model.pointwise(probes) == -np.inf).astype(float) > 0
    return impossible[:, impossible.sum(axis=0) == 1].any(axis=1)
