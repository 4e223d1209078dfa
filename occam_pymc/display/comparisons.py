"""What an `Evidence` and a `Comparison` say."""

import numpy as np
import pandas as pd

from occam_pymc.comparison.compare import Comparison
from occam_pymc.display import numbers
from occam_pymc.display.numbers import counted, fixed, flagged, from_log, with_error, with_errors
from occam_pymc.display.report import Report, Table
from occam_pymc.evidences.evidence import Estimate, Evidence

MONTE_CARLO = "Logs are natural, and ± is one Monte Carlo standard error."


def verdict(winner: str, rival: str, factor: Estimate) -> str:
    """One sentence on a log Bayes factor that favours `winner`."""
    size = f"Bayes factor {from_log(factor.value)}, log {with_error(factor.value, factor.se)}"
    if not factor.reliable:
        return (
            f"{winner} leads {rival} ({size}), but this rests on an unreliable estimate. "
            "Read the warnings before you conclude anything."
        )
    if not factor.value > 2 * factor.se:
        return f"{winner} and {rival} are tied within the Monte Carlo error ({size})."
    return f"The evidence for {winner} over {rival} is {numbers.strength(factor.value)} ({size})."


def evidence_report(result: Evidence) -> Report:
    summary = [
        f"Method {result.method!r}, {counted(result.n_evaluations, 'evaluation')}, "
        f"seed {result.random_seed}."
    ]
    if not result.reliable:
        summary.insert(0, "This estimate is unreliable. Read the warnings before you use it.")
    warnings = list(result.warnings)
    if result.improper:
        warnings.append(
            f"The prior on {numbers.listed(map(repr, result.improper))} is improper, so this "
            "number means nothing alone. Compare it with models that share that prior."
        )
    estimates = result.estimates
    cells = [
        with_error(value, se, result.reliable)
        for value, se in zip(estimates["log_evidence"], estimates["se"], strict=True)
    ]
    table = Table.of(
        "Log evidence by estimator",
        "Estimator",
        estimates.index,
        {"Log evidence": cells},
        MONTE_CARLO,
    )
    title = f"Log evidence {with_error(result.log_evidence, result.se, result.reliable)}"
    return Report(title, summary, [table], warnings)


def reliable_factors(table: pd.DataFrame) -> pd.Series:
    """A Bayes factor against the best model is only as good as both evidences."""
    return table["reliable"] & table["reliable"].iloc[0]


def reliable_differences(table: pd.DataFrame) -> pd.Series:
    """Likewise for a LOO difference."""
    return table["loo_reliable"] & table["loo_reliable"][table["elpd_diff"] == 0].all()


def evidence_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    columns = {"Log evidence": with_errors(table["log_evidence"], table["se"], table["reliable"])}
    if len(table) > 1:
        factors = map(from_log, -table["log_bf"])
        columns["BF against"] = list(map(flagged, factors, reliable_factors(table), strict=True))
    return columns


def comparison_report(result: Comparison) -> Report:
    table = result.table
    names = list(table.index)
    priors = [result.prior_probabilities[name] for name in names]
    columns, legend = evidence_columns(table), MONTE_CARLO
    if len(names) > 1:
        legend += f" BF against is the Bayes factor for {names[0]} over each model."
        if np.ptp(priors) > 0:
            columns["Prior"] = [numbers.significant(prior) for prior in priors]
        columns["Probability"] = [
            flagged(numbers.probability(share), table["reliable"].all())
            for share in table["probability"]
        ]
    if table["elpd_loo"].notna().any():
        columns |= _predictive_columns(table)
        legend += (
            " LOO and WAIC are expected log predictive densities (higher is better); the error "
            "of a LOO difference is over observations."
        )
    return Report(
        f"Comparison of {counted(len(names), 'model')}",
        _conclusions(result),
        [Table.of("Model comparison", "Model", names, columns, legend)],
        result.warnings,
    )


def _predictive_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    def column(name: str, trusted: pd.Series) -> list[str]:
        return [flagged(fixed(v, 1), ok) for v, ok in zip(table[name], trusted, strict=True)]

    rows = zip(table["elpd_diff"], table["elpd_diff_se"], reliable_differences(table), strict=True)
    return {
        "LOO": column("elpd_loo", table["loo_reliable"]),
        "LOO diff.": [with_error(d, se or np.nan, ok, decimals=1) for d, se, ok in rows],
        "WAIC": column("elpd_waic", table["waic_reliable"]),
    }


def _conclusions(result: Comparison) -> list[str]:
    table = result.table
    if len(table) < 2:
        return ["A Bayes factor needs a second model."]
    best, second = table.index[:2]
    sentences = [verdict(best, second, result.log_bayes_factor(best, second))]
    if len(table) > 2:
        sentences[0] = f"{best} has the highest evidence. {sentences[0]}"
    if table["reliable"].iloc[:2].all() and not table["reliable"].all():
        doubtful = numbers.listed(table.index[~table["reliable"]])
        sentences.append(f"The evidence of {doubtful} is unreliable, so the order may be wrong.")
    if table["probability"].max() > table["probability"].iloc[0]:
        favourite = table["probability"].idxmax()
        sentences.append(f"With your prior probabilities, {favourite} is the most probable.")
    gap, error = table.loc[best, ["elpd_diff", "elpd_diff_se"]]
    if gap < 0:
        margin = "more" if -gap > 2 * error else "less"
        caution = "" if reliable_differences(table)[best] else ", but that estimate is unreliable"
        sentences.append(
            f"LOO puts {table['elpd_diff'].idxmax()} ahead of {best}, by {margin} than two "
            f"standard errors{caution}."
        )
    return sentences
