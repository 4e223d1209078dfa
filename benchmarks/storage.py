"""Saving and loading beside ArviZ's own files, and printing and plotting beside the comparison.

python -m benchmarks.storage
"""

import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np

import occam_models as om
import occam_pymc as oc


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def files(name: str, result: oc.Evidence, folder: Path) -> None:
    ours, theirs = folder / "ours.nc", folder / "theirs.nc"
    first = seconds(lambda: result.to_netcdf(ours), 1)
    loaded = oc.load(ours)
    save = seconds(lambda: loaded.to_netcdf(ours))
    load = seconds(lambda: oc.load(ours))
    plain_save = seconds(lambda: result.idata.to_netcdf(theirs))
    plain_load = seconds(lambda: az.from_netcdf(theirs).load().close())
    print(
        f"{name}, {ours.stat().st_size / 1e6:.0f} MB: first save, with LOO, {first:.2f} s; "
        f"save {save:.3f} s ({save / plain_save:.1f} x ArviZ); "
        f"load {load:.3f} s ({load / plain_load:.1f} x ArviZ)"
    )


def main() -> None:
    matplotlib.use("Agg")
    design = {"factors": ["visual", "audio"], "response": "n_ashi", "trials": "n_trials"}
    models = om.integration_models(om.load_asi_ashi(), **design)
    result = oc.compare(models, random_seed=1, progressbar=False)
    warm = seconds(lambda: oc.compare(models, random_seed=1, progressbar=False), 1)
    print(f"compare: {warm:.2f} s; print: {seconds(result._repr_html_):.4f} s")
    for kind in ("scores", "convergence", "predictions", "prior_posterior"):
        spent = seconds(lambda kind=kind: result.plot(kind).savefig(io.BytesIO()))
        print(f"plot {kind}: {spent:.2f} s ({spent / warm:.2f} x compare)")
        plt.close("all")
    x = np.linspace(0, 1, 1900)
    line = om.linear(x, x + np.random.default_rng(0).normal(size=len(x)))
    with tempfile.TemporaryDirectory() as folder:
        files("12 cells", result["FLMP"], Path(folder))
        files("1,900 points", oc.evidence(line, random_seed=1, progressbar=False), Path(folder))


if __name__ == "__main__":
    main()
