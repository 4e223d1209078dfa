"""A proposal for hundreds of dimensions: hubs, then a Gaussian for each block given the hubs.

Given the hubs, the blocks are integrated separately, each over several draws of its own
(importance sampling squared; Tran et al., 2013). Their errors then add where in one joint draw
they would multiply. Draws come in mirrored pairs, which cancels skew; with one block and one
pair, that is Warp-III (Meng & Schilling, 2002).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from occam_pymc.arrays import Array
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.proposals.block_frames import fit_frames, step_cost
from occam_pymc.inference.proposals.covariance import from_gradients, shrunk
from occam_pymc.inference.proposals.funnels import (
    HubWarp,
    fit_recentring,
    fit_regression,
    hub_features,
)
from occam_pymc.inference.structure.blocks import Blocks

ELEMENTS_AT_ONCE = 2**16


@dataclass(frozen=True)
class BlockProposal:
    """Non-hub coordinates are `centre(hubs) + scale(hubs) * (mean + factor @ standard)`.

    `standard` is normal or, given `degrees` of freedom, a Student t for each block.
    """

    blocks: Blocks
    warps: tuple[HubWarp, HubWarp]
    mean: Array
    factor: Any  # Block-diagonal: sparse, unless there is one block.
    whitener: Any
    degrees: Array | None = None
    keeps_draws: bool = False  # Whether `integrate` spends time on its weighted draw.
    newton_steps: int = 0  # They adapt `mean` and `factor` to each draw of the hubs.

    @cached_property
    def _labels(self) -> Array:
        return self.blocks.labels[self.warps[0].columns]

    @cached_property
    def _by_block(self) -> sparse.csr_array:
        labels = self._labels
        return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self._labels)[:, None]

    @property
    def newton_pairs(self) -> int:
        """What the Newton steps cost, in pairs of evaluations."""
        return (1 + self.newton_steps * step_cost(int(self._sizes.max()))) // 2

    def widened(self) -> "BlockProposal":
        """For blocks that are far from Gaussian, whose tails would otherwise go unvisited."""
        known = np.inf if self.degrees is None else self.degrees
        return replace(self, degrees=np.minimum(known, 4.0 + 2 * self._sizes))

    def adapted(self, steps: int) -> "BlockProposal":
        """With Newton steps. They remove most of what made the fitted tails heavy."""
        return replace(self, degrees=8.0 + 4 * self._sizes, newton_steps=steps)

    def with_tails_of(self, residuals: Array, shares: Array, count: float) -> "BlockProposal":
        """Give each block the t that matches the kurtosis of its residuals, less its noise."""
        squares = self._by_block @ (self.whitener @ residuals.T) ** 2
        sizes = self._sizes[:, 0]
        ratio = (squares**2 @ shares) / (squares @ shares) ** 2 * sizes / (sizes + 2)
        excess = ratio - 1 - 2 * np.sqrt(8 / (sizes * (sizes + 2) * count))
        if excess.clip(0).mean() < 0.01:
            return self
        return replace(self, degrees=3 + 2 / excess.clip(0.01)[:, None])

    def _standard(self, count: int, rng: np.random.Generator) -> Array:
        draws = rng.standard_normal((len(self._labels), count))
        if (nu := self.degrees) is None:
            return draws
        return draws * np.sqrt(nu / rng.chisquare(nu, (len(nu), count)))[self._labels]

    def _surprise(self, standard: Array) -> Array:
        """Minus the log density of each block's standard draw."""
        squares, sizes = self._by_block @ (standard * standard), self._sizes
        if (nu := self.degrees) is None:
            return (squares + sizes * np.log(2 * np.pi)) / 2
        constant = gammaln(nu / 2) - gammaln((nu + sizes) / 2) + sizes / 2 * np.log(nu * np.pi)
        return constant + (nu + sizes) / 2 * np.log1p(squares / nu)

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
        centre, log_scale = (a.T for a in _location(self.warps, points))
        scale = np.exp(log_scale)
        centre = centre + scale * self.mean[:, None]
        log_volume = self._by_block @ (log_scale + np.log(self.factor.diagonal())[:, None])

        rows, chosen = np.array(points.T, order="C"), centre
        frames = None
        if self.newton_steps:

            def log_parts(standard: Array) -> Array:
                rows[columns] = centre + scale * (self.factor @ standard)
                return self.blocks.parts(meter, rows.T)[:-1]

            frames = fit_frames(log_parts, self._labels, len(points), self.newton_steps)
            centre = centre + scale * (self.factor @ frames.centre)
            log_volume = log_volume + frames.log_volume
        total, reference = np.zeros_like(log_volume), np.full_like(log_volume, -1e300)
        for pair in range(pairs):
            if given and pair == 0:
                standard = self.whitener @ ((points.T[columns] - centre) / scale)
                standard = frames.whitened(standard) if frames else standard
            else:
                standard = self._standard(len(points), rng)
            offset = scale * (self.factor @ (frames.coloured(standard) if frames else standard))
            surprise = self._surprise(standard)
            for values in (centre + offset, centre - offset):
                rows[columns] = values
                parts = _defined(meter, self.blocks.parts(meter, rows.T))
                log_weights = parts[:-1] + surprise
                if (log_weights > reference + 200).any():  # Rescale before anything overflows.
                    higher = np.maximum(reference, log_weights)
                    total, reference = total * np.exp(np.maximum(reference - higher, -700)), higher
                weights = np.exp(np.maximum(log_weights - reference, -700))
                total += weights
                if self.keeps_draws and not given:  # Reservoir sampling, in proportion to weight.
                    is_taken = rng.random(total.shape) * total < weights
                    chosen = np.where(is_taken[self._labels], values, chosen)
        rows[columns] = chosen
        integrals = np.where(reference > -1e300, np.log(total / (2 * pairs)) + reference, -np.inf)
        return np.vstack([integrals + log_volume, parts[-1]]), rows.T


def _defined(meter: Meter, parts: Array) -> Array:
    undefined = ~(parts < np.inf)
    if undefined.any():
        meter.charge(0, int(undefined.any(axis=0).sum()))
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
    centred = residuals - mean
    residuals = centred * np.sqrt(shares)[:, None]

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
    proposal = BlockProposal(blocks, (recentring, regression), mean, factor, whitener)
    return proposal.with_tails_of(centred, shares, weights.sum())
