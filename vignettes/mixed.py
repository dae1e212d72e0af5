# %% [markdown]
# # New visits, or new subjects?
#
# Sixty subjects each come for eight visits. They differ in where they start, and in how fast they change. One mixed
# model describes them all, but it has two scores, because there are two questions to ask of it.

# %%
import numpy as np
import polars as pl
from output import save, show

import tidycv as tc

rng = np.random.default_rng(1)
subject, week = np.repeat(np.arange(60), 8), np.tile(np.arange(8), 60)
start, pace = rng.normal(120, 10, 60), rng.normal(-1, 1.5, 60)
pressure = start[subject] + pace[subject] * week + rng.normal(0, 4, 480)
visits = pl.DataFrame({"subject": subject, "week": week, "pressure": pressure})

formula = "pressure ~ week + (week | subject)"
model = tc.lmer(formula, visits)
show(tc.tidy(model))
show(model.var_corr())
save(tc.plot_fit(model, visits.filter(pl.col("subject") < 5), "week", color="subject"), "mixed-subjects")

# %% [markdown]
# ## Two ways to hold out rows
#
# Plain folds hold out single visits, so the subject's other visits are in training, and the prediction uses that
# subject's own line. Folds with `group=` hold out whole subjects, who get the average line.

# %%
schemes = {
    "new visits": tc.crossv_kfold(visits, 10, seed=1),
    "new subjects": tc.crossv_kfold(visits, 10, group="subject", seed=1),
}
scores = {}
for question, folds in schemes.items():
    fits = [tc.map_models(folds, tc.lmer, {"lmer": formula}), tc.map_models(folds, tc.lm, {"lm": "pressure ~ week"})]
    scores[question] = tc.collect_metrics(pl.concat(fits), tc.rmse).select(
        pl.lit(question).alias("question"), "candidate", "mean", "std_err"
    )
show(pl.concat(scores.values()))

# %% [markdown]
# ## Why they differ
#
# For a new visit, the error is the noise of one reading, and a little more because the subject's line is estimated.
# For a new subject, it also holds all that makes subjects differ. The model's variances predict both scores.

# %%
of_start, of_pace, shared, noise = model.var_corr()["vcov"]
between = np.mean(of_start + 2 * shared * week + of_pace * week**2)
for question, expected in {"new visits": noise, "new subjects": noise + between}.items():
    print(f"{question}: RMSE {scores[question]['mean'][0]:.1f}, and {expected**0.5:.1f} from the variances")

# %% [markdown]
# For a new subject, the mixed model does no better than `lm`, since it knows nothing of that subject. So choose the
# folds by how the model will be used. To promise the first score for people who are yet to be seen would understate
# the error by more than half.
#
# The prediction intervals know the difference too.

# %%
new = pl.DataFrame({"subject": [0, 1000], "week": [8, 8]})
show(tc.add_predictions(new, model, interval="prediction"))
