"""The routes that average the likelihood over the prior, and draws from that prior."""

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.errors import ModelError
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.plan import estimate
from occam_pymc.inference.reference.gibbs import GibbsChains
from occam_pymc.inference.reference.prior_average import chain_count, prior_average
from occam_pymc.inference.result import Result
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.graph import names_of
from occam_pymc.reading.normalisation import unknown_mass

RESTRICTED_BUDGET = 2_000_000
RESTRICTED_SE = 0.02
DRAWS_PER_RUN = 1000


def simple_monte_carlo(
    model: CompiledModel, meter: Meter, target_se: float, rng: np.random.Generator
) -> Result:
    _refuse_improper(model)
    chains = chain_count(meter)

    def sampler(sweeps: int) -> Array:
        return meter.target.draw_prior(sweeps * chains, rng)

    return prior_average(meter, sampler, "prior", target_se, rng)


def gibbs(model: CompiledModel, meter: Meter, target_se: float, rng: np.random.Generator) -> Result:
    _refuse_improper(model)
    graph, layout = model.graph, model.layout
    parents = {parent for rv in layout.variables for parent in graph.parents(rv)}
    ordered = [
        np.reshape(layout.columns[rv], layout.shapes[rv])
        for rv in layout.variables
        if getattr(graph.transforms[rv], "name", "") == "orderednormal"
        and rv not in parents
        and model.start.is_prior
    ]
    sampler = GibbsChains(meter.target, ordered, chain_count(meter), rng)
    return prior_average(meter, sampler, "gibbs", target_se, rng)


PRIOR_ROUTES = {"prior": simple_monte_carlo, "gibbs": gibbs}


def has_plain_prior(model: CompiledModel) -> bool:
    """Whether each variable can simply be drawn, given its parents."""
    is_drawable = all(prior.drawable for prior in model.priors.values())
    is_restricted = model.terms.prior_potentials or model.terms.improper
    return is_drawable and not is_restricted and unknown_mass(model) is None


def draw_from_prior(model: CompiledModel, count: int, rng: np.random.Generator) -> Array:
    """`count` points from the normalised prior.

    They are exact and independent, unless the prior is known only by its density. It is then
    sampled as a posterior would be, at the cost of one evidence for each 1,000 points.
    """
    _refuse_improper(model)
    is_direct = unknown_mass(model) is None and model.start.is_prior
    points, size = np.empty((0, model.layout.dimension)), max(count, 16)
    with np.errstate(all="ignore"):
        while len(points) < count:
            more = model.start.draw(size, rng) if is_direct else _draw_by_density(model, rng)
            more = more[np.isfinite(more).all(axis=1)]
            if not len(more):
                raise ModelError(f"{model.label} has a prior whose draws are not finite. Check it.")
            points = np.concatenate([points, more])
    return points[:count]


def _draw_by_density(model: CompiledModel, rng: np.random.Generator) -> Array:
    prior = model.prior_alone(model.terms.parameters, model.terms.prior_potentials)
    result = estimate(Meter(prior.target(), RESTRICTED_BUDGET), RESTRICTED_SE, rng)
    if result.doubts:
        raise ModelError(
            f"{model.label} has a prior that could not be drawn from reliably. Write its "
            "restrictions with pm.Truncated or OrderedUniform, and make vague priors narrower."
        )
    return rng.permutation(result.draws.reshape(-1, model.layout.dimension))[:DRAWS_PER_RUN]


def _refuse_improper(model: CompiledModel) -> None:
    if model.terms.improper:
        raise ModelError(
            f"{model.label} has an improper prior on {names_of(model.terms.improper)}, which "
            "cannot be drawn from, and this needs draws from the prior. Make the prior proper."
        )
