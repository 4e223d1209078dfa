"""The other tools of Myung and Pitt (1997): best fits, criteria, complexity, cross-validation."""

__all__: list[str] = []
