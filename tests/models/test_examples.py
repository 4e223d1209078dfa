import doctest
import importlib
import pkgutil

import pytest

import occam_models

MODULES = [module.name for module in pkgutil.iter_modules(occam_models.__path__)]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_run(name):
    assert doctest.testmod(importlib.import_module(f"occam_models.{name}")).failed == 0
