"""Estimators of the log evidence. They know NumPy, SciPy and a `Target`, and nothing of PyMC."""
