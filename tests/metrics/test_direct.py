import numpy as np
import polars as pl
import pytest
from helpers import sample_data

import tidycv as tc

DATA = sample_data()


class Breaks:
    formula = "y ~ z"

    def predict(self, data):
        return np.where(data["z"] > 1, np.nan, 25)


@pytest.mark.parametrize("score", [tc.rmse, tc.qae])
def test_an_undefined_prediction_is_an_error(score):
    with pytest.raises(ValueError, match="undefined"):
        score(Breaks(), DATA)


@pytest.mark.parametrize("score", [tc.rmse, tc.qae])
def test_unscored_rows_get_one_warning(score):
    gappy, model = DATA.with_columns(pl.when(pl.int_range(60) >= 7).then("z")), tc.lm("y ~ x + z", DATA)
    with pytest.warns(UserWarning, match="7 rows.*'z'") as caught:
        assert score(model, gappy) == pytest.approx(score(model, DATA[7:]))
    assert len(caught) == 1
