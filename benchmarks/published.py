"""Published and exact values, each within 3 standard errors plus the reference's own error.

python -m benchmarks.published DATA_FOLDER

With several seeds, it is their mean and its smaller error that must pass.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import occam_models as om
import occam_pymc as oc
from benchmarks import measure
from tests.truth.quadrature import TABLES

# For FLMP, LIM and TSD, and then the error of TSD's value, which its cusp makes larger.
INTEGRATION = {
    "A": (-36.6602, -41.4682, -37.983, 1e-3),
    "B": (-40.8296, -36.2393, -41.536, 1e-3),
    "C": (-40.1927, -49.1076, -37.473, 1e-3),
    "1a": (-58.5204, -54.2844, -59.74, 0.01),
    "1c": (-54.0548, -59.9211, -57.49, 0.01),
}
EXACT_LOO_OF_A = {"FLMP": -35.41, "LIM": -40.99, "TSD": -36.44}
LOO_TOLERANCE = 0.3
LISTENER_DESIGN = {
    "factors": ["visual", "audio_level"],
    "response": "response_ashi",
    "order": {"visual": ["s", "sh"]},
}


def listener_trials(folder, experiment):
    trials = pd.read_csv(folder / "audiovisual_asi_ashi_trials.csv").dropna(subset="response_ashi")
    return trials[(trials["experiment"] == experiment) & (trials["authors_excluded_subject"] == 0)]


def pine(data, predictor):
    x = (data[predictor] - data[predictor].mean()).to_numpy()
    with pm.Model() as model:
        tau = pm.Gamma("tau", 3, 180_000)
        alpha, beta = pm.Normal("alpha", 3000, tau=0.06 * tau), pm.Normal("beta", 185, tau=6 * tau)
        pm.Normal("strength", alpha + beta * x, tau=tau, observed=data["strength"].astype(float))
    return model


def sleep(data, has_effect):
    with pm.Model() as model:
        sigma = pm.math.exp(pm.Flat("log_sigma"))
        delta = pm.Cauchy("delta", 0, 1 / np.sqrt(2)) if has_effect else 0
        pm.Normal("difference", sigma * delta, sigma, observed=data["difference"])
    return model


def turtles(data, has_clutches):
    with pm.Model() as model:
        a = pm.Normal("a", 0, np.sqrt(10), shape=2)
        probit = a[0] + a[1] * data["birth_weight_g"].to_numpy()
        if has_clutches:
            clutch, labels = pd.factorize(data["clutch"])
            variance = pm.Pareto("variance_plus_1", 1, 1) - 1  # Its density is 1 / (1 + s)².
            probit += pm.Normal("clutch", 0, pm.math.sqrt(variance), shape=len(labels))[clutch]
        pm.Bernoulli("survived", pm.math.invprobit(probit), observed=data["survived"])
    return model


def pledgers(data, n_rates):
    with pm.Model() as model:
        rate = pm.Uniform("rate", shape=n_rates)
        pm.Binomial("successes", data["n"].to_numpy(), rate, observed=data["successes"])
    return model


def checks(folder, seed):
    """Rows of name, our value, its se, whether it is reliable, the reference and its error."""
    options = {"random_seed": seed, "progressbar": False}

    def read(name):
        return pd.read_csv(folder / f"{name}.csv")

    def value(model):
        result = oc.evidence(model, **options)
        return result.log_evidence, result.se, result.reliable

    def log_factor(first, second, **more):
        result = oc.compare({"first": first, "second": second}, **options, **more)
        factor = result.log_bayes_factor("first", "second")
        return factor.value, factor.se, factor.reliable

    for key, (*references, cusp) in INTEGRATION.items():
        if key in TABLES:
            models = om.integration_models(TABLES[key].counts, trials=TABLES[key].trials)
        else:
            models = om.integration_models(listener_trials(folder, key), **LISTENER_DESIGN)
        table = oc.compare(models, **options).table
        for name, reference, error in zip(models, references, (1e-4, 1e-4, cusp), strict=True):
            row = table.loc[name]
            yield f"{key} {name}", *row[["log_evidence", "se", "reliable"]], reference, error
            if key == "A":
                found = row["elpd_loo"], 0, row["loo_reliable"]
                yield f"A {name} LOO", *found, EXACT_LOO_OF_A[name], LOO_TOLERANCE

    # The error of a published value is that of its rounding.
    for predictor, reference in {"density": -310.1283, "adjusted_density": -301.7046}.items():
        yield f"pine {predictor}", *value(pine(read("radiata_pine"), predictor)), reference, 5e-5
    effect, null = (sleep(read("sleep"), has_effect) for has_effect in (True, False))
    found = log_factor(effect, null, improper=["log_sigma"])
    yield "sleep log BF10", *found, np.log(17.25888), 3e-7
    null, clutches = (turtles(read("turtles"), has_clutches) for has_clutches in (False, True))
    yield "turtles H0", *value(null), -156.478, 5e-4
    yield "turtles log BF01", *log_factor(null, clutches), np.log(1.273), 4e-4
    for n_rates, reference in {1: -16.56886, 2: -15.76979}.items():
        yield f"pledgers {n_rates}", *value(pledgers(read("pledgers"), n_rates)), reference, 5e-6
    recall = read("retention_murdock_1961")
    models = om.retention_models(recall["interval_s"], recall["n_correct"], recall["n_trials"])
    for name, reference in {"exponential": -26.0423, "power": -33.1501}.items():
        yield f"retention {name}", *value(models[name]), reference, 5e-5


def main():
    parser = measure.command_line(__doc__, seeds=3)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    runs = pd.DataFrame(
        [row for seed in range(arguments.seeds) for row in checks(arguments.folder, seed)],
        columns=["name", "found", "se", "reliable", "reference", "its error"],
    )
    table = runs.groupby("name", sort=False).agg(
        {
            "reference": "first",
            "its error": "first",
            "found": "mean",
            "se": lambda se: np.linalg.norm(se) / len(se),
            "reliable": "all",
        }
    )
    allowed = 3 * table["se"] + table.pop("its error")
    table["gap / allowed"] = (table["found"] - table["reference"]).abs() / allowed
    print(table.round(4).to_string())
    if failed := list(table.index[~(table["reliable"] & (table["gap / allowed"] <= 1))]):
        raise SystemExit(f"Unreliable, or too far from the reference: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
