"""What the results of `compare_groups`, `recover` and `sensitivity` say."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from occam_pymc.display import numbers
from occam_pymc.display.comparisons import MONTE_CARLO, evidence_columns, verdict
from occam_pymc.display.numbers import counted, fixed, flagged, from_log, with_error, with_errors
from occam_pymc.display.report import Report, Table, label
from occam_pymc.studies.group_comparison import GroupComparison
from occam_pymc.studies.recovery import Recovery
from occam_pymc.studies.results import Study
from occam_pymc.studies.sensitivities import Sensitivity


def criterion_name(criterion: str) -> str:
    return criterion if criterion == "evidence" else criterion.upper()


def is_empty(result: Study) -> bool:
    """Whether no unit has a score for every model, as in a checkpoint or after failures."""
    return all(result._merits(criterion).empty for criterion in result.criteria)


def reliable_rows(result: Recovery, criterion: str, by_set: bool = False) -> pd.Series:
    """For each row of the confusion matrix, whether all the evidences behind it are reliable."""
    doubted = ~result.reliable.all(axis=1) & result.index.isin(result._merits(criterion).index)
    levels = ["parameters", "generator"] if by_set else "generator"
    return ~(doubted & (criterion == "evidence")).groupby(level=levels, sort=False).any()


def _report(result: Study, title: str, summary: list[str], tables: list[Table]) -> Report:
    size = f"{counted(len(result.models), 'model')} on {counted(len(result.index), result.unit)}"
    summary = summary or [f"No {result.unit} has a score for every model."]
    return Report(f"{title} of {size}", summary, tables, result.warnings)


def group_report(result: GroupComparison) -> Report:
    if is_empty(result):
        return _report(result, "Comparison", [], [])
    table, by = result.table, numbers.listed(result.index.names)
    trusted = bool(table["reliable"].all())

    def marked(cells: Iterable[str]) -> list[str]:
        return [flagged(cell, trusted) for cell in cells]

    spreads = zip(table["frequency"], table["frequency_sd"], strict=True)
    summed = evidence_columns(table) | {"Groups won": marked(map(str, table["wins"]))}
    mixed = {
        "Frequency": marked(with_error(share, sd, decimals=2) for share, sd in spreads),
        "Exceedance": marked(map(numbers.probability, table["exceedance"])),
        "Protected exceedance": marked(map(numbers.probability, table["protected_exceedance"])),
    }
    tables = [
        Table.of(
            f"Evidence summed over {counted(len(result.included), 'group')} (by {by})",
            "Model",
            table.index,
            summed,
            f"{MONTE_CARLO} BF against is the Bayes factor for {table.index[0]} over each model.",
        ),
        Table.of(
            "Random-effects model selection",
            "Model",
            table.index,
            mixed,
            "Frequency is the share of the population that follows a model, ± its posterior SD. "
            "Exceedance is the probability that it is the most frequent; protected exceedance "
            "allows that all are equally frequent (probability "
            f"{flagged(numbers.probability(result.omnibus_risk), trusted)}).",
        ),
    ]
    if len(table) < 2:
        return _report(result, "Comparison", ["A Bayes factor needs a second model."], tables[:1])
    best, second = table.index[:2]
    common = table["frequency"].idxmax()
    share, protected = table.loc[common, ["frequency", "protected_exceedance"]]
    chance = flagged(numbers.probability(protected), trusted)
    summary = [
        f"Suppose that one model holds for every {by}. "
        f"{verdict(best, second, result.log_bayes_factor(best, second))}",
        f"If the model may differ by {by}, {common} has the highest expected frequency "
        f"({share:.0%}), with a protected exceedance probability of {chance}.",
    ]
    return _report(result, "Comparison", summary, tables)


def recovery_report(result: Recovery) -> Report:
    if is_empty(result):
        return _report(result, "Recovery", [], [])
    tables, rates = [], []
    for criterion in result.criteria:
        shares, errors = result.confusion(criterion), result.confusion_se(criterion)
        trusted, name = reliable_rows(result, criterion), criterion_name(criterion)
        cells = {
            model: [
                with_error(*row, decimals=2)
                for row in zip(shares[model], errors[model], trusted, strict=True)
            ]
            for model in shares
        }
        legend = "Shares of each generator's data sets, ± one binomial standard error."
        tables.append(Table.of(f"Model chosen by {name}", "Generator", shares.index, cells, legend))
        hits = [shares.loc[model, model] for model in result.models if model in shares.index]
        if hits and not np.isnan(hits).any():
            rates.append(flagged(f"{np.mean(hits):.0%} by {name}", trusted.all()))
    summary = [
        f"The generating model was recovered, on average, in {numbers.listed(rates)}."
        if rates
        else f"These are the choices by {numbers.listed(map(criterion_name, result.criteria))}."
    ]
    if result.calibrated and (bins := result.calibration) is not None:
        summary.append(
            "The model probabilities match how often each model was the true one, within "
            f"standard errors of up to {bins['se'].max():.2f}."
        )
    return _report(result, "Recovery", summary, tables)


def sensitivity_report(result: Sensitivity) -> Report:
    if is_empty(result):
        return _report(result, "Sensitivity", [], [])
    table, corner = result.table, label(tuple(result.index.names))
    if len(result.models) < 2:
        parts = (frame.iloc[:, 0] for frame in (result.log_evidence, result.se, result.reliable))
        column = {"Log evidence": with_errors(*parts)}
        alone = Table.of("Evidence by setting", corner, result.index, column, MONTE_CARLO)
        return _report(result, "Sensitivity", ["A Bayes factor needs a second model."], [alone])
    # An unreliable third model could be the true winner.
    trusted = result.reliable[result.index.isin(table.index)].all(axis=1)
    columns = {
        "Winner": list(map(flagged, map(label, table["winner"]), trusted, strict=True)),
        "Runner-up": list(map(label, table["runner_up"])),
        "Log BF": with_errors(table["log_bf"], table["log_bf_se"], table["reliable"]),
        "BF": list(map(flagged, map(from_log, table["log_bf"]), table["reliable"], strict=True)),
        "Evidence": [
            "tied" if not clear else numbers.strength(factor) if factor > 0 else "against"
            for factor, clear in zip(table["log_bf"], table["clear"], strict=True)
        ],
    }
    low, high = table["log_bf"].min(), table["log_bf"].max()
    summary = (
        "The winner changes with the settings."
        if result.winner_changes
        else f"{table['winner'].iloc[0]} wins at every grid point that finished, by a Bayes "
        f"factor of {from_log(low)} to {from_log(high)} (log {fixed(low)} to {fixed(high)})."
    )
    if not trusted.all():
        summary += " This rests on unreliable estimates: read the warnings."
    legend = f"{MONTE_CARLO} BF is the Bayes factor for the winner over the runner-up."
    tables = [Table.of("Bayes factors by setting", corner, table.index, columns, legend)]
    return _report(result, "Sensitivity", [summary], tables)
