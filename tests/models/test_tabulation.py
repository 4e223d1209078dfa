import io
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from occam_models import DataWarning, tabulate

pytestmark = pytest.mark.filterwarnings("error")

COUNTS, TRIALS = [[0, 1, 2], [1, 2, 3]], [[3, 3, 3], [3, 3, 3]]
DESIGN = {"factors": ["visual", "audio"], "response": "said", "order": {"visual": ["s", "sh"]}}
CLEAN = pd.DataFrame(
    [
        (visual, audio, int(trial < COUNTS[i][j]))
        for i, visual in enumerate(["s", "sh"])
        for j, audio in enumerate([1, 2, 10])
        for trial in range(3)
    ],
    columns=["visual", "audio", "said"],
)
HITS = pd.Series({"high": 4, "low": 1})  # In the order that groupby gives.


def with_entry(column, value):
    rows = CLEAN.astype({column: object})
    rows.loc[4, column] = value
    return rows


def assert_clean(table):
    assert (table.counts.tolist(), table.trials.tolist()) == (COUNTS, TRIALS)
    assert repr(table.coords) == "{'visual': ('s', 'sh'), 'audio': (1, 2, 10)}"


SAME_DATA = {
    "clean": CLEAN,
    "booleans": CLEAN.astype({"said": bool}),
    "booleans as text": CLEAN.assign(said=CLEAN.said.map({0: "FALSE", 1: " True"})),
    "nullable": CLEAN.astype({"said": "boolean", "audio": "Int64", "visual": "string"}),
    "floats": CLEAN.astype({"said": float, "audio": "float32"}),
    "text": CLEAN.astype(str),
    "floats as padded text": CLEAN.assign(audio=CLEAN.audio.map(" {:.1f}\xa0".format)),
    "mixed types": with_entry("audio", "2"),
    "categories": CLEAN.astype("category"),
    "spaces and case": with_entry("visual", " S "),
    "headers": CLEAN.rename(columns={"audio": " Audio"}),
    "shuffled": CLEAN.sample(frac=1, random_state=0),
    "repeated index": CLEAN.set_axis(["a"] * len(CLEAN)),
    "factors in the index": CLEAN.set_index(["visual", "audio"]),
    "factors in both": CLEAN.set_index("audio", drop=False),
    "empty rows": pd.read_csv(io.StringIO(CLEAN.to_csv(index=False) + ",,\n , , \n")),
    "empty nullable rows": CLEAN.convert_dtypes().reindex(range(20)),
}


@pytest.mark.parametrize("rows", SAME_DATA.values(), ids=SAME_DATA)
def test_untidy_rows_give_the_clean_table_and_stay_unchanged(rows):
    before = rows.copy()
    assert_clean(tabulate(rows, **DESIGN))
    pd.testing.assert_frame_equal(rows, before)


def test_listed_levels_are_matched_as_loosely_as_the_data():
    order = {"visual": [" S", "SH "], "audio": ["1", 2.0, np.int8(10)]}
    assert tabulate(CLEAN, **DESIGN | {"order": order}).counts.tolist() == COUNTS


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-2, 2), st.booleans()), min_size=1))
def test_pooling_equals_counting_by_hand(trials):
    rows = pd.DataFrame(trials, columns=["who", "cue", "said"])
    table = tabulate(rows, factors="cue", response="said", participant="who", order=None)
    tally = Counter(trials)
    for (i, j), count in np.ndenumerate(table.counts):
        cell = table.coords["who"][i], table.coords["cue"][j]
        assert (count, table.trials[i, j] - count) == (tally[*cell, True], tally[*cell, False])
    assert table.trials.sum() == len(trials)


def test_repeated_cells_of_counts_add_up():
    rows = CLEAN.assign(n=1, other=1 - CLEAN.said)
    assert_clean(tabulate(rows, **DESIGN, trials="n"))
    assert_clean(tabulate(rows, **DESIGN, trials=1))
    assert_clean(tabulate(rows, **DESIGN | {"response": ["said", "other"]}))


def test_three_responses_get_a_last_axis():
    rows = pd.DataFrame({"cue": ["x", "z", "x"], "a": [1, 2, 3], "b": [0, 1, 0], "c": [5, 5, 1]})
    table = tabulate(rows, factors="cue", response=["a", "b", "c"], order=None)
    assert (table.counts.tolist(), table.trials.tolist()) == ([[4, 0, 6], [2, 1, 5]], [10, 8])
    assert table.coords == {"cue": ("x", "z"), "response": ("a", "b", "c")}


