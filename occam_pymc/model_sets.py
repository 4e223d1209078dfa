"""Read a dict of models, and check before any work that they can be compared."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm

from occam_pymc.arrays import Array
from occam_pymc.errors import ModelError
from occam_pymc.evidences import Evidence
from occam_pymc.options import Options
from occam_pymc.same_data import check_same_data
from occam_pymc.target import CompiledModel, compile_model
from occam_pymc.target.normalisation import improper_fingerprint, unknown_mass
from occam_pymc.target.observations import Observations, describe_data

type Member = CompiledModel | Evidence


def read_models(models: Mapping[str, pm.Model | Evidence], options: Options) -> dict[str, Member]:
    """Compile each model, and refuse the set unless all explain the same data."""
    if not isinstance(models, Mapping) or not models:
        raise TypeError(
            'models must be a dict of names and models, such as {"FLMP": flmp, "LIM": lim}.'
        )
    members: dict[str, Member] = {}
    roles, used = options.potentials or {}, set[str]()
    for name, model in models.items():
        if not isinstance(name, str):
            raise TypeError(f"The name {name!r} is not text. Name each model with a string.")
        if isinstance(model, Evidence):
            members[name] = model
            continue
        own = {p.name: roles[p.name] for p in getattr(model, "potentials", ()) if p.name in roles}
        members[name] = compile_model(model, f"Model {name!r}", own, options.improper)
        used.update(own)
    if unused := sorted(set(roles) - used):
        raise ModelError(
            f"No model has a Potential {unused[0]!r}, which potentials= names. Check its spelling."
        )
    check_same_data({name: data_of(member) for name, member in members.items()})
    _check_same_improper_priors(members)
    for member in members.values():
        if isinstance(member, CompiledModel):
            unknown_mass(member)  # It refuses an undeclared improper prior.
    return members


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
