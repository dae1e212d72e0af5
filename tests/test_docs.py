"""The README, the manual, the vignettes and the docstrings must run, and print what they say."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, checksum, quiet, recorded

import tidycv as tc

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "vignettes")


def run(page, capsys):
    names = {}
    for code, output in BLOCK.findall(page.read_text(encoding="utf-8")):
        exec(code, names)
        assert capsys.readouterr().out == output
    return names


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_prints_what_it_shows(page, capsys):
    run(page, capsys)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_pages_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in anchors(target)


def test_the_recipes_give_rs_numbers(capsys):
    names, (r,) = run(ROOT / "docs" / "resampling.md", capsys), recorded("others")
    assert_close([names["cv_glm"], *names["boot"]], [r["cv_glm"], *r["boot"]])
    assert [checksum(cell.idx) for cell in names["mc_cv"]["train"]] == r["mc_cv"]


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("polynomial", "Chosen by RMSE: degree = 3"),
        ("diamonds", "Prediction: 4907.8"),
        ("duplicates", "Degree 8 has a test deviance of 0.01523814"),
        ("splits", "<Split: 192 train, 48 test>"),
        ("classification", "recall_malignant"),
        ("messy", "rows, of which 0 are unscored"),
        ("selection", "Selected before the folds: R-squared 0.64"),
        ("booster", "Test RMSE of the log price: 0.1"),
        ("smooths", "s(carat)"),
        ("many_models", "median price"),
        ("mixed", "new subjects: RMSE 10.6, and 10.9 from the variances"),
        ("risk", "boot632"),
        ("backtest", "interval_score"),
    ],
)
def test_a_vignette_runs_and_saves_its_plots(name, finding, capsys):
    with quiet():
        runpy.run_path(str(ROOT / "vignettes" / f"{name}.py"))
    assert finding in capsys.readouterr().out
    assert list(Path("build/plots").glob("*.png"))


@pytest.mark.parametrize("name", [name for name in tc.__all__ if not inspect.ismodule(getattr(tc, name))])
def test_every_public_name_has_an_example(name):
    thing = getattr(tc, name)
    if inspect.isclass(thing) and issubclass(thing, tc.InputError):
        thing = tc.InputError  # its example serves for them all
    example = doctest.DocTestParser().get_doctest(thing.__doc__, {"tc": tc, "np": np, "pl": pl}, name, None, 0)
    assert example.examples
    if isinstance(thing, tc.Metric):  # pytest collects the doctests of functions and classes, but not of instances
        assert doctest.DocTestRunner().run(example).failed == 0
