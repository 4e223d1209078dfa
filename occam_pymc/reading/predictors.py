"""Where offsets become effects, as in `mu + sd * z`: the values that the likelihood really reads.

These are guesses from the shape of the graph. Whoever uses them tests them on the density.
"""

from collections.abc import Collection, Sequence

from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import basic as scalar
from pytensor.tensor import basic, elemwise, extra_ops, math, subtensor
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from occam_pymc.batching import core_of

PRODUCTS = (scalar.Mul, scalar.TrueDiv, math.Dot, Einsum)
SUMS_AND_COPIES = (
    *(scalar.Add, scalar.Sub, scalar.Neg, scalar.Identity, scalar.Cast, scalar.Switch),
    *(math.Sum, extra_ops.CumOp, elemwise.DimShuffle, Reshape, SpecifyShape),
    *(basic.Join, basic.MakeVector, basic.Alloc, TypeCastingOp),
    *(subtensor.Subtensor, subtensor.AdvancedSubtensor, subtensor.IncSubtensor),
)


def affine_cuts(
    terms: Sequence[Variable], offsets: Sequence[Variable], hubs: Collection[Variable]
) -> list[list[Variable]]:
    """Sets of values, affine in the `offsets`, through which alone those reach the `terms`.

    Each set takes in one more step that involves the `hubs`. The first holds the offsets.
    """
    nodes, cuts = list(toposort(terms)), [list(offsets)]
    while (cut := _cut(nodes, offsets, hubs, len(cuts))) != cuts[-1]:
        cuts.append(cut)
    return cuts


def _cut(
    nodes: Sequence[Apply], offsets: Sequence[Variable], hubs: Collection[Variable], most: int
) -> list[Variable]:
    # For each affine value: its last ancestors that took in a hub, and how many steps have.
    affine = {offset: ([offset], 0) for offset in offsets}
    on_offsets, on_hubs, cut = set(offsets), set(hubs), list[Variable]()
    for node in nodes:
        if isinstance(node.op, Shape | Shape_i):
            continue
        moving = [v for v in node.inputs if v in on_offsets]
        takes_a_hub = any(v in on_hubs and v not in on_offsets for v in node.inputs)
        if not moving:
            on_hubs.update(node.outputs if takes_a_hub else ())
            continue
        on_offsets.update(node.outputs)
        sources = [source for v in moving if v in affine for source in affine[v][0]]
        steps = max(affine[v][1] if v in affine else most + 1 for v in moving) + takes_a_hub
        if steps <= most and _is_linear(node, moving):
            affine[node.outputs[0]] = node.outputs[:1] if takes_a_hub else sources, steps
        else:
            cut += sources
    return list(dict.fromkeys(cut))


def _is_linear(node: Apply, moving: Sequence[Variable]) -> bool:
    op = node.op if isinstance(node.op, elemwise.CAReduce) else core_of(node.op)
    if isinstance(op, scalar.TrueDiv) and node.inputs[1] in moving:
        return False
    return isinstance(op, SUMS_AND_COPIES) or (isinstance(op, PRODUCTS) and len(moving) == 1)
