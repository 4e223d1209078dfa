"""The part of a prior whose mass has to be estimated, and the part that is left improper."""

import zlib
from dataclasses import dataclass

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from occam_pymc.arrays import Array
from occam_pymc.errors import ModelError
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.graph import names_of

NEAR_TAIL, FAR_TAIL = (25.0, 50.0, 100.0), (1e4, 1e8, 1e16, 1e30)
FINGERPRINT_POINTS = 16
TRIAL_ELEMENTS = 100_000


@dataclass(frozen=True)
class UnknownMass:
    """`prior` holds the unnormalised terms and their ancestors; all else integrates to 1.

    `distorted` are variables whose own prior the restriction can change.
    """

    prior: CompiledModel
    names: str
    distorted: str


def unknown_mass(model: CompiledModel) -> UnknownMass | None:
    """What is left to normalise. Refuses an improper prior that the user has not declared."""
    graph, terms = model.graph, model.terms
    exempt, leaky = _improper_terms(model), _leaky(model)
    unknown = [rv for rv, prior in model.priors.items() if prior.log_mass is None or rv in leaky]
    unknown = [term for term in [*unknown, *terms.prior_potentials] if term not in exempt]
    if not unknown:
        return None
    lineage = set(ancestors(unknown, blockers=graph.observed))
    variables = [rv for rv in terms.parameters if rv in lineage]
    if shared := [rv for rv in variables if rv in terms.improper]:
        raise ModelError(
            f"{model.label} restricts {names_of(unknown)}, which depends on the improper "
            f"{names_of(shared)}, so its prior cannot be normalised. Give {names_of(shared)} a "
            "proper prior."
        )
    potentials = [term for term in unknown if term in terms.prior_potentials]
    prior = model.prior_alone(variables, potentials)
    touched = [*unknown, *(rv for potential in potentials for rv in graph.parents(potential))]
    for rv in variables:
        is_bare = graph.transforms[rv] is None and not potentials and prior.priors[rv].flat
        if prior.priors[rv].log_mass is None and (is_bare or _has_endless_tail(prior, rv)):
            raise improper_error(model, rv)
    above = {parent for rv in touched if rv in model.priors for parent in graph.parents(rv)}
    return UnknownMass(prior, names_of(unknown), names_of(rv for rv in variables if rv in above))


def _leaky(model: CompiledModel) -> list[Variable]:
    """Variables whose parents can be invalid, as a normal scale can be negative.

    Their density is zero there, which cuts mass off the prior.
    """
    parents = {
        rv: [p for p in model.graph.parents(rv) if p in model.priors]
        for rv, prior in model.priors.items()
        if prior.log_mass is not None
    }
    children = [rv for rv, above in parents.items() if above]
    if not children:
        return []
    count = int(np.clip(TRIAL_ELEMENTS / model.layout.dimension, 256, 8192))
    with np.errstate(all="ignore"):
        points = model.start.draw(count, np.random.default_rng(0))
    leaky = []
    for rv in children:
        # What fails only after an overflow, far out in a tail, has lost no mass.
        bent = [p for p in [rv, *parents[rv]] if model.graph.transforms[p] is not None]
        trial, own = points.copy(), model.layout.columns[rv]
        if rv in bent:
            trial[:, own] = np.linspace(-1, 1, len(own) + 2)[1:-1]
        is_tame = np.abs(trial[:, model.layout.columns_of(bent)]).max(axis=1, initial=0) < 12
        is_tame &= np.abs(trial).max(axis=1) < 1e12
        if (rv in bent or rv not in model.start.stand_ins) and is_tame.any():
            is_possible = np.isfinite(model.log_sum(trial[is_tame], parents[rv]))
            if (is_possible & ~np.isfinite(model.log_sum(trial[is_tame], [rv]))).any():
                leaky.append(rv)
    return leaky


def improper_error(model: CompiledModel, rv: Variable) -> ModelError:
    kind = type(rv.owner.op).__name__.removesuffix("RV")
    return ModelError(
        f"{model.label} has an improper prior on {rv.name!r} ({kind}), so its evidence is "
        f"undefined. Give {rv.name!r} a proper prior or, if every model shares it, pass "
        f'improper=["{rv.name}"].'
    )


def _has_endless_tail(prior: CompiledModel, rv: Variable) -> bool:
    """Whether the mass per order of magnitude fails to fall, along some coordinate or all."""
    target, columns = prior.target(), list(prior.layout.columns[rv])
    draws = target.draw_prior(256, np.random.default_rng(0))
    heights = np.nan_to_num(prior.log_sum(draws, prior.prior_terms), nan=-np.inf, posinf=-np.inf)
    # A transformed variable overflows long before its coordinate does.
    distances = np.array((NEAR_TAIL if prior.graph.transforms[rv] else ()) + FAR_TAIL)
    for moved in (columns[:1], columns[-1:], columns):
        for sign in (1, -1):
            points = np.tile(draws[heights.argmax()], (len(distances), 1))
            points[:, moved] += sign * distances[:, None]
            mass = prior.log_sum(points, prior.prior_terms) + np.log(distances)
            mass = mass[np.isfinite(mass)]
            is_far = len(mass) == len(distances) or prior.graph.transforms[rv] is not None
            if is_far and len(mass) > 1 and mass[-1] >= mass[-2] - 1e-6:
                return True
    return False


def _improper_terms(model: CompiledModel) -> list[Variable]:
    improper = model.terms.improper
    potentials = [
        p for p in model.terms.prior_potentials if set(model.graph.parents(p)) & set(improper)
    ]
    return [*improper, *potentials]


def improper_fingerprint(model: CompiledModel) -> Array:
    """The unnormalised terms at fixed points, and their shapes: equal only if they are."""
    if not model.terms.improper:
        return np.empty(0)
    points = np.empty((FINGERPRINT_POINTS, model.layout.dimension))
    for rv, columns in model.layout.columns.items():
        rng = np.random.default_rng(zlib.crc32(rv.name.encode()))
        points[:, columns] = rng.normal(0, 3, (FINGERPRINT_POINTS, len(columns)))
    ordered = sorted(model.terms.improper, key=lambda rv: rv.name)
    shapes = [length for rv in ordered for length in (*model.layout.shapes[rv], -1)]
    return np.r_[shapes, model.log_sum(points, _improper_terms(model))]
