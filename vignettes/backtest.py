# %% [markdown]
# # A forecast backtest, with intervals
#
# How well can carbon dioxide at Mauna Loa be forecast a year ahead? The data is that of Keeling and Whorf, which is in
# the public domain, as statsmodels ships it. Each model has a trend and an effect for each month.

# %%
from functools import partial

import polars as pl
from output import save, show
from statsmodels.datasets import co2

import tidycv as tc

weeks = pl.from_pandas(co2.load_pandas().data.reset_index(names="week"))
months = (
    weeks.filter(pl.col("week").dt.year() >= 1965)
    .group_by(date=pl.col("week").dt.truncate("1mo"))
    .agg(pl.col("co2").mean())
    .with_columns(month=pl.col("date").dt.month(), t=pl.col("date").rank())
)
rounded = pl.selectors.float().round(2)

# %% [markdown]
# ## The backtest
#
# Each window trains on fifteen years, and forecasts the next twelve months. A `mase` under 1 beats the forecast that
# repeats last year's value. The errors allow for the windows' overlap.

# %%
windows = tc.rolling_origin(months, 180, 12, cumulative=False, order_by="date")
trends = {"line": "co2 ~ t + factor(month)", "parabola": "co2 ~ poly(t, 2) + factor(month)"}
results = tc.map_models(windows, tc.lm, trends)
scores = tc.collect_metrics(results, tc.rmse, tc.mase(season=12))
show(scores.select("candidate", "metric", "mean", "std_err").with_columns(rounded))
show(tc.compare_models(results, tc.rmse).with_columns(rounded))

# %% [markdown]
# The error grows with the horizon.

# %%
save(tc.plot_metrics(tc.collect_metrics(results, tc.rmse, by="horizon"), x="horizon"), "backtest-horizon")

# %% [markdown]
# ## Prediction intervals
#
# The interval of `lm` takes the errors to be independent and the trend to be right, so it is too narrow here.
# `conformal` takes its width from a backtest inside each training window.

# %%
yearly = tc.rolling_origin(months, 180, 12, skip=11, cumulative=False, order_by="date")
inner = partial(tc.rolling_origin, initial=120, assess=12, cumulative=False, order_by="date")
both = [
    tc.map_models(yearly, fitter, {name: trends["parabola"]})
    for name, fitter in {"lm": tc.lm, "conformal": tc.conformal(tc.lm, resampler=inner)}.items()
]
show(tc.collect_coverage(pl.concat(both), level=0.9).with_columns(rounded))
