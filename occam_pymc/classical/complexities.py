"""Evidence as goodness of fit over complexity: Equations 6 and 7 of Myung and Pitt (1997)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from occam_pymc.classical import arguments
from occam_pymc.classical.fit_criteria import total_trials
from occam_pymc.classical.identification import count_identified
from occam_pymc.classical.laplace import LARGE_ERROR, laplace
from occam_pymc.classical.optimum import NoOptimumError, Search
from occam_pymc.evidences.fitting import Fit, fit_model, one_thread
from occam_pymc.evidences.progress import progress_bar
from occam_pymc.options import Seed, derived_seed, read_options, resolve_seed
from occam_pymc.presentable import Presentable

COLUMNS = (
    "log_evidence",
    "se",
    "max_log_likelihood",
    "complexity",
    "number_of_parameters",
    "functional_form",
    "parameter_range",
    "laplace_error",
    "n_parameters",
    "n_identified",
    "expanded_at",
    "reliable",
)


@dataclass(frozen=True, eq=False, repr=False)
class Complexity(Presentable):
    """The result of `complexity`.

    Attributes
    ----------
    table : DataFrame
        One row for each model, best evidence first, in natural logs. `log_evidence` is
        `max_log_likelihood` less `complexity`, and `se` is the error of both. `complexity` is
        `number_of_parameters` + `functional_form` + `parameter_range` + `laplace_error`.
        `expanded_at` says where the Laplace approximation was made.
    warnings : tuple of str
    random_seed : int
    """

    table: pd.DataFrame
    warnings: tuple[str, ...]
    random_seed: int


def complexity(
    models: Mapping[str, pm.Model] | pm.Model,
    *,
    sample_size: float | None = None,
    random_seed: Seed = None,
    **options: Any,
) -> Complexity:
    """Split each log evidence into the best fit and the price of the model's complexity.

    Parameters
    ----------
    models : dict or pm.Model
        Models of the same data, by name.
    sample_size : float, optional
        The s of `criteria`. It only moves complexity between the number and the form.
    random_seed : int or Generator, optional
        With the same seed and options, the evidences are those of `compare`.
    **options
        The options of `evidence`, except `idata`.

    Examples
    --------
    >>> import occam_models as om, occam_pymc as oc
    >>> pair = om.logistic_pair([-1, 0, 1], [4, 11, 15], trials=20)
    >>> oc.complexity(pair, random_seed=1).table["parameter_range"].round(2).to_dict()
    {'half range': 1.61, 'full range': 2.3}
    """
    settings, seed = read_options(options, "complexity"), resolve_seed(random_seed)
    arguments.check_sample_size(sample_size)
    rows: dict[str, dict[str, Any]] = {}
    messages, alarms = list[str](), list[str]()
    for name, model in arguments.read_for_evidence(models, settings).items():
        with progress_bar(model.label, settings) as bar:
            fit = fit_model(model, settings, derived_seed(seed, name), bar.update)
        doubts, notes = list(fit.result.doubts), list(fit.result.notes)
        estimate = fit.result.estimate
        rows[name] = {"log_evidence": estimate.value, "se": estimate.se, "expanded_at": ""}
        try:
            with one_thread(), np.errstate(all="ignore"):
                rng = arguments.stream(seed, name, "fit")
                rows[name] |= _split(fit, sample_size, rng, doubts, notes)
        except NoOptimumError as error:
            alarms.append(f"{name}: The evidence cannot be split, because {error.reason}.")
        rows[name]["reliable"] = not doubts
        alarms += [f"{name}: {text}" for text in (*doubts, *fit.result.cautions)]
        messages += [f"{name}: {text}" for text in notes]
    if settings.improper:
        messages.append(
            "A prior is improper, so only differences between the models are meaningful, in "
            "evidence, complexity and range."
        )
    arguments.warn(alarms)
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="model"), COLUMNS)
    return Complexity(
        table.sort_values("log_evidence", ascending=False), (*alarms, *messages), seed
    )


def _split(
    fit: Fit,
    sample_size: float | None,
    rng: np.random.Generator,
    doubts: list[str],
    notes: list[str],
) -> dict[str, Any]:
    search, log_evidence = Search(fit.model, rng), fit.result.estimate.value
    search.known = fit.points[np.nanargmax(search.log_likelihood(fit.points), keepdims=True)]
    best = search.most_likely
    doubts += best.doubts
    row: dict[str, Any] = {
        "max_log_likelihood": best.height,
        "complexity": best.height - log_evidence,
        "n_parameters": search.parameters.count,
    }
    if fit.model.layout.discrete:
        notes.append("A parameter is discrete, so the Laplace approximation gives no shares.")
        return row
    row["n_identified"] = k = count_identified(search, rng)
    approximation = laplace(fit, search, k, rng)
    if np.isnan(s := sample_size or total_trials(search)):
        notes.append("The shares of number and form need the size of the data. Pass sample_size=.")
    number, error = k / 2 * np.log(s / (2 * np.pi)), approximation.log_evidence - log_evidence
    if abs(error) > LARGE_ERROR:
        notes.append(
            f"The Laplace approximation is off by {error:.1f}, so read the three shares as rough. "
            "The complexity itself does not rest on it."
        )
    return row | {
        "number_of_parameters": number,
        "functional_form": row["complexity"] - error - number + approximation.log_prior,
        "parameter_range": -approximation.log_prior,
        "laplace_error": error,
        "expanded_at": approximation.place,
    }
