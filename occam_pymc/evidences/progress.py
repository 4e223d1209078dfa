"""The progress bar of a long fit."""

from dataclasses import dataclass
from time import monotonic

from tqdm import tqdm

from occam_pymc.options import Options

SECONDS_BEFORE_PROGRESS = 2


def progress_bar(label: str, options: Options) -> tqdm:
    return tqdm(
        desc=label,
        unit=" evaluations",
        unit_scale=True,
        delay=SECONDS_BEFORE_PROGRESS,
        leave=False,
        disable=not options.progressbar,
    )


@dataclass
class StageLabel:
    """Names the stage on a bar, with its time left once a share of it is done."""

    bar: tqdm
    started: float = 0.0

    def __call__(self, stage: str, share: float) -> None:
        if share:
            left = (monotonic() - self.started) * (1 - share) / share
            stage += f", {tqdm.format_interval(left)} left"
        else:
            self.started = monotonic()
        self.bar.set_postfix_str(stage, refresh=False)
        self.bar.update(0)  # Unlike a refresh, this keeps to the bar's delay and rate.
