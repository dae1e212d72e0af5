"""A group that a bootstrap draws twice is two groups."""

import numpy as np
import pytest
from helpers import assert_close, visits

import tidycv as tc

pytestmark = pytest.mark.filterwarnings("ignore:.*singular")

DATA = visits()
FORMULA = "y ~ x + (1 | subject) + (1 | item)"
STRAPS = tc.bootstrap(DATA, 2, group="subject", seed=1)
CELL = STRAPS["train"][0]
RENAMED = CELL.to_polars().with_columns(subject=np.arange(160) // 8)


def variances(model):
    return model.var_corr()["vcov"]


@pytest.mark.parametrize(
    "fitter",
    [
        tc.lmer,
        lambda formula, data: tc.lmer(formula, data),
        tc.workflow(tc.recipe("y ~ x").step_normalize(), tc.lmer),
        tc.stepwise(tc.lmer, k=0),
    ],
)
def test_each_copy_is_a_group_however_the_fit_is_reached(fitter):
    results = tc.map_models(STRAPS, fitter, FORMULA)
    wanted = tc.lmer(FORMULA, RENAMED)
    assert_close(variances(results["model"][0]), variances(wanted), 1e-5)
    assert_close(tc.glance(results)["sigma"][:1], [wanted.glance()["sigma"]], 1e-6)
    assert_close(results["model"][0].predict(CELL), wanted.fitted, 1e-5)


def test_the_copies_outlive_workers_files_and_refits(tmp_path):
    wanted = tc.lmer(FORMULA, RENAMED)
    results = tc.map_models(STRAPS, tc.lmer, FORMULA, n_jobs=2)
    assert_close(tc.tidy(results)["df"][:2], tc.tidy(wanted)["df"], 1e-4)
    tc.save(tc.lmer(FORMULA, CELL), tmp_path / "model")
    loaded = tc.load(tmp_path / "model")
    assert loaded.ranef().filter(group="subject")["level"].n_unique() == 20
    assert_close(tc.drop1(loaded, data=CELL.to_polars())["aic"], tc.drop1(wanted)["aic"], 1e-6)
    assert_close(variances(tc.update(loaded, data=RENAMED[::-1])), variances(wanted), 1e-5)


def test_a_factor_within_the_drawn_groups_is_copied_with_them():
    cell = tc.bootstrap(DATA, 1, group="site", seed=1)["train"][0]
    renamed = cell.to_polars().with_columns(subject=np.arange(160) // 8)
    assert cell.to_polars()["site"].n_unique() < 5
    assert_close(variances(tc.lmer(FORMULA, cell)), variances(tc.lmer(FORMULA, renamed)), 1e-5)


def test_a_bootstrap_of_rows_keeps_its_groups():
    cell = tc.bootstrap(DATA, 1, seed=1)["train"][0]
    assert_close(variances(tc.lmer(FORMULA, cell)), variances(tc.lmer(FORMULA, cell.to_polars())))
