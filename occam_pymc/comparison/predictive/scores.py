"""Each observation's or group's LOO and WAIC score, with refits where weighting fails."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import sparse

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.comparison.predictive.importance import (
    ELEMENTS_AT_ONCE,
    good_k,
    importance_scores,
    relative_efficiency,
    smoothed_loo,
)
from occam_pymc.comparison.predictive.integration import (
    CHEAP_COST,
    has_missing_parameters,
    integrate_own_parameters,
)
from occam_pymc.comparison.predictive.unvisited import Unvisited
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.evidences.fitting import Fit, one_thread
from occam_pymc.inference.meter import BudgetSpentError, Meter
from occam_pymc.inference.plan import estimate
from occam_pymc.inference.refit import refit
from occam_pymc.options import derived_seed

DOUBTFUL_K = 0.5
MAX_REFITS = 40
MAX_REFIT_DIMENSION = 60
REFIT_SE = 0.05
REFIT_BUDGET = 3_000_000
UNVISITED_SHARE = 0.03  # Of the posterior without an observation. It adds as much to the score.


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
        efficiency = relative_efficiency(result.idata.children["posterior"])
        if fit is None:
            scores = _stored_scores(result, groups, efficiency)
        else:
            rng = np.random.default_rng(derived_seed(result.random_seed, "loo"))
            scores = _weighted_scores(fit, groups, efficiency, labels is not None, rng, report)
            scores = _refitted(fit, groups, scores, rng, report)
    scores = scores[["elpd_loo", "pareto_k", "lppd", "p_waic", "refitted", "reliable"]]
    scores["reliable"] &= result.reliable
    if index is not None:
        return scores.set_axis(index)
    object.__setattr__(result, "_scores", scores)  # Refits are too dear to repeat.
    return scores


def _stored_scores(result: Evidence, groups: sparse.csr_array, efficiency: float) -> pd.DataFrame:
    stored = result.idata["log_likelihood"]
    n_draws = stored.sizes["chain"] * stored.sizes["draw"]
    terms = [term.to_numpy().reshape(n_draws, -1) for term in stored.data_vars.values()]
    summed = groups @ np.hstack(terms).T
    scores = importance_scores(lambda: iter([summed]), n_draws, efficiency)
    # Without the model, nothing can show what a discrete parameter would do without the data.
    arrays = result.idata["log_prior"].data_vars if "log_prior" in result.idata.children else ()
    is_smooth = all(result.idata["posterior"][str(name)].dtype.kind == "f" for name in arrays)
    is_good = ~(scores["pareto_k"] > good_k(n_draws))
    return scores.assign(refitted=False, reliable=is_good & is_smooth)


def _weighted_scores(
    fit: Fit,
    groups: sparse.csr_array,
    efficiency: float,
    by_label: bool,
    rng: np.random.Generator,
    report: Callable[[int], None],
) -> pd.DataFrame:
    """Scores for `groups`, a matrix that sums the pointwise terms into what is left out.

    `heavy` marks those whose weights fail, and `blind` those whose weights miss a region.
    """
    model, points = fit.model, fit.points
    step = max(1, ELEMENTS_AT_ONCE // groups.shape[1])

    @lru_cache(maxsize=1)  # Small data are one chunk, which smoothing reads a second time.
    def chunk(start: int) -> Array:
        report(len(points[start : start + step]))
        return groups @ model.pointwise(points[start : start + step])

    starts = range(0, len(points), step)
    scores = importance_scores(lambda: map(chunk, starts), len(points), efficiency)
    scores = scores.assign(limit=good_k(len(points)), blind=False)
    if integrated := integrate_own_parameters(fit, groups, rng, report):
        rows, fresh = integrated.rows, integrated.independent
        thinned = min(1.0, efficiency * len(points) / fresh.shape[1])
        smoothed = [smoothed_loo(row, thinned) for row in integrated.log_likelihood]
        scores.loc[rows, ["elpd_loo", "pareto_k"]] = smoothed
        scores.loc[rows, "limit"] = good_k(fresh.shape[1])
        # WAIC for single observations keeps its usual meaning, given each one's own parameters.
        if by_label or has_missing_parameters(fit):
            marginal = np.c_[log_mean_exp(fresh, axis=1), fresh.var(axis=1)]
            scores.loc[rows, ["lppd", "p_waic"]] = marginal
    if model.layout.dimension:
        unvisited = Unvisited(fit, groups, integrated.columns if integrated else [], rng)
        log_mass = unvisited.log_mass(scores["lowest"].to_numpy())
        if integrated and has_missing_parameters(fit):  # Their density goes with their group's.
            log_mass[integrated.rows] = -np.inf
        is_missed = log_mass + scores["elpd_loo"] > np.log(UNVISITED_SHARE)
        scores.loc[is_missed, "elpd_loo"] = -np.logaddexp(-scores["elpd_loo"], log_mass)
        scores["blind"] = is_missed | unvisited.bounding()
    return scores.assign(heavy=scores["pareto_k"] > scores["limit"])


def _refitted(
    fit: Fit,
    groups: sparse.csr_array,
    scores: pd.DataFrame,
    rng: np.random.Generator,
    report: Callable[[int], None],
) -> pd.DataFrame:
    """Fit the model again without each doubtful group, if they are few and it is small."""
    model, points = fit.model, fit.points
    failed = (scores["heavy"] | scores["blind"]).to_numpy().copy()
    refitted, elpd = np.zeros(len(scores), dtype=bool), scores["elpd_loo"].to_numpy().copy()
    # Smoothing is a little optimistic well below the usual limit. Small models can afford better.
    is_cheap = model.target().cost <= CHEAP_COST
    wanted = failed | (scores["pareto_k"] > DOUBTFUL_K).to_numpy() & is_cheap
    wanted = wanted if wanted.sum() <= MAX_REFITS else failed.copy()
    can_refit = points.shape[1] <= MAX_REFIT_DIMENSION and not fit.result.doubts
    if can_refit and wanted.sum() <= MAX_REFITS:
        target_se = REFIT_SE / (1 + is_cheap)
        # Tempering from the draws would lose a mirror mode, or a value that they have never seen.
        is_one_hill = not (model.layout.discrete or fit.result.has_mirror_modes)
        for group in np.flatnonzero(wanted):
            meter = Meter(model.target(groups[[group]].toarray()[0] == 0), REFIT_BUDGET, report)
            try:
                without = (
                    refit(meter, model.target(), points, target_se, rng)
                    if is_one_hill and not scores["blind"].iloc[group]
                    else estimate(meter, target_se, rng)
                )
            except BudgetSpentError:
                continue
            is_good = not without.doubts and without.estimate.se <= REFIT_SE
            if is_good or failed[group]:
                elpd[group] = fit.result.estimate.value + fit.log_mass - without.estimate.value
                refitted[group], failed[group] = True, not is_good
    return scores.assign(elpd_loo=elpd, refitted=refitted, reliable=~failed)