@pytest.mark.parametrize("blank", [None, " ", "Absent"])
def test_an_absent_cue_is_the_last_entry_of_its_axis(blank):
    table = tabulate(with_entry("audio", blank), **DESIGN, absent="audio")
    assert table.trials.tolist() == [[3, 2, 3, 1], [3, 3, 3, 0]]
    assert table.coords["audio"] == ("1", "2", "10", "absent")
    assert table.levels["audio"] == (1, 2, 10)


@pytest.mark.parametrize("blank", [None, pd.NA, " ", " NA"])
def test_a_missed_response_is_left_out_and_counted(blank):
    with pytest.warns(DataWarning, match="Left out 1 of 18 rows"):
        table = tabulate(with_entry("said", blank), **DESIGN)
    assert table.trials.tolist() == [[3, 2, 3], [3, 3, 3]]


@pytest.mark.parametrize("counts", [[1, np.nan, 2], np.ma.masked_equal([1, -1, 2], -1)])
def test_a_missing_cell_of_an_array_has_no_trials(counts):
    with pytest.warns(DataWarning) as caught:
        assert tabulate(counts, trials=3).trials.tolist() == [3, 0, 3]
    assert "1 of 3 cells" in str(caught[0].message)


def test_declared_levels_that_nobody_saw_are_kept_and_reported():
    rows = CLEAN.astype({"audio": pd.CategoricalDtype([1, 2, 5, 10], ordered=True)})
    with pytest.warns(DataWarning, match=r"'audio' has no responses at \[5\]"):
        assert tabulate(rows, **DESIGN).trials.tolist() == [[3, 3, 0, 3]] * 2


def test_case_matters_where_both_spellings_are_listed():
    rows = CLEAN.replace({"visual": {"sh": "S"}})
    assert tabulate(rows, **DESIGN | {"order": {"visual": ["s", "S"]}}).counts.tolist() == COUNTS


def test_merging_unlisted_spellings_is_reported():
    with pytest.warns(DataWarning, match="letter case"):
        assert_clean(tabulate(with_entry("visual", "S"), **DESIGN | {"order": None}))


