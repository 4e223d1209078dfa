"""Rules for `ifelse`. Each branch sees only the points that take it, since it may guard others."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.conditional.op import IfElse, LazyIfElse
from pytensor.graph.basic import Apply

from occam_pymc.arrays import Array
from occam_pymc.batching.inner_graphs import subgraph_function
from occam_pymc.batching.rules import (
    ANY,
    Flags,
    Kernel,
    RaggedBatchError,
    Stream,
    UndefinedPointsError,
    batch_size,
    part_of,
    rule,
    spread,
)

type Branch = Callable[[Sequence[Any], int], list[Any]]


@rule(LazyIfElse, kinds=ANY)
def _computed_branches(op: Any, node: Apply, batched: Flags) -> Kernel:
    yes, no = (subgraph_function(side, batched[1:]) for side in (op.true_branch, op.false_branch))
    return _choice(yes, no, batched)


@rule(IfElse, kinds=ANY)
def _given_branches(op: Any, node: Apply, batched: Flags) -> Kernel:
    def given(side: slice) -> Branch:
        flags = batched[1:][side]
        return lambda values, count: (
            spread(values[side], flags, count) if count else [*values[side]]
        )

    return _choice(given(slice(op.n_outs)), given(slice(op.n_outs, None)), batched)


def _choice(yes: Branch, no: Branch, batched: Flags) -> Kernel:
    def choose(condition: Any, *values: Any) -> Any:
        count = batch_size((condition, *values), batched) if any(batched) else 0
        holds = np.asarray(condition) != 0
        if holds.all() or not holds.any():
            results = (yes if holds.all() else no)(values, count)
        else:
            sides = [_on(yes, holds, values, batched[1:]), _on(no, ~holds, values, batched[1:])]
            results = [_merged(holds, *pair) for pair in zip(*sides, strict=True)]
        return results if len(results) > 1 else results[0]

    return choose


def _on(branch: Branch, taken: Array, values: Sequence[Any], batched: Flags) -> list[Any]:
    """The branch at the `taken` points. Its errors name points of the whole batch."""
    parts = [part_of(v, taken) if flag else v for v, flag in zip(values, batched, strict=True)]
    whole = np.zeros(len(taken), dtype=int)
    try:
        return branch(parts, int(taken.sum()))
    except UndefinedPointsError as error:
        whole[taken] = error.points
        raise UndefinedPointsError(whole > 0) from None
    except RaggedBatchError as error:
        whole[taken] = 1 + error.groups
        raise RaggedBatchError(whole) from None


def _merged(holds: Array, yes: Any, no: Any) -> Any:
    order = np.argsort(np.argsort(~holds, kind="stable"))
    if isinstance(yes, Stream):
        return Stream(yes.rng, np.r_[yes.points, no.points][order], yes.failed)
    if yes.shape[:-1] != no.shape[:-1]:
        raise RaggedBatchError(holds)
    return np.concatenate([yes, no], axis=-1)[..., order]
