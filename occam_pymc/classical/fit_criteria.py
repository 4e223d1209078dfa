"""The classical criteria: Equations 1 to 3 of Myung and Pitt (1997), and their relatives."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from occam_pymc.classical import arguments
from occam_pymc.classical.identification import count_identified
from occam_pymc.classical.optimum import NoOptimumError, Search
from occam_pymc.evidences.fitting import one_thread
from occam_pymc.options import Seed, resolve_seed
from occam_pymc.reading import CompiledModel

BY_LIKELIHOOD = ("max_log_likelihood", "n_identified", "aic", "aicc", "bic")
BY_SQUARES = ("sse", "r_squared", "rmsd", "rmsea")
COLUMNS = (BY_LIKELIHOOD[0], "n_parameters", *BY_LIKELIHOOD[1:], *BY_SQUARES)


def criteria(
    models: Mapping[str, pm.Model] | pm.Model,
    *,
    sample_size: float | None = None,
    n_starts: int | None = None,
    potentials: arguments.Roles = None,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """Tabulate each model's best fit, and the criteria that penalise its number of parameters.

    Parameters
    ----------
    models : dict or pm.Model
        Models of the same data, by name. Their priors only bound the parameters.
    sample_size : float, optional
        The s of BIC and AICc. The default is the total number of trials.
    n_starts, potentials, random_seed
        As for `best_fit`.

    Returns
    -------
    DataFrame
        `max_log_likelihood`, `n_parameters`, `n_identified`, `aic`, `aicc` and `bic`, and from
        the least-squares fit `sse`, `r_squared`, `rmsd` and `rmsea`. A criterion that does not
        apply is NaN. The reason is given as a warning, and kept in ``attrs["warnings"]``.

    Examples
    --------
    >>> import occam_models as om, occam_pymc as oc
    >>> table = oc.criteria(om.retention_models([1, 3, 6, 9], [94, 77, 40, 26], trials=100))
    >>> table["aic"].idxmin()
    'exponential'
    """
    arguments.check_sample_size(sample_size)
    arguments.check_count(n_starts, "n_starts", 1)
    seed, rows, messages = resolve_seed(random_seed), {}, list[str]()
    for name, model in arguments.compile_rivals(arguments.named(models), potentials).items():
        rows[name] = criteria_of(
            model, arguments.stream(seed, name), COLUMNS, sample_size, n_starts
        )
        messages += [f"{name}: {text}" for text in rows[name]["warnings"]]
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="model"), COLUMNS)
    table.attrs["warnings"] = tuple(messages)
    arguments.warn(messages)
    return table


def criteria_of(
    model: CompiledModel,
    rng: np.random.Generator,
    wanted: Collection[str] = COLUMNS,
    sample_size: float | None = None,
    n_starts: int | None = None,
) -> dict[str, Any]:
    """The `wanted` criteria or NaN, "warnings" that say why, and the "optima"."""
    search, messages = Search(model, rng, n_starts), list[str]()
    values: dict[str, float] = {"n_parameters": search.parameters.count}
    with one_thread(), np.errstate(all="ignore"):
        failure = None
        try:
            if by_likelihood := set(wanted) & set(BY_LIKELIHOOD):
                search.most_likely  # noqa: B018 (each fit is a start for the other)
        except NoOptimumError as error:
            failure = error.reason
            messages.append(f"There is no maximum likelihood, because {failure}. {error.cure}")
        try:
            if set(wanted) & set(BY_SQUARES):
                values |= _by_squares(search, wanted, messages)
        except NoOptimumError as error:
            if error.reason != failure:
                messages.append(f"There is no SSE, because {error.reason}. {error.cure}")
        if by_likelihood and not failure:
            values |= _by_likelihood(search, wanted, sample_size, messages)
            if "n_identified" in wanted and not model.layout.discrete:
                values["n_identified"] = count_identified(search, rng)
    found: dict[str, Any] = {name: values.get(name, np.nan) for name in wanted}
    return found | {"warnings": tuple(dict.fromkeys(messages)), "optima": search.known}


def total_trials(search: Search) -> float:
    """A value that is not a count is one trial. NaN if a Potential hides some of the data."""
    if search.model.terms.likelihood_potentials:
        return np.nan
    total = 0.0
    for variable in search.responses.data:
        # The responses of a multinomial cell share its trials.
        responses = variable.values.size / len(variable.seen_units)
        total += np.nan_to_num(variable.trials[variable.seen] / responses, nan=1.0).sum()
    return round(total)


def _by_likelihood(
    search: Search, wanted: Collection[str], sample_size: float | None, messages: list[str]
) -> dict[str, float]:
    best, n = search.most_likely.height, search.parameters.count
    messages += search.most_likely.doubts
    values = {"max_log_likelihood": best}
    if search.model.layout.discrete:
        messages.append(
            "AIC and BIC count continuous parameters, and this model has a discrete one. Sum it "
            "out, or compare by evidence."
        )
        return values
    values["aic"] = 2 * n - 2 * best
    if {"aicc", "bic"} & set(wanted):
        s = sample_size or total_trials(search)
        values["bic"] = n * float(np.log(s)) - 2 * best
        if s > n + 1:
            values["aicc"] = values["aic"] + 2 * n * (n + 1) / (s - n - 1)
        elif np.isnan(s):
            messages.append("BIC and AICc need the size of a Potential's data. Pass sample_size=.")
        elif "aicc" in wanted:
            messages.append(f"AICc needs a sample size above {n + 1}, and it is {s:g}.")
    return values


def _by_squares(search: Search, wanted: Collection[str], messages: list[str]) -> dict[str, float]:
    optimum, n = search.least_squares, search.parameters.count
    messages += optimum.doubts
    sse, size = float(search.squared_error(optimum.point[None])[0]), len(search.responses.values)
    values = {"sse": sse, "rmsd": (sse / size) ** 0.5}
    total = sum(np.nansum((a - np.nanmean(a)) ** 2) for a in search.responses.observed.values())
    if total > 1e-24 * np.sum(search.responses.values**2):
        values["r_squared"] = float(1 - sse / total)
    elif "r_squared" in wanted:
        messages.append("There is no variance to account for, because the data are all equal.")
    if size > n:
        values["rmsea"] = (sse / (size - n)) ** 0.5
    elif "rmsea" in wanted:
        messages.append(f"RMSEA needs more data points ({size}) than parameters ({n}).")
    return values
