"""Posterior draws from nutpie's NUTS."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.sampling.chains import Chains

N_CHAINS = 4
# By care. A block proposal mends a poor run on a hierarchy, so there trajectories are cut short.
RUNS: tuple[dict[str, Any], ...] = (
    {"tune": 250, "draws": 600, "maxdepth": 7},
    {"tune": 400, "draws": 1000},
    {"tune": 800, "draws": 1500, "target_accept": 0.95, "adaptation": "low_rank"},
)
USUAL_STEPS = 24  # Of a trajectory. A run is shortened to fit a small budget at this rate.
SHARE_OF_BUDGET = 0.6

type DensityAndGradient = Callable[[Array], tuple[float, Array]]


def sample_nuts(
    meter: Meter,
    density_and_gradient: DensityAndGradient,
    starts: Array,
    care: int,
    rng: np.random.Generator,
) -> Chains:
    """Run chains from rows of `starts`. If they outrun their share of the budget, none is kept."""
    import nutpie  # Slow to import, and small models never need it.
    from nutpie.compiled_pyfunc import from_pyfunc

    d, settings, errors = meter.target.dimension, dict(RUNS[care]), list[BaseException]()
    # nutpie's thread counts on a meter of its own, and this one reports the progress.
    own, reported = Meter(meter.target, SHARE_OF_BUDGET * meter.remaining), 0
    length = own.budget / (N_CHAINS * USUAL_STEPS * (settings["tune"] + settings["draws"]))
    settings.update({key: int(settings[key] * min(length, 1)) for key in ("tune", "draws")})

    def evaluate(point: Array) -> tuple[float, Array]:
        try:
            if errors:
                raise errors[0]
            own.charge(1)
            return density_and_gradient(point)
        except Exception as error:  # nutpie would lose its type and traceback.
            errors.append(error)
            raise

    model = from_pyfunc(
        d,
        lambda: evaluate,
        lambda *seeds: lambda point: {"point": point.copy()},
        [np.dtype(float)],
        [(d,)],
        ["point"],
        make_initial_point_fn=lambda seed: starts[
            np.random.default_rng(seed).integers(len(starts))
        ].copy(),
    )
    sampler = nutpie.sample(
        model,
        chains=N_CHAINS,
        cores=1,
        seed=int(rng.integers(2**31)),
        save_warmup=False,
        progress_bar=False,
        blocking=False,
        **settings,
    )
    trace = None
    try:
        while trace is None:  # In blocking mode, nutpie would answer Ctrl-C with a short trace.
            with suppress(TimeoutError):
                trace = sampler.wait(timeout=0.5)
            done = own.used
            meter.charge(done - reported)
            reported = done
    except BaseException as failure:
        errors.append(failure)
        with suppress(BaseException):  # nutpie panics if its thread has just seen that failure.
            sampler.cancel()
    if errors:
        meter.charge(own.used - reported)
        raise errors[0] from None
    assert trace is not None
    return Chains(
        trace["posterior"]["point"].to_numpy(), int(trace["sample_stats"]["diverging"].sum())
    )
