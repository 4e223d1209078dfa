"""Posterior draws from nutpie's NUTS."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from occam_pymc.arrays import Array
from occam_pymc.inference.meter import Meter
from occam_pymc.inference.sampling.chains import Chains

N_CHAINS = 4


def sample_nuts(
    meter: Meter,
    density_and_gradient: Callable[[Array], tuple[float, Array]],
    starts: Array,
    rng: np.random.Generator,
    **settings: float,
) -> Chains:
    """Run chains from rows of `starts`, on at most half of the remaining budget."""
    import nutpie  # Slow to import, and small models never need it.
    from nutpie.compiled_pyfunc import from_pyfunc

    d, allowed = meter.target.dimension, meter.remaining / 2
    used, reported, errors = 0, 0, list[BaseException]()

    def evaluate(point: Array) -> tuple[float, Array]:
        nonlocal used
        if used >= allowed or errors:  # Every further step diverges, at no cost.
            return -np.inf, np.zeros(d)
        used += 1
        try:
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
            done = used
            meter.charge(done - reported)
            reported = done
    except BaseException as failure:
        allowed = 0
        with suppress(Exception):
            sampler.cancel()
        raise (errors or [failure])[0] from None
    return Chains(
        trace["posterior"]["point"].to_numpy(), int(trace["sample_stats"]["diverging"].sum())
    )
