# %% [markdown]
# # Choosing a polynomial degree
#
# Twenty-five noisy points lie along a curve. How flexible should the model be?

# %%
import plotnine as p9
import polars as pl
from output import save, show

import tidycv as tc

data = tc.datasets.cubic()
save(p9.ggplot(data, p9.aes("x", "y")) + p9.geom_point() + p9.theme_bw(), "polynomial-data")

# %% [markdown]
# A straight line misses the bends, and its residuals show them.

# %%
line = tc.lm("y ~ x", data)
save(tc.plot_fit(line, data, "x"), "polynomial-line")
save(tc.plot_residuals(line, data, "x"), "polynomial-line-residuals")

# %% [markdown]
# ## Scores on the training rows cannot choose
#
# `fit_with` fits every degree to all the rows. Each added degree can only lower the error there, so these scores
# always favour the largest model, and `select_best` refuses them.

# %%
formula, degrees = "y ~ poly(x, degree)", {"degree": range(1, 13)}
fits = tc.fit_with(data, tc.lm, formula, grid=degrees)
save(tc.plot_metrics(tc.collect_metrics(fits, tc.rmse, tc.rsquare), x="degree"), "polynomial-in-sample")

# %% [markdown]
# ## Held-out rows can
#
# Five folds, drawn 100 times, make 6,000 fits. The error falls until the model can follow the curve, and then climbs
# as it starts to follow the noise.

# %%
results = tc.crossv_kfold(data, k=5, repeats=100, seed=1).pipe(tc.map_models, tc.lm, formula, grid=degrees)
scores = tc.collect_metrics(results, tc.rmse, tc.mae)
show(scores.filter(metric="rmse").select("degree", pl.col("mean", "sd", "std_err").round(3)))
save(tc.plot_metrics(scores, x="degree", log_y=True), "polynomial-cross-validation")

# %%
best = tc.select_best(results, tc.rmse)
model = best.fit(data)
print(model.summary())
save(tc.plot_fit(model, data, "x"), "polynomial-best")
save(tc.plot_residuals(model, data, "x"), "polynomial-best-residuals")

# %% [markdown]
# ## The same search in caret's terms
#
# `caret.train` draws the folds that R's caret draws from the same seed, so a port can be checked digit by digit.

# %%
control = tc.caret.train_control("repeatedcv", number=5, repeats=100)
print(tc.caret.train(formula, data, control=control, grid={"degree": range(1, 7)}, seed=1))
