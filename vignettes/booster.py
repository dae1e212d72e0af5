# %% [markdown]
# # Tuning a booster with fewer fits
#
# No algebra saves the refits of a booster, so the way to tune it sooner is to make fewer. A race stops fitting the
# candidates that have clearly lost. A search then proposes new ones near those that did well.

# %%
import polars as pl
from output import save, show
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

import tidycv as tc

split = tc.initial_split(tc.datasets.diamonds().sample(1000, seed=1), seed=1)
folds = tc.crossv_kfold(split.train, 8, seed=1)
formula = "log(price) ~ carat + cut + color + clarity"
booster = tc.estimator(HistGradientBoostingRegressor(max_iter=15), encode="native")
space = {"learning_rate": stats.loguniform(0.05, 1), "max_leaf_nodes": range(2, 17)}

# %% [markdown]
# ## A race
#
# The grid has one learning rate from each twelfth of its range, on the log scale, and sizes of tree that are spread
# as evenly. Every candidate gets three folds. After that, only those that might still be the best go on.

# %%
grid = tc.grid_space_filling(space, 12, seed=1)
race = tc.race_models(folds, booster, formula, grid=grid, metric=tc.rmse)
print(f"The race made {race.height} of {grid.height * folds.height} fits.")
save(tc.plot_race(race, tc.rmse, log_y=True), "booster-race")
show(tc.compare_models(race, tc.rmse).select(*space, "mean", "diff", "p_value"))

# %% [markdown]
# ## A search that starts from the race
#
# Optuna learns from the race's scores, and proposes five more candidates, one after another. They meet the same
# folds, so they are ranked together with those that finished the race.

# %%
found = tc.search_models(folds, booster, formula, space=space, metric=tc.rmse, n=5, initial=race, seed=1)
scores = tc.collect_metrics(found, tc.rmse)
is_new = ~pl.col("candidate").is_in(race["candidate"].to_list())
show(scores.sort("mean").select(*space, "mean", "std_err", from_search=is_new))

# %% [markdown]
# ## The test
#
# The best of many validation scores is a little optimistic, and more so after a search that chased them. The test
# rows had no part in either.

# %%
final = tc.last_fit(split, tc.select_best(found, tc.rmse))
print(f"Test RMSE of the log price: {tc.collect_metrics(final, tc.rmse)['mean'].item():.3f}")
