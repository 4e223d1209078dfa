"""The evidence of one model."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from occam_pymc.arrays import Array
from occam_pymc.data.observations import Observations, read_observations
from occam_pymc.errors import EvidenceWarning
from occam_pymc.evidences.fitting import Fit, fit_model
from occam_pymc.evidences.inference_data import LARGEST_STORED, inference_data
from occam_pymc.evidences.progress import StageLabel, progress_bar
from occam_pymc.inference.checks import Check
from occam_pymc.inference.result import Attempt
from occam_pymc.memory import check_memory
from occam_pymc.options import Options, Seed, derived_seed, resolve_seed
from occam_pymc.presentable import Presentable
from occam_pymc.reading import CompiledModel, compile_model
from occam_pymc.reading.normalisation import improper_fingerprint
from occam_pymc.reading.variables import computable, evaluate_at
from occam_pymc.threads import using_cores

FEW_DRAWS = 1000  # A fit on large data keeps about this many, and others keep more.


@dataclass(frozen=True)
class Estimate:
    """A number with its Monte Carlo standard error, and whether that error can be trusted."""

    value: float
    se: float
    reliable: bool


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Presentable):
    """The log marginal likelihood of one model.

    Attributes
    ----------
    log_evidence, se : float
        The estimate, in natural logs, and its Monte Carlo standard error.
    reliable : bool
        False if the diagnostics say that `se` cannot be trusted.
    warnings : tuple of str
        What to know about this estimate, and what to do about it.
    method : str
        What gave the estimate, as `method=` names it. It may differ from what was asked for.
    random_seed : int
        Passing it to `evidence` with the same model and options repeats the result.
    improper : tuple of str
        Variables whose prior was left unnormalised. If any, only ratios are meaningful.
    n_evaluations : int
        The number of points at which the density was evaluated.
    estimates : DataFrame
        `log_evidence` and `se` for each estimator that ran.
    running : DataFrame
        `log_evidence` and `se` by the number of evaluations so far.
    idata : DataTree
        Posterior draws, log likelihood, log prior and data, for any ArviZ function.
    checks : DataFrame
        Each diagnostic's `value`, `limit` and `status`: "passed", "failed" or "skipped".
    plans : DataFrame
        Each plan that ran, with its `n_evaluations`, its `outcome`, and whether it was `used`.
    """

    log_evidence: float
    se: float
    reliable: bool
    warnings: tuple[str, ...]
    method: str
    random_seed: int
    improper: tuple[str, ...]
    n_evaluations: int
    estimates: pd.DataFrame
    running: pd.DataFrame
    idata: xr.DataTree
    _observations: Observations
    _improper_fingerprint: Array
    checks: pd.DataFrame = field(default_factory=lambda: _check_table(()))
    plans: pd.DataFrame = field(default_factory=lambda: _plan_table((), ""))
    # LOO needs the live model, or else scores that were computed while there was one.
    _fit: Fit | None = None
    _scores: pd.DataFrame | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_fit": None}


def evidence(
    model: pm.Model,
    *,
    target_se: float | None = None,
    max_evaluations: int | None = None,
    method: str = "auto",
    idata: xr.DataTree | None = None,
    potentials: Mapping[str, str] | None = None,
    improper: Collection[str] = (),
    store_all: bool = False,
    cores: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Evidence:
    """Estimate the log marginal likelihood of a PyMC model, with an honest error bar.

    Parameters
    ----------
    model : pm.Model
        It is read, and never changed.
    target_se : float, optional
        Work goes on until the standard error is this small. The default is 0.01 up to 30
        parameters. With more it is 0.02, or 0.05 beyond 300 parameters or 10,000 observed values.
    max_evaluations : int, optional
        The most evaluations of the density. The default is 10 million, and less for large data.
    method : {"auto", "bridge", "smc", "nuts", "prior", "gibbs"}
        "bridge" is SMC and then bridge sampling; "nuts" is NUTS and then bridge sampling.
        "auto" chooses between these two. "smc" is SMC alone. "prior" and "gibbs" average the
        likelihood over the prior, as Myung and Pitt (1997) did.
    idata : DataTree, optional
        Posterior draws of this model, from `pm.sample` or `pm.sample_smc`, to keep and start from.
    potentials : dict, optional
        The role of each Potential: ``{"name": "prior"}`` or ``{"name": "likelihood"}``.
    improper : list of str
        Variables with an improper prior that every compared model shares.
    store_all : bool, default False
        Keep the pointwise log likelihood and Deterministics even above 128 MB each.
    cores : int, optional
        The number of threads that a long run on large data may use. By default, all cores.
    random_seed : int or Generator, optional
    progressbar : bool, default True
        Show progress once the work has taken two seconds.

    Examples
    --------
    >>> import pymc as pm, occam_pymc as oc
    >>> with pm.Model() as model:
    ...     hits = pm.Binomial("hits", n=9, p=pm.Uniform("rate"), observed=7)
    >>> round(oc.evidence(model, random_seed=1).log_evidence, 2)  # log(1 / 10)
    -2.3
    """
    options = Options(
        target_se, max_evaluations, method, potentials, improper, store_all, progressbar
    )
    seed = resolve_seed(random_seed)
    compiled = compile_model(model, "The model", options.potentials, options.improper)
    if idata is None:
        check_room_to_store(compiled, options)
    with using_cores(cores):
        result = evidence_of(compiled, options, seed, idata)
    announce(result, compiled.label)
    return result


def check_room_to_store(model: CompiledModel, options: Options, draws: int = FEW_DRAWS) -> None:
    """Refuse `store_all=True` if the arrays of this many draws cannot fit in memory."""
    if not options.store_all:
        return
    rng = np.random.default_rng(0)
    named = computable(model, model.graph.free + model.graph.deterministics)
    with np.errstate(all="ignore"):
        arrays = evaluate_at(model, named, model.start.draw(1, rng), rng) if named else []
    size = model.n_observed_values + sum(array.size for array in arrays if array is not None)
    check_memory(
        2 * 8 * size * draws,  # An array is held twice while its chunks are joined.
        f"{model.label} has {size:,} values to store for each draw, and {draws:,} draws",
        "Leave out store_all=True. The evidence, LOO and WAIC do not need it.",
    )


def evidence_of(
    model: CompiledModel, options: Options, seed: int, idata: xr.DataTree | None = None
) -> Evidence:
    with progress_bar(model.label, options) as bar:
        fit = fit_model(model, options, seed, bar.update, idata, StageLabel(bar))
    return evidence_from(fit, options, seed)


def evidence_from(fit: Fit, options: Options, seed: int) -> Evidence:
    result = fit.result
    check_room_to_store(fit.model, options, len(fit.points))
    rng = np.random.default_rng(derived_seed(seed, "idata"))
    idata, left_out = inference_data(fit, options.store_all, rng)
    messages = [*result.doubts, *result.cautions, *result.notes]
    if left_out:
        idata.attrs["left_out"] = (
            f"{', '.join(left_out)}: above {LARGEST_STORED:,} values. Pass store_all=True to keep."
        )
    columns = ["log_evidence", "se"]
    running = np.empty((0, 3)) if result.running is None else result.running
    return Evidence(
        log_evidence=result.estimate.value,
        se=result.estimate.se,
        reliable=not result.doubts,
        warnings=tuple(messages),
        method=fit.method,
        random_seed=seed,
        improper=tuple(options.improper),
        n_evaluations=fit.n_evaluations,
        estimates=pd.DataFrame(
            list(result.estimates.values()), pd.Index(result.estimates, name="estimator"), columns
        ),
        running=pd.DataFrame(
            running[:, 1:], pd.Index(running[:, 0].astype(int), name="n_evaluations"), columns
        ),
        idata=idata,
        _observations=read_observations(fit.model, fit.points[0]),
        _improper_fingerprint=improper_fingerprint(fit.model),
        checks=_check_table(result.checks),
        plans=_plan_table(result.attempts, result.plan),
        _fit=fit,
    )


def _check_table(checks: Sequence[Check]) -> pd.DataFrame:
    rows = [(float(check.value), float(check.limit), check.status) for check in checks]
    names = pd.Index([check.name for check in checks], name="check")
    return pd.DataFrame(rows, names, ["value", "limit", "status"])


def _plan_table(attempts: Sequence[Attempt], used: str) -> pd.DataFrame:
    rows = [(a.n_evaluations, a.outcome or "All checks passed.", a.plan == used) for a in attempts]
    names = pd.Index([attempt.plan for attempt in attempts], name="plan")
    return pd.DataFrame(rows, names, ["n_evaluations", "outcome", "used"])


def announce(result: Evidence, label: str) -> None:
    """A script that only reads the number must still hear what is wrong with it."""
    assert result._fit is not None
    if messages := result._fit.result.doubts + result._fit.result.cautions:
        verdict = " has an unreliable evidence." if not result.reliable else ":"
        warnings.warn(f"{label}{verdict} {' '.join(messages)}", EvidenceWarning, stacklevel=3)
