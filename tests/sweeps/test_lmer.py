import polars as pl
import pytest
from helpers import assert_close, predicted, quiet, visits

import tidycv as tc
from tidycv.fitting.candidate import Candidate

DATA = visits(60)
SLOPES = "y ~ x + (x | subject)"


@pytest.fixture
def refits(monkeypatch):
    """Compare with `sweep=False`, and give the number of real fits that the sweep left."""
    calls, fit = [], Candidate.fit
    monkeypatch.setattr(Candidate, "fit", lambda *arguments: calls.append(1) or fit(*arguments))

    def compare(folds, formula, **args):
        with quiet():
            swept = tc.map_models(folds, tc.lmer, formula, **args)
            count = len(calls)
            refitted = tc.map_models(folds, tc.lmer, formula, sweep=False, **args)
            assert swept["error"].equals(refitted["error"])
            assert_close(predicted(swept), predicted(refitted), 1e-6)
        return count

    return compare


@pytest.mark.parametrize("group", [None, "subject"])
@pytest.mark.parametrize(
    ("formula", "args"),
    [
        (SLOPES, {"include_train": True}),
        ("y ~ x * arm + offset(z) + (x || subject)", {"weights": "w"}),
        ("y ~ 0 + x + (1 | subject:arm)", {"grid": {"reml": [True, False]}}),
    ],
)
def test_the_sweep_is_the_refit(formula, args, group, refits):
    assert refits(tc.crossv_kfold(DATA, 4, group=group, seed=1), formula, **args) == 0


@pytest.mark.parametrize(
    ("formula", "change"),
    [
        ("y ~ ns(x, 2) + (1 | subject)", {}),
        ("y ~ x + (scale(x) || subject)", {}),
        ("y ~ x + (arm | subject)", {}),
        (f"{SLOPES} + (1 | item)", {}),
        (SLOPES, {"x": pl.when(pl.col("z") < 1).then("x")}),
        (f"{SLOPES} + z", {"z": pl.col("z") * (pl.col("item") == 0)}),
        ("y ~ x + (1 | subject)", {"subject": pl.col("item") == 0}),
        ("y ~ x + (1 | subject)", {"subject": pl.int_range(pl.len()) * (pl.col("item") != 0)}),
        ("y ~ 1 + (1 | subject)", {"y": pl.col("item") % 2}),
    ],
)
def test_what_the_sweep_is_unsure_of_is_refitted(formula, change, refits):
    assert refits(tc.crossv_manual(DATA.with_columns(**change), "item"), formula) > 0


@pytest.mark.parametrize("size", [10, 1e4, 1e12])
def test_held_out_rows_change_no_prediction(size):
    is_first = pl.int_range(pl.len()) == DATA["item"].arg_min()
    spoiled = DATA.with_columns(pl.when(is_first).then(pl.col("x", "y") * size).otherwise(pl.col("x", "y")))
    with quiet():
        clean, dirty = (tc.map_models(tc.crossv_manual(rows, "item"), tc.lmer, SLOPES)[:1] for rows in (DATA, spoiled))
    assert_close(predicted(dirty)[1:], predicted(clean)[1:], 1e-6)
