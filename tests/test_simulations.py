"""The simulations are too slow for the tests, which only see that they run and count correctly."""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent)


def test_every_study_runs(capsys):
    from simulations.__main__ import SUBJECTS, main

    main(["--runs", "1"])
    assert capsys.readouterr().out.count("| nominal |") == len(SUBJECTS)


def test_a_null_is_left_out_of_a_rate():
    from simulations.runner import Rejects, Study, table_rows

    p_values = iter([0.01, None, 0.5])
    study = Study("study", lambda rng: {"test": Rejects(next(p_values))}, runs=3)
    assert list(table_rows(study, seed=1)) == ["| study | test | rejects 5% | 50.0% | 2 of 3 |"]
