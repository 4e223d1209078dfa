"""Prior and predictive draws: from the live model, or else from groups that were saved."""

from collections.abc import Sequence

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.data.simulation import simulate, values_at
from occam_pymc.errors import ModelError
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.evidences.prior_routes import draw_from_prior
from occam_pymc.memory import check_memory
from occam_pymc.options import derived_seed
from occam_pymc.reading.variables import evaluate_at

FEWEST_DRAWS, MOST_DRAWS = 200, 4_000
MOST_ELEMENTS = 10_000_000


def stored_draws(result: Evidence, group: str, name: str) -> Array:
    variable = result.idata[group].data_vars[name].transpose("chain", "draw", ...).to_numpy()
    return variable.reshape(-1, *variable.shape[2:])


def predicted_responses(result: Evidence, position: int) -> Array:
    """Posterior predictive draws, as `(draws, ...)` in the shape of the observed variable."""
    variable, fit = result._observations.variables[position], result._fit
    if fit is None:
        _require(result, "posterior_predictive", [variable.name], "sample_posterior_predictive")
        return stored_draws(result, "posterior_predictive", variable.name)
    rng = np.random.default_rng(derived_seed(result.random_seed, "predictions"))
    count = _affordable(variable.values.size)
    check_memory(
        3 * variable.values.nbytes * count,  # Pooling them makes two copies.
        f"{count:,} predictions of {variable.values.size:,} observations",
        "Plot a fit to part of the data, or pool trials into counts.",
    )
    points = fit.points[np.resize(rng.permutation(len(fit.points)), count)]
    try:
        simulated = simulate(fit.model, values_at(fit.model, points, rng), count, rng)
    except ModelError as error:
        raise ModelError(
            f"{fit.model.label} cannot simulate {variable.name!r}, so its predictions cannot be "
            "drawn. Give its CustomDist a dist= or random= function."
        ) from error
    whole = np.full((count, *variable.values.shape), np.nan)
    whole[:, ~np.isnan(variable.values)] = list(simulated.values())[position].reshape(count, -1)
    return whole


def prior_values(result: Evidence, names: Sequence[str]) -> dict[str, Array]:
    """Draws of these variables from the normalised prior."""
    if (fit := result._fit) is None:
        _require(result, "prior", names, "sample_prior_predictive")
        return {name: stored_draws(result, "prior", name) for name in names}
    rng = np.random.default_rng(derived_seed(result.random_seed, "prior"))
    size = sum(stored_draws(result, "posterior", name)[0].size for name in names)
    points = draw_from_prior(fit.model, _affordable(size), rng)
    known = {v.name: v for v in fit.model.graph.free + fit.model.graph.deterministics}
    arrays = evaluate_at(fit.model, [known[name] for name in names], points, rng)
    return {name: np.asarray(array) for name, array in zip(names, arrays, strict=True)}


def _affordable(size: int) -> int:
    return min(max(MOST_ELEMENTS // max(size, 1), FEWEST_DRAWS), MOST_DRAWS)


def _require(result: Evidence, group: str, names: Sequence[str], sampler: str) -> None:
    stored = result.idata.children.get(group)
    if stored is None or not set(names) <= set(stored.data_vars):
        raise ValueError(
            "This plot needs the model, and a loaded result no longer has it. Plot before you "
            f"save, or add the group {group!r} to the result's idata with pm.{sampler}."
        )
