"""Rules for operations that hold a graph: `scan` runs its loop once for the whole batch."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply
from pytensor.scan.op import Scan

from occam_pymc.batching.program import Program
from occam_pymc.batching.rewrites import for_numpy
from occam_pymc.batching.rules import ANY, Flags, Kernel, batch_size, rule, spread


def _inner_graph(op: Any) -> tuple[list[Any], list[Any]]:
    inner = for_numpy(op.fgraph.unfreeze())
    return inner.inputs, inner.outputs


def subgraph_function(op: Any, batched: Flags) -> Callable[[Sequence[Any], int], list[Any]]:
    """The outputs of an `OpFromGraph` for a batch of some size, or for none if that is 0."""
    program = Program(*_inner_graph(op), batched, varying=[False] * len(batched))

    def run(values: Sequence[Any], count: int) -> list[Any]:
        results = program.bind(values)()
        return spread(results, program.batched_outputs, count) if count else results

    return run


@rule(OpFromGraph, kinds=ANY)
def _subgraph(op: Any, node: Apply, batched: Flags) -> Kernel:
    function = subgraph_function(op, batched)

    def run(*values: Any) -> Any:
        results = function(values, batch_size(values, batched) if any(batched) else 0)
        return results if len(results) > 1 else results[0]

    return run


@rule(Scan, kinds=ANY)
def _scan(op: Any, node: Apply, batched: Flags) -> Kernel | None:
    info = op.info
    if info.as_while or info.n_mit_mot or batched[0]:
        return None
    taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
    counts = [1, info.n_seqs, len(taps), info.n_untraced_sit_sot, info.n_nit_sot, info.n_non_seqs]
    _, sequences, traces, carried, _, fixed = (
        slice(*ends) for ends in pairwise(accumulate(counts, initial=0))
    )
    n_recorded, in_batch = len(taps) + info.n_nit_sot, any(batched)
    n_states = sum(map(len, taps)) + info.n_untraced_sit_sot
    program = Program(
        *_inner_graph(op),
        batched=[*batched[sequences], *[in_batch] * n_states, *batched[fixed]],
        varying=[True] * (info.n_seqs + n_states) + [False] * info.n_non_seqs,
    )

    def loop(*values: Any) -> Any:
        count = batch_size(values, batched) if in_batch else 0

        def in_full(parts: Any, flags: Flags) -> list[Any]:
            return spread(parts, flags, count) if in_batch else list(parts)

        starts = in_full(values[traces], batched[traces])
        histories = [list(start[: -min(lags)]) for start, lags in zip(starts, taps, strict=True)]
        histories += [[] for _ in range(info.n_nit_sot)]
        state = in_full(values[carried], batched[carried])
        step = program.bind(values[fixed])
        for t in range(int(values[0])):
            past = [history[lag] for history, lags in zip(histories, taps) for lag in lags]  # noqa: B905
            results = step(*[sequence[t] for sequence in values[sequences]], *past, *state)
            results = in_full(results, program.batched_outputs)
            for history, result in zip(histories, results[:n_recorded], strict=True):
                history.append(result)
            state = results[n_recorded:]
        outputs = [
            np.stack(history) if history else np.empty((0,) * out.type.ndim + (count,) * in_batch)
            for history, out in zip(histories, node.outputs, strict=False)
        ] + state
        return outputs if len(outputs) > 1 else outputs[0]

    return loop
