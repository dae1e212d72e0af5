# %% [markdown]
# # Grouped, stratified and time splits
#
# A split should separate rows the way that the future will be separate from the past. Here 40 simulated patients
# visit a clinic six times each, every patient has a level of their own, and readings drift upwards.

# %%
import datetime as dt

import numpy as np
import polars as pl
from output import save, show

import tidycv as tc

rng = tc.Rng(1)
patient, days = np.repeat(np.arange(40), 6), rng.sample(730, 240, replace=True)
visits = pl.DataFrame(
    {
        "patient": patient,
        "day": [dt.date(2024, 1, 1) + dt.timedelta(days=int(day)) for day in days],
        "age": rng.runif(40, 30, 80)[patient],
        "smoker": patient % 8 == 0,
        "reading": 100 + rng.rnorm(40, sd=10)[patient] + days / 25 + rng.rnorm(240, sd=2),
    }
)


def rmse(resamples, fitter, formula):
    return round(tc.map_models(resamples, fitter, formula).pipe(tc.collect_metrics, tc.rmse)["mean"].item(), 1)


# %% [markdown]
# ## Groups
#
# Age says nothing about readings, but it identifies the patient. Under random folds a neighbour model finds the same
# patient's other visits and seems to beat the mean. Holding out whole patients shows that it does not.

# %%
random, grouped = tc.crossv_kfold(visits, seed=1), tc.crossv_kfold(visits, group="patient", seed=1)
for name, folds in {"random": random, "grouped": grouped}.items():
    print(f"{name}: neighbours {rmse(folds, tc.knn, 'reading ~ age')}, the mean {rmse(folds, tc.lm, 'reading ~ 1')}")
save(tc.plot_resamples(random), "splits-random")
save(tc.plot_resamples(grouped), "splits-grouped")

# %% [markdown]
# ## Strata
#
# Only five patients smoke. `strata` spreads them evenly, and combines with `group`.

# %%
balanced = tc.crossv_kfold(visits, group="patient", strata="smoker", seed=1)
counts = {
    name: tc.map_resamples(folds, lambda rows: rows["smoker"].sum(), on="test")["estimate"].cast(int)
    for name, folds in {"smokers' visits, grouped": grouped, "grouped and stratified": balanced}.items()
}
show(pl.DataFrame({"id": grouped["id"], **counts}))

# %% [markdown]
# ## Time
#
# A forecast may only train on the past. Each window here trains on at least a year, skips two weeks, and predicts
# three months. A wiggly trend looks harmless under random folds, where it only has to fill gaps, and fails when it
# has to look ahead.

# %%
ahead = tc.rolling_origin(visits, "1y", "3mo", gap="2w", order_by="day")
save(tc.plot_resamples(ahead, order_by="day"), "splits-rolling")
for trend in ("reading ~ day", "reading ~ poly(day, 5)"):
    print(f"{trend}: random folds {rmse(random, tc.lm, trend)}, rolling origin {rmse(ahead, tc.lm, trend)}")
print(tc.initial_time_split(visits, 0.8, order_by="day"))

# %% [markdown]
# Reports often follow the calendar. Here each window trains on four whole quarters and predicts the next one.

# %%
quarters = tc.sliding_period(visits, "day", "quarter", lookback=3)
print(f"{len(quarters)} windows: {rmse(quarters, tc.lm, 'reading ~ day')}")
