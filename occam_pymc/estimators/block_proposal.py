"""A proposal for hundreds of dimensions: hubs, then a Gaussian for each block given the hubs.

Given the hubs, the blocks are integrated separately, each over several draws of its own
(importance sampling squared; Tran et al., 2013). Their errors then add where in one joint draw
they would multiply. Draws come in mirrored pairs, which cancels skew; with one block and one
pair, that is Warp-III (Meng & Schilling, 2002).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from occam_pymc.arrays import Array
from occam_pymc.estimators.blocks import Blocks
from occam_pymc.estimators.covariance import from_gradients, shrunk
from occam_pymc.estimators.funnels import HubWarp, fit_recentring, fit_regression, hub_features
from occam_pymc.estimators.meter import Meter

ELEMENTS_AT_ONCE = 2**16
WIDER = 1.1


@dataclass(frozen=True)
class BlockProposal:
    """Non-hub coordinates are `centre(hubs) + scale(hubs) * (factor @ normals)`."""

    blocks: Blocks
    warps: tuple[HubWarp, HubWarp]
    mean: Array
    factor: Any  # Block-diagonal: sparse, unless there is one block.
    whitener: Any
    is_wide: bool = False
    keeps_draws: bool = False  # Whether `integrate` spends time on its weighted draw.

    def widened(self) -> "BlockProposal":
        """For blocks that are far from Gaussian, whose tails would otherwise go unvisited."""
        return replace(
            self, factor=self.factor * WIDER, whitener=self.whitener / WIDER, is_wide=True
        )

    def integrate(
        self, meter: Meter, points: Array, pairs: int, rng: np.random.Generator, given: bool
    ) -> tuple[Array, Array]:
        """Unbiased log integrals of each block at the hubs of `points`, and one weighted draw.

        The last of the `blocks + 1` rows holds the hubs' own terms. If `given`, `points` are
        posterior draws and serve as the first of each block's draws, which makes the result
        a draw from the posterior of the estimate too (Andrieu & Roberts, 2009).
        """
        step = max(64, ELEMENTS_AT_ONCE // points.shape[1])
        chunks = [
            self._integrate(meter, points[start : start + step], pairs, rng, given)
            for start in range(0, len(points), step)
        ]
        return np.hstack([chunk[0] for chunk in chunks]), np.vstack([chunk[1] for chunk in chunks])

    def _integrate(
        self, meter: Meter, points: Array, pairs: int, rng: np.random.Generator, given: bool
    ) -> tuple[Array, Array]:
        columns = self.warps[0].columns
        labels = self.blocks.labels[columns]
        by_block = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
        centre, log_scale = (a.T for a in _location(self.warps, points))
        scale = np.exp(log_scale)
        centre = centre + scale * self.mean[:, None]
        log_volume = by_block @ (
            log_scale + np.log(np.sqrt(2 * np.pi) * self.factor.diagonal())[:, None]
        )

        rows, chosen = np.array(points.T, order="C"), centre
        total, reference = np.zeros_like(log_volume), None
        for pair in range(pairs):
            if given and pair == 0:
                normals = self.whitener @ ((rows[columns] - centre) / scale)
            else:
                normals = rng.standard_normal(centre.shape)
            offset, surprise = scale * (self.factor @ normals), by_block @ (normals * normals) / 2
            for values in (centre + offset, centre - offset):
                rows[columns] = values
                parts = _defined(meter, self.blocks.parts(meter, rows.T))
                log_weights = parts[:-1] + surprise
                if reference is None:
                    reference = np.where(
                        log_weights > -np.inf, log_weights, log_weights.max(axis=1, keepdims=True)
                    )
                    reference = np.maximum(
                        reference, log_weights.max(axis=1, keepdims=True) - 300
                    ).clip(min=-1e300)
                weights = np.exp(np.minimum(log_weights - reference, 600))
                total += weights
                if self.keeps_draws and not given:  # Reservoir sampling, in proportion to weight.
                    chosen = np.where(
                        (rng.random(total.shape) * total < weights)[labels], values, chosen
                    )
        rows[columns] = chosen
        return np.vstack([np.log(total / (2 * pairs)) + reference + log_volume, parts[-1]]), rows.T


def _defined(meter: Meter, parts: Array) -> Array:
    undefined = ~(parts < np.inf)
    if undefined.any():
        meter.undefined += int(undefined.any(axis=0).sum())
        parts[undefined] = -np.inf
    return parts


def _location(warps: tuple[HubWarp, HubWarp], points: Array) -> tuple[Array, Array]:
    """The shift and log scale of both warps together."""
    (outer_shift, outer), (inner_shift, inner) = (w.shift_and_log_scale(points) for w in warps)
    return outer_shift + np.exp(outer) * inner_shift, outer + inner


def fit_blocks(
    blocks: Blocks,
    points: Array,
    weights: Array,
    gradients: Array | None = None,
) -> BlockProposal:
    """Fit to weighted posterior draws, and to the gradients there if there is a single block."""
    features = hub_features(points, weights, blocks.hubs, [])
    recentring = fit_recentring(points, weights, features)
    recentred = recentring.forward(points)[0]
    regression = fit_regression(recentred, weights, features)
    columns, shares = regression.columns, weights / weights.sum()
    residuals = regression.forward(recentred)[0][:, columns]
    mean = shares @ residuals
    residuals = (residuals - mean) * np.sqrt(shares)[:, None]

    labels = blocks.labels[columns]
    if len(blocks) == 1:
        covariance = residuals.T @ residuals
        if gradients is None:
            covariance = shrunk(covariance, weights.sum())
        else:
            scores = gradients[:, columns] * np.exp(_location((recentring, regression), points)[1])
            covariance = from_gradients(covariance, np.cov(scores.T, aweights=weights))
            mean = mean + covariance @ (shares @ scores)
        factor = np.linalg.cholesky(covariance)
        return BlockProposal(blocks, (recentring, regression), mean, factor, np.linalg.inv(factor))

    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    entries = []
    for size in np.unique(sizes):
        members = order[sizes[labels[order]] == size].reshape(-1, size)
        stacked = residuals.T[members]
        factors = np.linalg.cholesky(shrunk(stacked @ stacked.mT, weights.sum()))
        row, column = np.tril_indices(size)
        lower = (factors[:, row, column], np.linalg.inv(factors)[:, row, column])
        entries.append([part.ravel() for part in (*lower, members[:, row], members[:, column])])
    *values, row, column = map(np.concatenate, zip(*entries, strict=True))
    factor, whitener = (sparse.csr_array((value, (row, column))) for value in values)
    return BlockProposal(blocks, (recentring, regression), mean, factor, whitener)
