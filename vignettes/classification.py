# %% [markdown]
# # Classification, scikit-learn and nested cross-validation
#
# The task is to tell malignant from benign tumours, in the Wisconsin diagnostic breast cancer data (W. Wolberg,
# O. Mangasarian and N. Street) that ships with scikit-learn. This vignette needs the `sklearn` extra.

# %%
import plotnine as p9
import polars as pl
from output import save, show
from sklearn.datasets import load_breast_cancer
from sklearn.tree import DecisionTreeClassifier

import tidycv as tc

raw = load_breast_cancer()
data = pl.DataFrame(raw.data, schema=raw.feature_names.tolist()).with_columns(tumour=raw.target_names[raw.target])
formula = "tumour ~ `mean radius` + `mean texture` + `mean smoothness`"
split = tc.initial_split(data, strata="tumour", seed=1)
folds = tc.crossv_kfold(split.train, strata="tumour", seed=1)

# %% [markdown]
# ## A grid over a scikit-learn model
#
# `estimator` makes a fitter of any estimator or Pipeline, and grid names become its parameters.

# %%
tree = tc.estimator(DecisionTreeClassifier(random_state=1))
grid = {"max_depth": range(1, 7), "min_samples_leaf": [1, 20]}
trees = tc.map_models(folds, tree, formula, grid=grid)
save(tc.plot_metrics(tc.collect_metrics(trees, tc.brier, tc.roc_auc), x="max_depth"), "classification-grid")

# %% [markdown]
# ## Scoring the search, not its luckiest row
#
# The best of twelve scores is partly luck. `tuned` repeats the whole search inside each training part, so its score
# can stand fairly beside that of a model with nothing to tune.


# %%
def inner(rows):
    return tc.crossv_kfold(rows, 3, strata="tumour", seed=2)


results = pl.concat(
    [
        tc.map_models(folds, tc.tuned(tree, grid=grid, resampler=inner, metric=tc.brier), {"tuned tree": formula}),
        tc.map_models(folds, tc.glm, {"logistic": formula}, family="binomial"),
    ]
)
print("Chosen in the first fold:", results["model"][0].best.params)
show(tc.compare_models(results, tc.brier).with_columns(pl.col(pl.Float64).round(4)))

curves = p9.ggplot(tc.roc_curve(results), p9.aes("1 - specificity", "sensitivity", linetype="candidate"))
save(curves + p9.geom_path() + p9.theme_bw(), "classification-roc")

# %% [markdown]
# ## The test rows
#
# Precision and recall need to be told which class is the event.

# %%
final = tc.last_fit(split, tc.select_best(results, tc.brier))
metrics = tc.accuracy, tc.precision.for_event("malignant"), tc.recall.for_event("malignant")
show(tc.collect_metrics(final, *metrics).select("candidate", "metric", pl.col("mean").round(3)))
show(tc.confusion_matrix(final))
