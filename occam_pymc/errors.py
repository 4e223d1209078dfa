"""The errors and warnings that callers may want to tell apart."""


class ModelError(ValueError):
    """The model has no evidence that can be computed or compared, as it is written."""


class ZeroEvidenceError(ModelError):
    """No parameter value that was tried makes the data possible."""


class EvidenceWarning(UserWarning):
    """An evidence is unreliable, less precise than asked for, or easy to misread."""
