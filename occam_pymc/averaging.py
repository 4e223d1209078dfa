"""Inference across models: averaged posteriors, and Bayes factors between families."""


class AcrossModels:
    """The methods of `Comparison` that pool its models."""
