"""The notebooks run as they are, and are stored ready to read."""

import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
# Two parts after a leading slash, or a drive letter. URLs, HTML tags and fractions have neither.
ABSOLUTE_PATH = re.compile(r"(?<![\w/.:<)\]-])/[\w.-]+/[\w.-]+|\b[A-Za-z]:\\\w+\\")

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def execute(path, folder):
    """Return the notebook after a run in `folder`, on this interpreter."""
    notebook = nbformat.read(path, as_version=4)
    # With no folders to search, "python3" cannot be another environment's kernel.
    kernels = KernelSpecManager(kernel_dirs=[])
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=kernels)
    client = NotebookClient(notebook, km=manager, timeout=600, record_timing=False)
    return client.execute(cwd=str(folder), cleanup_kc=True)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def texts(notebook):
    yield from (cell.source for cell in notebook.cells)
    for output in outputs(notebook):
        yield output.get("text", "")
        yield from (text for kind, text in output.get("data", {}).items() if "text/" in kind)


def has_figure(notebook):
    return any("image/png" in output.get("data", {}) for output in outputs(notebook))


def test_there_are_notebooks():
    assert NOTEBOOKS


@each_notebook
def test_notebook_runs_and_draws(path, tmp_path):
    assert has_figure(execute(path, tmp_path))


@each_notebook
def test_notebook_is_stored_after_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert has_figure(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr", output.text


@each_notebook
def test_notebook_holds_no_absolute_path(path):
    notebook = nbformat.read(path, as_version=4)
    assert [found for text in texts(notebook) for found in ABSOLUTE_PATH.findall(text)] == []


@pytest.mark.parametrize(
    "text", ["/home/ann/fit.py:3: UserWarning", 'open("/data/rows.csv")', r"C:\Users\ann\fit.py"]
)
def test_absolute_paths_are_recognised(text):
    assert ABSOLUTE_PATH.search(text)
