"""FLMP's maximum log likelihoods on the ba/da data, against the published ones.

Usage: python benchmarks/bada_maxima.py DATA_FOLDER
"""

import argparse
from pathlib import Path

import pandas as pd

import occam_models as om
import occam_pymc as oc

PUBLISHED = {1: -47.342, 2: -32.988, 3: -53.382, 4: -46.909, 5: -42.814}
TOLERANCE = 0.01
CUES = ["auditory", "visual"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder with audiovisual_bada_5x5.csv")
    data = pd.read_csv(parser.parse_args().folder / "audiovisual_bada_5x5.csv")
    design = {"factors": CUES, "response": "n_da", "trials": "n_trials", "absent": CUES}
    found = {
        subject: oc.best_fit(om.flmp(rows, order=None, **design)).log_likelihood
        for subject, rows in data.groupby("subject")
    }
    table = pd.DataFrame({"found": found, "published": PUBLISHED}).rename_axis("subject")
    table["difference"] = table["found"] - table["published"]
    print(table.round(4))
    if not (table["difference"].abs() < TOLERANCE).all():
        raise SystemExit(f"A maximum is off by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
