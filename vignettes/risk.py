# %% [markdown]
# # A risk model, validated as a journal asks
#
# The TRIPOD statement asks a clinical prediction model for its discrimination and its calibration, each with an
# interval, corrected for overfitting, and checked on patients whom it has not seen. The data is that of Efron, Hastie,
# Johnstone and Tibshirani (2004) on 442 patients with diabetes, as scikit-learn ships it. The outcome here is a disease
# score above 200 after one year.

# %%
import polars as pl
from output import save, show
from sklearn.datasets import load_diabetes

import tidycv as tc

source = load_diabetes(scaled=False)
patients = pl.DataFrame(source.data, schema=source.feature_names).with_columns(
    sex=pl.col("sex").cast(int), worse=source.target > 200
)
split = tc.initial_split(patients, 0.5, strata="worse", seed=1)
risk = "worse ~ age + factor(sex) + ns(bmi, 3) + ns(bp, 3) + s1 + s3 + ns(s5, 3) + s6"
metrics = tc.roc_auc, tc.brier, tc.calibration_slope, tc.calibration_intercept
rounded = pl.selectors.float().round(2)

# %% [markdown]
# ## Internal validation
#
# On its own rows, a logistic regression always has a calibration slope of 1. The bootstrap measures how much of that
# is overfitting. A corrected slope under 1 says that the risks are too extreme.

# %%
straps = tc.bootstrap(split.train, 200, seed=1)
corrected = tc.optimism(tc.map_models(straps, tc.glm, risk, family="binomial"), *metrics)
show(corrected.drop("candidate").with_columns(rounded))

# %% [markdown]
# ## Validation on other patients
#
# The model was fixed in advance, so `last_fit` takes its fitter and formula. The intervals are wide: 221 patients are
# few for a validation.

# %%
final = tc.last_fit(split, tc.glm, risk, family="binomial")
show(tc.score_intervals(final, *metrics, seed=1).drop("candidate").with_columns(rounded))
save(tc.plot_calibration(final, bins=5), "risk-calibration")

# %% [markdown]
# ## Subgroups
#
# A model can be right on average and wrong for one group. An intercept above 0 says that a group's risks are too low.

# %%
by_sex = tc.collect_metrics(final, tc.roc_auc, tc.calibration_intercept, by="sex")
show(by_sex.select("sex", "metric", "mean").with_columns(rounded))
