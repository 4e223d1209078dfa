"""Independent replicates of a scrambled Sobol net, as uniforms and normals."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from occam_pymc.arrays import Array

BITS = 30


class SobolReplicates:
    """One scrambled net, under a random digital shift for each replicate.

    Every shifted point is exactly uniform, and the replicates are independent given the net.
    """

    def __init__(self, dimension: int, size: int, rng: np.random.Generator) -> None:
        net = qmc.Sobol(dimension + 1, bits=BITS, rng=rng).random_base2(size.bit_length() - 1)
        self._digits, self._rng = np.ascontiguousarray(net.T * 2**BITS, dtype=np.uint32), rng

    def uniforms(self, replicates: int) -> Array:
        """As `(dimension + 1, replicates, size)`."""
        shifts = self._rng.integers(2**BITS, size=(len(self._digits), replicates, 1), dtype="u4")
        return ((self._digits[:, None] ^ shifts) + 0.5) / 2**BITS

    def batches(self, replicates: int, per_batch: int) -> Iterator[tuple[Array, Array]]:
        """Yield `per_batch` replicates at a time, side by side: a row of uniforms, and normals."""
        for done in range(0, replicates, per_batch):
            uniforms = self.uniforms(min(per_batch, replicates - done))
            yield uniforms[0].ravel(), ndtri(uniforms[1:]).reshape(len(uniforms) - 1, -1)
