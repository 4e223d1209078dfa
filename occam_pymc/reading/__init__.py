"""The only reader of PyMC graphs: it turns a model into a `Target` for the estimators."""

from occam_pymc.reading.compiled import CompiledModel, compile_model
from occam_pymc.reading.protocol import Target

__all__ = ["CompiledModel", "Target", "compile_model"]
