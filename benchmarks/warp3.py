"""The usual route to a bridge estimate: nutpie's draws, handed to R's `bridgesampling`."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import nutpie

SCRIPT = Path(__file__).with_suffix(".R")


def nutpie_draws(compiled, seed):
    """Four chains of 1,000 draws, on one core."""
    return nutpie.sample(compiled, draws=1000, chains=4, cores=1, seed=seed + 1, progress_bar=False)


def warp3(name, draws, data, seed):
    """The log evidence, and R's CPU seconds without its start-up and its reading of files.

    `name` is a model of warp3.R, and `draws` is (chains, draws, unconstrained parameters).
    """
    with tempfile.TemporaryDirectory() as folder:
        for key, values in {**data, "draws": np.vstack(draws)}.items():
            np.savetxt(Path(folder, key), np.atleast_1d(values))
        command = ["Rscript", SCRIPT, name, folder, str(len(draws)), str(seed)]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    value, seconds = map(float, printed.split()[-2:])
    return value, seconds
