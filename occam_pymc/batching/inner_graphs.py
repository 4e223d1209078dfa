"""Rules for operations that hold a graph: `scan` runs its loop once for the whole batch."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph, SymbolicOp
from pytensor.graph.basic import Apply
from pytensor.scan.op import Scan

from occam_pymc.batching.kernels import Flags, Kernel, batch_size, rule, spread
from occam_pymc.batching.program import Program
from occam_pymc.batching.rewrites import rewritten


def _inner_graph(op: Any) -> tuple[list[Any], list[Any]]:
    inner = op.fgraph.unfreeze()
    # Rewriting the inside of a softmax would find a softmax there, without end.
    graph = inner if isinstance(op, SymbolicOp) else rewritten(inner.inputs, inner.outputs)
    return graph.inputs, graph.outputs


@rule.register(OpFromGraph)
def _subgraph(op: Any, node: Apply, batched: Flags) -> Kernel:
    program = Program(*_inner_graph(op), batched, varying=[False] * len(batched))

    def run(*values: Any) -> Any:
        results = program.bind(values)()
        if any(batched):
            results = spread(results, program.batched_outputs, batch_size(values, batched))
        return results if len(results) > 1 else results[0]

    return run


@rule.register(Scan)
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
        outputs = [*map(np.stack, histories), *state]
        return outputs if len(outputs) > 1 else outputs[0]

    return loop
