"""Read a dict of models, and check before any work that they can be compared."""

from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm

from occam_pymc.arrays import Array
from occam_pymc.data.observations import Observations, describe_data
from occam_pymc.data.same_data import check_same_data
from occam_pymc.errors import ModelError
from occam_pymc.evidences.evidence import Evidence
from occam_pymc.options import Options
from occam_pymc.reading import CompiledModel, compile_model
from occam_pymc.reading.normalisation import improper_fingerprint, unknown_mass

type Member = CompiledModel | Evidence


def read_models(models: Mapping[str, pm.Model | Evidence], options: Options) -> dict[str, Member]:
    """Compile each model, and refuse the set unless all explain the same data."""
    if not isinstance(models, Mapping) or not models:
        raise TypeError(
            'models must be a dict of names and models, such as {"FLMP": flmp, "LIM": lim}.'
        )
    if unnamed := [name for name in models if not isinstance(name, str)]:
        raise TypeError(f"The name {unnamed[0]!r} is not text. Name each model with a string.")
    live = {name: model for name, model in models.items() if not isinstance(model, Evidence)}
    members = {**models, **compile_models(live, options.potentials, options.improper)}
    check_same_data({name: data_of(member) for name, member in members.items()})
    _check_same_improper_priors(members)
    for name in live:
        unknown_mass(members[name])  # It refuses an undeclared improper prior.
    return members


def compile_models(
    models: Mapping[str, pm.Model],
    roles: Mapping[str, str] | None,
    improper: Collection[str] = (),
    label: Callable[[str], str] = "Model {!r}".format,
) -> dict[str, CompiledModel]:
    """Each model takes those of the `roles` that name its own Potentials."""
    compiled, roles, used = {}, roles or {}, set[str]()
    for name, model in models.items():
        own = {p.name: roles[p.name] for p in getattr(model, "potentials", ()) if p.name in roles}
        compiled[name] = compile_model(model, label(name), own, improper)
        used.update(own)
    if unused := sorted(set(roles) - used):
        raise ModelError(
            f"No model has a Potential {unused[0]!r}, which potentials= names. Check its spelling."
        )
    return compiled


def data_of(member: Member) -> Observations:
    return member._observations if isinstance(member, Evidence) else describe_data(member)


def constants_of(member: Member) -> dict[str, Any]:
    """The values of the model's `pm.Data`, by name."""
    if isinstance(member, Evidence):
        group = member.idata.children.get("constant_data")
        return {} if group is None else {str(name): v for name, v in group.data_vars.items()}
    variables = member.graph.data_variables
    return {v.name: a for v, a in zip(variables, member.graph.evaluate(variables), strict=True)}


def _check_same_improper_priors(members: Mapping[str, Member]) -> None:
    def improper(member: Member) -> tuple[tuple[str, ...], Array]:
        if isinstance(member, Evidence):
            return member.improper, member._improper_fingerprint
        return tuple(sorted(rv.name for rv in member.terms.improper)), improper_fingerprint(member)

    described = {name: improper(member) for name, member in members.items()}
    for (a, (names, terms)), (b, (others, their_terms)) in pairwise(described.items()):
        is_same = names == others and terms.shape == their_terms.shape
        if not (is_same and np.allclose(terms, their_terms, rtol=1e-7, atol=1e-7, equal_nan=True)):
            raise ModelError(
                f"Models {a!r} and {b!r} differ in their improper priors ({list(names)} and "
                f"{list(others)}), so their ratio is arbitrary. Give those variables the same "
                "name, shape and prior terms in every model, Potentials included, or make them "
                "proper."
            )
