import doctest
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import occam_pymc as oc
from occam_pymc import presentable
from occam_pymc.display.paper import as_latex, as_markdown, latex_text
from occam_pymc.display.report import Report, Table
from occam_pymc.display.screen import as_html, as_text
from tests.display.doctored import comparison, reliable, unreliable, with_first_fit
from tests.storage.examples import MAKERS, example

MARKUP = st.text("ab <>&$_\\{}%#|*[]^~\"'`", min_size=1, max_size=12)


def words(result):
    return " ".join(repr(result).split())


def naming(*names):
    return Report("Title", [], [Table.of("Caption", "Model", names, {"x": ["1"] * len(names)})])


def test_a_comparison_names_the_winner_the_strength_and_the_error():
    text = words(comparison({"b": -12.0, "a": -12.0 + np.log(20)}))
    assert "The evidence for a over b is strong (Bayes factor 20, log 3.00 ± 0.01)." in text
    assert "b -12.00 ± 0.01 20 0.048" in text


def test_a_huge_bayes_factor_prints_in_every_form():
    result = comparison({"a": 0.0, "b": -400 * np.log(10)})
    assert "1.0 × 10^400" in words(result)
    assert re.search(r"1.0 × 10<sup[^>]*>400</sup>", result._repr_html_())
    assert "1.0 × 10⁴⁰⁰" in result.to_markdown()
    assert r"1.0 $\times$ $10^{400}$" in result.to_latex()


def test_a_lead_within_the_error_is_a_tie():
    assert "a and b are tied" in words(comparison({"a": 0.0, "b": -0.02}))


def test_an_unreliable_winner_gets_no_verdict_and_flags_every_bayes_factor():
    result = comparison({"a": 0.0, "b": -np.log(200)}, unreliable=["a"])
    assert "extreme" not in words(result)
    assert "b -5.30 ± 0.01 200 † 0.005 †" in words(result)


def test_prior_probabilities_that_change_the_favourite_are_mentioned():
    result = comparison({"a": 0.0, "b": -1.0}, prior_probabilities={"a": 1, "b": 9})
    assert "b is the most probable" in words(result)
    assert "0.1 for a and 0.9 for b" in result.methods_paragraph()


def test_one_model_alone_has_no_bayes_factor():
    assert "needs a second model" in words(comparison({"a": 0.0}))


@pytest.mark.parametrize("kind", MAKERS)
def test_the_flag_is_in_every_form_exactly_when_a_number_is_unreliable(kind):
    for result, is_flagged in ((reliable(kind), False), (unreliable(kind), True)):
        for text in (repr(result), result._repr_html_(), result.to_markdown()):
            assert ("† Unreliable" in text) is is_flagged
        assert (r"\dag{} Unreliable" in result.to_latex()) is is_flagged
        assert ("unreliable" in result.methods_paragraph()) is is_flagged


@pytest.mark.parametrize("kind", MAKERS)
def test_html_is_well_formed_and_holds_no_tag_from_a_name(kind):
    tags = {element.tag for element in ElementTree.fromstring(example(kind)._repr_html_()).iter()}
    assert tags <= {"div", "span", "sup", "table", "thead", "tbody", "tr", "th", "td"}


@pytest.mark.parametrize("kind", ["group_comparison", "recovery", "sensitivity"])
def test_studies_print_with_failures_zero_evidence_and_no_work_done(kind):
    failed = with_first_fit(kind, evidence=np.nan, error="It broke.")
    assert "It broke." in words(failed)
    assert "leave out 1 " in failed.methods_paragraph()
    impossible = with_first_fit(kind, evidence=-np.inf, se=np.nan, reliable=False)
    assert "zero evidence" in words(impossible)
    assert "nan" not in words(impossible)
    assert impossible.plot().axes
    untouched = replace(example(kind), _fits=example(kind)._fits.iloc[:0])
    assert "checkpoint" in words(untouched)
    with pytest.raises(ValueError, match="has a score for every model"):
        untouched.plot()


@given(MARKUP)
def test_a_name_stays_text_in_html(name):
    cell = ElementTree.fromstring(as_html(naming(name))).find(".//td")
    assert "".join(cell.itertext()) == name


@given(MARKUP)
def test_a_name_stays_in_its_cell_in_markdown(name):
    row = re.sub(r"\\.|&\w+;", "", as_markdown(naming(name)).splitlines()[-1])
    assert row.count("|") == 3
    assert not set(row) & set("<>&$_*`[]")


def test_a_name_stays_text_in_latex():
    assert latex_text(r"a_b & $5 <\x>") == r"a\_b \& \$5 \textless{}\textbackslash{}x\textgreater{}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(tmp_path):
    tables = (
        as_latex(naming("[a]", "*b", r"<>&$_\{}%#|^~"))
        + comparison({"a": 0.0, "b_c": -1e3}, unreliable=["a"]).to_latex()
    )
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(preamble + tables + r"\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_wide_characters_keep_columns_in_line():
    assert as_text(naming("同じ", "abcd")).splitlines()[-2:] == ["同じ   1", "abcd   1"]


def test_a_long_table_is_cut_on_screen_with_its_flag_and_whole_on_paper():
    cells = ["1"] * 199 + ["2 †"]
    report = Report("Title", [], [Table.of("Caption", "Row", range(200), {"x": cells})])
    assert "176 more, some †" in as_text(report)
    assert as_markdown(report).count("\n| ") == 201


def test_the_methods_paragraph_gives_estimator_error_seed_and_versions():
    result = example("evidence")
    text = result.methods_paragraph()
    facts = ["bridge sampling", f"{result.se:.2g}", str(result.random_seed), np.__version__]
    assert all(fact in text for fact in facts)
    assert "own seed" not in example("comparison").methods_paragraph()
    assert f"own seed, {result.random_seed}" in oc.compare({"a": result}).methods_paragraph()


def test_the_examples_in_docstrings_run():
    outcome = doctest.testmod(presentable)
    assert outcome.attempted
    assert not outcome.failed


def test_importing_the_package_loads_neither_plots_nor_files():
    code = "import sys, occam_pymc; print({'matplotlib', 'h5netcdf'} & set(sys.modules))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "set()"


def test_ids_that_were_read_as_floats_keep_their_digits():
    rows = as_text(naming(20240101.0, 20240102.0, 0.1 + 0.2)).splitlines()[-3:]
    assert [row.split()[0] for row in rows] == ["20240101", "20240102", "0.3"]


def test_a_group_comparison_names_the_column_that_made_the_groups():
    assert "may differ by who," in words(example("group_comparison"))
