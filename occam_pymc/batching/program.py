"""A graph as a list of NumPy calls, in which whatever never changes is computed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from occam_pymc.batching.elementwise import operand_dtypes
from occam_pymc.batching.rules import (
    Flags,
    Kernel,
    inner_graphs_of,
    plain,
    point_by_point,
    ruled_kernel,
)


@dataclass(frozen=True, slots=True)
class Step:
    kernel: Kernel
    reads: tuple[int, ...]
    writes: int
    varies: bool


class Program:
    """The steps from `inputs` to `outputs`.

    Inputs marked `batched` carry the batch axis. Those marked `varying` get new values in
    each run, and the rest are bound once. `steady_shapes` promises that no input changes its shape.
    """

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        batched: Flags,
        varying: Flags,
        steady_shapes: bool = False,
    ) -> None:
        self._slot = {variable: slot for slot, variable in enumerate(inputs)}
        self._batched, self._varies = list(batched), list(varying)
        self._initial: list[Any] = [None] * len(inputs)
        self._unsteady = set() if steady_shapes else set(inputs)
        self._steps: list[Step] = []
        self._varying_inputs = [slot for slot, flag in enumerate(varying) if flag]
        self._fixed_inputs = [slot for slot, flag in enumerate(varying) if not flag]
        for node in toposort(outputs, blockers=inputs):
            self._add_node(node)
        self._outputs = [self._slot_of(output) for output in outputs]
        self.batched_outputs = [self._batched[slot] for slot in self._outputs]
        self._later_steps = self._plan_later_runs()

    def bind(self, fixed: Sequence[Any]) -> Run:
        values = list(self._initial)
        for slot, value in zip(self._fixed_inputs, fixed, strict=True):
            values[slot] = value
        return Run(self, values)

    def _new_slot(self, batched: bool, varies: bool, value: Any = None) -> int:
        self._batched.append(batched)
        self._varies.append(varies)
        self._initial.append(value)
        return len(self._initial) - 1

    def _slot_of(self, variable: Variable) -> int:
        if variable not in self._slot:
            self._slot[variable] = self._new_slot(False, False, variable.data)
        return self._slot[variable]

    def _add_step(
        self, kernel: Kernel, reads: Sequence[int], is_shape: bool = False, is_steady: bool = False
    ) -> int:
        batched = any(self._batched[slot] for slot in reads) and not is_shape
        varies = any(self._varies[slot] for slot in reads)
        varies = varies and not (is_shape and is_steady)
        writes = self._new_slot(batched, varies)
        self._steps.append(Step(kernel, tuple(reads), writes, varies))
        return writes

    def _add_node(self, node: Apply) -> None:
        reads = [self._slot_of(variable) for variable in node.inputs]
        batched = [self._batched[slot] for slot in reads]
        if isinstance(node.op, Elemwise):
            reads = [
                self._operand(slot, operand.type.dtype, dtype, any(batched))
                for slot, operand, dtype in zip(
                    reads, node.inputs, operand_dtypes(node), strict=True
                )
            ]
        is_shape = isinstance(node.op, Shape | Shape_i)
        kernel = ruled_kernel(node, batched)
        may_change_shape = isinstance(node.op, IfElse) or bool(inner_graphs_of(node.op))
        if kernel is None:
            kernel = point_by_point(node, batched) if any(batched) else plain(node)
            may_change_shape = any(batched)
        is_steady = not may_change_shape and self._unsteady.isdisjoint(node.inputs)
        if not is_steady:
            self._unsteady.update(node.outputs)
        result = self._add_step(kernel, reads, is_shape, is_steady)
        for k, output in enumerate(node.outputs):
            single = len(node.outputs) == 1
            self._slot[output] = result if single else self._add_step(itemgetter(k), [result])

    def _operand(self, slot: int, dtype: str, wanted: str, in_batch: bool) -> int:
        """Steps of their own prepare operands, so that data are prepared only once."""
        if in_batch and not self._batched[slot]:
            slot = self._add_step(lambda x: np.asarray(x, wanted)[..., None], [slot])
            self._batched[slot] = True
        elif dtype != wanted:
            slot = self._add_step(lambda x: np.asarray(x, wanted), [slot])
        return slot

    def _plan_later_runs(self) -> list[tuple[Callable[..., Any], tuple[int, ...], int, list[int]]]:
        """The varying steps, each with the slots to free after it."""
        steps = [step for step in self._steps if step.varies]
        last_reader = {slot: k for k, step in enumerate(steps) for slot in step.reads}
        frees: list[list[int]] = [[] for _ in steps]
        for slot, k in last_reader.items():
            if self._varies[slot] and slot not in self._outputs:
                frees[k].append(slot)
        return [(s.kernel, s.reads, s.writes, free) for s, free in zip(steps, frees, strict=True)]


class Run:
    """A program with its fixed inputs. The first call keeps all that later calls can reuse."""

    def __init__(self, program: Program, values: list[Any]) -> None:
        self._program, self._values = program, values
        self.elements_per_point: int | None = None  # In its largest array.

    def __call__(self, *varying: Any, count: int = 1) -> list[Any]:
        is_first = self.elements_per_point is None  # Read first: another thread may end that run.
        program, values = self._program, list(self._values)
        for slot, value in zip(program._varying_inputs, varying, strict=True):
            values[slot] = value
        if is_first:
            self._first_run(values, count)
        else:
            for kernel, reads, writes, frees in program._later_steps:
                values[writes] = kernel(*[values[slot] for slot in reads])
                for slot in frees:
                    values[slot] = None
        return [values[slot] for slot in program._outputs]

    def _first_run(self, values: list[Any], count: int) -> None:
        for step in self._program._steps:
            values[step.writes] = step.kernel(*[values[slot] for slot in step.reads])
        varies = self._program._varies
        self._values = [None if flag else v for v, flag in zip(values, varies, strict=True)]
        sizes = [getattr(v, "size", 1) for v, flag in zip(values, varies, strict=True) if flag]
        self.elements_per_point = max(1, max(sizes, default=1) // count)
