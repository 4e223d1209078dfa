"""What every result can do: print, plot and save itself.

Display and storage read the results, so they are imported only when called. That also keeps
Matplotlib and HDF5 out of `import occam_pymc`.
"""

from functools import cache, cached_property
from importlib.metadata import version
from os import PathLike
from platform import python_version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from occam_pymc.display.report import Report

PACKAGES = ("occam_pymc", "PyMC", "PyTensor", "ArviZ", "NumPy", "SciPy")


class Presentable:
    """The base of all results."""

    def __repr__(self) -> str:
        from occam_pymc.display.screen import as_text

        return as_text(self._report())

    def _repr_html_(self) -> str:
        from occam_pymc.display.screen import as_html

        return as_html(self._report())

    def plot(self, kind: str | None = None, **options: Any) -> Figure:
        """Draw the result, and return the Matplotlib figure for further editing.

        Parameters
        ----------
        kind : str, optional
            The first of each list is the default.

            - `Comparison`: "scores", "predictions", "prior_posterior", "convergence".
            - `Evidence`: "convergence", "predictions", "prior_posterior".
            - `Complexity`: "tradeoff", "shares".
            - `CrossValidation`: "scores".
            - `GroupComparison`: "groups", "probabilities", "frequencies".
            - `Recovery`: "confusion", "mimicry", "calibration".
            - `Sensitivity`: "sensitivity".
        **options
            Those of the kind, as the manual's page on plots lists them.

        Examples
        --------
        >>> import occam_pymc as oc, occam_models as om
        >>> models = om.integration_models([[1, 5, 9], [4, 13, 19]], trials=20)
        >>> figure = oc.compare(models, random_seed=1).plot()
        >>> [ax.get_title() for ax in figure.axes]
        ['Evidence', 'LOO', 'WAIC']
        """
        from occam_pymc.display.plots.catalogue import plot

        return plot(self, kind, options)

    def to_markdown(self) -> str:
        """The printed tables in Markdown, with every row, a caption and notes.

        Examples
        --------
        >>> import occam_pymc as oc, occam_models as om
        >>> result = oc.evidence(om.detection_rates([4, 15], trials=20), random_seed=1)
        >>> result.to_markdown().splitlines()[0]
        '**Log evidence by estimator**'
        """
        from occam_pymc.display.paper import as_markdown

        return as_markdown(self._report())

    def to_latex(self) -> str:
        r"""The printed tables in LaTeX, with every row. They need the package booktabs.

        Examples
        --------
        >>> import occam_pymc as oc, occam_models as om
        >>> result = oc.evidence(om.detection_rates([4, 15], trials=20), random_seed=1)
        >>> print(result.to_latex().splitlines()[0])
        \begin{table}
        """
        from occam_pymc.display.paper import as_latex

        return as_latex(self._report())

    def methods_paragraph(self) -> str:
        """A paragraph for a paper: the estimator, its errors, the seed and the versions.

        Examples
        --------
        >>> import occam_pymc as oc, occam_models as om
        >>> result = oc.evidence(om.detection_rates([4, 15], trials=20), random_seed=1)
        >>> "The random seed was 1." in result.methods_paragraph()
        True
        """
        from occam_pymc.display.methods import methods_paragraph

        return methods_paragraph(self)

    def to_netcdf(self, path: str | PathLike[str]) -> None:
        """Save the result for `load`. A save that fails leaves any older file whole.

        Examples
        --------
        >>> import tempfile, arviz as az, occam_pymc as oc, occam_models as om
        >>> result = oc.evidence(om.detection_rates([4, 15], trials=20), random_seed=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result.to_netcdf(f"{folder}/rates.nc")
        ...     "posterior" in az.from_netcdf(f"{folder}/rates.nc")
        True
        """
        from occam_pymc.storage import save

        save(self, path)

    def _report(self) -> Report:
        from occam_pymc.display.catalogue import report_of

        return report_of(self)

    @cached_property
    def _versions(self) -> dict[str, str]:
        """The software that made the result. Loading restores what the file recorded."""
        return _installed_versions()


@cache
def _installed_versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES} | {"Python": python_version()}


def load(path: str | PathLike[str]) -> Any:
    """Open any result that `to_netcdf` saved, in this or an earlier release.

    A loaded `Evidence` can enter a new `compare`. Nothing in the file is ever run as code.

    Raises
    ------
    ValueError
        If the file is damaged, was not saved by occam_pymc, or needs a newer release.

    Examples
    --------
    >>> import tempfile, occam_pymc as oc, occam_models as om
    >>> result = oc.evidence(om.detection_rates([4, 15], trials=20), random_seed=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result.to_netcdf(f"{folder}/rates.nc")
    ...     oc.load(f"{folder}/rates.nc").log_evidence == result.log_evidence
    True
    """
    from occam_pymc import storage

    return storage.load(path)
