import polars as pl
from drawing import lines_of
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data()
FOLDS = tc.crossv_kfold(DATA, 4, seed=1)


def test_curves_are_drawn_through_their_tables():
    results = tc.map_models(FOLDS, tc.knn, "ill ~ z")
    roc, gain, bins = tc.roc_curve(results), tc.gain_curve(results), tc.calibration_curve(results)
    wanted = {
        tc.plot_roc: roc.select(1 - pl.col("specificity"), "sensitivity"),
        tc.plot_gain: gain["percent_tested", "percent_found"],
        tc.plot_calibration: bins["pred", "truth"],
    }
    for plot, want in wanted.items():
        assert_close(lines_of(plot(results))[0][-1].ravel(), want.to_numpy().ravel())
    assert len(lines_of(tc.plot_roc(tc.map_models(FOLDS, tc.knn, "g ~ y")))) == 3


def test_a_model_on_data_is_drawn_as_its_results_are():
    results = tc.fit_with(DATA, tc.knn, "ill ~ z")
    for plot in (tc.plot_roc, tc.plot_gain, tc.plot_calibration):
        assert_close(lines_of(plot(results["model"][0], DATA))[0][-1].ravel(), lines_of(plot(results))[0][-1].ravel())
