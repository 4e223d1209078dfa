"""Evaluate a PyTensor graph for thousands of points per call, in NumPy.

A batched array carries the batch as its *last* axis. Most operations count axes from the
front, so they work on it unchanged, and NumPy's inner loops run over the long axis.
"""

from occam_pymc.batching.function import BatchedFunction, batched_function
from occam_pymc.batching.random_draws import has_overflowed
from occam_pymc.batching.rules import Stream, core_of, is_foreign, with_inner_operations

__all__ = [
    "BatchedFunction",
    "Stream",
    "batched_function",
    "core_of",
    "has_overflowed",
    "is_foreign",
    "with_inner_operations",
]
