"""Whatever standardizes a column takes one that is constant up to rounding as constant."""

import functools

import numpy as np
import polars as pl
import pytest
from helpers import assert_close, predicted, quiet, sample_data

import tidycv as tc
from tidycv.caret.preprocess import preprocessed

TOTAL = np.random.default_rng(1).dirichlet([2] * 9, 60).sum(axis=1)
DATA = sample_data().select("y", pl.col("z").round(), total=-7e5 * TOTAL)
EXACT = DATA.with_columns(total=-7e5)
PLAIN = tc.recipe("y ~ .")
RIDGE = functools.partial(tc.glmnet, penalty=0.01, mixture=0)


@pytest.mark.parametrize(
    "fitter",
    [
        RIDGE,
        tc.knn,
        tc.workflow(PLAIN.step_normalize(), tc.lm),
        tc.workflow(PLAIN.step_yeo_johnson(num_unique=2).step_normalize(), RIDGE),
        preprocessed(RIDGE, ["center", "scale"]),
        preprocessed(tc.knn, ["scale"]),
    ],
)
@pytest.mark.parametrize("folds", [functools.partial(tc.crossv_kfold, k=3, seed=1), tc.crossv_loo])
def test_rounding_changes_no_prediction(fitter, folds):
    assert DATA["total"].n_unique() > 2
    with quiet():
        rounded, exact = (predicted(tc.map_models(folds(data), fitter, "y ~ .")) for data in (DATA, EXACT))
    assert_close(rounded, exact)


def test_the_glmnet_sweep_sees_a_column_that_is_constant_in_one_fold():
    data = DATA.with_columns(total=np.r_[TOTAL[:59], 1 + 2e-13])
    folds = tc.crossv_manual(data, [(range(50), range(50, 60))])
    swept, refitted = (predicted(tc.map_models(folds, RIDGE, "y ~ .", sweep=sweep)) for sweep in (True, False))
    assert_close(swept, refitted)


def test_it_is_dropped_or_refused_as_a_constant_is():
    assert PLAIN.step_zv().prep(DATA).bake(DATA).columns == ["z", "y"]
    with pytest.raises(ValueError, match="constant"):
        tc.lm("y ~ scale(total)", DATA)
    with pytest.raises(ValueError, match="'total' is constant"):
        preprocessed(tc.lm, "pca")("y ~ .", DATA)


def test_a_small_spread_round_a_large_mean_is_kept():
    data = DATA.select("y", "z", late=pl.col("z") + 1e12)
    assert PLAIN.step_zv().step_normalize().prep(data).bake(data)["late"].std() == pytest.approx(1)
    assert RIDGE("y ~ late", data).coef["late"] == pytest.approx(RIDGE("y ~ z", data).coef["z"])
