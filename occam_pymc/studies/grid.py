"""Compare models at every point of a grid of settings, such as those of their priors."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm

from occam_pymc.evidences.evidence import Evidence
from occam_pymc.options import Seed
from occam_pymc.studies.checkpoints import Location
from occam_pymc.studies.conduct import Conduct, check_build, with_evidence
from occam_pymc.studies.limits import check_units
from occam_pymc.studies.scoring import Job, Unit
from occam_pymc.studies.sensitivities import Sensitivity


def sensitivity(
    build: Callable[..., Mapping[str, pm.Model | Evidence]],
    grid: Mapping[str, Iterable[Any]],
    *,
    criteria: Collection[str] = (),
    keep_draws: bool = False,
    cores: int | None = None,
    checkpoint: Location = None,
    random_seed: Seed = None,
    **options: Any,
) -> Sensitivity:
    """Find how the Bayes factors, and the winner, depend on the priors.

    Parameters
    ----------
    build : callable
        Takes one value of each setting as a keyword, and returns a dict of names and models.
        A model that no setting touches can be a finished `Evidence`.
    grid : dict
        Maps each setting to its values. Every combination is tried. In the result, values
        other than numbers and text are labelled by their text.
    criteria, keep_draws, cores, checkpoint, random_seed, **options
        As for `compare_groups`.

    Examples
    --------
    >>> import pymc as pm, occam_pymc as oc
    >>> def build(width):
    ...     with pm.Model() as null:
    ...         pm.Normal("y", 0, observed=2.0)
    ...     with pm.Model() as effect:
    ...         pm.Normal("y", pm.Normal("mean", 0, width), observed=2.0)
    ...     return {"null": null, "effect": effect}
    >>> oc.sensitivity(build, {"width": [1, 100]}, random_seed=1).winner.to_dict()
    {1: 'effect', 100: 'null'}
    """
    check_build(build, "lambda prior: integration_models(counts, trials=20, prior=prior)")
    axes = _read_grid(grid)
    check_units(math.prod(map(len, axes.values())), Sensitivity.unit, "Use a coarser grid.")
    conduct = Conduct(
        Sensitivity,
        "sensitivity",
        with_evidence(criteria),
        keep_draws,
        cores,
        checkpoint,
        random_seed,
        options,
    )
    units = [
        Unit(k, labels, {name: axes[name][at] for name, at in zip(axes, labels, strict=True)})
        for k, labels in enumerate(product(*axes.values()))
    ]
    job = Job(conduct.settings, lambda settings: build(**settings))
    return conduct.run(job, units, list(axes), {})


def _read_grid(grid: Mapping[str, Iterable[Any]]) -> dict[str, dict[Any, Any]]:
    """Each setting's values, by their labels."""
    if not isinstance(grid, Mapping) or not grid or not all(isinstance(k, str) for k in grid):
        raise TypeError('grid must map names of settings to values, such as {"prior": [1, 2, 5]}.')
    axes = {}
    for name, given in grid.items():
        is_several = np.iterable(given) and not isinstance(given, str | Mapping)
        if not is_several or not (values := list(given)):
            raise ValueError(f"The grid gives {name!r} as {given!r}. Give a list of its values.")
        labels = [_label(value, place) for place, value in enumerate(values)]
        if any(isinstance(label, str) for label in labels):
            labels = list(map(str, labels))
        axes[name] = dict(zip(labels, values, strict=True))
        if len(axes[name]) < len(values):
            raise ValueError(
                f"The values of {name!r} repeat, or print alike: {labels}. List each once, or "
                "pass names that build looks up."
            )
    return axes


def _label(value: Any, place: int) -> Any:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, Real | str):
        return value
    # A label seeds the fits and identifies a checkpoint, and an address differs in each run.
    return getattr(value, "__name__", re.sub(r" at 0x[0-9a-fA-F]+", f" #{place}", str(value)))
