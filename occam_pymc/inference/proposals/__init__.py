"""Densities that resemble a posterior and can be drawn from."""
