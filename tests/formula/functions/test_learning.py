"""Terms that learn from the training rows."""

import json

import formulaic
import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, quiet, sample_data

import tidycv as tc
from tidycv.core.rows import Rows
from tidycv.formula.model_frame import learn

DATA = sample_data(90)
FORMULAIC = [
    "cr(x, df=5)",
    "cc(x, df=4)",
    "cr(x, df=3, constraints='center')",
    "cc(x, df=3, lower_bound=0, upper_bound=10)",
    "center(x)",
]
OTHERS = [
    "center(x):z",
    "poly(x, 3):z",
    "ns(x, knots = quantile(x, c(0.3, 0.7)))",
    "I(x > quantile(x, 0.4))",
    "cut(x, quantile(x), include.lowest = TRUE)",
    "cut(x, seq(min(x), max(x), length.out = 4), include.lowest = TRUE)",
    "as.numeric(interaction(g, count, drop = TRUE))",
    "interaction(g, count > 4)",
    "C(g, sum) * x",
    "C(factor(count), base = 2)",
    "addNA(cut(x, c(2, 5, 8)))",
]


@pytest.mark.parametrize("term", FORMULAIC)
def test_formulaics_terms_give_its_columns_on_new_rows(term):
    train, new = DATA[:20], DATA[20:]
    y, x = formulaic.model_matrix(f"y ~ 0 + {term}", train.to_pandas())
    want = np.linalg.lstsq(np.asarray(x), np.ravel(y))[0]
    gap = train[:1].with_columns(x=np.nan)
    model = tc.lm(f"y ~ 0 + {term}", pl.concat([train, gap]))
    assert_close(model.coef.values(), want)
    assert_close(model.predict(new), np.asarray(x.model_spec.get_model_matrix(new.to_pandas())) @ want)
    assert_close(model.predict(gap), [None])


@pytest.mark.parametrize("term", FORMULAIC + OTHERS)
def test_a_sweep_gives_what_refitting_gives(term):
    folds = tc.crossv_kfold(DATA, 4, seed=1)
    with quiet():
        swept, refitted = (tc.map_models(folds, tc.lm, f"y ~ {term}", sweep=sweep) for sweep in (True, False))
    assert refitted["error"].is_null().all()
    assert_close(predicted(swept), predicted(refitted))


@pytest.mark.parametrize("term", FORMULAIC + OTHERS)
def test_what_is_learned_is_plain_data(term):
    blueprint = learn(f"y ~ {term}", Rows(DATA)).predictors.blueprint
    before = blueprint.evaluate(Rows(DATA)).matrix()
    stored = json.dumps(blueprint.learned.state, default=np.ndarray.tolist)
    assert len(stored) < 600
    arrays = {key: value for key, value in blueprint.learned.state.items() if "array" in repr(value)}
    blueprint.learned.state = json.loads(stored) | arrays
    np.testing.assert_array_equal(blueprint.evaluate(Rows(DATA)).matrix(), before)


def test_bins_between_quantiles_are_open_ended():
    model = tc.lm("y ~ cut(x, quantile(x), include.lowest = TRUE)", DATA)
    assert_close(model.predict({"x": [-50, 50]}), model.predict({"x": [1.5, 8.5]}))
