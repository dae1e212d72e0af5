from drawing import drawn_text
from helpers import sample_data

import tidycv as tc

DATA = sample_data()


def test_resamples_are_drawn_as_runs_of_rows():
    table = tc.plot_resamples(tc.rolling_origin(DATA, 30, 20, gap=5, skip=9)).data
    assert table[["start", "stop", "role"]].to_numpy().tolist() == [
        [0, 30, "train"],
        [30, 35, "unused"],
        [35, 55, "held out"],
        [55, 60, "unused"],
    ]
    assert "test" in drawn_text(tc.plot_resamples(tc.initial_split(DATA, 0.5, valid=0.2)))
