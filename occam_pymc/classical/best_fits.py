"""The parameter values that fit the data best, with no weight from the prior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from occam_pymc.arrays import Array
from occam_pymc.classical import arguments
from occam_pymc.classical.identification import count_identified, has_no_peak
from occam_pymc.classical.optimum import Search
from occam_pymc.evidences.fitting import one_thread
from occam_pymc.evidences.inference_data import dataset
from occam_pymc.options import Seed, resolve_seed
from occam_pymc.presentable import Presentable
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.variables import evaluate_at

METHODS = ("likelihood", "least_squares")


@dataclass(frozen=True, eq=False, repr=False)
class BestFit(Presentable):
    """The result of `best_fit`. Index it by a variable's name for that variable's value.

    Attributes
    ----------
    parameters : Dataset
        The free variables that the fit depends on, and the Deterministics of those.
    observed, predicted : Dataset
        The responses and their expectations. Counts are proportions.
    log_likelihood, sse : float
        Both at this fit. The first is NaN if least squares leaves a parameter open, and the
        second if the mean of a response is not known.
    method : str
    n_parameters : int
    on_boundary : tuple of str
        Variables with a value on a bound, or with two ordered values that tie.
    n_starts : int
    reliable : bool
        False if the search gave reason to think that a better fit exists.
    warnings : tuple of str
    random_seed : int
    """

    parameters: xr.Dataset
    observed: xr.Dataset
    predicted: xr.Dataset
    log_likelihood: float
    sse: float
    method: str
    n_parameters: int
    on_boundary: tuple[str, ...]
    n_starts: int
    reliable: bool
    warnings: tuple[str, ...]
    random_seed: int

    def __getitem__(self, name: str) -> xr.DataArray:
        if name not in self.parameters:
            raise KeyError(f"The fit has no {name!r}. It has {list(self.parameters)}.")
        return self.parameters[name]


def best_fit(
    model: pm.Model | Mapping[str, pm.Model],
    *,
    method: str = "likelihood",
    n_starts: int | None = None,
    potentials: arguments.Roles = None,
    random_seed: Seed = 0,
) -> Any:
    """Find the maximum likelihood or least-squares fit, within the support of the prior.

    Parameters
    ----------
    model : pm.Model or dict
        A dict of models gives a dict of fits.
    method : {"likelihood", "least_squares"}
        Squared errors of counts are on the scale of proportions.
    n_starts : int, optional
        By default up to 12, and up to 96 while too few of them agree.
    potentials : dict, optional
        The role of each Potential, as for `evidence`.
    random_seed : int, Generator or None, default 0
        It picks the starts.

    Returns
    -------
    BestFit or dict

    Examples
    --------
    >>> import occam_models as om, occam_pymc as oc
    >>> fit = oc.best_fit(om.detection_rates([4, 12, 10], trials=20))
    >>> fit["p"].values.round(3), fit.on_boundary  # The last two rates tie.
    (array([0.2 , 0.55, 0.55]), ('factor_1_support',))
    """
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. Use one of {', '.join(METHODS)}.")
    arguments.check_count(n_starts, "n_starts", 1)
    seed, fits = resolve_seed(random_seed), {}
    for name, compiled in arguments.compile_all(arguments.named(model), potentials).items():
        with one_thread(), np.errstate(all="ignore"):
            fits[name] = fit = _fit(compiled, method, n_starts, seed, arguments.stream(seed, name))
        if not fit.reliable:
            arguments.warn([f"{compiled.label} has an unreliable fit. {' '.join(fit.warnings)}"])
    return fits if isinstance(model, Mapping) else fits[arguments.LONE_NAME]


def _fit(
    model: CompiledModel, method: str, n_starts: int | None, seed: int, rng: np.random.Generator
) -> BestFit:
    search, graph = Search(model, rng, n_starts), model.graph
    optimum = search.most_likely if method == "likelihood" else search.least_squares
    responses, point, notes = search.responses, optimum.point[None], []
    fitted = [
        rv
        for rv in search.parameters.variables
        if method == "likelihood" or _moves_the_means(search, point, model.layout.columns[rv], rng)
    ]
    if left := [rv.name for rv in search.parameters.variables if rv not in fitted]:
        notes.append(f"Least squares says nothing about {left}, which the fit leaves out.")
    elif method == "likelihood" and not model.layout.discrete:
        identified, count = count_identified(search, rng), search.parameters.count
        if identified < count:
            notes.append(
                f"The data identify only {identified} of {count} directions, so other values of "
                "the parameters fit as well. Interpret the predictions, or fix a parameter."
            )
        elif has_no_peak(search):
            notes.append(
                "The likelihood levels off and has no peak, as when a predictor separates the "
                "responses, so some values are arbitrary. Interpret the predictions, or bound the "
                "parameters."
            )
    named = fitted + [v for v in graph.deterministics if set(graph.parents(v)) <= set(fitted)]
    arrays = evaluate_at(search.model, named, point, rng) if named else []
    values = {v.name: a[0] for v, a in zip(named, arrays, strict=True) if a is not None}
    predicted = {name: array[0] for name, array in responses.expected(point).items()}
    has_means = not (responses.without_mean or model.terms.likelihood_potentials)
    return BestFit(
        parameters=dataset(graph, values, ()).drop_attrs(),
        observed=dataset(graph, responses.observed, ()).drop_attrs(),
        predicted=dataset(graph, predicted, ()).drop_attrs(),
        log_likelihood=np.nan if left else float(search.log_likelihood(point)[0]),
        sse=float(search.squared_error(point)[0]) if has_means else np.nan,
        method=method,
        n_parameters=len(model.layout.columns_of(fitted)),
        on_boundary=tuple(name for name in search.on_edge(optimum) if name not in left),
        n_starts=optimum.n_starts,
        reliable=not optimum.doubts,
        warnings=(*optimum.doubts, *notes),
        random_seed=seed,
    )


def _moves_the_means(
    search: Search, point: Array, columns: range, rng: np.random.Generator
) -> bool:
    points = np.repeat(point, 4, axis=0)
    points[1:, columns] = rng.normal(size=(3, len(columns)))
    means = search.responses.expected_values(points)
    return not np.allclose(means, means[:, :1], rtol=1e-12, atol=0)
