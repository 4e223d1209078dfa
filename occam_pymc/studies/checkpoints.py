"""A partial result on disk, from which a study resumes."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from occam_pymc.presentable import load
from occam_pymc.studies.fingerprints import is_verifiable
from occam_pymc.studies.results import Study
from occam_pymc.studies.runner import Runner
from occam_pymc.studies.scoring import Job, Scored, Unit

type Location = str | os.PathLike[str] | None

WORK_PER_SAVE = 20  # Saving takes at most one part in this many of the time.


class Checkpoint:
    """Without a path it holds nothing, and is never due."""

    def __init__(self, location: Location, kind: type[Study]) -> None:
        self.path = None if location is None else Path(location).expanduser()
        self.earlier: Study | None = None
        self._next_save = 0.0
        if self.path is None:
            return
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise ValueError(
                f"checkpoint is {str(self.path)!r}. Name a file in a folder that exists, such as "
                '"study.nc".'
            )
        if self.path.exists():
            self.earlier = load(self.path)
            if type(self.earlier) is not kind:
                raise self._refusal(f"holds a result of another kind than {kind.__name__}")

    def finished(
        self, job: Job, units: Sequence[Unit], settings: Mapping[str, str], cores: int | None
    ) -> dict[int, Scored]:
        """The units that need no more work. Those that failed, or cannot be verified, do."""
        if self.earlier is None:
            return {}
        for name, value in settings.items():
            if self.earlier._settings.get(name) != value:
                raise self._refusal(f"comes from a call that differs in its {name}")
        done: dict[int, Scored] = {}
        for row in self.earlier._fits.to_dict("records"):
            draws = dict(self.earlier.draws.get(str(row["unit"]), {}))
            done.setdefault(row["unit"], Scored([], draws)).rows.append(row)
        done = {k: unit for k, unit in done.items() if unit.succeeded}
        # Code cannot be compared, so the models that it builds are.
        runner = Runner(job, cores, len(done))
        tasks = [(units[k], scored.rows) for k, scored in done.items()]
        with closing(runner.map(Job.is_unchanged, tasks)) as answers:
            if changed := sorted(k for k, is_same in answers if not is_same):
                where = self.earlier._some(changed)
                raise self._refusal(f"comes from other models, or other data in them, in {where}")
        return {k: scored for k, scored in done.items() if is_verifiable(scored.rows[0])}

    @property
    def is_due(self) -> bool:
        return self.path is not None and time.monotonic() >= self._next_save

    def save(self, result: Study, started: float) -> None:
        """`started` is when the work of putting `result` together began."""
        if self.path is not None:
            result.to_netcdf(self.path)
            self._next_save = started + WORK_PER_SAVE * (time.monotonic() - started)

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(
            f"The checkpoint {str(self.path)!r} {cause}. It was left as it is. Repeat the call "
            "that wrote it, name another file, or delete this one to start again."
        )
