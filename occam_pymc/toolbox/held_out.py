"""The predictive density of held-out observations, given the posterior that never saw them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from occam_pymc.arrays import Array, log_mean_exp
from occam_pymc.fitting import Fit, fit_model, one_thread
from occam_pymc.options import Options, derived_seed
from occam_pymc.target import CompiledModel
from occam_pymc.target.masking import given_only
from occam_pymc.toolbox.folds import Folds

ELEMENTS_AT_ONCE = 2**21
RUNS = 32
FEWEST_EFFECTIVE = 20


@dataclass(frozen=True)
class Forecast:
    """Each observation's score and effective draws, and the Monte Carlo error of their sum.

    `lppd` is the score under the posterior that did see them.
    """

    elpd: Array
    lppd: Array
    effective: Array
    se: float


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


def score_folds(
    model: CompiledModel,
    rows: Array,
    folds: Folds,
    options: Options,
    seed: int,
    report: Callable[[int], None],
) -> Scores:
    """Fit each fold afresh: its posterior can have modes that the full one lacks.

    `rows` gives the pointwise term of each observation.
    """
    whole = informed = fit_model(model, options, seed, report)
    n_terms, count = len(model.pointwise(whole.points[:1])), len(folds.names)
    elpd, effective = np.full((2, len(rows)), np.inf)
    joint, errors, lppd, variance = np.empty(count), np.empty(count), 0.0, 0.0
    doubts = list(whole.result.doubts)
    for fold in reversed(range(count)):  # Going forward, one fold's fit informs the one before.
        kept, held = np.zeros(n_terms, dtype=bool), folds.codes == fold
        kept[rows[folds.training(fold)]] = True
        masked = given_only(model, kept, whole.points[0])
        blind = fit_model(masked, options, derived_seed(seed, "fold", fold), report)
        doubts += [f"In fold {folds.names[fold]!r}: {text}" for text in blind.result.doubts]
        with one_thread(), np.errstate(all="ignore"):
            scores = forecast(model, blind, informed, rows[held])
        elpd[held], effective[held] = scores.elpd, scores.effective
        lppd, variance = lppd + scores.lppd.sum(), variance + scores.se**2
        joint[fold] = informed.result.estimate.value - blind.result.estimate.value
        errors[fold] = blind.result.estimate.se
        if held.sum() == 1:  # The ratio of the evidences is then the same number, and sharper.
            elpd[held], effective[held] = joint[fold], np.inf
            variance += errors[fold] ** 2 - scores.se**2
        informed = blind if folds.forward else whole
    if model.layout.dimension and (few := int(np.sum(~(effective >= FEWEST_EFFECTIVE)))):
        doubts.append(
            f"The predictions of {few:,} observations rest on a few draws, so elpd is probably too "
            "low. Use more folds, or read elpd_joint."
        )
    # Going forward the ratios telescope. Otherwise each of them shares the error of the whole.
    shared = whole.result.estimate.se * (1 if folds.forward else count)
    joint_se = float(np.hypot(shared, errors[0] if folds.forward else np.linalg.norm(errors)))
    singles = np.sum(np.bincount(folds.codes + 1)[1:] == 1)
    se = float(np.sqrt(variance + (shared * singles / count) ** 2))
    return Scores(elpd, se, float(lppd), joint, joint_se, len(whole.points), doubts)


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
    # Neighbouring draws are related, so whole runs of them count as one.
    variance = sum(
        RUNS * np.var([run.sum() for run in np.array_split(side, RUNS)], ddof=1)
        for side in np.split(influence, [n_blind])
    )
    # An error in the ratio of the two evidences tilts the weights.
    tilt = influence @ -np.expm1(log_weights)
    variance += tilt**2 * (blind.result.estimate.se**2 + informed.result.estimate.se**2)
    return Forecast(
        sums[0] - log_total,
        sums[2] - np.log(is_informed.sum()),
        np.exp(2 * sums[0] - sums[1]),
        float(np.sqrt(variance)) if points.shape[1] else 0.0,
    )
