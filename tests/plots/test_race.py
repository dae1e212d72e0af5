import pytest
from drawing import drawn_text
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data(150)
FORMULAS = ["y ~ 1", "y ~ poly(x, 3)", "y ~ poly(x, 4)"]


@pytest.mark.parametrize("resamples", [tc.crossv_kfold(DATA, 10, seed=1), tc.rolling_origin(DATA, initial=60)])
def test_each_line_ends_at_its_candidates_score(resamples):
    race = tc.race_models(resamples, tc.lm, FORMULAS, metric=tc.rmse)
    plot = tc.plot_race(race.sort("candidate", "id"), tc.rmse)
    ends = plot.data.groupby("candidate").last()
    for label, end in ends.iterrows():
        own = race.filter(candidate=label)
        assert (end["step"], end["is_exit"]) == (own.height, own.height < resamples.height)
        assert_close([end["score"]], tc.collect_metrics(own.drop("dropped_after"), tc.rmse)["mean"])
    assert "rmse so far" in drawn_text(plot)


def test_other_results_are_refused():
    with pytest.raises(tc.InputError, match="race_models"):
        tc.plot_race(tc.map_models(tc.crossv_kfold(DATA, 3, seed=1), tc.lm, "y ~ x"), tc.rmse)
