"""Models of information integration: FLMP, LIM, TSD and rules of your own.

They are Equations 9a to 9c of Myung & Pitt (1997), for any number of factors.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pytensor.tensor import TensorVariable

from occam_models.factors import Factor, for_each_factor
from occam_models.likelihood import observe_counts, off_the_edges
from occam_models.rules import flmp_choice_rule, flmp_rule, lim_rule, tsd_rule
from occam_models.supports import add_supports
from occam_models.table import Table
from occam_models.tabulation import tabulate

type Data = pd.DataFrame | ArrayLike | Table
type Rule = Callable[..., TensorVariable]
type Prior = float | tuple[float, float] | None

SPREAD = 1.0
RESERVED = ("y", "p", "chain", "draw")


def integration_model(
    data: Data,
    rule: Rule,
    *,
    prior: Prior | Mapping[str, Prior] = None,
    spread: float | Mapping[str, float] = SPREAD,
    **design: Any,
) -> pm.Model:
    """Build a model in which a rule combines one support from each factor.

    Parameters
    ----------
    data : DataFrame, array_like or Table
        Trials or counts, as for `tabulate`, or its result.
    rule : callable
        Gets the supports of each factor, shaped to broadcast over the cells, and returns the
        probability of the response. An absent cue has the support of chance. A rule with a
        parameter ``weights`` also gets each cue's share among the cues that are present.
        It runs inside the model, so it can add parameters.
    prior : (float, float), float or dict, optional
        Supports are draws from Beta(a, b), sorted where the factor is ordered. One number
        stands for both shapes, and a dict sets them by factor. The default is uniform.
    spread : float or dict, default 1
        With ``participant=``, the scale of the half-normal prior on how much participants
        differ. 0 gives them all the same supports.
    **design
        ``factors``, ``response``, ``trials``, ``order``, ``absent`` and ``participant``: see
        `tabulate`.

    Returns
    -------
    pymc.Model
        With ``<factor>_support`` for each factor, the probabilities ``p`` and the counts ``y``.

    Examples
    --------
    >>> import pymc as pm
    >>> from occam_models import integration_model
    >>> def weighted(context, cue):
    ...     weight = pm.Uniform("weight")
    ...     return weight * context + (1 - weight) * cue
    >>> model = integration_model([[1, 5, 9], [4, 13, 19]], weighted, trials=20)
    """
    table = _as_table(data, design)
    _check_names(table)
    names = list(table.levels)
    priors = for_each_factor(prior, names, "prior", default=None)
    spreads = for_each_factor(spread, names, "spread", default=SPREAD)
    coords = table.coords | {factor.level_dim: factor.levels for factor in table.factors}

    with pm.Model(coords=coords, model=None) as model:
        supports = [
            _along_its_axis(add_supports(table, factor, *setting), table, factor)
            for factor, *setting in zip(table.factors, priors, spreads, strict=True)
        ]
        weighted = "weights" in inspect.signature(rule).parameters
        p = rule(*supports, weights=_weights(table)) if weighted else rule(*supports)
        observe_counts(
            _in_every_cell(p, table), table.counts, table.trials, table.dims, table.n_responses
        )
    return model


def flmp(data: Data, **options: Any) -> pm.Model:
    """The fuzzy logical model of perception: ``p = θλ / (θλ + (1 - θ)(1 - λ))``.

    Parameters
    ----------
    data : DataFrame, array_like or Table
        Trials or counts.
    **options
        ``factors``, ``response``, ``trials``, ``order``, ``absent`` and ``participant`` as for
        `tabulate`; ``prior`` and ``spread`` as for `integration_model`.

    Examples
    --------
    >>> from occam_models import flmp
    >>> model = flmp([[1, 5, 9], [4, 13, 19]], trials=20)
    """
    table, priors = _split(data, options)
    rule = flmp_rule if table.n_responses == 2 else flmp_choice_rule
    return integration_model(table, rule, **priors)


def lim(data: Data, **options: Any) -> pm.Model:
    """The linear integration model: ``p = (θ + λ) / 2``. The arguments are those of `flmp`.

    Examples
    --------
    >>> from occam_models import lim
    >>> model = lim([[9, 5, 1], [19, 13, 4]], trials=20, order={"factor_2": "decreasing"})
    """
    return integration_model(data, lim_rule, **options)


def tsd(data: Data, **options: Any) -> pm.Model:
    """The signal detection model, for two responses. The arguments are those of `flmp`.

    With ``a = Φ⁻¹(θ)``, ``b = Φ⁻¹(λ)`` and ``t = a|a| + b|b|``, ``p = Φ(sign(t) √|t|)``.

    Examples
    --------
    >>> from occam_models import tsd
    >>> model = tsd([[1, 5, 9], [4, 13, 19]], trials=20, prior=(2, 2))
    """
    table, priors = _split(data, options)
    if table.n_responses > 2:
        raise ValueError(
            f"TSD decides between two responses, and these data have {table.n_responses}. Use "
            "flmp or lim, or pool the responses into two."
        )
    return integration_model(table, tsd_rule, **priors)


def integration_models(data: Data, **options: Any) -> dict[str, pm.Model]:
    """Return FLMP, LIM and TSD by name, ready for `occam_pymc.compare`.

    The arguments are those of `flmp`. With more than two responses, TSD is left out.

    Examples
    --------
    >>> from occam_models import integration_models
    >>> list(integration_models([[1, 5, 9], [4, 13, 19]], trials=20))
    ['FLMP', 'LIM', 'TSD']
    """
    table, priors = _split(data, options)
    builders = {"FLMP": flmp, "LIM": lim} | ({"TSD": tsd} if table.n_responses == 2 else {})
    return {name: build(table, **priors) for name, build in builders.items()}


def detection_rates(data: Data, **options: Any) -> pm.Model:
    """One binomial rate for each condition of a single factor, in increasing order.

    The arguments are those of `flmp`; ``order=None`` gives the unordered rival.

    Examples
    --------
    >>> from occam_models import detection_rates
    >>> ordered = detection_rates([4, 11, 15], trials=20)
    >>> free = detection_rates([4, 11, 15], trials=20, order=None)
    """
    table, priors = _split(data, options)
    if len(table.factors) > 1:
        raise ValueError(
            f"detection_rates takes one factor, and these data have {len(table.factors)}. Use "
            "flmp, lim or tsd to combine several."
        )
    return integration_model(table, lambda rate: rate, **priors)


def _split(data: Data, options: dict[str, Any]) -> tuple[Table, dict[str, Any]]:
    """Tabulate once, so that each notice is given once, and return the options left over."""
    priors = {name: value for name, value in options.items() if name in ("prior", "spread")}
    design = {name: value for name, value in options.items() if name not in priors}
    return _as_table(data, design), priors


def _as_table(data: Data, design: dict[str, Any]) -> Table:
    if not isinstance(data, Table):
        return tabulate(data, **design)
    if design:
        raise ValueError(f"A Table is already laid out. Pass {next(iter(design))}= to tabulate.")
    return data


def _check_names(table: Table) -> None:
    level_dims = [factor.level_dim for factor in table.factors if factor.can_be_absent]
    for dim in table.dims:
        if dim in RESERVED or dim in level_dims:
            raise ValueError(f"The model needs the name {dim!r} for itself. Rename that column.")


def _along_its_axis(supports: TensorVariable, table: Table, factor: Factor) -> TensorVariable:
    """Add chance as the support of an absent cue, and shape the result to broadcast over cells."""
    has_responses = table.n_responses > 2
    has_participants = supports.ndim > 1 + has_responses
    supports = off_the_edges(supports, table.n_responses)
    if factor.can_be_absent:
        shape = list(supports.type.shape)
        shape[has_participants] = 1
        chance = np.full(shape, 1 / table.n_responses)
        supports = pt.concatenate([supports, chance], axis=int(has_participants))
    others = [table.axis(other) for other in table.factors if other is not factor]
    lacks_participants = table.participant is not None and not has_participants
    return pt.expand_dims(supports, [0, *others] if lacks_participants else others)


def _weights(table: Table) -> list[NDArray]:
    """Return each cue's share among those present. Where none is, all count, each at chance."""
    if not any(factor.can_be_absent for factor in table.factors):
        return [np.array(1 / len(table.factors))] * len(table.factors)
    masks = [np.arange(len(factor.labels)) < len(factor.levels) for factor in table.factors]
    present = np.array(np.meshgrid(*masks, indexing="ij"))
    present |= ~present.any(axis=0)
    shares = present / present.sum(axis=0)
    return list(shares[..., None] if table.n_responses > 2 else shares)


def _in_every_cell(p: TensorVariable, table: Table) -> TensorVariable:
    """Repeat probabilities along any axis that the rule does not depend on."""
    p = pt.as_tensor_variable(p)
    return p if p.type.shape == table.counts.shape else pt.broadcast_to(p, table.counts.shape)
