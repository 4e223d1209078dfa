"""A search for modes that tempering lost, or never saw.

A draw in the basin of a narrow mode usually has a low likelihood, so resampling drops it.
What gives it away is a valley: on a short step towards the known posterior, the density falls,
or rises less than from other draws. Such draws climb by Newton steps, and those that
arrive somewhere new get a Gaussian each.
"""

import numpy as np
from scipy.stats import iqr

from occam_pymc.arrays import Array, log_mean_exp, normalised
from occam_pymc.inference.meter import Meter, Particles, pooled
from occam_pymc.inference.proposals.mixture import Mixture, fit_mixture
from occam_pymc.inference.proposals.proposal import Proposal
from occam_pymc.inference.sampling.smc import next_temperature

PROBE_STEP = 0.05
SCOUTS = 24  # The highest draws behind a valley, and as many that gain least from the step.
CLIMBS = 10
LINE_STEPS = np.array([1.0, 0.3, 0.03, 3.0])
LOG_UNCOVERED = 4.0  # A log weight this far above the mean marks a gap in the proposal.
LOG_NEGLIGIBLE = -9.0
MAX_NEW_MODES = 4


def lost_modes(
    meter: Meter,
    prior_draws: Particles,
    posterior: Particles,
    proposal: Proposal,
    log_evidence: float,
    rng: np.random.Generator,
) -> list[tuple[Mixture, float]]:
    """Gaussians for modes that `proposal` misses, each with its log mass."""
    homes, _ = proposal.placed(proposal.mixture.means)
    scale = iqr(posterior.points[:: max(1, len(posterior) // 256)], axis=0) + 1e-300
    draws = prior_draws[np.isfinite(prior_draws.log_likelihood)]
    depths = _valley_depths(meter, draws, homes, scale)
    summit = posterior[posterior.log_density().argmax(keepdims=True)]
    below = np.maximum(summit.log_density() - draws.log_density(), 1.0)
    highest = np.argsort(-np.where(depths > 0, draws.log_density(), -np.inf))[
        : min(SCOUTS, (depths > 0).sum())
    ]
    chosen = np.union1d(highest, np.argsort(-depths / below)[:SCOUTS])
    # The best posterior draw climbs too, in case a spike stands on the known mode.
    peaks, widths = _climb(meter, pooled([summit, draws[chosen]]), homes, scale)

    log_masses = peaks.log_density() + np.log(np.sqrt(2 * np.pi) * widths).sum(axis=1)
    log_cover = log_evidence + proposal.log_density(peaks.points)
    found: list[tuple[Mixture, float]] = []
    for _ in range(MAX_NEW_MODES):
        # Ignoring correlations understates a mass, hence the margin.
        is_open = (peaks.log_density() > log_cover + LOG_UNCOVERED) & (
            log_masses > log_evidence + LOG_NEGLIGIBLE - len(scale) / 2
        )
        if not is_open.any():
            break
        best = np.argmax(np.where(is_open, log_masses, -np.inf))
        gaussian, log_mass = _settle(meter, peaks.points[best], widths[best], rng)
        log_masses[best] = -np.inf
        log_cover = np.logaddexp(log_cover, log_mass + gaussian.log_density(peaks.points))
        centre = gaussian.means
        excess = (
            log_mass + gaussian.log_density(centre) - log_evidence - proposal.log_density(centre)
        )
        if log_mass > log_evidence + LOG_NEGLIGIBLE and excess[0] > LOG_UNCOVERED:
            found.append((gaussian, log_mass))
    return found


def _valley_depths(meter: Meter, draws: Particles, homes: Array, scale: Array) -> Array:
    distances = [(((draws.points - home) / scale) ** 2).sum(axis=1) for home in homes]
    nearest = homes[np.argmin(distances, axis=0)]
    probes = meter.evaluate(draws.points + PROBE_STEP * (nearest - draws.points))
    return draws.log_density() - probes.log_density()


def _climb(meter: Meter, scouts: Particles, homes: Array, scale: Array) -> tuple[Particles, Array]:
    """Where the scouts come to rest, and the width of the density along each axis there.

    All but the first are dropped once no valley parts them from home.
    """
    d = len(scale)
    arrived, arrived_widths = [], []
    widths, is_summit = np.tile(scale, (len(scouts), 1)), np.arange(len(scouts)) == 0
    for climb in range(CLIMBS):
        count, height = len(scouts), scouts.log_density()[:, None]
        nudges = 0.01 * widths
        around = scouts.points[:, None] + np.r_[np.eye(d), -np.eye(d)] * nudges[:, None]
        up, down = np.hsplit(
            meter.evaluate(around.reshape(-1, d)).log_density().reshape(count, -1), 2
        )
        with np.errstate(all="ignore"):
            slope, curvature = (up - down) / (2 * nudges), (2 * height - up - down) / nudges**2
            is_curved = np.isfinite(curvature) & (curvature > 0)
            widths = np.where(is_curved, np.minimum(curvature**-0.5, 10 * widths), widths)
            step = np.where(is_curved, slope / curvature, np.sign(np.nan_to_num(slope)) * widths)
        line = scouts.points[:, None] + LINE_STEPS[:, None] * step[:, None]
        tried = meter.evaluate(line.reshape(-1, d))
        best = tried.log_density().reshape(count, -1).argmax(axis=1)
        tried = tried[np.arange(count) * len(LINE_STEPS) + best]
        gain = tried.log_density() - height[:, 0]
        scouts = scouts.where(gain > 0, tried)

        resting = (gain < 0.2) | (climb == CLIMBS - 1)
        arrived.append(scouts[resting])
        arrived_widths.append(widths[resting])
        going = ~resting
        if (going & ~is_summit).any():
            going &= is_summit | (_valley_depths(meter, scouts, homes, scale) > 0)
        scouts, widths, is_summit = scouts[going], widths[going], is_summit[going]
        if not going.any():
            break
    return pooled(arrived), np.concatenate(arrived_widths)


def _settle(
    meter: Meter, centre: Array, widths: Array, rng: np.random.Generator
) -> tuple[Mixture, float]:
    """Fit a Gaussian to the mode near `centre` by tempered importance sampling."""
    gaussian, log_mass = Mixture(np.ones(1), centre[None], np.diag(widths)[None]), -np.inf
    count = 200 + 40 * len(centre)
    for _ in range(12):
        if meter.remaining < 4 * count:
            break
        draws, log_weights = meter.weigh(*Proposal(gaussian).draw_at_random(count, rng))
        if np.isfinite(log_weights).sum() < 10:
            break
        log_mass, power = log_mean_exp(log_weights), next_temperature(log_weights, 0.0, 0.3)
        gaussian = fit_mixture(draws.points, normalised(power * log_weights) * 0.3 * count)
        if power == 1:
            break
    return gaussian, log_mass


def search_cost(n_draws: int, dimension: int) -> int:
    """The most evaluations that the probes and the climb can take."""
    return n_draws + CLIMBS * (2 * SCOUTS + 1) * (2 * dimension + len(LINE_STEPS) + 1)
