"""The public face of batching: compile by structure, bind data, run in chunks, check."""

import itertools
import warnings
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import applys_between
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from occam_pymc.arrays import Array
from occam_pymc.batching import (  # noqa: F401 (they register their rules)
    blockwise,
    branches,
    indexing,
    inner_graphs,
    kernels,
    linear_algebra,
    random_draws,
    reference,
)
from occam_pymc.batching.program import Program, Run
from occam_pymc.batching.rewrites import for_numpy, rewritten
from occam_pymc.batching.rules import (
    RaggedBatchError,
    Stream,
    UndefinedPointsError,
    core_of,
    is_foreign,
    part_of,
    pytensor_lock,
    spread,
    with_inner_operations,
)
from occam_pymc.batching.structure import Structure, read_structure
from occam_pymc.threads import in_order

CACHED_STRUCTURES = 256
ELEMENTS_IN_CACHE = 2**15  # Arrays of this size stay in the processor's cache.
ELEMENTS_IN_MEMORY = 2**21
SHORTEST_INNER_LOOP = 64
MAX_SPLITS = 8  # A batch that still falls apart after this many goes point by point.
SHARED_ELEMENTS = 2000
SMALL_BATCH = 16
CHECKED_POINTS = 6
ALWAYS_CHECKED = 20
CHECKED_ELEMENTS = 50_000  # Larger points are checked in smaller numbers.


class _Compiled:
    """One structure, rewritten once. It stays faithful until a check finds a wrong value."""

    def __init__(self, structure: Structure) -> None:
        self.n_batched, self.is_faithful = len(structure.inputs), True
        self.original = structure.generic_graph()
        self.stock = rewritten(*self.original)
        self.tolerance = reference.relative_tolerance(self.stock)
        self.ours = for_numpy(self.stock.clone(check_integrity=False))
        self.checked: set[tuple[int, bool]] = set()  # Outputs, each in small or in large batches.
        self.times_asked = itertools.count()
        self._selections: dict[tuple[int, ...], _Selection] = {}

    def select(self, chosen: tuple[int, ...]) -> _Selection:
        with pytensor_lock:
            if chosen not in self._selections:
                self._selections[chosen] = _Selection(self, chosen)
        return self._selections[chosen]


class _Selection:
    """Some outputs of a structure, and the three ways to compute them."""

    def __init__(self, compiled: _Compiled, chosen: tuple[int, ...]) -> None:
        self.compiled, self.chosen = compiled, chosen
        inputs, outputs = compiled.ours.inputs, self._of(compiled.ours.outputs)
        flags = [k < compiled.n_batched for k in range(len(inputs))]
        self.program = Program(inputs, outputs, flags, flags, steady_shapes=True)
        nodes = applys_between(inputs, outputs)
        operations = list(with_inner_operations(node.op for node in nodes))
        self.calls_user_code = any(map(is_foreign, operations))
        self.is_random = any(isinstance(core_of(op), RandomVariable) for op in operations)
        self.has_scan = any(isinstance(core_of(op), Scan) for op in operations)

    def _of(self, outputs: Sequence[Variable]) -> list[Variable]:
        return [outputs[k] for k in self.chosen]

    def agrees(self, ours: Sequence[Array], point: Sequence[Array], data: Sequence[Any]) -> bool:
        """PyTensor's Python code is quick to ask, but what `pm.sample` runs has the last word."""
        with suppress(NotImplementedError, TypeError):  # It has gaps, such as sums of 33 terms.
            if reference.agrees(ours, self._interpreted, point, data, self.compiled.tolerance):
                return True
        return reference.agrees(ours, self.fallback, point, data, self.compiled.tolerance)

    @cached_property
    def _interpreted(self) -> reference.OnePoint:
        stock = self.compiled.stock
        return reference.interpreted(stock.inputs, self._of(stock.outputs))

    @cached_property
    def fallback(self) -> reference.OnePoint:
        inputs, outputs = self.compiled.original
        return reference.compiled(inputs, self._of(outputs))


_cache: OrderedDict[Hashable, _Compiled] = OrderedDict()


