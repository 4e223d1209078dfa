"""Which variables are parameters in the classical sense, and when maximising over them is wrong."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.scalar.basic import Mul, TrueDiv
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from occam_pymc.batching import core_of
from occam_pymc.reading.compiled import CompiledModel
from occam_pymc.reading.graph import names_of
from occam_pymc.reading.layout import Layout
from occam_pymc.reading.terms import is_imputed
from occam_pymc.reading.transforms import distribution_of

STANDARDISED = ("Normal", "StudentT")  # With MvNormal and ZeroSumNormal.
REARRANGEMENTS = (DimShuffle, Subtensor, AdvancedSubtensor)


@dataclass(frozen=True)
class Parameters:
    """The variables that the likelihood depends on, and how many free values they hold.

    `obstacle` says why some of them would have to be integrated out, if so.
    """

    variables: list[Variable]
    count: int
    obstacle: str


_cache: WeakKeyDictionary[Layout, Parameters] = WeakKeyDictionary()


def read_parameters(model: CompiledModel) -> Parameters:
    if model.layout not in _cache:
        _cache[model.layout] = _read(model)
    return _cache[model.layout]


def _read(model: CompiledModel) -> Parameters:
    graph, free = model.graph, model.layout.variables
    imputed = [rv for rv in free if is_imputed(graph, rv)]
    direct = {rv for term in model.likelihood_terms for rv in graph.parents(term)}
    variables = [rv for rv in free if rv in direct and rv not in imputed]
    obstacle = ""
    if shared := _hyperparameters(model, direct) or _scales_of_offsets(model):
        obstacle = (
            f"it is hierarchical (through {names_of(shared)}), so the effects that this governs "
            "are not free parameters"
        )
    elif imputed:
        obstacle = f"the missing values in {names_of(imputed)} would have to be integrated out"
    return Parameters(variables, len(model.layout.columns_of(variables)), obstacle)


def _hyperparameters(model: CompiledModel, direct: set[Variable]) -> list[Variable]:
    """Variables that act only through the prior of several other values."""
    free = model.layout.variables
    parents = {rv: model.graph.parents(rv) for rv in free}
    return [
        rv
        for rv in free
        if rv not in direct
        and len(model.layout.columns_of([child for child in free if rv in parents[child]])) > 1
    ]


def _scales_of_offsets(model: CompiledModel) -> list[Variable]:
    """Variables that act only by scaling a vector of normal offsets: a non-centred hierarchy."""
    graph, terms = model.graph, model.likelihood_terms
    products, scales = [], []
    for variable in {v for term in terms for v in graph.own_graph(term) if v.owner}:
        if isinstance(core_of(variable.owner.op), Mul | TrueDiv | Dot):
            factors = [_behind_rearrangements(v) for v in variable.owner.inputs]
            for offset in (v for v in factors if _is_offset(model, v)):
                products.append(variable)
                others = [v for v in factors if v is not offset]
                scales += ancestors(others, blockers=graph.free)
    elsewhere = set(ancestors(terms, blockers=[*graph.free, *products]))
    positive = [rv for rv in model.layout.variables if graph.transforms[rv] is not None]
    return [rv for rv in positive if rv in scales and rv not in elsewhere]


def _behind_rearrangements(variable: Variable) -> Variable:
    while variable.owner and isinstance(variable.owner.op, REARRANGEMENTS):
        variable = variable.owner.inputs[0]
    return variable


def _is_offset(model: CompiledModel, variable: Variable) -> bool:
    if len(model.layout.columns.get(variable, ())) < 2:
        return False
    return type(distribution_of(variable)).__name__.removesuffix("RV").endswith(STANDARDISED)
