"""Random-effects model selection (Stephan et al., 2009; Rigoux et al., 2014).

Each group follows one model, drawn with frequencies r that have a flat Dirichlet prior. The
groups' models sum out, which leaves the exact posterior of r: the product over groups of
``sum(r * evidence)``. It is sampled, since the variational scheme is far too sure of itself.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, log_softmax

from occam_pymc.arrays import Array, log_mean_exp, normalised
from occam_pymc.evidences.fitting import one_thread
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.plan import estimate
from occam_pymc.inference.proposals.proposal import fit_proposal
from occam_pymc.inference.sobol import SobolReplicates
from occam_pymc.reading.protocol import Target

REPLICATES, REPLICATE_SIZE = 32, 4096
ELEMENTS_AT_ONCE = 2**17
COLUMNS = ["frequency", "frequency_sd", "exceedance", "exceedance_se", "protected_exceedance"]


class RandomEffects(NamedTuple):
    table: pd.DataFrame
    omnibus_risk: float


def random_effects(log_evidence: pd.DataFrame, rng: np.random.Generator) -> RandomEffects:
    """From log evidences, groups by models, of which each row has a finite one."""
    n_models = log_evidence.shape[1]
    if n_models == 1:
        return RandomEffects(pd.DataFrame([[1.0, 0, 1, 0, 1]], log_evidence.columns, COLUMNS), 0.5)
    # In these units, equal frequencies have a likelihood of 1.
    target = _posterior(n_models * normalised(log_evidence.to_numpy()))
    with one_thread(), np.errstate(all="ignore"):
        points, log_weights = _weighted_draws(target, rng)
    frequencies, weights = np.exp(_log_frequencies(points)), normalised(log_weights)
    mean = weights @ frequencies
    is_top = frequencies.argmax(axis=1)[:, None] == np.arange(n_models)
    exceedance = weights @ is_top
    deviations = (weights[:, None] * (is_top - exceedance)).reshape(REPLICATES, -1, n_models)
    risk = float(expit(-log_mean_exp(log_weights)))
    columns = [
        mean,
        np.sqrt(weights @ (frequencies - mean) ** 2),
        exceedance,
        np.sqrt(REPLICATES) * deviations.sum(axis=1).std(axis=0, ddof=1),
        (1 - risk) * exceedance + risk / n_models,
    ]
    return RandomEffects(pd.DataFrame(np.transpose(columns), log_evidence.columns, COLUMNS), risk)


def _log_frequencies(points: Array) -> Array:
    """A point holds the log ratios of the frequencies to the last one."""
    return log_softmax(np.c_[points, np.zeros(len(points))], axis=1)


def _posterior(evidence: Array) -> Target:
    n_groups, n_models = evidence.shape

    def log_density(points: Array) -> tuple[Array, Array]:
        logs = _log_frequencies(points)
        parts = np.array_split(np.exp(logs), 1 + len(points) * n_groups // ELEMENTS_AT_ONCE)
        log_likelihood = np.concatenate([np.log(r @ evidence.T).sum(axis=1) for r in parts])
        return gammaln(n_models) + logs.sum(axis=1), log_likelihood

    def draw_prior(count: int, rng: np.random.Generator) -> Array:
        logs = np.log(rng.standard_exponential((count, n_models)))
        return logs[:, :-1] - logs[:, -1:]

    return Target(n_models - 1, log_density, draw_prior, cost=n_groups + n_models)


def _weighted_draws(target: Target, rng: np.random.Generator) -> tuple[Array, Array]:
    """Importance draws, replicate after replicate, from a proposal fitted to the posterior."""
    meter = Meter(target, 2_000_000)
    draws = estimate(meter, 0.05, rng).draws.reshape(-1, target.dimension)
    proposal = fit_proposal(target, draws, np.full(len(draws), 0.5), 4)
    sobol = SobolReplicates(target.dimension, REPLICATE_SIZE, rng)
    drawn = [proposal.draw(*batch, rng) for batch in sobol.batches(REPLICATES, 1)]
    points, log_proposal = map(np.concatenate, zip(*drawn, strict=True))
    return points, meter.evaluate(points).log_density() - log_proposal
