import polars as pl
import pytest
from helpers import assert_close, sample_data

import tidycv as tc
from tidycv.fitting.candidate import Candidate

DATA = sample_data()


@pytest.mark.parametrize(("fitter", "args"), [(tc.lm, {"weights": "w"}), (tc.glm, {"family": "poisson"})])
@pytest.mark.parametrize(
    "run",
    [
        lambda *a, **k: tc.map_models(tc.crossv_kfold(DATA, 4, seed=1), *a, **k),
        lambda *a, **k: tc.map_models(tc.bootstrap(DATA, 5, seed=1), *a, **k),
    ],
)
def test_the_tables_of_a_sweep_are_those_of_refits_and_refit_nothing(monkeypatch, fitter, args, run):
    formulas = ["count ~ z", "count ~ x + g + offset(w)"]
    refits = run(fitter, formulas, sweep=False, **args)
    wants = tc.tidy(refits, 0.9), tc.glance(refits)
    monkeypatch.setattr(Candidate, "fit", lambda *_: pytest.fail("refitted"))
    swept = run(fitter, formulas, **args)
    for got, want in zip((tc.tidy(swept, 0.9), tc.glance(swept)), wants, strict=True):
        assert got.schema == want.schema and got.drop(pl.col(pl.Float64)).equals(want.drop(pl.col(pl.Float64)))
        for name in want.select(pl.col(pl.Float64)).columns:
            assert_close(got[name], want[name], 1e-6)
