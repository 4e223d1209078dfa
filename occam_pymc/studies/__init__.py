"""Many comparisons in one call: groups, prior settings and simulated data sets."""

__all__: list[str] = []
