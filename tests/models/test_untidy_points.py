"""Every family of curves reads untidy columns as it reads clean ones."""

import numpy as np
import pandas as pd
import pytest

import occam_models as om
from tests.models.evaluate import evaluator

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = pd.DataFrame({"x": [1, 3, 3, 9], "y": [9, 7, 6, 2], "n": [10, 10, 9, 10]})
FAMILIES = {
    "curves": lambda rows: om.curve_models(rows.x, rows.y),
    "psychophysics": lambda rows: om.psychophysical_models(rows.x, rows.y),
    "logistic": lambda rows: om.logistic_pair(rows.x, rows.y, rows.n),
    "retention": lambda rows: om.retention_models(rows.x, rows.y, rows.n),
}
SAME_DATA = {
    "floats": CLEAN.astype("float32"),
    "small integers": CLEAN.astype("uint8"),
    "categories": CLEAN.astype("category"),
    "padded text": CLEAN.map(" {:.1f}\xa0".format),
    "empty rows": CLEAN.reindex([0, 7, 1, 2, 3, 8]),
    "empty nullable rows": CLEAN.convert_dtypes().reindex(range(6)),
    "empty rows of text": CLEAN.astype(str).reindex(range(6), fill_value=" "),
    "shuffled": CLEAN.iloc[[2, 0, 3, 1]],
    "repeated index": CLEAN.set_axis(["a"] * 4),
    "several index levels": CLEAN.set_index(["x", "n"], drop=False),
}


def densities(models):
    return [
        evaluator(model)(*(np.full(rv.type.shape, 0.4) for rv in model.free_RVs))
        for model in models.values()
    ]


@pytest.mark.parametrize("build", FAMILIES.values(), ids=FAMILIES)
def test_untidy_columns_give_the_same_densities(build):
    clean = densities(build(CLEAN))
    assert np.isfinite(clean).all()
    for name, rows in SAME_DATA.items():
        np.testing.assert_allclose(densities(build(rows)), clean, err_msg=name)


@pytest.mark.parametrize("build", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize(("entry", "cause"), [("3 s", "not a number"), ("2,5", "decimal=")])
def test_text_is_refused_with_its_place(build, column, entry, cause):
    rows = CLEAN.astype(object)
    rows.loc[2, column] = entry
    with pytest.raises(ValueError, match=f"{entry!r} at index 2.*{cause}"):
        build(rows)
