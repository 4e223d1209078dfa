"""The predictive density of held-out observations, given the posterior that never saw them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.classical.folds import Folds
from occam_pymc.classical.new_groups import FEWEST_EFFECTIVE, RUNS, reweighted_folds
from occam_pymc.evidences.fitting import Fit, fit_model, one_thread
from occam_pymc.options import Options, derived_seed
from occam_pymc.reading import CompiledModel
from occam_pymc.reading.masking import given_only

ELEMENTS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Forecast:
    """Each observation's score and effective draws; `lppd` is its score once it has been seen.

    The Monte Carlo error of the summed score has two sources. `runs` holds what each run of
    neighbouring draws adds to it, for the blind and the informed fit. `tilt` is its slope in the
    log ratio of their evidences.
    """

    elpd: Array
    lppd: Array
    effective: Array
    runs: Array
    tilt: float


@dataclass(frozen=True)
class Scores:
    """One model's `elpd` by observation and `joint` score by fold, with Monte Carlo errors."""

    elpd: Array
    se: float
    lppd: float
    joint: Array
    joint_se: float
    n_draws: int
    doubts: list[str]
    cautions: list[str]


def score_folds(
    model: CompiledModel,
    rows: Array,
    folds: Folds,
    labels: Array | None,
    options: Options,
    seed: int,
    report: Callable[[int], None],
) -> Scores:
    """Fit each fold afresh: its posterior can have modes that the full one lacks.

    `rows` gives the pointwise term of each observation. Folds of whole participants, which `labels`
    names, need no fit where weights will do.
    """
    count = len(folds.names)
    whole = informed = fit_model(model, options, seed, report)
    n_terms, doubts = len(model.pointwise(whole.points[:1])), list(whole.result.doubts)
    elpd, effective = np.full((2, len(rows)), np.inf)
    joint, lppd, cautions = np.empty(count), 0.0, list(whole.result.cautions)
    # Folds share fits, so errors are collected by fit: one row for each fold, then the whole.
    runs, (tilts, signs) = np.zeros((count + 1, RUNS)), np.zeros((2, count + 1))
    errors = np.full(count + 1, whole.result.estimate.se)
    reweighted, joint_runs = {}, np.zeros(RUNS)
    if labels is not None and not folds.forward:
        with one_thread(), np.errstate(all="ignore"):
            rng = np.random.default_rng(derived_seed(seed, "weights"))
            reweighted = reweighted_folds(whole, rows, labels, folds.codes, rng, report)
    for fold in reversed(range(count)):  # Going forward, one fold's fit informs the one before.
        kept, held = np.zeros(n_terms, dtype=bool), folds.codes == fold
        if known := reweighted.get(fold):
            elpd[held], joint[fold], lppd = known.elpd, known.joint, lppd + known.lppd.sum()
            runs[count] += known.runs[0]
            joint_runs += known.runs[1]
            continue
        kept[rows[folds.training(fold)]] = True
        masked = given_only(model, kept, whole.points[0])
        blind = fit_model(masked, options, derived_seed(seed, "fold", fold), report)
        doubts += [f"In fold {folds.names[fold]!r}: {text}" for text in blind.result.doubts]
        cautions += [text for text in blind.result.cautions if text not in cautions]
        with one_thread(), np.errstate(all="ignore"):
            scores = forecast(model, blind, informed, rows[held])
        pair = [fold, fold + 1 if folds.forward else count]
        joint[fold] = informed.result.estimate.value - blind.result.estimate.value
        errors[fold], lppd = blind.result.estimate.se, lppd + scores.lppd.sum()
        signs[pair] += [-1, 1]
        if held.sum() == 1:  # The ratio of the evidences is then the same number, and sharper.
            elpd[held] = joint[fold]
            tilts[pair] += [-1, 1]
        else:
            elpd[held], effective[held] = scores.elpd, scores.effective
            tilts[pair] += [-scores.tilt, scores.tilt]
            runs[pair] += scores.runs
        informed = blind if folds.forward else whole
    if model.layout.dimension and (few := int(np.sum(~(effective >= FEWEST_EFFECTIVE)))):
        doubts.append(
            f"The predictions of {few:,} observations rest on a few draws, so elpd is probably too "
            "low. Use more folds, or read elpd_joint."
        )
    se = float(np.sqrt(RUNS * runs.var(axis=1, ddof=1).sum() + np.sum((tilts * errors) ** 2)))
    joint_se = float(np.sqrt(np.sum((signs * errors) ** 2) + RUNS * joint_runs.var(ddof=1)))
    return Scores(elpd, se, float(lppd), joint, joint_se, len(whole.points), doubts, cautions)


def forecast(model: CompiledModel, blind: Fit, informed: Fit, rows: Array) -> Forecast:
    """Score the pointwise `rows`, which are all that `informed` has seen beyond `blind`.

    A surprising observation is likely at few of the blind draws, and at many of the informed
    ones. So both are pooled, weighted towards the blind posterior (Veach & Guibas, 1995).
    """
    points, n_blind = np.concatenate([blind.points, informed.points]), len(blind.points)
    step = max(1, ELEMENTS_AT_ONCE // model.n_observed_values)

    def chunks() -> Iterator[tuple[slice, Array]]:
        for start in range(0, len(points), step):
            terms = model.pointwise(points[start : start + step], rows)
            yield slice(start, start + step), np.where(np.isnan(terms), -np.inf, terms)

    log_ratio = informed.result.estimate.value - blind.result.estimate.value
    log_weights, sums = np.empty(len(points)), np.full((3, len(rows)), -np.inf)
    is_informed = np.arange(len(points)) >= n_blind
    for part, terms in chunks():
        odds = terms.sum(axis=0) - log_ratio + np.log(is_informed.sum() / n_blind)
        log_weights[part] = -np.logaddexp(0, odds)
        weighted = terms + log_weights[part]
        kinds = [weighted, 2 * weighted, np.where(is_informed[part], terms, -np.inf)]
        sums = np.logaddexp(sums, [log_mean_exp(a, 1) + np.log(a.shape[1]) for a in kinds])
    log_total = log_mean_exp(log_weights) + np.log(len(points))

    influence = -len(rows) * np.exp(log_weights - log_total)
    for part, terms in chunks():
        influence[part] += np.exp(terms + log_weights[part] - sums[0][:, None]).sum(axis=0)
    sides = np.split(influence, [n_blind])
    return Forecast(
        elpd=sums[0] - log_total,
        lppd=sums[2] - np.log(is_informed.sum()),
        effective=np.exp(2 * sums[0] - sums[1]),
        runs=np.array([[run.sum() for run in np.array_split(side, RUNS)] for side in sides]),
        tilt=float(influence @ -np.expm1(log_weights)),
    )
