from importlib.resources import files

import pytest

import occam_models as om

POOLED = {
    "1a": (
        [[82, 108, 130, 143, 133, 200], [102, 140, 177, 176, 191, 204]],
        [[358, 358, 359, 358, 354, 356], [357, 357, 354, 360, 358, 354]],
    ),
    "1c": (
        [[65, 123, 152, 166, 178, 257], [77, 157, 176, 210, 219, 270]],
        [[341, 342, 342, 341, 340, 341], [341, 337, 339, 341, 341, 338]],
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("experiment", POOLED)
def test_asi_ashi_counts_are_the_reference_tables(experiment):
    rows = om.load_asi_ashi(experiment)
    table = om.tabulate(rows, factors=["visual", "audio"], response="n_ashi", trials="n_trials")
    assert (table.counts.tolist(), table.trials.tolist()) == POOLED[experiment]


def test_an_unknown_experiment_is_refused():
    with pytest.raises(ValueError, match="'1a' or '1c'"):
        om.load_asi_ashi("1b")


def test_categorisation_data_have_their_published_designs():
    assert om.load_nosofsky_1989().groupby("condition").stimulus.nunique().tolist() == [16] * 4
    assert om.load_kruschke_1993().groupby("subject").n_trials.sum().tolist() == [64] * 40


def test_every_data_file_is_credited():
    folder = files("occam_models") / "data"
    notice = (folder / "NOTICE.md").read_text(encoding="utf-8")
    assert all(file.name in notice for file in folder.iterdir() if file.name.endswith(".csv"))
