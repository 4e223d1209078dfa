"""The public face of batching: compile by structure, bind data, run in chunks."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.traversal import applys_between
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from occam_pymc.arrays import Array
from occam_pymc.batching import (  # noqa: F401 (they register their rules)
    blockwise,
    indexing,
    inner_graphs,
    linear_algebra,
    random_draws,
)
from occam_pymc.batching.kernels import (
    RaggedBatchError,
    Stream,
    UndefinedPointsError,
    core_of,
    is_foreign,
    spread,
)
from occam_pymc.batching.program import Program
from occam_pymc.batching.rewrites import rewritten
from occam_pymc.batching.structure import read_structure

CACHED_STRUCTURES = 256
ELEMENTS_IN_CACHE = 2**15  # Arrays of this size stay in the processor's cache.
ELEMENTS_IN_MEMORY = 2**21
SHORTEST_INNER_LOOP = 64


@dataclass(frozen=True)
class _Selection:
    program: Program
    calls_user_code: bool
    is_random: bool
    has_scan: bool


class _Compiled:
    """One structure, rewritten once, with a program for each choice of outputs."""

    def __init__(self, graph: FunctionGraph, n_batched: int) -> None:
        self._graph = graph
        self._flags = [k < n_batched for k in range(len(graph.inputs))]
        self._selections: dict[tuple[int, ...], _Selection] = {}

    def select(self, chosen: tuple[int, ...]) -> _Selection:
        if chosen not in self._selections:
            inputs, outputs = self._graph.inputs, [self._graph.outputs[k] for k in chosen]
            operations = [node.op for node in applys_between(inputs, outputs)]
            self._selections[chosen] = _Selection(
                Program(inputs, outputs, self._flags, self._flags, steady_shapes=True),
                any(map(is_foreign, operations)),
                any(isinstance(op, RandomVariable) for op in operations),
                any(isinstance(core_of(op), Scan) for op in operations),
            )
        return self._selections[chosen]


_cache: OrderedDict[Hashable, _Compiled] = OrderedDict()


class BatchedFunction:
    """A graph with its data. It takes and returns arrays whose last axis is the batch.

    Where the graph has no value at a point (a failed assertion, an index out of range), the
    outputs that it spoils are NaN at that point alone.
    """

    def __init__(
        self, compiled: _Compiled, data: dict[Variable, Any], chosen: tuple[int, ...]
    ) -> None:
        self._compiled, self._data, self._chosen = compiled, data, chosen
        selection = compiled.select(chosen)
        self._program, self._has_scan = selection.program, selection.has_scan
        self.calls_user_code, self.is_random = selection.calls_user_code, selection.is_random
        self._run = self._program.bind(list(data.values()))
        self._chunk: int | None = None

    def select(self, positions: Sequence[int]) -> "BatchedFunction":
        """The function that computes only these outputs."""
        return BatchedFunction(
            self._compiled, self._data, tuple(self._chosen[k] for k in positions)
        )

    def with_data(self, data: Mapping[Variable, Any]) -> "BatchedFunction":
        values = {variable: data.get(variable, value) for variable, value in self._data.items()}
        return BatchedFunction(self._compiled, values, self._chosen)

    def chunks(self, inputs: Sequence[Any], count: int) -> Iterator[list[Array]]:
        """Yield the outputs for one part of the batch after another."""
        start = 0
        while start < count:
            stop = min(count, start + (self._chunk or 2))
            yield self._evaluate([_part(x, slice(start, stop)) for x in inputs], stop - start)
            if self._chunk is None and self._run.largest_array is not None:
                self._chunk = self._chunk_size(max(1, self._run.largest_array // (stop - start)))
            start = stop

    def __call__(self, inputs: Sequence[Any], count: int) -> list[Array]:
        by_output = zip(*self.chunks(inputs, count), strict=True)
        return [np.concatenate(parts, axis=-1) for parts in by_output]

    def _chunk_size(self, elements: int) -> int:
        if self._has_scan:  # Its loop runs in Python, once for each chunk.
            return max(1, min(4096, ELEMENTS_IN_MEMORY // elements))
        if elements > ELEMENTS_IN_CACHE // 4:  # One point fills NumPy's inner loop by itself.
            return 1
        return max(SHORTEST_INNER_LOOP, ELEMENTS_IN_CACHE // elements)

    def _evaluate(self, inputs: Sequence[Any], count: int) -> list[Array]:
        try:
            with np.errstate(all="ignore"):
                return spread(self._run(*inputs), self._program.batched_outputs, count)
        except RaggedBatchError:
            singles = [
                self._evaluate([_part(x, slice(k, k + 1)) for x in inputs], 1) for k in range(count)
            ]
            return [np.concatenate(parts, axis=-1) for parts in zip(*singles, strict=True)]
        except UndefinedPointsError as error:
            return self._evaluate_around(error.points, inputs, count)

    def _evaluate_around(self, undefined: Array, inputs: Sequence[Any], count: int) -> list[Array]:
        if len(self._chosen) > 1:
            return [self.select([k])._evaluate(inputs, count)[0] for k in range(len(self._chosen))]
        if undefined.all():
            return [np.full(count, np.nan)]
        (known,) = self._evaluate([_part(x, ~undefined) for x in inputs], int((~undefined).sum()))
        result = np.full((*known.shape[:-1], count), np.nan)
        result[..., ~undefined] = known
        return [result]


def _part(value: Any, points: slice | Array) -> Any:
    if isinstance(value, Stream):
        return Stream(value.rng, np.arange(value.count)[points].size)
    return value[..., points]


def batched_function(
    inputs: Sequence[Variable], outputs: Sequence[Variable], data: Mapping[Variable, Any]
) -> BatchedFunction:
    """Compile the graph, unless one of the same structure has been compiled already.

    `data` gives the value of each root of the graph that is neither an input nor a constant.
    """
    structure = read_structure(inputs, outputs)
    compiled = _cache.pop(structure.key, None) or _Compiled(
        rewritten(*structure.generic_graph()), len(inputs)
    )
    _cache[structure.key] = compiled
    if len(_cache) > CACHED_STRUCTURES:
        _cache.popitem(last=False)
    values = {v: v.data if isinstance(v, Constant) else data[v] for v in structure.data}
    return BatchedFunction(compiled, values, tuple(range(len(outputs))))
