import matplotlib
import pytest
from hypothesis import settings

from occam_pymc.batching import function

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_batch_differs_from_pytensor():
    """The fallback would hide a broken rule, or a false alarm, behind a right answer."""
    yield
    wrong = [key for key, compiled in function._cache.items() if not compiled.is_faithful]
    for key in wrong:
        del function._cache[key]
    assert not wrong