@dataclass(frozen=True, eq=False)
class BatchedFunction:
    """A graph with its data. It takes and returns arrays whose last axis is the batch.

    Where the graph has no value at a point (a failed assertion, an index out of range), the
    outputs that it spoils are NaN at that point alone.

    The first small and the first large batch of a structure are checked against PyTensor. After
    a mismatch, or if `unbatched`, PyTensor computes every point.
    """

    _selection: _Selection
    _data: dict[Variable, Any]
    unbatched: bool = False
    # Each output's shape, for the points that have no value to show it.
    _shapes: dict[int, tuple[int, ...]] = field(default_factory=dict)

    @property
    def calls_user_code(self) -> bool:
        return self._selection.calls_user_code

    @property
    def is_random(self) -> bool:
        return self._selection.is_random

    @property
    def is_faithful(self) -> bool:
        """False once any batch of this structure has been found wrong."""
        return self.unbatched or self._selection.compiled.is_faithful

    def select(self, positions: Sequence[int]) -> BatchedFunction:
        """The function that computes only these outputs."""
        selection = self._selection
        chosen = tuple(selection.chosen[k] for k in positions)
        return replace(self, _selection=selection.compiled.select(chosen))

    def with_data(self, data: Mapping[Variable, Any]) -> BatchedFunction:
        values = {variable: data.get(variable, value) for variable, value in self._data.items()}
        return replace(self, _data=values, _shapes={})

    def chunks(self, inputs: Sequence[Any], count: int) -> Iterator[list[Array]]:
        """Yield the outputs for one part of the batch after another."""
        start = 0
        while start < count and not self._can_share():
            stop = min(count, start + self._chunk_size())
            yield self._checked([part_of(x, slice(start, stop)) for x in inputs], stop - start)
            start = stop
        size = self._chunk_size()
        sizes = [min(size, count - first) for first in range(start, count, size)]
        parts = [[x[..., a : a + size] for x in inputs] for a in range(start, count, size)]
        tasks = list(zip(parts, sizes, strict=True))
        answers = in_order(lambda task: self._evaluate(*task), tasks)
        for task, outputs in zip(tasks, answers, strict=True):
            yield self._checked(*task, outputs)

    def __call__(self, inputs: Sequence[Any], count: int) -> list[Array]:
        return _joined(list(self.chunks(inputs, count)))

    def can_skip_a_check(self) -> bool:
        """True every other time, once this structure has been asked often."""
        asked = next(self._selection.compiled.times_asked)
        return asked >= ALWAYS_CHECKED and asked % 2 == 1

    def confirm(self, inputs: Sequence[Any], count: int, n_checked: int) -> bool:
        """Evaluate one chunk of this batch as usual, and check some of its points."""
        if self.is_faithful and not self.unbatched:
            count = min(count, self._chunk_size())
            inputs = [part_of(x, slice(count)) for x in inputs]
            self._check(inputs, self._evaluate(inputs, count), n_checked)
        return self.is_faithful

    @cached_property
    def _run(self) -> Run:
        return self._selection.program.bind(list(self._data.values()))

    def _chunk_size(self) -> int:
        if self.unbatched or not self.is_faithful:
            return SHORTEST_INNER_LOOP
        if (elements := self._run.elements_per_point) is None:
            return 2
        if self._selection.has_scan:  # Its loop runs in Python, once for each chunk.
            return max(1, min(4096, ELEMENTS_IN_MEMORY // elements))
        if elements > ELEMENTS_IN_CACHE // 4:  # One point fills NumPy's inner loop by itself.
            return 1
        return max(SHORTEST_INNER_LOOP, ELEMENTS_IN_CACHE // elements)

    def _can_share(self) -> bool:
        """Whether threads are safe, and gain: a user's code or a small array holds the GIL."""
        if self.calls_user_code or self.is_random or self.unbatched or not self.is_faithful:
            return False
        return (self._run.elements_per_point or 0) > SHARED_ELEMENTS

    def _checked(
        self, inputs: Sequence[Any], count: int, outputs: list[Array] | None = None
    ) -> list[Array]:
        if self.is_faithful and not self.unbatched:
            outputs, selection = outputs or self._evaluate(inputs, count), self._selection
            kinds = {(k, count > SMALL_BATCH) for k in selection.chosen}
            if not (selection.is_random or kinds <= selection.compiled.checked):
                self._check(inputs, outputs, CHECKED_POINTS if count > SMALL_BATCH else 1)
                selection.compiled.checked |= kinds
            if self.is_faithful:
                return outputs
        return self._in_pytensor(inputs, count)

    def _check(self, inputs: Sequence[Array], outputs: Sequence[Array], n_checked: int) -> None:
        """The points range from the highest sum of the outputs, where mass is, to the lowest."""
        n_checked = min(n_checked, 1 + CHECKED_ELEMENTS // (self._run.elements_per_point or 1))
        data, selection = list(self._data.values()), self._selection
        with pytensor_lock, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            points = [0]
            if n_checked > 1 and outputs:
                sums = sum(np.real(x).sum(axis=tuple(range(x.ndim - 1))) * 1.0 for x in outputs)
                ranks = np.linspace(0, len(ranked := np.argsort(-sums)) - 1, n_checked)
                points = ranked[np.unique(ranks.astype(int))].tolist()
            for k in points:
                ours, point = [x[..., k] for x in outputs], self._point(inputs, k)
                if not selection.agrees(ours, point, data):
                    selection.compiled.is_faithful = False
                    return

    def _point(self, inputs: Sequence[Any], k: int) -> list[Any]:
        roots = self._selection.compiled.stock.inputs
        return [
            x.rng.spawn(1)[0] if isinstance(x, Stream) else np.array(x[..., k], root.type.dtype)
            for x, root in zip(inputs, roots, strict=False)
        ]

    def _in_pytensor(self, inputs: Sequence[Any], count: int) -> list[Array]:
        data, points = list(self._data.values()), []
        for k in range(count):
            with np.errstate(all="ignore"):
                outputs = self._selection.fallback([*self._point(inputs, k), *data])
            points.append(self._no_value(1) if outputs is None else [x[..., None] for x in outputs])
        return _joined(points)

    def _evaluate(self, inputs: Sequence[Any], count: int, splits: int = 0) -> list[Array]:
        try:
            with np.errstate(all="ignore"):
                outputs = self._run(*inputs, count=count)
            outputs = spread(outputs, self._selection.program.batched_outputs, count)
            self._shapes.update(
                (k, x.shape[:-1]) for k, x in zip(self._selection.chosen, outputs, strict=True)
            )
            return outputs
        except RaggedBatchError as error:
            groups, undefined = error.groups, np.zeros(count, dtype=bool)
        except UndefinedPointsError as error:
            groups = undefined = error.points
            if len(self._selection.chosen) > 1 and not self.is_random:
                return [alone._evaluate(inputs, count)[0] for alone in self._each_output]
        # A new attempt draws anew, so it says nothing of which points belong together.
        if count > 1 and (self.is_random or splits == MAX_SPLITS):
            groups, undefined = np.arange(count), undefined & (not self.is_random)
            for stream in (x for x in inputs if isinstance(x, Stream)):
                stream.failed[stream.points] = False
        members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        parts = [
            self._no_value(len(points))
            if undefined[points[0]]
            else self._evaluate([part_of(x, points) for x in inputs], len(points), splits + 1)
            for points in members
        ]
        order = np.argsort(np.concatenate(members))
        return [output[..., order] for output in _joined(parts)]

    @cached_property
    def _each_output(self) -> list[BatchedFunction]:
        return [self.select([k]) for k in range(len(self._selection.chosen))]

    def _no_value(self, count: int) -> list[Array]:
        shapes = (self._shapes.get(k, ()) for k in self._selection.chosen)
        return [np.full((*shape, count), np.nan) for shape in shapes]


def _joined(parts: Sequence[list[Array]]) -> list[Array]:
    """The outputs for several batches as those for one. A NaN may not know the others' shape."""
    outputs = []
    for pieces in zip(*parts, strict=True):
        if shape := max((piece.shape[:-1] for piece in pieces), key=len):
            pieces = (*(p if p.ndim > 1 else np.broadcast_to(p, (*shape, len(p))) for p in pieces),)
        outputs.append(np.concatenate(pieces, axis=-1))
    return outputs


def batched_function(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    data: Mapping[Variable, Any],
    unbatched: bool = False,
) -> BatchedFunction:
    """Compile the graph, unless one of the same structure has been compiled already.

    `data` gives the value of each root of the graph that is neither an input nor a constant.
    """
    structure = read_structure(inputs, outputs)
    compiled = _cache.pop(structure.key, None) or _Compiled(structure)
    _cache[structure.key] = compiled
    if len(_cache) > CACHED_STRUCTURES:
        _cache.popitem(last=False)
    values = {v: v.data if isinstance(v, Constant) else data[v] for v in structure.data}
    return BatchedFunction(compiled.select(tuple(range(len(outputs)))), values, unbatched)
