"""CPU seconds of every public function and method, on small and large inputs.

python -m benchmarks.functions [--parts builders observations models studies]

Each size runs in a new process with empty caches. "cold" is the first call there, in the order
shown, and "warm" is the second. Calls that took over ten seconds are not repeated.
"""

import io
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import occam_models as om
import occam_pymc as oc
from benchmarks import measure
from benchmarks.scaling import trial_data, trial_model
from benchmarks.studies import two_rates
from occam_pymc.display.plots.catalogue import PLOTS

QUIET = {"random_seed": 1, "progressbar": False}
LONGEST_REPEATED = 10


class Clock:
    def __init__(self):
        self.rows = {}

    def time(self, name, work, *arguments, **keywords):
        result, cold = measure.timed(work, *arguments, **keywords)
        self.rows[name] = {"cold": cold}
        if cold < LONGEST_REPEATED:
            self.rows[name]["warm"] = measure.timed(work, *arguments, **keywords)[1]
        return result

    def call(self, function, *arguments, **keywords):
        return self.time(function.__name__, function, *arguments, **keywords)

    def present(self, result):
        """Print, draw, save and load."""
        kind = type(result).__name__
        for name in ("__repr__", "_repr_html_", "to_markdown", "to_latex", "methods_paragraph"):
            self.time(f"{kind}.{name}", getattr(result, name))
        for plot in PLOTS.get(type(result), ()):
            self.time(f"{kind}.plot {plot}", draw, result, plot)
        with tempfile.TemporaryDirectory() as folder:
            self.time(f"{kind}.to_netcdf", result.to_netcdf, Path(folder) / "result.nc")
            self.time(f"load {kind}", oc.load, Path(folder) / "result.nc")


def draw(result, kind):
    result.plot(kind).savefig(io.BytesIO())
    plt.close("all")


def builders(clock, rows):
    rng = np.random.default_rng(rows)
    x = rng.uniform(1, 20, rows)
    y, counts = np.sqrt(x) + rng.normal(0, 0.3, rows), rng.binomial(20, 1 / np.sqrt(x))
    data = pd.DataFrame({"a": np.arange(rows) % 2, "b": np.arange(rows) // 2 % 8})
    data["said"] = rng.random(rows) < (1 + data["a"] + data["b"]) / 10
    design = {"factors": ["a", "b"], "response": "said"}
    for build in (om.tabulate, om.flmp, om.lim, om.tsd, om.integration_models):
        clock.call(build, data, **design)
    clock.call(om.integration_model, data, lambda a, b: a * b, **design)
    clock.call(om.detection_rates, data, factors=["b"], response="said")
    data["who"] = np.arange(rows) // 400
    clock.time("flmp, by participant", om.flmp, data, participant="who", **design)
    clock.call(om.polynomial, x, y, 5)
    for build in (om.linear, om.exponential, om.cyclic, om.curve_models):
        clock.call(build, x, y)
    for build in (om.stevens, om.fechner, om.psychophysical_models):
        clock.call(build, x, y)
    for build in (om.logistic, om.logistic_pair):
        clock.call(build, x, counts, 20)
    for build in (om.exponential_retention, om.power_retention, om.retention_models):
        clock.call(build, x, counts, 20)
    for load in (om.load_asi_ashi, om.load_kruschke_1993, om.load_nosofsky_1989):
        clock.call(load)

    def ordered():
        with pm.Model():
            oc.ordered_from_normal(oc.OrderedUniform("x", shape=rows))

    clock.time("OrderedUniform, ordered_from_normal", ordered)


def comparisons(clock, models):
    first, *_, last = models
    result = clock.call(oc.compare, models, **QUIET)
    clock.present(result)
    clock.time("Comparison.loo, waic", lambda: (result.loo, result.waic))
    clock.call(result.averaged_draws, "intercept")
    clock.call(result.families, {"first": first, "last": last})
    clock.call(oc.criteria, models)
    clock.present(clock.call(oc.complexity, models, **QUIET))
    clock.present(clock.call(oc.cross_validate, models, folds=4, **QUIET))


def observations(clock, rows):
    with pm.Model() as flat:
        pm.Bernoulli("y", logit_p=pm.Normal("intercept"), observed=trial_data(rows)[1])
    sloped = trial_model(rows)
    clock.present(clock.call(oc.evidence, sloped, **QUIET))
    clock.present(clock.call(oc.best_fit, sloped))
    clock.present(clock.call(oc.likelihood_ratio_test, flat, sloped))
    comparisons(clock, {"flat": flat, "sloped": sloped})


def models(clock, count):
    comparisons(clock, {f"model {k}": trial_model(100, 1.0 + k) for k in range(count)})


def studies(clock, count):
    hits = np.random.default_rng(count).integers(21, size=(count, 2))
    data = pd.DataFrame({"group": np.arange(count).repeat(2), "hits": hits.ravel()})
    options = {"target_se": 0.05, "cores": 1, **QUIET}
    clock.present(clock.call(oc.compare_groups, two_rates, data, "group", **options))
    fixed = two_rates(data[:2])
    clock.present(clock.call(oc.recover, fixed, n_datasets=count // 2, **options))
    rng = np.random.default_rng(count)

    def build(prior_sd):
        return {"fixed": trial_model(16), "varied": trial_model(16, prior_sd)}

    def sensitivity():  # On new values each time, since recent ones are cached.
        grid = {"prior_sd": rng.uniform(0.1, 10, max(count // 10, 2))}
        return oc.sensitivity(build, grid, **options)

    clock.present(clock.call(sensitivity))


PARTS = {
    "builders": (builders, "rows", (16, 10_000, 100_000)),
    "observations": (observations, "observations", (16, 10_000, 100_000)),
    "models": (models, "models", (2, 20)),
    "studies": (studies, "groups or data sets, and a tenth as many grid points", (5, 200, 2000)),
}


def measured(part, size):
    warnings.simplefilter("ignore", UserWarning)
    plt.switch_backend("Agg")
    clock = Clock()
    part(clock, size)
    return pd.DataFrame(clock.rows).T, measure.megabytes()


def main():
    parser = measure.command_line(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--largest", type=int, default=100_000, help="leave out larger sizes")
    arguments = parser.parse_args()
    for name in arguments.parts:
        part, unit, sizes = PARTS[name]
        sizes = [size for size in sizes if size <= arguments.largest]
        runs = [measure.in_new_process(measured, part, size) for size in sizes]
        tables, peaks = zip(*runs, strict=True)
        table = pd.concat(tables, axis=1, keys=sizes)
        if len(sizes) > 1:
            table["growth", "last step"] = tables[-1].min(axis=1) / tables[-2].min(axis=1)
        measure.show(f"By {unit} (target: 12 at most for ten times as many)", table.round(3))
        print(f"Peak MB: {', '.join(f'{peak:,.0f}' for peak in peaks)}")


if __name__ == "__main__":
    main()
