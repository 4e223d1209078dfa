"""Sort a model's terms into prior and likelihood, and refuse what has no evidence."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pymc.data import MinibatchOp
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.simulator import SimulatorRV
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from occam_pymc.errors import ModelError
from occam_pymc.reading.graph import ModelGraph, names_of
from occam_pymc.reading.measures import has_point_masses
from occam_pymc.reading.priors import IMPROPER
from occam_pymc.reading.transforms import lacks_its_surface

ROLES = ("prior", "likelihood")


@dataclass(frozen=True)
class Terms:
    """The variables and Potentials whose log densities make up each factor."""

    parameters: tuple[Variable, ...]
    prior_potentials: tuple[Variable, ...] = ()
    observed: tuple[Variable, ...] = ()
    likelihood_potentials: tuple[Variable, ...] = ()
    improper: tuple[Variable, ...] = ()


def sort_terms(graph: ModelGraph, roles: Mapping[str, str], improper: Collection[str]) -> Terms:
    _refuse_partial_likelihoods(graph)
    parameters = tuple(rv for rv in graph.free if not _is_unused_imputation(graph, rv))
    _refuse_priors_without_density(graph, parameters)
    roles = _complete_roles(graph, roles)
    by_role = {role: tuple(p for p in graph.potentials if roles[p.name] == role) for role in ROLES}
    if not graph.observed and not by_role["likelihood"]:
        raise ModelError(
            f"{graph.label} has no likelihood, so there are no data to explain. "
            "Pass the data to a variable with observed=."
        )
    if unknown := sorted(set(improper) - {rv.name for rv in graph.free}):
        raise ModelError(
            f"{graph.label} has no free variable {unknown[0]!r}, which improper= names. An "
            f"improper prior must be shared by every model; this one has {names_of(graph.free)}."
        )
    return Terms(
        parameters=parameters,
        prior_potentials=by_role["prior"],
        observed=tuple(graph.observed),
        likelihood_potentials=by_role["likelihood"],
        improper=tuple(rv for rv in graph.free if rv.name in improper),
    )


def is_imputed(graph: ModelGraph, rv: Variable) -> bool:
    """Whether PyMC made this variable to stand for missing responses."""
    seen = rv.name.removesuffix("_unobserved") + "_observed"
    return rv.name.endswith("_unobserved") and any(v.name == seen for v in graph.observed)


def _is_unused_imputation(graph: ModelGraph, rv: Variable) -> bool:
    """Such values integrate to 1, so they need not be sampled."""
    is_in_vector = isinstance(rv.owner.op, PartialObservedRV) and rv.owner.op.ndim_supp > 0
    if is_in_vector or not is_imputed(graph, rv):
        return False
    users = [v for v in graph.free + graph.observed + graph.potentials if v is not rv]
    return rv not in set(ancestors(users))


def _complete_roles(graph: ModelGraph, roles: Mapping[str, str]) -> dict[str, str]:
    names = [potential.name for potential in graph.potentials]
    for name, role in roles.items():
        if name not in names:
            raise ModelError(
                f"{graph.label} has no Potential {name!r}, which potentials= names. "
                f"Its Potentials are: {names_of(graph.potentials) or 'none'}."
            )
        if role not in ROLES:
            raise ModelError(
                f'potentials= gives {name!r} the role {role!r}. Use "prior" or "likelihood".'
            )
    if len(names) == 1 and not graph.observed:
        return {names[0]: "likelihood", **roles}
    if unsorted := [name for name in names if name not in roles]:
        line = ", ".join(f'"{name}": "prior" | "likelihood"' for name in unsorted)
        raise ModelError(
            f"{graph.label} has a Potential that could belong to the prior or to the likelihood, "
            f"and the evidence depends on which. Say it with potentials={{{line}}}."
        )
    return dict(roles)


def _refuse_partial_likelihoods(graph: ModelGraph) -> None:
    causes = {
        MinibatchOp: ("sees only a Minibatch of the data", "Pass all the data instead."),
        MinibatchRandomVariable: ("is scaled by total_size", "Pass all the data, without it."),
        SimulatorRV: ("is a Simulator, which has no likelihood", "Write its density instead."),
    }
    for variable in graph.free + graph.observed + graph.potentials:
        operations = graph.own_operations(variable)
        if variable in graph.responses:
            operations += graph.own_operations(graph.responses[variable])
        for kind, (cause, cure) in causes.items():
            if any(isinstance(op, kind) for op in operations):
                raise ModelError(
                    f"{graph.label} has no evidence, because {variable.name!r} {cause}. {cure}"
                )
    for rv in graph.observed:
        if any(isinstance(op, IMPROPER) for op in graph.own_operations(rv)):
            raise ModelError(
                f"{graph.label} gives the data in {rv.name!r} an improper distribution, so they "
                "have no probability. Use a proper one, also for the start of a series."
            )
        if graph.transforms[rv] is not None:
            raise ModelError(
                f"{graph.label} puts a transform on the observed variable {rv.name!r}, which "
                "changes what its data mean. Remove transform= from it."
            )


def _refuse_priors_without_density(graph: ModelGraph, parameters: tuple[Variable, ...]) -> None:
    for rv in parameters:
        if has_point_masses(rv):
            raise ModelError(
                f"{graph.label} has a prior on {rv.name!r} with point masses, which no sampler of "
                "densities can weigh. Write it as a function of an ordinary variable, with "
                "pm.math.clip or a Bernoulli switch."
            )
        if lacks_its_surface(graph.transforms[rv], rv):
            raise ModelError(
                f"{graph.label} replaces the default transform of {rv.name!r}, without which its "
                "prior has no density. Remove default_transform= from it."
            )
