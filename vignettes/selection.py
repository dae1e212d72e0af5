# %% [markdown]
# # Choosing terms and penalties
#
# Twenty correlated columns, of which four matter. Best subsets, stepwise selection, ridge and lasso each try to
# find the signal. Which predicts best, and how far can their scores be trusted?

# %%
import numpy as np
import polars as pl
from output import save, show

import tidycv as tc

rng = np.random.default_rng(1)
names = [f"x{j}" for j in range(1, 21)]
x = rng.normal(size=(120, 20)) + rng.normal(size=(120, 1))
data = pl.DataFrame(x, schema=names).with_columns(y=x[:, :4] @ [2, -1.5, 1, 0.5] + 2 * rng.normal(size=120))
folds = tc.crossv_kfold(data, 5, seed=1)

# %% [markdown]
# ## Four methods on the same folds
#
# Each is an ordinary fitter, so `map_models` repeats its whole search inside every training part. As the lasso's
# penalty falls, columns enter one by one. The held-out error drops, and then rises as noise gets in.

# %%
penalties = tc.penalty_grid("y ~ .", data, n=40)
results = {
    "all columns": tc.map_models(folds, tc.lm, "y ~ ."),
    "best subset": tc.map_models(folds, tc.regsubsets, "y ~ .", grid={"size": range(1, 21)}),
    "stepwise": tc.map_models(folds, tc.stepwise(tc.lm), "y ~ ."),
    "ridge": tc.map_models(folds, tc.glmnet, "y ~ .", grid=tc.penalty_grid("y ~ .", data, n=40, mixture=0), mixture=0),
    "lasso": tc.map_models(folds, tc.glmnet, "y ~ .", grid=penalties),
}
save(tc.plot_coefficients(tc.fit_with(data, tc.glmnet, "y ~ .", grid=penalties), "penalty"), "selection-lasso-path")
save(tc.plot_metrics(tc.collect_metrics(results["lasso"], tc.rmse), "penalty", log_x=True), "selection-lasso-scores")

# %%
winners = [
    tc.collect_metrics(found, tc.rmse).sort("mean").head(1).select(pl.lit(method).alias("method"), "mean", "std_err")
    for method, found in results.items()
]
show(pl.concat(winners).sort("mean").with_columns(pl.col("mean", "std_err").round(3)))

# %% [markdown]
# The best of many scores is a little optimistic; `tuned` would choose the size or penalty inside each fold as well.
# `select_one_se` takes the simplest setting that scores about as well as the best.

# %%
print(tc.select_one_se(results["lasso"], tc.rmse).fit(data).summary())
print(tc.select_one_se(results["best subset"], tc.rmse).fit(data).summary())

# %% [markdown]
# ## Selecting before cross-validation makes noise look predictive
#
# Here the response is independent of all 200 columns. Choose the ten best on all the rows, cross-validate only
# that last regression, and it seems to explain much of the response: every held-out row has already voted on the
# columns. With the selection inside the folds, the R-squared is below 0, as it should be.

# %%
noise = pl.DataFrame(rng.normal(size=(60, 200))).with_columns(y=rng.normal(size=60))
folds = tc.crossv_kfold(noise, 5, seed=1)

chosen = list(tc.regsubsets("y ~ .", noise, size=10, method="forward").coef)[1:]
before = tc.map_models(folds, tc.lm, tc.reformulate(chosen, "y"))
inside = tc.map_models(folds, tc.regsubsets, "y ~ .", size=10, method="forward")
for when, found in {"before the folds": before, "inside the folds": inside}.items():
    print(f"Selected {when}: R-squared {tc.collect_metrics(found, tc.rsquare, pooled=True)['mean'].item():.2f}")
