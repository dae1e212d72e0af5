# %% [markdown]
# # A smooth, a polynomial and a booster
#
# How does the price of a diamond depend on its size and its proportions? Three kinds of model answer on the same
# folds. Each models the logarithm of the price, and allows for the grades of colour and clarity.

# %%
import polars as pl
from output import save, show
from sklearn.ensemble import HistGradientBoostingRegressor

import tidycv as tc

diamonds = tc.datasets.diamonds()[::15]
folds = tc.crossv_kfold(diamonds, 5, seed=1)
booster = tc.estimator(HistGradientBoostingRegressor(max_iter=50, learning_rate=0.15, max_depth=4), encode="native")

grades = "color + clarity"
results = pl.concat(
    [
        tc.map_models(folds, tc.gam, {"smooth": f"log(price) ~ s(carat, k = 20) + s(depth) + {grades}"}, method="REML"),
        tc.map_models(folds, tc.lm, {"polynomial": f"log(price) ~ poly(carat, 3) + poly(depth, 2) + {grades}"}),
        tc.map_models(folds, booster, {"booster": f"log(price) ~ carat + depth + {grades}"}, seed=1),
    ],
    how="diagonal",
)
show(tc.compare_models(results, tc.rmse).with_columns(pl.col(pl.Float64).round(4)))

# %% [markdown]
# ## What each does with size
#
# Refit each candidate to all the rows. Partial dependence gives every diamond the same weight in carats, and averages
# the predictions, so it puts models of any kind on one scale. The three agree where diamonds are common. Among the few
# large ones, the cubic bends upwards with a narrow band, the booster stays level, and the smooth's band widens.

# %%
names = results["candidate"].unique(maintain_order=True)
models = {name: tc.select_best(results.filter(candidate=name), tc.rmse).fit(diamonds) for name in names}
carats = tc.seq_range(diamonds["carat"], 30)
save(tc.plot_dependence(models, diamonds, "carat", grid=carats), "smooths-dependence")

# %% [markdown]
# ## Inside the additive model
#
# The smoothness of each curve was chosen from the rows. Size needs many degrees of freedom, because prices jump at
# round weights. Depth is worth most near 61.5%. The rise on the far right rests on a single stone, as the rug shows.

# %%
show(models["smooth"].smooths().with_columns(pl.col("edf").round(1)))
save(tc.plot_smooths(models["smooth"]), "smooths-terms")
