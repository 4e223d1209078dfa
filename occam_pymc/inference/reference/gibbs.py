"""The Gibbs sampler of Myung and Pitt (1997), which runs over the prior."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from occam_pymc.arrays import Array
from occam_pymc.reading.protocol import Target


class GibbsChains:
    """Independent chains, which start from exact draws and so need no burn-in.

    Given the rest, an ordered-uniform value is uniform between its two neighbours. `ordered`
    holds the columns of such vectors, along its last axis. All other columns are independent of
    them, so their joint conditional is their prior, and they are drawn from it as one block.
    """

    def __init__(
        self, target: Target, ordered: Sequence[Array], chains: int, rng: np.random.Generator
    ) -> None:
        self._target, self._ordered, self._chains, self._rng = target, ordered, chains, rng
        start = target.draw_prior(chains, rng)
        # The room above each value, between a fixed 1 and 0, with the rank as the first axis.
        self._rooms = []
        for columns in ordered:
            room = np.exp(np.cumsum(log_ndtr(-start[:, columns]) / _values_left(columns), axis=-1))
            room = np.moveaxis(room, -1, 0)
            self._rooms.append(np.concatenate([room[:1] * 0 + 1, room, room[:1] * 0]))

    def __call__(self, sweeps: int) -> Array:
        count, d = sweeps * self._chains, self._target.dimension
        has_others = sum(columns.size for columns in self._ordered) < d
        points = self._target.draw_prior(count, self._rng) if has_others else np.empty((count, d))
        for columns, room in zip(self._ordered, self._rooms, strict=True):
            states = np.empty((sweeps, *room.shape))
            for sweep, uniforms in enumerate(self._rng.random((sweeps, *room[2:].shape))):
                for k, uniform in enumerate(uniforms, start=1):
                    room[k] = room[k + 1] + (room[k - 1] - room[k + 1]) * uniform
                states[sweep] = room
            steps = np.moveaxis(np.log(states[:, 1:-1] / states[:, :-2]), 1, -1)
            z = -ndtri_exp(steps * _values_left(columns))
            points[:, columns] = z.reshape(count, *columns.shape)
        return points


def _values_left(columns: Array) -> Array:
    return np.arange(columns.shape[-1], 0, -1)
