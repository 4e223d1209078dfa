"""What a best fit, a likelihood-ratio test, a complexity and a cross-validation say."""

import itertools

import numpy as np
import pandas as pd

from occam_pymc.classical import BestFit, Complexity, CrossValidation, LikelihoodRatioTest
from occam_pymc.display import numbers
from occam_pymc.display.comparisons import MONTE_CARLO, reliable_factors
from occam_pymc.display.numbers import counted, fixed, flagged, with_error, with_errors
from occam_pymc.display.report import Report, Table, label

FITS = {"likelihood": "maximum likelihood", "least_squares": "least squares"}
SHARES = {
    "number_of_parameters": "Number",
    "functional_form": "Form",
    "parameter_range": "Range",
    "laplace_error": "Remainder",
}


def _column(table: pd.DataFrame, name: str, decimals: int = 2) -> list[str]:
    cells = (fixed(value, decimals) for value in table[name])
    return list(map(flagged, cells, table["reliable"], strict=True))


def best_fit_report(result: BestFit) -> Report:
    names, cells = [], []
    for name, variable in result.parameters.items():
        places = itertools.product(*(variable[dim].to_numpy().tolist() for dim in variable.dims))
        names += [f"{name}[{label(place)}]" if place else name for place in places]
        values = variable.to_numpy().astype(float).ravel()
        cells += [flagged(f"{value:z.4g}", result.reliable) for value in values]
    measures = [
        f"{name} {flagged(text, result.reliable)}"
        for name, text in (
            ("log likelihood", fixed(result.log_likelihood, 3)),
            ("SSE", numbers.significant(result.sse)),
        )
        if text != numbers.MISSING
    ]
    size = f"{counted(result.n_parameters, 'parameter')}, {counted(result.n_starts, 'start')}"
    summary = [f"{size}: {numbers.listed(measures)}."]
    if result.on_boundary:
        summary.append(f"On a bound, or tied: {numbers.listed(result.on_boundary)}.")
    table = Table.of("Best-fitting values", "Variable", names, {"Value": cells})
    return Report(f"Best fit by {FITS[result.method]}", summary, [table], result.warnings)


def likelihood_ratio_report(result: LikelihoodRatioTest) -> Report:
    p = numbers.probability(result.p_value)
    p = flagged(p if p[0] in "<>" else f"= {p}", result.reliable)
    outcome = f"chi-square({result.df}) = {fixed(result.statistic)}, p {p}"
    reading = (
        "This p value is unreliable. Read the warnings before you use it."
        if not result.reliable
        else "At the 5% level, the full model fits better than chance would make it."
        if result.p_value < 0.05
        else "At the 5% level, the restricted model is not rejected."
    )
    names = list(result.max_log_likelihood)
    columns = {
        "Max. log likelihood": [fixed(result.max_log_likelihood[name], 3) for name in names],
        "Identified parameters": [str(result.n_identified[name]) for name in names],
    }
    title = f"Likelihood-ratio test: {outcome}"
    table = Table.of(title, "Model", names, columns)
    return Report(title, [reading], [table], result.warnings)


def complexity_report(result: Complexity) -> Report:
    table = result.table
    split = {
        "Log evidence": with_errors(table["log_evidence"], table["se"], table["reliable"]),
        "Best fit": _column(table, "max_log_likelihood", numbers.decimals_for(table["se"])),
        "Complexity": with_errors(table["complexity"], table["se"], table["reliable"]),
    }
    counts = {"Parameters": "n_parameters", "Identified": "n_identified"}
    shares = {title: [fixed(n, 0) for n in table[name]] for title, name in counts.items()}
    shares |= {title: _column(table, name) for name, title in SHARES.items()}
    tables = [
        Table.of(
            "Evidence as fit less complexity",
            "Model",
            table.index,
            split,
            f"Best fit is the maximum log likelihood. {MONTE_CARLO}",
        ),
        Table.of(
            "Sources of complexity",
            "Model",
            table.index,
            shares,
            "The shares of the number of parameters, the functional form and the parameter range "
            "come from the Laplace approximation. The remainder is its error.",
        ),
    ]
    summary = []
    if len(known := table.dropna(subset="complexity")) > 1:
        caution = "" if table["reliable"].all() else " This rests on unreliable estimates."
        fits = known["max_log_likelihood"]
        best = fits.index[fits > fits.max() - 0.005]  # The table shows two decimals.
        verb = "has" if len(best) == 1 else "share"
        summary.append(
            f"{table.index[0]} has the highest evidence, {' and '.join(best)} "
            f"{verb} the best fit, and {known['complexity'].idxmin()} is the simplest.{caution}"
        )
    title = f"Fit and complexity of {counted(len(table), 'model')}"
    return Report(title, summary, tables, result.warnings)


def cross_validation_report(result: CrossValidation) -> Report:
    table = result.table
    trusted = reliable_factors(table)
    totals = zip(table["elpd"], table["se"], table["reliable"], strict=True)
    gaps = zip(table["elpd_diff"], table["elpd_diff_se"], trusted, strict=True)
    columns = {
        "elpd": [with_error(*row, decimals=1) for row in totals],
        "Difference": [with_error(gap, se or np.nan, ok, decimals=1) for gap, se, ok in gaps],
        "Monte Carlo se": [f"{se:.1g}" for se in table["mc_se"]],
        "Effective parameters": _column(table, "p", 1),
    }
    summary = [f"{counted(len(result.pointwise), 'observation')} held out."]
    if len(table) > 1:
        gap, se = table.iloc[1][["elpd_diff", "elpd_diff_se"]]
        margin = (
            ""
            if np.isnan(se)
            else f", {'more' if -gap > 2 * se else 'less'} than two standard errors"
        )
        summary.append(
            f"{table.index[0]} predicts best. It leads {table.index[1]} by "
            f"{with_error(-gap, se, trusted.iloc[1], decimals=1)}{margin}."
        )
    legend = (
        "elpd sums the log predictive densities of the held-out observations (higher is better), "
        "and ± is one standard error over observations."
    )
    size = f"{counted(len(table), 'model')} in {counted(len(result.folds), 'fold')}"
    return Report(
        f"Cross-validation of {size}",
        summary,
        [Table.of("Cross-validation", "Model", table.index, columns, legend)],
        result.warnings,
    )
