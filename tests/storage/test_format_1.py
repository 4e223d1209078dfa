"""Files of the first release must open for ever. The expected values are closed forms."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import betaln, comb
from scipy.stats import binom

import occam_pymc as oc
from tests.storage.examples import COUNTS, DIFFERENT, QUICK, SAME, TRIALS, rates

FOLDER = Path(__file__).parent / "format_1"
CLASSES = {
    "evidence": oc.Evidence,
    "comparison": oc.Comparison,
    "group_comparison": oc.GroupComparison,
    "recovery": oc.Recovery,
    "sensitivity": oc.Sensitivity,
    "best_fit": oc.BestFit,
    "likelihood_ratio_test": oc.LikelihoodRatioTest,
    "complexity": oc.Complexity,
    "cross_validation": oc.CrossValidation,
}
LOG_DIFFERENT = -2 * np.log(21)
LOG_SAME = np.log(comb(TRIALS, COUNTS)).sum() + betaln(20, 22)


def old(kind):
    return oc.load(FOLDER / f"{kind}.nc")


@pytest.mark.parametrize("kind", CLASSES)
def test_an_old_file_opens_prints_and_plots(kind):
    result = old(kind)
    assert type(result) is CLASSES[kind]
    assert "<table" in result._repr_html_()
    assert "occam_pymc 0.1.0" in result.methods_paragraph()
    if kind not in ("best_fit", "likelihood_ratio_test"):
        assert result.plot().axes
        plt.close()


def test_old_files_hold_their_numbers():
    evidences = [
        old("evidence").log_evidence,
        old("comparison")[DIFFERENT].log_evidence,
        old("group_comparison").log_evidence.loc["a", DIFFERENT],
        old("sensitivity").log_evidence.loc[1, DIFFERENT],
        old("complexity").table.loc[DIFFERENT, "log_evidence"],
        old("cross_validation").table.loc[DIFFERENT, "elpd_joint"],
        old("recovery").log_evidence[DIFFERENT].mean(),
    ]
    assert evidences == pytest.approx([LOG_DIFFERENT] * 7, abs=0.15)
    assert old("best_fit")["θ rate"].to_numpy() == pytest.approx([0.2, 0.75], abs=1e-4)
    gain = binom.logpmf(COUNTS, TRIALS, [0.2, 0.75]) - binom.logpmf(COUNTS, TRIALS, 19 / 40)
    assert old("likelihood_ratio_test").statistic == pytest.approx(2 * gain.sum(), abs=1e-4)


def test_an_old_evidence_enters_a_new_comparison():
    result = oc.compare({"old": old("evidence"), "new": rates()[SAME]}, **QUICK)
    factor = result.log_bayes_factor("old", "new")
    assert factor.value == pytest.approx(LOG_DIFFERENT - LOG_SAME, abs=4 * factor.se)
    assert result.table["elpd_diff"].notna().all()