def test_text_among_numbered_participants_is_reported():
    with pytest.warns(DataWarning, match="#REF!"):
        tabulate(CLEAN.assign(who=["#REF!"] + ["1"] * 17), **DESIGN, participant="who")


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        ([0.1 + 0.2, 0.3, 1.5], (0.3, 1.5)),
        (["1_12", "11_2", "11_2"], ("11_2", "1_12")),
        (["\u00e9", "e\u0301"], ("\u00e9",)),
        (["na", "none", "ba"], ("ba", "na", "none")),
        ([10**17, 10**17 + 1, 10**17], (10**17, 10**17 + 1)),
    ],
)
def test_labels_merge_only_when_they_mean_the_same(labels, levels):
    rows = pd.DataFrame({"cue": labels, "said": 1})
    assert tabulate(rows, factors="cue", response="said", order=None).levels == {"cue": levels}


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        (CLEAN, {"response": "sad"}, "no column 'sad'.*'said'"),
        (CLEAN, {"response": None}, "needs factors= and response="),
        (CLEAN, {"response": "audio"}, "two roles"),
        (CLEAN, {"order": "increasing"}, r"order=\{'visual': \['s', 'sh'\]\}"),
        (CLEAN, {"order": {"video": None}}, "'video', which is not a factor"),
        (CLEAN, {"order": "rising"}, "Use 'increasing'"),
        (CLEAN, {"order": ["s", "sh"]}, "which factor"),
        (CLEAN, {"order": {"visual": ["s", "s ", "sh"]}}, "repeats a level"),
        (CLEAN, {"absent": "video"}, "'video', which is not a factor"),
        (CLEAN, {"trials": 0}, "more than its trials"),
        (CLEAN, {"trials": pd.Series(1, index=CLEAN.index[::-1])}, "another index"),
        (CLEAN.iloc[:0], {}, "no responses"),
        (pd.concat([CLEAN, CLEAN.said], axis=1), {}, "Several columns"),
        (pd.read_csv(io.StringIO(CLEAN.to_csv(sep=";"))), {}, "sep="),
        (with_entry("said", 2), {}, "'said' holds 2 at index 4.*not 0 or 1"),
        (with_entry("said", "yes"), {}, "'yes' at index 4.*recode"),
        (with_entry("said", 0.5), {"trials": 2}, "whole number"),
        (with_entry("said", -1), {"trials": 2}, "whole number"),
        (with_entry("visual", "z"), {}, "'z' at index 4.*not among its levels"),
        (with_entry("audio", None), {}, r"absent=\['audio'\]"),
        (with_entry("audio", "2,5"), {}, 'decimal=","'),
        (with_entry("audio", "Total"), {}, "'Total'.*only numbers"),
        (CLEAN.assign(n=[None] + [1] * 17), {"trials": "n"}, "Fill in the number of trials"),
        (CLEAN.assign(who=[None] + [1] * 17), {"participant": "who"}, "Fill in the participant"),
        (CLEAN.assign(b=0, c=0), {"response": ["said", "b", "c"]}, "order=None"),
        (CLEAN.assign(b=None), {"response": ["said", "b"]}, "Write 0"),
        (CLEAN.assign(b=0), {"response": ["said", "b"], "trials": 1}, "not the sum"),
    ],
)
def test_bad_rows_get_the_cause_and_the_cure(rows, changes, message):
    with pytest.raises(ValueError, match=message):
        tabulate(rows, **DESIGN | changes)


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (COUNTS, {}, "needs trials="),
        (COUNTS, {"trials": 2}, r"3 at index \(1, 2\).*more than its trials"),
        (COUNTS, {"trials": [3, 3]}, "one for each count"),
        (COUNTS, {"trials": 3, "factors": "cue"}, "one axis"),
        (COUNTS, {"trials": 3, "order": {"factor_1": ["a", "b", "c"]}}, "its axis has 2"),
        (COUNTS, {"response": ["a", "b"]}, "last axis"),
        ([1, np.inf], {"trials": 3}, "not finite"),
        ("trials.csv", {"trials": 3}, "Read a file with pandas"),
        (CLEAN.groupby(["visual", "audio"]).said.sum(), {"trials": 3}, "reset_index"),
        (HITS, {"trials": HITS[::-1] + 5}, r"\['high', 'low'\], but trials= has \['low', 'high'\]"),
        (HITS, {"trials": 9, "order": ["Low", "High"]}, "but order= has"),
    ],
)
def test_bad_arrays_get_the_cause_and_the_cure(counts, options, message):
    with pytest.raises(ValueError, match=message):
        tabulate(counts, **options)


def test_a_series_is_read_by_position():
    table = tabulate(HITS[::-1], trials=pd.Series([5, 6]), order=["low", "high"])
    assert (table.counts.tolist(), table.trials.tolist()) == ([1, 4], [5, 6])


def test_designs_past_the_limits_are_refused_with_their_size():
    rows = pd.DataFrame({"rt": np.arange(500) / 7, "said": 1})
    with pytest.raises(ValueError, match=r"500 levels.*pandas\.cut"):
        tabulate(rows, factors="rt", response="said")
    rows = rows.assign(**dict.fromkeys("abcd", np.arange(500) % 100))
    with pytest.raises(ValueError, match="100,000,000 cells"):
        tabulate(rows, factors=list("abcd"), response="said")


@pytest.mark.parametrize(
    ("counts", "order"),
    [
        ([[18, 12, 9, 3], [19, 16, 10, 5]], "increasing"),
        ([[3, 9, 12, 18], [5, 10, 16, 19]], {"factor_2": "decreasing"}),
        ([[1, 19, 2, 10, 18, 19], [1, 20, 4, 12, 19, 20]], "increasing"),
    ],
)
def test_data_against_their_order_are_reported(counts, order):
    with pytest.warns(DataWarning, match="against the order of 'factor_2'"):
        tabulate(counts, trials=20, order=order)


def test_noise_around_no_effect_raises_no_notice():
    rng = np.random.default_rng(0)
    for _ in range(300):
        trials = rng.integers(1, 200, (2, 8))
        tabulate(rng.binomial(trials, 0.5), trials=trials)


def test_an_unbalanced_design_does_not_fake_a_reversal():
    trials = np.array([[10, 1000], [1000, 10]])
    counts = np.array([[1, 200], [800, 9]])
    assert np.diff(counts.sum(axis=0) / trials.sum(axis=0)) < -0.5
    with warnings.catch_warnings(action="error"):
        tabulate(counts, trials=trials)
