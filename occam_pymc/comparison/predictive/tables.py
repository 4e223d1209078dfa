"""Pointwise scores as the totals and differences of a comparison, and as ArviZ's tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from occam_pymc.arrays import Array
from occam_pymc.comparison.predictive.importance import good_k
from occam_pymc.private_names import LOO, WAIC, elpd_data

LARGEST_VARIANCE = 0.4  # Of a pointwise log likelihood (Vehtari, Gelman & Gabry, 2017).
LARGEST_GAP = 0.2  # Below that variance, WAIC and LOO differ by about a third of this at most.


def error_of_sum(values: Array) -> float:
    """As ArviZ computes it."""
    return float(np.sqrt(len(values) * np.var(values, ddof=1))) if len(values) > 1 else 0.0


def pointwise_elpd(scores: pd.DataFrame, kind: str) -> Array:
    return (scores["elpd_loo"] if kind == LOO else scores["lppd"] - scores["p_waic"]).to_numpy()


def is_reliable(scores: pd.DataFrame, kind: str) -> pd.Series:
    """WAIC expands LOO in a series, which fails at a large variance and where draws are missing."""
    if kind == LOO:
        return scores["reliable"]
    gap = np.abs(pointwise_elpd(scores, WAIC) - scores["elpd_loo"])
    return scores["reliable"] & (scores["p_waic"] <= LARGEST_VARIANCE) & (gap <= LARGEST_GAP)


def waic_warnings(scores: Mapping[str, pd.DataFrame]) -> list[str]:
    counts = {
        name: (table["reliable"] & ~is_reliable(table, WAIC)).sum()
        for name, table in scores.items()
    }
    doubted = [f"{name!r} ({n:,} of {len(scores[name]):,})" for name, n in counts.items() if n]
    message = (
        f"WAIC is unreliable at some points of {', '.join(doubted)}: their p_waic is above "
        f"{LARGEST_VARIANCE}, or their LOO is far from it. Report LOO instead."
    )
    return [message] if doubted else []


def totals(scores: Mapping[str, pd.DataFrame], paired: list[str]) -> pd.DataFrame:
    """The predictive columns of the table. The rows of the `paired` models match one to one."""
    rows = {}
    for name, table in scores.items():
        loo = pointwise_elpd(table, LOO)
        rows[name] = {
            "elpd_loo": loo.sum(),
            "p_loo": (table["lppd"] - loo).sum(),
            "loo_reliable": bool(table["reliable"].all()),
            "elpd_waic": pointwise_elpd(table, WAIC).sum(),
            "p_waic": table["p_waic"].sum(),
            "waic_reliable": bool(is_reliable(table, WAIC).all()),
        }
    best = max(paired, key=lambda name: rows[name]["elpd_loo"], default="")
    for name in paired:
        difference = pointwise_elpd(scores[name], LOO) - pointwise_elpd(scores[best], LOO)
        rows[name].update(elpd_diff=difference.sum(), elpd_diff_se=error_of_sum(difference))
    columns = [
        "elpd_loo",
        "elpd_diff",
        "elpd_diff_se",
        "p_loo",
        "loo_reliable",
        "elpd_waic",
        "p_waic",
        "waic_reliable",
    ]
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=columns)


def arviz_table(scores: Mapping[str, pd.DataFrame], kind: str, n_draws: int) -> pd.DataFrame:
    """`az.compare` on paired scores, never rounded. It is empty without two such models."""
    from arviz_stats import compare  # Slow to import.

    if len(scores) < 2:
        return pd.DataFrame(columns=["rank", "elpd_diff", "dse", "p", "elpd", "se", "weight"])
    pointwise = {name: pointwise_elpd(table, kind) for name, table in scores.items()}
    # Stacking weights do not depend on a shift, but ArviZ's underflow without one.
    shift = np.max(list(pointwise.values()), axis=0)
    entries, limit = {}, good_k(n_draws)
    for name, table in scores.items():
        elpd = pointwise[name] - shift
        k = np.where(table["reliable"], np.fmin(table["pareto_k"], limit), 1.0)
        entries[name] = elpd_data(
            kind,
            elpd=elpd.sum(),
            se=error_of_sum(pointwise[name]),
            p=(table["lppd"] - pointwise[name]).sum(),
            n_samples=n_draws,
            n_data_points=len(table),
            scale="log",
            warning=not is_reliable(table, kind).all(),
            good_k=limit,
            elpd_i=xr.DataArray(elpd, dims="observation"),
            pareto_k=xr.DataArray(k * (kind == LOO), dims="observation"),
        )
    table = compare(entries, round_to="none")
    table["elpd"] += shift.sum()
    return table
