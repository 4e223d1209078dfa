"""Coordinates for the hubs in which the group's means are standard normal, given the other hubs.

The mean of n participants is as uncertain as their covariance over n. That is a funnel in every
direction, and with few participants or many effects no mixture follows it.
"""

from dataclasses import dataclass, replace

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference import stacks
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.proposals.block_mixtures import BlockMixtures
from occam_pymc.inference.structure.hierarchy import Hierarchy, reference_of

LEAST_GAIN = 0.2  # In nats. With less, the hubs stay as they are, which is quicker.
ELEMENTS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Centring:
    """The hubs in `columns` move the group's mean by `slopes`, from their `centre`.

    Each block's likelihood is taken as one observation of its effects, with a normal error.
    Any such guess gives valid coordinates, and a good one gives easy ones.
    """

    hierarchy: Hierarchy
    columns: Array
    centre: Array
    slopes: Array
    prior_precision: Array
    observations: Array
    errors: Array

    def normal_at(self, hubs: Array) -> tuple[Array, Array]:
        """The columns' mean, and the Cholesky factor of their precision."""
        hubs = hubs.copy()
        hubs[:, self.columns] = self.centre
        _, _, mean, factor = self.hierarchy.group(hubs)
        covariance = stacks.product(factor, stacks.transposed(factor)) + self.errors
        whitener = stacks.inverse_of_lower(stacks.cholesky(covariance))
        design = np.nan_to_num(np.moveaxis(whitener, (0, 1), (-2, -1)).swapaxes(0, 1) @ self.slopes)
        design = design.reshape(len(design), -1, len(self.columns))
        gaps = np.nan_to_num(stacks.times(whitener, self.observations - mean)).T
        root = stacks.cholesky((design.mT @ design + self.prior_precision).T)
        inverse = stacks.inverse_of_lower(root)
        pull = stacks.times(inverse, (gaps.reshape(len(gaps), 1, -1) @ design)[:, 0].T)
        return self.centre[:, None] + stacks.times(stacks.transposed(inverse), pull), root

    def mapped(self, points: Array, to_hubs: bool) -> tuple[Array, Array]:
        """Hubs from these coordinates, or the reverse. The log Jacobian is that towards hubs."""
        points, log_jacobian = points.copy(), np.zeros(len(points))
        step = max(1, ELEMENTS_AT_ONCE // self.errors.size)
        for start in range(0, len(points) if len(self.columns) else 0, step):
            mean, root = self.normal_at(part := points[start : start + step])
            values, across = part[:, self.columns].T, stacks.transposed
            if to_hubs:
                values = mean + stacks.times(across(stacks.inverse_of_lower(root)), values)
            else:
                values = stacks.times(across(root), values - mean)
            part[:, self.columns] = values.T
            log_jacobian[start : start + step] = -stacks.log_diagonal(root)
        return points, log_jacobian

    def on(self, meter: Meter) -> Meter:
        """The hubs' meter, in these coordinates. Only the sum of its two factors has a meaning."""
        target = meter.target

        def log_density(points: Array) -> tuple[Array, Array]:
            hubs, log_jacobian = self.mapped(points, to_hubs=True)
            log_prior, log_likelihood = target.log_density(hubs)
            return log_prior + log_jacobian, log_likelihood

        def estimate(points: Array, log_proposal: Array) -> Array:
            assert target.estimate is not None
            hubs, log_jacobian = self.mapped(points, to_hubs=True)
            return target.estimate(hubs, log_proposal - log_jacobian)

        return meter.on(replace(target, log_density=log_density, estimate=estimate))


def centring_for(
    h: Hierarchy, mixtures: BlockMixtures, hubs: Array, rng: np.random.Generator
) -> Centring:
    """It has no columns unless there is a funnel at these draws."""
    reference, steps = reference_of(hubs), hubs.std(axis=0)
    _, _, means, factors = h.group(reference + np.r_[0 * reference, np.diag(steps)])
    moves = np.broadcast_to(means - means[..., :1], (*means.shape[:2], len(steps) + 1))[..., 1:]
    is_location = np.isclose(factors, factors[..., :1]).all(axis=(0, 1, 2))
    is_location = np.broadcast_to(is_location, len(steps) + 1)[1:] & moves.any(axis=(0, 1))
    is_location[[*h.shared, *h.prior.discrete]] = False
    columns = np.flatnonzero(is_location)
    spreads = np.ptp(np.quantile(h.prior.draw_prior(256, rng)[:, columns], [0.16, 0.84], axis=0), 0)
    slopes = (moves[..., columns] / steps[columns]).swapaxes(0, 1)
    centre, precision = reference[0, columns], np.diag(4 / spreads**2)
    centring = Centring(h, columns, centre, slopes, precision, *mixtures.as_observations())
    if not len(columns):
        return centring
    # What the other hubs tell about the columns' spread, as mutual information.
    inverse = stacks.inverse_of_lower(centring.normal_at(hubs[:: 1 + len(hubs) // 256])[1])
    average = stacks.product(stacks.transposed(inverse), inverse).mean(axis=-1)
    gain = np.linalg.slogdet(average)[1] / 2 - stacks.log_diagonal(inverse).mean()
    return centring if gain > LEAST_GAIN else replace(centring, columns=columns[:0])
