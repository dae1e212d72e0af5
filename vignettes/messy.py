# %% [markdown]
# # From a messy CSV to a test score for every row
#
# Real tables have gaps, rare levels and skewed amounts. A plain model cannot score a row with a gap, and the rows
# with gaps are seldom typical, so the score that is left is too kind. A recipe mends the rows instead, and learns
# how from each training part alone.
#
# The loan applications here are simulated. Applicants who do not state an income default more often.

# %%
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from output import save, show

import tidycv as tc

rng, n = np.random.default_rng(1), 3000
income, amount = rng.lognormal(10.3, 0.6, n).round(), rng.lognormal(9, 0.8, n).round()
age = rng.integers(19, 75, n)
home = rng.choice(["own", "rent", "parents"], n, p=[0.5, 0.35, 0.15])
trade = np.minimum(rng.zipf(1.6, n), 400)  # a few common trades, and a long tail of rare ones
is_hidden = rng.random(n) < 0.15
risk = -1 + np.log(amount / income) - (age - 45) / 30 + 0.6 * (home == "rent") + 0.8 * (trade == 2) + 2 * is_hidden
table = pl.DataFrame({"income": income, "amount": amount, "age": age, "home": home, "trade": trade}).with_columns(
    pl.when(pl.Series(~is_hidden)).then("income"),
    pl.when(pl.Series(rng.random(n) > 0.03)).then("age"),
    pl.when(pl.Series(rng.random(n) > 0.05)).then("home"),
    trade=pl.format("trade {}", "trade"),
    status=np.where(rng.random(n) < 1 / (1 + np.exp(-risk)), "default", "repaid"),
)
path = Path("build/loans.csv")
path.parent.mkdir(exist_ok=True)
table.write_csv(path, null_value="NA")

# %% [markdown]
# ## Read it, and put the test rows aside
#
# The file marks its gaps with `NA`, as R does. Nothing is filled in before the split.

# %%
loans = pl.read_csv(path, null_values="NA")
show(loans.null_count())
split = tc.initial_split(loans, strata="status", seed=1)
folds = tc.crossv_kfold(split.train, 5, strata="status", seed=1)

# %% [markdown]
# ## Without a recipe
#
# A logistic regression warns that it cannot score the rows with gaps. They are the risky ones.

# %%
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    plain = tc.map_models(folds, tc.glm, "status ~ log(income) + log(amount) + age + home", family="binomial")
print("Warning:", caught[0].message)
held_out = tc.collect_predictions(plain).group_by(scored=pl.col("prob").is_not_null())
show(held_out.agg(rows=pl.len(), defaults=(pl.col("truth") == "default").mean().round(2)).sort("scored"))

# %% [markdown]
# ## With a recipe
#
# The steps run in the order written, so the gaps in `income` are marked before they are filled. `step_other` pools
# the rare trades, and also takes any trade that it has never seen. How rare is rare is left to the grid.

# %%
steps = (
    tc.recipe("status ~ .")
    .step_indicate_na("income")
    .step_impute_median()
    .step_log("income", "amount")
    .step_unknown("home")
    .step_other("trade", threshold=tc.tune("rare"))
)
results = tc.map_models(folds, tc.workflow(steps, tc.glm), grid={"rare": [0.01, 0.03, 0.1, 0.3]}, family="binomial")
scores = tc.collect_metrics(results, tc.log_loss)
show(scores.select("rare", pl.col("mean", "std_err").round(4), "n_unscored"))
save(tc.plot_metrics(scores, x="rare"), "messy-rare")

# %% [markdown]
# ## The test rows
#
# `last_fit` learns the recipe once more, from all the training rows. The fit keeps what the steps learned.

# %%
final = tc.last_fit(split, tc.select_best(results, tc.log_loss))
score = tc.collect_metrics(final, tc.roc_auc).row(0, named=True)
print(f"Test ROC AUC {score['mean']:.3f} on {len(split.test)} rows, of which {score['n_unscored']} are unscored")
model = final["model"][0]
show(model.recipe.tidy().filter(statistic="median"))

# %% [markdown]
# The model takes raw rows: in any column order, with gaps, and with a trade that it has never seen.

# %%
applicant = {"trade": "falconer", "home": None, "age": 31, "amount": 12_000, "income": None}
show(tc.add_predictions(applicant, model, type="prob"))
