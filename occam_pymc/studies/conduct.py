"""Carry a study from its keywords to its result: resume, run, save and assemble."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import fields
from typing import Any

import joblib
import numpy as np
import pandas as pd
from tqdm import tqdm

from occam_pymc.comparison.compare import read_probabilities
from occam_pymc.errors import EvidenceWarning, ModelError
from occam_pymc.evidences.progress import SECONDS_BEFORE_PROGRESS
from occam_pymc.options import Seed, read_options, resolve_seed
from occam_pymc.studies.checkpoints import Checkpoint, Location
from occam_pymc.studies.limits import check_room_for_draws
from occam_pymc.studies.results import SIGNS, Study
from occam_pymc.studies.scoring import BLANK_ROW, PREDICTIVE, Job, Scored, Settings, Unit
from occam_pymc.threads import check_cores


class Conduct[Result: Study]:
    """One call of a study. Making it checks the keywords that all studies take."""

    def __init__(
        self,
        kind: type[Result],
        caller: str,
        criteria: Collection[str],
        keep_draws: bool,
        cores: int | None,
        checkpoint: Location,
        random_seed: Seed,
        keywords: Mapping[str, Any],
    ) -> None:
        keywords = dict(keywords)
        priors, loo_by = (keywords.pop(name, None) for name in ("prior_probabilities", "loo_by"))
        options, wanted = read_options(keywords, caller), _read_criteria(criteria, loo_by)
        check_cores(cores)
        self.kind, self.cores, self.checkpoint = kind, cores, Checkpoint(checkpoint, kind)
        if random_seed is None and self.checkpoint.earlier is not None:
            random_seed = self.checkpoint.earlier.random_seed
        seed, is_saved = resolve_seed(random_seed), checkpoint is not None
        self.settings = Settings(options, wanted, priors, loo_by, bool(keep_draws), seed, is_saved)

    def run(
        self,
        job: Job,
        units: Sequence[Unit],
        names: Sequence[str],
        inputs: Mapping[str, Any],
        **extra: Any,
    ) -> Result:
        """`names` are those of the parts of a unit's label, and `extra` the result's own fields.

        A checkpoint must have been made from the same `inputs`.
        """
        labels = pd.DataFrame([unit.label for unit in units], columns=list(names))
        marks = self._marks({f"{self.kind.unit}s": labels.to_numpy().tolist(), **inputs})
        done = self.checkpoint.finished(job, units, marks, self.cores)
        left = [unit for unit in units if unit.position not in done]

        def assembled() -> Result:
            return self._assemble(done, _labels=labels, _settings=marks, **extra)

        self._work(job, left, done, assembled)
        result = assembled()
        if result.failures.index.nunique() == len(units):
            raise ModelError(
                f"Every {self.kind.unit} failed. The first, {result.index.tolist()[0]!r}, gave "
                f"{result.failures['error'].iloc[0]}"
            )
        for message in result._alarms():
            warnings.warn(message, EvidenceWarning, stacklevel=3)
        return result

    def _work(
        self,
        job: Job,
        left: Sequence[Unit],
        done: dict[int, Scored],
        assembled: Callable[[], Result],
    ) -> None:
        """Score the units that are `left` into `done`, and save now and then."""
        total = len(done) + len(left)
        bar = tqdm(
            total=total,
            initial=len(done),
            unit=f" {self.kind.unit}s",
            delay=SECONDS_BEFORE_PROGRESS,
            leave=False,
            disable=not self.settings.options.progressbar,
        )
        has_scores = False  # Failures alone are not worth a checkpoint.

        def save() -> None:
            started = time.monotonic()
            self.checkpoint.save(assembled(), started)

        try:
            with bar, closing(job.score_all(left, self.cores)) as answers:
                for scored in answers:
                    if scored.succeeded and not has_scores:
                        check_room_for_draws(scored.draws, total, self.kind.unit)
                    done[scored.position] = scored
                    has_scores |= scored.succeeded
                    bar.update()
                    if has_scores and self.checkpoint.is_due:
                        save()
        finally:
            if left and self.checkpoint.path and any(unit.succeeded for unit in done.values()):
                save()

    def _assemble(self, done: Mapping[int, Scored], **own: Any) -> Result:
        settings, ordered = self.settings, sorted(done.items())
        rosters = {k: tuple(row["model"] for row in scored.rows) for k, scored in ordered}
        counts = Counter(roster for roster in rosters.values() if roster != ("",))
        models = list(max(counts, key=counts.__getitem__, default=()))
        rows = []
        for k, scored in ordered:
            if rosters[k] == ("",) or set(rosters[k]) == set(models):
                rows += scored.rows
            else:
                error = f"build returned the models {list(rosters[k])}, and mostly {models}."
                rows.append({**BLANK_ROW, "unit": k, "error": error})
        priors = read_probabilities(settings.prior_probabilities, models) if models else {}
        return self.kind(
            criteria=settings.criteria,
            prior_probabilities=priors,
            random_seed=settings.seed,
            draws={str(k): scored.draws for k, scored in ordered if scored.draws},
            _fits=pd.DataFrame(rows, columns=list(BLANK_ROW)),
            **own,
        )

    def _marks(self, inputs: Mapping[str, Any]) -> dict[str, str]:
        """A digest of each thing that decides the scores."""
        settings, options = self.settings, self.settings.options
        if not settings.fingerprinted:
            return {}
        decisive = {
            **{f.name: getattr(options, f.name) for f in fields(options) if f.compare},
            **{name: getattr(settings, name) for name in ("criteria", "loo_by", "keep_draws")},
            "prior_probabilities": settings.prior_probabilities,
            "random_seed": settings.seed,
            **inputs,
        }
        # A pickle tells apart equal values that are one object from those that are two.
        return {name: joblib.hash(_plain(value)) for name, value in decisive.items()}


def _plain(value: Any) -> str:
    if isinstance(value, Mapping):
        return repr(sorted((str(key), _plain(item)) for key, item in value.items()))
    if isinstance(value, np.ndarray) and value.dtype != object:
        return joblib.hash(np.ascontiguousarray(value))
    return repr(value.tolist() if hasattr(value, "tolist") else value)


def _read_criteria(criteria: Collection[str], loo_by: Any) -> tuple[str, ...]:
    wanted = tuple(dict.fromkeys([criteria] if isinstance(criteria, str) else criteria))
    if not wanted or not set(wanted) <= set(SIGNS):
        raise ValueError(f"criteria is {criteria!r}. Choose one or more of {list(SIGNS)}.")
    if loo_by is not None and not set(wanted) & set(PREDICTIVE):
        wanted += ("loo",)
    return wanted


def with_evidence(criteria: Collection[str]) -> list[str]:
    return ["evidence", *([criteria] if isinstance(criteria, str) else criteria)]


def check_build(build: Any, example: str) -> None:
    if not callable(build):
        raise TypeError(
            f"build is a {type(build).__name__}. Pass a function that returns a dict of models, "
            f"such as {example}."
        )
