# %% [markdown]
# # Duplicate diamonds, and a Gamma GLM
#
# This works the three exercises of chapter 2 of Michael Mayer's *Introduction to Machine Learning* (CC BY 2.0).
#
# ## 1. What do the duplicates do?
#
# Under random folds, over a third of the held-out stones have an exact twin in training.

# %%
import polars as pl
from output import save, show

import tidycv as tc

same = ["price", "carat", "color", "cut", "clarity"]
diamonds = tc.datasets.diamonds().select(same)
show(tc.check_leakage(tc.crossv_kfold(diamonds, seed=1)))

# %% [markdown]
# There are two cures. Dropping the copies changes the population, because common, cheap stones lose weight and every
# model's error grows. Grouped folds keep all the rows, and only stop twins from straddling a split, so they isolate
# the leak: the linear model, which cannot memorize, hardly moves, while the neighbours lose part of their lead.

# %%
price = "price ~ carat + color + cut + clarity"
schemes = {
    "random folds": tc.crossv_kfold(diamonds, seed=1),
    "grouped folds": tc.crossv_kfold(diamonds, group=same, seed=1),
    "copies dropped": tc.crossv_kfold(diamonds.unique(maintain_order=True), seed=1),
}
rows = []
for name, folds in schemes.items():
    linear = tc.map_models(folds, tc.lm, price).pipe(tc.collect_metrics, tc.rmse)
    near = tc.map_models(folds, tc.knn, price, grid={"k": range(1, 21)}, encode="integer")
    best = tc.collect_metrics(near, tc.rmse).sort("mean").row(0, named=True)
    rows.append({"scheme": name, "lm": round(linear["mean"].item()), "knn": round(best["mean"]), "k": best["k"]})
show(pl.DataFrame(rows))

# %% [markdown]
# For a stone that is not yet in the data, trust the grouped folds.
#
# ## 2. How curved is price in log(carat)?
#
# These folds are R's `set.seed(9387); sample(1:5, n, replace = TRUE)`, so the digits are R's too.

# %%
split = tc.initial_split(diamonds, 0.8, seed=9838)
folds = tc.crossv_manual(split.train, tc.Rng(9387).sample(5, len(split.train), replace=True))
curved = "price ~ poly(log(carat), degree) + color + cut + clarity"
results = tc.map_models(folds, tc.glm, curved, grid={"degree": range(1, 13)}, family="Gamma", link="log")
save(tc.plot_metrics(tc.collect_metrics(results, tc.deviance_gamma), x="degree"), "duplicates-degree")

best = tc.select_best(results, tc.deviance_gamma)
tested = tc.last_fit(split, best).pipe(tc.collect_metrics, tc.deviance_gamma)
print(f"Degree {best.params['degree']} has a test deviance of {tested['mean'].item():.8f}")
print("Within one standard error:", tc.select_one_se(results, tc.deviance_gamma, simplest="degree").params)

# %% [markdown]
# ## 3. Linear model or Gamma GLM?
#
# The linear model predicts negative prices, for which there is no Gamma deviance: tidycv warns, and leaves that score
# null. A linear model of `log(price)` has no such trouble, and `original_scale` puts it on the scale of the others.

# %%
valid = tc.validation_set(tc.initial_split(diamonds, 0.8, valid=0.2, seed=9838))
right = "log(carat) + color + cut + clarity"
results = pl.concat(
    [
        tc.map_models(valid, tc.lm, {"linear": f"price ~ {right}"}),
        tc.map_models(valid, tc.glm, {"Gamma": f"price ~ {right}"}, family="Gamma", link="log"),
        tc.map_models(valid, tc.original_scale(tc.lm), {"log-linear": f"log(price) ~ {right}"}),
    ]
)
scores = tc.collect_metrics(results, tc.rmse, tc.deviance_gamma)
show(scores.pivot("metric", index="candidate", values="mean"))
save(tc.plot_metrics(scores, x="candidate"), "duplicates-families")
