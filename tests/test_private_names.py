import pymc as pm

from occam_pymc.private_names import LOO, WAIC, elpd_data, usual_transform


def test_pymc_still_dispatches_default_transforms():
    scale = pm.HalfNormal.dist()
    assert usual_transform(scale.owner.op, scale) is pm.distributions.transforms.log


def test_arviz_still_reads_the_kind_of_a_score():
    fields = dict.fromkeys(
        ["elpd", "se", "p", "n_samples", "n_data_points", "warning", "good_k"], 1
    )
    assert [elpd_data(kind, scale="log", **fields).kind for kind in (LOO, WAIC)] == ["loo", "waic"]
