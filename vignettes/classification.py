# %% [markdown]
# # A classifier, from folds to a saved model
#
# The task is to tell malignant from benign tumours, in the Wisconsin diagnostic breast cancer data (W. Wolberg,
# O. Mangasarian and N. Street) that ships with scikit-learn. This vignette needs the `sklearn` extra.

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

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

save(tc.plot_roc(results), "classification-roc")
save(tc.plot_calibration(results), "classification-calibration")

# %% [markdown]
# ## A threshold
#
# A missed cancer costs more than a false alarm; say five times as much. `at_threshold` cuts the held-out
# probabilities at each threshold without refitting, and the cheapest one is chosen on the folds.


# %%
def cost_of(truth, pred):
    return pl.when(truth == pred).then(0).when(truth == "malignant").then(5).otherwise(1).mean()


cost = tc.Metric("cost", cost_of, needs="class")
winner = results.filter(candidate=tc.select_best(results, tc.brier).label)
cuts = tc.at_threshold(winner, [step / 20 for step in range(1, 20)])
save(tc.plot_metrics(tc.collect_metrics(cuts, cost, tc.accuracy), x="threshold"), "classification-threshold")
best = tc.select_best(cuts, cost)
print("Chosen:", best.label)

# %% [markdown]
# ## The test rows
#
# The candidate keeps its threshold. Precision and recall need to be told which class is the event.

# %%
final = tc.last_fit(split, best)
metrics = tc.accuracy, tc.precision.for_event("malignant"), tc.recall.for_event("malignant")
show(tc.collect_metrics(final, *metrics).select("candidate", "metric", pl.col("mean").round(3)))
show(tc.confusion_matrix(final))

# %% [markdown]
# ## Handing it over
#
# The saved file holds the formula, the coefficients and the threshold, and no patient's row. Whoever gets it needs
# only tidycv, and a CSV file with the three predictors.

# %%
with TemporaryDirectory() as name:
    folder = Path(name)
    tc.save(final["model"][0], folder / "tumour.tidycv")
    (folder / "new.csv").write_text("mean radius,mean texture,mean smoothness\n11,16,0.09\n14,21,0.1\n19,24,0.11\n")

    model, new = tc.load(folder / "tumour.tidycv"), pl.read_csv(folder / "new.csv")

show(new.with_columns(risk=model.predict(new).round(3), call=model.predict(new, type="class")))
