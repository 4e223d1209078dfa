"""Exact answers, computed without PyMC and without the code under test."""
