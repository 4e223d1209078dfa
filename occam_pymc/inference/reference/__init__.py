"""Simpler estimators, for checking and for teaching."""
