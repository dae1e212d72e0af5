# %% [markdown]
# # Many models and the bootstrap
#
# ## A model per group
#
# How steeply does price rise with size, for each grade of clarity? `by` fits each group apart, and `tidy` and
# `glance` stack the fits.

# %%
import plotnine as p9
import polars as pl
from output import save, show

import tidycv as tc

diamonds = tc.datasets.diamonds()
power_law = "log(price) ~ log(carat)"
fits = tc.fit_with(diamonds, tc.lm, power_law, by="clarity")
slopes = tc.tidy(fits, conf_level=0.95).filter(term="log(carat)").join(tc.glance(fits), on="clarity")
show(slopes.select("clarity", "nobs", pl.col("estimate", "conf_low", "conf_high", "r_squared").round(3)))

# %% [markdown]
# The other reports stack in the same way. Does the cut matter within each grade, once size is known?

# %%
added = tc.add1(fits, "~ . + cut").filter(term="cut")
show(added.select("clarity", "df", pl.col("statistic").round(1)))

# %% [markdown]
# ## The bootstrap of a coefficient
#
# Refit on 2,000 resamples of the rarest grade. The interval is a little wider than the one above, which assumes that
# all prices scatter alike.

# %%
rarest = diamonds.filter(clarity="I1")
straps = tc.bootstrap(rarest, 2000, seed=1)
estimates = tc.map_models(straps, tc.lm, power_law).pipe(tc.tidy)
show(tc.boot_intervals(estimates).with_columns(pl.col(pl.Float64).round(3)))

# Sandwich errors drop that assumption too, and need no resampling.
robust = tc.tidy(tc.lm(power_law, rarest), 0.95, vcov="HC3")
show(robust.select("term", pl.col("conf_low", "conf_high").round(3)))

histogram = p9.ggplot(estimates.filter(term="log(carat)"), p9.aes("estimate")) + p9.geom_histogram(bins=40)
save(histogram + tc.geom_ref_line(v=slopes["estimate"][0]) + p9.theme_bw(), "many-bootstrap")

# %% [markdown]
# ## Any statistic, and a permutation test
#
# `map_resamples` calls a function on each resample. On permutations, it gives the statistic's distribution if there
# were no link at all.

# %%
medians = tc.map_resamples(straps, lambda rows: {"median price": rows["price"].median()})
show(tc.boot_intervals(medians, level=0.9))


def correlation(rows):
    return rows.select(pl.corr("table", "price")).item()


null = tc.permute(rarest, 999, "price", seed=1).pipe(tc.map_resamples, correlation, on="perm")
as_large = (null["estimate"].abs() >= abs(correlation(rarest))).sum()
print(f"Table width and price: r = {correlation(rarest):.3f}, p = {(as_large + 1) / 1000:.3f}")
