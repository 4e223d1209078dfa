from dataclasses import replace

import pymc as pm
import pytest

import occam_pymc as oc
from occam_pymc.studies import scoring
from tests.studies.rates import QUICK, assert_identical, build, rate_models, subjects

DATA = subjects(4)


@pytest.fixture
def fits(monkeypatch):
    """A list that grows by one at each model scored, and presses Ctrl-C at the length `stop`."""

    class Calls(list):
        stop = None

    calls, score = Calls(), scoring._score_model

    def counted(*arguments):
        if len(calls) == calls.stop:
            raise KeyboardInterrupt
        calls.append(1)
        return score(*arguments)

    monkeypatch.setattr(scoring, "_score_model", counted)
    return calls


def groups(**changes):
    return oc.compare_groups(**{"build": build, "data": DATA, "by": "subject", **QUICK, **changes})


def recovery(**changes):
    return oc.recover(rate_models([0, 0]), n_datasets=10, **QUICK, **changes)


def grid(**changes):
    shapes = {"shape": [1, 2, 3, 4]}
    return oc.sensitivity(lambda shape: rate_models([3, 9], 20, shape), shapes, **QUICK, **changes)


@pytest.mark.parametrize(
    ("study", "stop", "kept"), [(groups, 5, 2), (recovery, 13, 6), (grid, 2, 1)]
)
def test_an_interrupted_study_resumes_to_the_same_result(study, stop, kept, fits, tmp_path):
    path, fits.stop = tmp_path / "study.nc", stop
    with pytest.raises(KeyboardInterrupt):
        study(checkpoint=path)
    partial = oc.load(path)
    assert len(partial.index) - partial.n_pending == kept
    assert "checkpoint" in partial.warnings[0]
    assert repr(partial)
    fits.stop = None
    fits.clear()
    resumed = study(checkpoint=path)
    assert len(fits) == 2 * partial.n_pending
    assert_identical(resumed, study())
    assert_identical(resumed, oc.load(path))
    assert [file.name for file in tmp_path.iterdir()] == ["study.nc"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "study.nc"
    groups(checkpoint=path)
    return path


def test_a_call_without_a_seed_takes_that_of_the_checkpoint(finished, fits):
    assert groups(checkpoint=finished, random_seed=None, cores=None).random_seed == 1
    assert not fits


def with_one_other_prior(rows):
    return rate_models(rows["hits"], rows["trials"].to_numpy(), 1 + (rows["subject"].max() == 2))


@pytest.mark.parametrize(
    ("study", "changes", "cause"),
    [
        (groups, {"random_seed": 2}, "random_seed"),
        (groups, {"target_se": 0.04}, "target_se"),
        (groups, {"data": DATA.assign(trials=50)}, "data"),
        (groups, {"data": DATA.head(4)}, "groups"),
        (groups, {"build": with_one_other_prior}, "other models"),
        (recovery, {}, "another kind"),
    ],
)
def test_a_checkpoint_of_another_call_is_refused_and_kept(finished, study, changes, cause):
    before = finished.read_bytes()
    with pytest.raises(ValueError, match=cause):
        study(checkpoint=finished, **changes)
    assert finished.read_bytes() == before


def test_a_foreign_file_is_not_overwritten(tmp_path):
    (path := tmp_path / "thesis.txt").write_text("Chapter 1")
    with pytest.raises(ValueError, match=r"thesis\.txt"):
        groups(checkpoint=path)
    assert path.read_text() == "Chapter 1"


def test_failed_groups_are_tried_again(tmp_path):
    def fragile(rows):
        return build(rows) if rows["subject"].max() else 1 / 0

    with pytest.warns(oc.EvidenceWarning, match="failed"):
        groups(build=fragile, checkpoint=tmp_path / "study.nc")
    assert_identical(groups(checkpoint=tmp_path / "study.nc"), groups())


def many_groups(path, special=lambda rate: rate, **options):
    """Thirty groups, of which `special` changes only one that lies between a sample of twelve."""

    def one_model(rows):
        with pm.Model() as model:
            rate = pm.Uniform("rate")
            rate = special(rate) if rows["subject"].max() == 4 else rate
            pm.Binomial("y", rows["trials"].to_numpy(), rate, observed=rows["hits"])
        return {"m": model}

    return groups(build=one_model, data=subjects(30), checkpoint=path, **options)


@pytest.mark.parametrize(
    "special",
    [lambda rate: rate**2, lambda rate: pm.math.minimum(rate, 0.98)],
    ids=["all", "corner"],
)
def test_a_change_to_one_group_is_refused_by_its_name(special, tmp_path):
    many_groups(tmp_path / "study.nc")
    with pytest.raises(ValueError, match=r"other models.* 1 of 30 groups \(4\)"):
        many_groups(tmp_path / "study.nc", special)


def test_other_groups_for_loo_are_refused_though_the_density_is_the_same(tmp_path):
    def labelled(labels):
        def models(rows):
            with pm.Model() as model:
                pm.Data("block", labels)
                pm.Normal("y", pm.Normal("mu"), observed=[0.1, 0.5, 1.2, -0.3])
            return {"m": model}

        return groups(build=models, loo_by="block", checkpoint=tmp_path / "study.nc")

    labelled([0, 0, 1, 1])
    with pytest.raises(ValueError, match="other models"):
        labelled([0, 1, 0, 1])


def test_a_change_that_only_the_posterior_meets_is_refused(tmp_path):
    def capped(cap):
        def models(rows):
            with pm.Model() as model:
                pm.Normal("y", pm.math.minimum(pm.Normal("a"), cap), 0.1, observed=[8.0, 8.1])
            return {"m": model}

        return groups(build=models, data=subjects(1), checkpoint=tmp_path / "study.nc")

    capped(50.0)
    with pytest.raises(ValueError, match="other models"):
        capped(7.0)


def test_results_that_cannot_be_verified_are_computed_again(finished, fits, tmp_path):
    earlier = oc.load(finished)
    stale = earlier._fits.drop(columns=["wide_fingerprint", "probes"]).assign(evidence=0.0)
    replace(earlier, _fits=stale).to_netcdf(tmp_path / "old.nc")
    assert_identical(groups(checkpoint=tmp_path / "old.nc"), earlier)
    assert len(fits) == 8
