# %% [markdown]
# # Pricing diamonds
#
# Nearest neighbours, a linear model and a Gamma GLM compete to predict price from size and three grades. The task
# follows chapter 2 of Michael Mayer's *Introduction to Machine Learning* (CC BY 2.0); the data is ggplot2's.
#
# A neighbour model predicts the mean price of the most similar stones. Asked about a stone that it has seen, it counts
# that stone among its own neighbours, which is why it must be scored on other rows.

# %%
import polars as pl
from output import save, show

import tidycv as tc

diamonds = tc.datasets.diamonds().select("price", "carat", "color", "cut", "clarity")
price = "price ~ carat + color + cut + clarity"

model = tc.knn(price, diamonds, k=5, encode="integer")
near = model.neighbors(diamonds[9999])
show(near.hstack(diamonds[near["neighbor"]]))
print(f"Prediction: {model.predict(diamonds[9999]).item():.1f}")

# %% [markdown]
# ## One validation set
#
# Set the test rows aside first. On the training rows the smallest k looks best; the validation rows disagree.

# %%
split = tc.initial_split(diamonds, 0.6, valid=0.2, seed=9838)
ks = {"k": range(1, 21)}
once = tc.map_models(tc.validation_set(split), tc.knn, price, grid=ks, encode="integer", include_train=True)
save(tc.plot_metrics(tc.collect_metrics(once, tc.rmse), x="k"), "diamonds-validation")

# %% [markdown]
# ## Cross-validation
#
# Cross-validation lets every training row take a turn at being held out. The two workflows differ in one line: write
# `resamples = tc.validation_set(split)` here, and all that follows stays as it is.

# %%
resamples = tc.crossv_kfold(split.train, k=5, seed=9838)

neighbours = tc.map_models(resamples, tc.knn, price, grid=ks, encode="integer")
save(tc.plot_metrics(tc.collect_metrics(neighbours, tc.rmse), x="k"), "diamonds-cross-validation")
k = tc.select_best(neighbours, tc.rmse).params["k"]

# %% [markdown]
# ## Three kinds of model on the same folds
#
# Results are plain frames, so they concatenate.

# %%
curved = {"Gamma GLM": "price ~ poly(log(carat), 3) + color + cut + clarity"}
results = pl.concat(
    [
        neighbours.filter(k=k).with_columns(candidate=pl.lit(f"{k} neighbours")),
        tc.map_models(resamples, tc.lm, {"linear model": price}),
        tc.map_models(resamples, tc.glm, curved, family="Gamma", link="log"),
    ],
    how="diagonal",
)
comparison = tc.compare_models(results, tc.rmse)
show(comparison.with_columns(pl.col("mean", "diff", "conf_low", "conf_high").round(1)))
save(tc.plot_comparison(comparison), "diamonds-comparison")

# %% [markdown]
# These scores, and the test score below, are too kind to the neighbours, because many stones appear more than once.
# The next vignette, on duplicate diamonds, measures by how much.
#
# ## The test rows, once
#
# `last_fit` refits the winner on everything but the test rows, and predicts those. The interval says how far
# another sample of test rows might have moved the score.

# %%
final = tc.last_fit(split, tc.select_best(results, tc.rmse))
show(tc.score_intervals(final, tc.rmse, tc.mae, seed=1).with_columns(pl.selectors.float().round(1)))
