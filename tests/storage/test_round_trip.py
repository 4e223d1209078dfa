import datetime
from dataclasses import is_dataclass, replace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import occam_pymc as oc
from occam_pymc.presentable import Presentable
from occam_pymc.storage.schema import RECORDS
from tests.storage.equality import assert_same
from tests.storage.examples import MAKERS, QUICK, SAME, example, rates

AWKWARD = ["", ".", "..", "a/b", "a%2Fb", " a ", "x::y", "\0", "\ud800", "posterior", "_FillValue"]
NAMES = st.text(max_size=6) | st.sampled_from(AWKWARD)
DAYS = pd.to_datetime(["2020-01-01", None, "2021-06-01"])


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    path = tmp_path_factory.mktemp("results") / "résultat 結果.nc"

    def through_a_file(result):
        result.to_netcdf(path)
        return oc.load(path)

    return through_a_file


def holding(value):
    return oc.Complexity(value, (), 0)


def test_every_public_result_has_an_example_and_a_name_in_files():
    public = {v for v in vars(oc).values() if is_dataclass(v) and issubclass(v, Presentable)}
    assert public == {RECORDS[kind].cls for kind in MAKERS}


@pytest.mark.parametrize("kind", MAKERS)
def test_each_result_comes_back_equal(kind, reloaded):
    loaded = reloaded(example(kind))
    assert_same(loaded, example(kind))
    assert repr(loaded) == repr(example(kind))
    assert_same(reloaded(loaded), example(kind))


@given(st.lists(NAMES, min_size=2, max_size=2, unique=True))
def test_models_may_have_any_names(reloaded, names):
    small = [example("best_fit"), example("best_fit").parameters]
    result = holding(dict(zip(names, small, strict=True)))
    assert_same(reloaded(result), result)


@given(st.lists(NAMES, min_size=5, max_size=5, unique=True))
def test_variables_dims_labels_and_attributes_may_have_any_names(reloaded, names):
    variable, dim, first, second, note = names
    attrs = {note: first, "flags": {"none": None, "true": True}}
    data = xr.Dataset({variable: ([dim], [1.5, np.nan], attrs)}, {dim: [first, second]}, attrs)
    assert_same(reloaded(holding(data)), holding(data))


@given(arrays.arrays(arrays.scalar_dtypes().filter(lambda t: t.kind != "c"), (2, 3)))
def test_arrays_keep_their_dtype_and_every_bit(reloaded, array):
    both = [array, np.tile(array, 200)]
    assert_same(reloaded(holding(both)), holding(both))


@pytest.mark.parametrize(
    "labels",
    [
        [1, "1", 2.5],
        [("a", 1), ("a", 2), ("b", None)],
        [True, False, True],
        pd.Categorical(["low", None, "high"], ["low", "mid", "high"], ordered=True),
        pd.array([1, None, 3], dtype="Int64"),
        pd.array(["a", None, ""], dtype="string"),
        ["a", None, "c"],
        DAYS,
        DAYS.tz_localize("Europe/Paris"),
        DAYS - DAYS[0],
        DAYS.to_period("M"),
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        pd.cut([1, 5, 9], [0, 4, 10]),
        [b"a", b"\xff", b""],
    ],
    ids=lambda labels: str(getattr(labels, "dtype", type(labels[0]).__name__)),
)
def test_labels_keep_their_types(labels, reloaded):
    frame = pd.DataFrame({"label": labels, 7: [0.1, -np.inf, np.nan]})
    frames = [frame, frame.set_index("label"), frame.set_index(["label", 7]), frame.iloc[:0]]
    assert_same(reloaded(holding(frames)), holding(frames))


def test_stacked_empty_and_boolean_arrays_come_back(reloaded):
    draws = example("evidence").idata["posterior"].to_dataset().isel(draw=slice(3))
    values = [draws.stack(sample=("chain", "draw")), draws["θ rate"] > 0.5, draws.isel(draw=[])]
    assert_same(reloaded(holding(values)), holding(values))


def test_a_seed_of_any_size_is_kept(reloaded):
    assert (
        reloaded(replace(example("complexity"), random_seed=2**100 + 1)).random_seed == 2**100 + 1
    )


def test_arviz_finds_the_posterior_of_a_saved_evidence(tmp_path):
    example("evidence").to_netcdf(tmp_path / "evidence.nc")
    tree = az.from_netcdf(tmp_path / "evidence.nc")
    assert az.summary(tree, round_to="none")["mean"].tolist() == pytest.approx(
        [5 / 22, 16 / 22], abs=0.02
    )
    assert tree["posterior"]["условие"].to_numpy().tolist() == ["a/b", "c d"]


def test_arviz_finds_each_model_of_a_saved_comparison(tmp_path):
    example("comparison").to_netcdf(tmp_path / "comparison.nc")
    tree = az.from_netcdf(tmp_path / "comparison.nc")
    assert "θ rate" in tree["evidences"][SAME.replace("/", "%2F")]["posterior"]


def test_loaded_evidences_compare_as_live_ones_do_refits_included(reloaded):
    def with_an_outlier(sd):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", 0, sd), 1, observed=[0.0, 0.3, 14.0])
        return model

    live = oc.compare({"wide": with_an_outlier(10), "narrow": with_an_outlier(2)}, **QUICK)
    assert live.pointwise["wide"]["refitted"].any()
    again = oc.compare({name: reloaded(result) for name, result in live.evidences.items()})
    pd.testing.assert_frame_equal(again.table, live.table, check_exact=True)


def test_a_loaded_evidence_is_refused_beside_other_data(reloaded):
    with pytest.raises(oc.ModelError, match="same data"):
        oc.compare({"old": reloaded(example("evidence")), "new": rates((4, 14))[SAME]})


def test_a_loaded_evidence_still_knows_its_improper_prior(reloaded):
    def model(mean):
        with pm.Model() as made:
            pm.Normal("y", pm.Flat(mean), 1, observed=[0.1, 0.5, -0.3])
        return made

    old = reloaded(oc.evidence(model("mu"), improper=["mu"], **QUICK))
    new = oc.evidence(model("nu"), improper=["nu"], **QUICK)
    assert len(oc.compare({"old": old, "new": model("mu")}, improper=["mu"], **QUICK).table) == 2
    with pytest.raises(oc.ModelError, match="improper"):
        oc.compare({"old": old, "new": new})


def test_one_evidence_under_two_names_stays_one(reloaded):
    twice = reloaded(oc.compare({"a": example("evidence"), "b": example("evidence")}))
    assert twice.log_bayes_factor("a", "b").se == 0


def test_a_loaded_result_reports_the_software_that_made_it(reloaded):
    old = replace(example("evidence"))
    old.__dict__["_versions"] = {"PyMC": "6.0.1"}
    assert "The software was PyMC 6.0.1." in reloaded(old).methods_paragraph()
    mixed = oc.compare({"old": reloaded(old), "new": example("comparison")[SAME]})
    assert "The evidence of old came from PyMC 6.0.1." in reloaded(mixed).methods_paragraph()
