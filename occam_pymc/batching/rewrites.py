"""Graph rewrites for NumPy, which computes both branches of every switch in full."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter, MergeOptimizer, node_rewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.link.vm import VMLinker
from pytensor.tensor.elemwise import Elemwise

# NumPy gains nothing from fused or in-place operations, and the scan rule expects whole traces.
# It can solve a stack of systems, but cannot give their LU factors.
UNWANTED = (
    *("BlasOpt", "cxx_only", "fusion", "inplace", "local_pow_to_nested_squaring", "scan"),
    "reuse_decomposition_multiple_solves",
)
PYTHON = VMLinker(use_cloop=False, c_thunks=False)
STOCK = Mode(
    PYTHON,
    RewriteDatabaseQuery(
        include=["fast_run", "lazy_ifelse", "local_check_parameter_to_ninf_switch"],
        exclude=UNWANTED,
    ),
)


def rewritten(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> FunctionGraph:
    """PyTensor's own rewrites, inner graphs included. A failed parameter check gives -inf."""
    graph = FunctionGraph(inputs, outputs, clone=True)
    STOCK.optimizer.rewrite(graph)
    return graph


def for_numpy(graph: FunctionGraph) -> FunctionGraph:
    """The graph with our rewrites too. It is changed in place."""
    EquilibriumGraphRewriter(
        [_switch_inside, _sigmoid_is_a_probability],
        final_rewriters=[MergeOptimizer()],
        max_use_ratio=10,
    ).rewrite(graph)
    return graph


def _argument(variable: Variable, op: Elemwise) -> Variable | None:
    return variable.owner.inputs[0] if variable.owner and variable.owner.op == op else None


def _like(new: Variable, node: Apply) -> list[Variable] | None:
    return [new] if new.type == node.outputs[0].type else None


@node_rewriter([pt.switch])
def _switch_inside(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """switch(c, f(a), f(b)) is f(switch(c, a, b)), which halves the cost of a Bernoulli."""
    condition, yes, no = node.inputs
    if _argument(yes, pt.neg) == no and no.type.dtype.startswith("float"):
        return _like(pt.switch(condition, -1.0, 1.0).astype(no.type.dtype) * no, node)
    op = yes.owner.op if yes.owner else None
    if not isinstance(op, Elemwise) or len(yes.owner.inputs) > 1 or len(yes.owner.outputs) > 1:
        return None
    if (other := _argument(no, op)) is None or len(fgraph.clients[yes] + fgraph.clients[no]) > 2:
        return None
    is_same_type = other.type.dtype == yes.owner.inputs[0].type.dtype
    return (
        _like(op(pt.switch(condition, yes.owner.inputs[0], other)), node) if is_same_type else None
    )


@node_rewriter([pt.ge, pt.le])
def _sigmoid_is_a_probability(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Only NaN fails the check that 0 <= sigmoid(x) <= 1, so the sigmoid need not be computed."""
    value, bound = node.inputs
    limit = getattr(bound, "unique_value", None)
    if (x := _argument(value, pt.sigmoid)) is None or limit != (0 if node.op == pt.ge else 1):
        return None
    return _like(pt.eq(x, x), node)
