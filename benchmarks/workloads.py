"""What is timed. In R, `d` is the data frame, `m` its linear model, and `cv(f)` runs `f(train, test)` on its folds."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import polars as pl
from scipy.special import logit
from sklearn import linear_model as linear
from sklearn import metrics
from sklearn import model_selection as selection
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import resample

import tidycv as tc
from benchmarks.inputs import LINEAR, LOGISTIC, Cubic, Diamonds, Inputs

Call = Callable[[Inputs], Any]
DEPTHS = {"max_depth": range(1, 10)}


@dataclass(frozen=True)
class Workload:
    """`goal` is the ratio to the fastest peer that is aimed at. `usual` is a number of rows; `width` one of columns."""

    name: str
    goal: int
    ours: Call
    r: str | None = None
    python: Call | None = None
    usual: int = 20_000
    width: int = 4
    inputs: type[Inputs] = Inputs

    @property
    def sizes(self) -> tuple[int, ...]:
        """Small, usual and ten times usual; real data has only its own size."""
        return (min(200, self.usual // 2), self.usual, 10 * self.usual) if self.inputs is Inputs else (self.usual,)


def score(resamples: pl.DataFrame, fitter: Any, formula: Any, **args: Any) -> pl.DataFrame:
    return tc.collect_metrics(tc.map_models(resamples, fitter, formula, **args))


def validate(d: Inputs, model: Any, y: str, x: Any = None, cv: Any = None, **args: Any) -> Any:
    x = d.design if x is None else x
    return selection.cross_val_score(model, x, d.columns[y], cv=d.pairs if cv is None else cv, **args)


def ridge() -> Any:
    """scikit-learn's fastest least squares."""
    return linear.Ridge(1e-12)


def neighbours(ks: Any, cv: Any, kind: Any = KNeighborsRegressor) -> Any:
    pipeline = make_pipeline(StandardScaler(), kind(n_jobs=2))
    return selection.GridSearchCV(pipeline, {f"{pipeline.steps[-1][0]}__n_neighbors": ks}, cv=cv, refit=cv == 3)


def pipeline() -> Any:
    """scikit-learn's counterpart of `STEPS`, then logistic regression."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    levels = OneHotEncoder(min_frequency=0.05, drop="first", sparse_output=False)
    columns = make_column_transformer((numbers, ["x0", "x1", "x2"]), (levels, ["g"]))
    return make_pipeline(columns, linear.LogisticRegression(C=np.inf, tol=1e-8))


def booster() -> Any:
    return HistGradientBoostingRegressor(early_stopping=False, random_state=0)


def round_trip(save: Callable[..., Any], load: Callable[..., Any], thing: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        save(thing, f"{folder}/saved")
        return load(f"{folder}/saved")


def read_whole(d: Inputs, response: str) -> tuple[np.ndarray, np.ndarray]:
    """The design of `LINEAR` and a response, read from the file into memory."""
    table = pl.read_parquet(d.file, columns=["x0", "x1", "x2", "g", response])
    return table.drop(response).to_dummies("g", drop_first=True).to_numpy(), table[response].to_numpy()


def script(code: str) -> None:
    """Run with cached bytecode, as an installed package has. Otherwise every start would compile the source."""
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})


R_ERRORS = f"function(r) mapply(function(a, b) rmse(lm({LINEAR}, a), b), r$train, r$test)"
R_SPLITS = f"function(r) sapply(r$splits, function(s) rmse(lm({LINEAR}, analysis(s)), assessment(s)))"
R_SLOPES = f"lapply(modelr::bootstrap(d, 2000)$strap, function(s) coef(summary(lm({LINEAR}, s))))"
POISSON = "claims ~ x0 + x1 + x2 + g + offset(log(exposure))"
STEPS = tc.recipe(LOGISTIC).step_impute_median().step_other().step_normalize()
SUBSETS = ["y ~ " + " + ".join(f"x{at}" for at in range(7) if mask >> at & 1) for mask in range(1, 128)]
PENALTIES, R_PENALTIES = np.geomspace(0.2, 2e-4, 50).tolist(), "0.2 * 1e-3^(0:49 / 49)"
ROUNDS = {"max_iter": [10, 20, 30, 40]}
SIX = {"k": range(1, 12, 2)}
COLD = "import numpy as np; x = np.random.default_rng(0).normal(size=({0}, 2)); "

# fmt: off
DEGREES = {"d": range(1, 13)}
REFERENCE = [
    Workload("polynomial search: 12 degrees, 500 folds", 450,
             lambda d: score(tc.crossv_kfold(d.frame, 5, repeats=100, seed=1), tc.lm, "y ~ poly(x, d)", grid=DEGREES),
             "lapply(1:12, function(p) train(as.formula(sprintf('y ~ poly(x, %d)', p)), d, method = 'lm', trControl = trainControl('repeatedcv', 5, 100)))",
             lambda d: selection.GridSearchCV(make_pipeline(StandardScaler(), PolynomialFeatures(), linear.LinearRegression()), {"polynomialfeatures__degree": DEGREES["d"]},
                                              cv=selection.RepeatedKFold(n_repeats=100), refit=False, n_jobs=2).fit(d.columns["x"][:, None], d.columns["y"]),
             usual=25, inputs=Cubic),
    Workload("diamonds, Gamma glm: 12 degrees, 5 folds", 13,
             lambda d: score(d.folds, tc.glm, "y ~ poly(log(carat), d) + color + cut + clarity", grid=DEGREES, family="Gamma", link="log"),
             "lapply(1:12, function(p) cv(function(a, b) predict(glm(y ~ poly(log(carat), p) + color + cut + clarity, Gamma('log'), a), b)))",
             lambda d: [validate(d, linear.GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-8), "y", d.design[:, : 17 + p]) for p in DEGREES["d"]],
             usual=53_940, inputs=Diamonds),
    Workload("diamonds, knn: 20 k, 5 folds", 22,
             lambda d: score(d.folds, tc.knn, "y ~ carat + color + cut + clarity", grid={"k": range(1, 21)}, encode="integer"),
             "{x <- scale(data.matrix(d[1:4])); lapply(1:20, function(k) lapply(0:4, function(j) knn.reg(x[d$fold != j, ], x[d$fold == j, ], d$y[d$fold != j], k)))}",
             lambda d: neighbours(range(1, 21), d.pairs).fit(d.x, d.columns["y"]), usual=53_940, inputs=Diamonds),
]

JOBS = [
    Workload("k-fold lm", 2, lambda d: score(d.folds, tc.lm, LINEAR),
             f"cv(function(a, b) predict(lm({LINEAR}, a), b))", lambda d: validate(d, ridge(), "y")),
    Workload("tall lm, 20 columns", 2, lambda d: score(d.folds, tc.lm, f"y ~ {d.everything}"),
             python=lambda d: validate(d, ridge(), "y", d.x), usual=100_000, width=20),
    Workload("bootstrap lm, 100", 2, lambda d: score(tc.bootstrap(d.frame, 100, seed=1), tc.lm, LINEAR),
             f"({R_SPLITS})(bootstraps(d, 100))", usual=5000),
    Workload("Monte Carlo lm, 100", 2, lambda d: score(tc.crossv_mc(d.frame, 100, seed=1), tc.lm, LINEAR),
             f"({R_ERRORS})(crossv_mc(d, 100))",
             lambda d: validate(d, ridge(), "y", cv=selection.ShuffleSplit(100, test_size=0.2)), usual=5000),
    Workload("grouped lm", 2, lambda d: score(tc.crossv_kfold(d.frame, 10, group="site", seed=1), tc.lm, LINEAR),
             f"({R_SPLITS})(group_vfold_cv(d, site, 10))",
             lambda d: validate(d, ridge(), "y", cv=selection.GroupKFold(10), groups=d.columns["site"])),
    Workload("rolling lm, 100", 2, lambda d: score(tc.rolling_origin(d.frame, d.n // 2, d.n // 200, skip=d.n // 200 - 1), tc.lm, LINEAR),
             python=lambda d: validate(d, ridge(), "y", cv=selection.TimeSeriesSplit(100, test_size=d.n // 200), scoring="neg_mean_squared_error")),
    Workload("leave-one-out lm", 2, lambda d: score(tc.crossv_loo(d.frame), tc.lm, LINEAR),
             f"({R_ERRORS})(crossv_loo(d))", usual=1000),
    Workload("splines, 9 df", 2, lambda d: score(d.folds, tc.lm, "y ~ ns(x0, p) + x1 + g", grid={"p": range(2, 11)}),
             "lapply(2:10, function(p) cv(function(a, b) predict(lm(y ~ ns(x0, p) + x1 + g, a), b)))", usual=5000),
    Workload("500-level factor", 2, lambda d: score(d.folds, tc.lm, "y ~ x0 + many"),
             python=lambda d: validate(d, linear.LinearRegression(tol=1e-10), "y", d.sparse)),
    Workload("500-level factor, logistic", 2, lambda d: score(d.folds, tc.glm, "ill ~ x0 + many", family="binomial"),
             python=lambda d: validate(d, linear.LogisticRegression(C=np.inf, tol=1e-8, max_iter=1000), "ill", d.sparse)),
    Workload("tidy, 2,000 bootstrap fits", 2, lambda d: tc.tidy(tc.map_models(tc.bootstrap(d.frame, 2000, seed=1), tc.lm, LINEAR)),
             R_SLOPES, usual=500),
    Workload("a fit and tidy per 50 rows", 2, lambda d: tc.tidy(tc.fit_with(d.frame, tc.lm, "y ~ x0 + x1", by="site")),
             "lapply(split(d, d$site), function(s) coef(summary(lm(y ~ x0 + x1, s))))", usual=50_000),
    Workload("a glm and tidy per 50 rows", 2, lambda d: tc.tidy(tc.fit_with(d.frame, tc.glm, "claims ~ x0", by="site", family="poisson")),
             "lapply(split(d, d$site), function(s) coef(summary(glm(claims ~ x0, poisson, s))))", usual=50_000),
    Workload("bootstrap of a median, 500", 2, lambda d: tc.boot_intervals(tc.map_resamples(tc.bootstrap(d.frame[["y"]], 500, seed=1), lambda s: s["y"].median())),
             "quantile(sapply(modelr::bootstrap(d['y'], 500)$strap, function(s) median(as.data.frame(s)$y)))", usual=2000),
    Workload("caret.train, 5 x 10 folds", 2, lambda d: tc.caret.train(LINEAR, d.frame, control=tc.caret.train_control("repeatedcv", 10, 5), seed=1),
             f"train({LINEAR}, d, method = 'lm', trControl = trainControl('repeatedcv', 10, 5))", usual=5000),
    Workload("Gamma glm", 2, lambda d: score(d.folds, tc.glm, "cost ~ x0 + x1 + x2 + g", family="Gamma", link="log"),
             "cv(function(a, b) predict(glm(cost ~ x0 + x1 + x2 + g, Gamma('log'), a), b))",
             lambda d: validate(d, linear.GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-8), "cost")),
    Workload("Poisson glm with an offset", 2, lambda d: score(d.folds, tc.glm, POISSON, family="poisson"),
             f"cv(function(a, b) predict(glm({POISSON}, poisson, a), b))",
             lambda d: selection.cross_val_score(linear.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-8), d.design,
                                                 d.columns["claims"] / d.columns["exposure"], cv=d.pairs, params={"sample_weight": d.columns["exposure"]})),
    Workload("bootstrap logistic, 100", 2, lambda d: score(tc.bootstrap(d.frame, 100, seed=1), tc.glm, LOGISTIC, family="binomial"),
             f"lapply(bootstraps(d, 100)$splits, function(s) predict(glm({LOGISTIC}, binomial, analysis(s)), assessment(s)))", usual=2000),
    Workload("knn, 30 columns, 6 k", 2, lambda d: score(d.folds, tc.knn, f"y ~ {d.everything}", grid=SIX),
             python=lambda d: neighbours(SIX["k"], d.pairs).fit(d.x, d.columns["y"]), usual=3000, width=30),
    Workload("knn, 30 columns, 1 k", 2, lambda d: score(d.folds, tc.knn, f"y ~ {d.everything}"),
             python=lambda d: neighbours([5], d.pairs).fit(d.x, d.columns["y"]), usual=3000, width=30),
    Workload("knn classes, 6 k", 2, lambda d: score(d.folds, tc.knn, f"kind ~ {d.everything}", grid=SIX),
             python=lambda d: neighbours(SIX["k"], d.pairs, KNeighborsClassifier).fit(d.x, d.columns["kind"]), usual=5000),
    Workload("nested knn, 6 k", 2, lambda d: score(d.folds, tc.tuned(tc.knn, grid=SIX, resampler=lambda s: tc.crossv_kfold(s, 3, seed=1), metric=tc.rmse), f"y ~ {d.everything}"),
             python=lambda d: validate(d, neighbours(SIX["k"], 3), "y", d.x), usual=2000),
    Workload("scikit-learn Ridge, 5 alphas", 1, lambda d: score(d.folds, tc.estimator(ridge()), LINEAR, grid={"alpha": range(1, 6)}),
             python=lambda d: selection.GridSearchCV(ridge(), {"alpha": range(1, 6)}, cv=d.pairs, refit=False).fit(d.design, d.columns["y"])),
    Workload("Gamma glm, identity link", 2, lambda d: score(d.folds, tc.glm, "cost ~ exposure + g", family="Gamma", link="identity"),
             "cv(function(a, b) predict(glm(cost ~ exposure + g, Gamma('identity'), a), b))"),
    Workload("127 formulas", 2, lambda d: score(d.folds, tc.lm, SUBSETS),
             "lapply(unlist(lapply(1:7, function(k) combn(paste0('x', 0:6), k, reformulate, simplify = FALSE, response = 'y'))), function(f) cv(function(a, b) predict(lm(f, a), b)))", usual=1000, width=7),
    Workload("leave-one-out knn, 6 k", 2, lambda d: score(tc.crossv_loo(d.frame), tc.knn, f"y ~ {d.everything}", grid=SIX, scale=False),
             "lapply(seq(1, 11, 2), function(k) knn.reg(as.matrix(d[1:4]), NULL, d$y, k))", usual=3000),
    Workload("rlm", 2, lambda d: score(d.folds, tc.rlm, LINEAR), f"cv(function(a, b) predict(MASS::rlm({LINEAR}, a), b))", usual=5000),
    Workload("gam, REML", 2, lambda d: score(d.folds, tc.gam, "y ~ s(x0) + s(x1) + g", method="REML"),
             "cv(function(a, b) predict(mgcv::gam(y ~ s(x0) + s(x1) + g, data = a, method = 'REML'), b))", usual=3000),
    Workload("Poisson gam", 2, lambda d: score(d.folds, tc.gam, "claims ~ s(x0) + g", family="poisson"),
             "cv(function(a, b) predict(mgcv::gam(claims ~ s(x0) + g, poisson, a), b))", usual=3000),
    Workload("glm_nb", 2, lambda d: score(d.folds, tc.glm_nb, "claims ~ x0 + g"), "cv(function(a, b) predict(MASS::glm.nb(claims ~ x0 + g, a), b))", usual=3000),
    Workload("lmer, random slopes", 2, lambda d: score(d.folds, tc.lmer, "y ~ x0 + (x0 | site)"),
             "cv(function(a, b) predict(lme4::lmer(y ~ x0 + (x0 | site), a), b, allow.new.levels = TRUE))", usual=5000),
    Workload("lmer, crossed intercepts", 2, lambda d: score(d.folds, tc.lmer, "y ~ x0 + (1 | site) + (1 | many)"),
             "cv(function(a, b) predict(lme4::lmer(y ~ x0 + (1 | site) + (1 | many), a), b, allow.new.levels = TRUE))", usual=3000),
    Workload("glmer, logistic", 2, lambda d: score(d.folds, tc.glmer, "ill ~ x0 + (1 | site)", family="binomial"),
             "cv(function(a, b) predict(lme4::glmer(ill ~ x0 + (1 | site), a, binomial), b, allow.new.levels = TRUE))", usual=3000),
    Workload("multinom", 2, lambda d: score(d.folds, tc.multinom, "kind ~ x0 + x1 + x2 + g"),
             "cv(function(a, b) predict(nnet::multinom(kind ~ x0 + x1 + x2 + g, a, trace = FALSE), b))", lambda d: validate(d, linear.LogisticRegression(C=np.inf, tol=1e-8), "kind"), usual=5000),
    Workload("workflow: impute, pool, normalize, logistic", 2, lambda d: score(d.folds, tc.workflow(STEPS, tc.glm), "ill ~ .", family="binomial"),
             python=lambda d: validate(d, pipeline(), "ill", d.pandas)),
    Workload("lasso, 30 columns, 50 penalties", 2, lambda d: score(d.folds, tc.glmnet, f"y ~ {d.everything}", grid={"penalty": PENALTIES}),
             f"glmnet::cv.glmnet(as.matrix(d[1:30]), d$y, foldid = d$fold + 1, lambda = {R_PENALTIES})", lambda d: linear.LassoCV(alphas=PENALTIES, cv=d.pairs).fit(d.x, d.columns["y"]), usual=5000, width=30),
    Workload("logistic lasso, 30 columns, 50 penalties", 2, lambda d: score(d.folds, tc.glmnet, f"ill ~ {d.everything}", grid={"penalty": PENALTIES}, family="binomial"),
             f"glmnet::cv.glmnet(as.matrix(d[1:30]), d$ill, foldid = d$fold + 1, lambda = {R_PENALTIES}, family = 'binomial')", usual=5000, width=30),
    Workload("wide lasso, 1,000 columns, 20 penalties", 2, lambda d: score(d.folds, tc.glmnet, f"y ~ {d.everything}", grid={"penalty": PENALTIES[:20]}),
             f"glmnet::cv.glmnet(as.matrix(d[1:1000]), d$y, foldid = d$fold + 1, lambda = ({R_PENALTIES})[1:20])", usual=400, width=1000),
    Workload("best subsets of 15 columns", 2, lambda d: score(d.folds, tc.regsubsets, f"y ~ {d.everything}", grid={"size": range(1, 16)}),
             "cv(function(a, b) {x <- cbind(`(Intercept)` = 1, as.matrix(b[1:15])); lapply(coef(leaps::regsubsets(as.matrix(a[1:15]), a$y, nvmax = 15), 1:15), function(k) x[, names(k)] %*% k)})", usual=5000, width=15),
    Workload("stepwise lm, 12 columns", 2, lambda d: score(d.folds, tc.stepwise(tc.lm), f"y ~ {d.everything}"),
             "cv(function(a, b) predict(step(do.call(lm, list(reformulate(names(d)[1:12], 'y'), a)), trace = 0), b))", usual=5000, width=12),
    Workload("stepwise logistic, 8 columns", 2, lambda d: score(d.folds, tc.stepwise(tc.glm), f"ill ~ {d.everything}", family="binomial"),
             "cv(function(a, b) predict(step(do.call(glm, list(reformulate(names(d)[1:8], 'ill'), binomial, a)), trace = 0), b))", usual=2000, width=8),
    Workload("caret.train, glmnet", 2, lambda d: tc.caret.train(LINEAR, d.frame, method="glmnet", preprocess=["center", "scale"], control=tc.caret.train_control("cv"), seed=1),
             f"train({LINEAR}, d, method = 'glmnet', preProcess = c('center', 'scale'), trControl = trainControl('cv'))", usual=5000),
    Workload("boosting, 4 numbers of rounds", 2, lambda d: score(d.folds, tc.estimator(booster(), encode="native"), LINEAR, grid=ROUNDS),
             python=lambda d: selection.GridSearchCV(booster(), ROUNDS, cv=d.pairs, refit=False).fit(d.pandas, d.columns["y"]), usual=2000),
    Workload("scikit-learn Poisson, exposure", 1, lambda d: score(d.folds, tc.estimator(linear.PoissonRegressor()), "claims ~ x0 + x1 + x2 + g", exposure="exposure"),
             python=lambda d: selection.cross_val_score(linear.PoissonRegressor(), d.design, d.columns["claims"] / d.columns["exposure"], cv=d.pairs, params={"sample_weight": d.columns["exposure"]})),
    Workload("script from a cold start", 1,
             lambda d: script(COLD.format(d.n) + "import tidycv as tc; tc.collect_metrics(tc.map_models(tc.crossv_kfold({'x': x[:, 0], 'y': x[:, 1]}), tc.lm, 'y ~ poly(x, d)', grid={'d': range(1, 9)}))"),
             """system2('Rscript', c('-e', shQuote(sprintf('library(modelr); r <- crossv_kfold(data.frame(x = rnorm(%1$d), y = rnorm(%1$d))); s <- lapply(1:8, function(p) mapply(function(a, b) rmse(lm(y ~ poly(x, p), a), b), r$train, r$test))', nrow(d)))))""",
             lambda d: script(COLD.format(d.n) + "from sklearn import linear_model as l, model_selection as m; [m.cross_val_score(l.LinearRegression(), np.vander(x[:, 0], p + 1), x[:, 1]) for p in range(1, 9)]")),
]

CALLS = [
    Workload("Rng.sample", 1, lambda d: tc.Rng(1).sample(d.n), "{set.seed(1); sample.int(nrow(d))}", usual=1_000_000, width=0),
    Workload("crossv_kfold", 1, lambda d: tc.crossv_kfold(d.frame, 10, seed=1), "vfold_cv(d, 10)",
             lambda d: list(selection.KFold(10, shuffle=True).split(d.columns["y"])), usual=1_000_000, width=0),
    Workload("crossv_kfold, strata", 1, lambda d: tc.crossv_kfold(d.frame, 10, strata="kind", seed=1), "vfold_cv(d, 10, strata = kind)",
             lambda d: list(selection.StratifiedKFold(10, shuffle=True).split(d.x, d.columns["kind"]))),
    Workload("crossv_kfold, group", 1, lambda d: tc.crossv_kfold(d.frame, 10, group="patient", seed=1),
             python=lambda d: list(selection.GroupKFold(10).split(d.x, groups=d.columns["patient"])), usual=50_000),
    Workload("crossv_mc", 1, lambda d: tc.crossv_mc(d.frame, 20, seed=1), "crossv_mc(d, 20)", lambda d: list(selection.ShuffleSplit(20).split(d.x))),
    Workload("crossv_loo", 1, lambda d: tc.crossv_loo(d.frame), "crossv_loo(d)", usual=1000),
    Workload("crossv_manual", 1, lambda d: d.folds, python=lambda d: list(selection.PredefinedSplit(d.columns["fold"]).split())),
    Workload("bootstrap", 1, lambda d: tc.bootstrap(d.frame, 100, seed=1), "modelr::bootstrap(d, 100)"),
    Workload("permute", 1, lambda d: tc.permute(d.frame, 20, "y", seed=1), "permute(d, 20, y)"),
    Workload("resample_partition", 1, lambda d: tc.resample_partition(d.frame, {"a": 0.7, "b": 0.3}, seed=1), "resample_partition(d, c(a = 0.7, b = 0.3))"),
    Workload("initial_split", 1, lambda d: tc.initial_split(d.frame, strata="y", seed=1).train, "training(initial_split(d, strata = y))"),
    Workload("initial_time_split", 1, lambda d: tc.initial_time_split(d.frame, order_by="day").train, "training(initial_time_split(d[order(d$day), ]))"),
    Workload("rolling_origin", 1, lambda d: tc.rolling_origin(d.frame, "3mo", "1w", order_by="day"),
             "sliding_period(d[order(d$day), ], day, 'week', lookback = Inf, skip = 12)"),
    Workload("check_leakage", 1, lambda d: tc.check_leakage(d.folds, by=["patient", "g"]),
             "{key <- paste(d$patient, d$g); sapply(0:9, function(j) sum(key[d$fold == j] %in% key[d$fold != j]))}"),
    Workload("create_folds", 1, lambda d: tc.caret.create_folds(d.frame["y"], seed=1), "createFolds(d$y)"),
    Workload("create_data_partition", 1, lambda d: tc.caret.create_data_partition(d.frame["y"], seed=1), "createDataPartition(d$y)"),
    Workload("model_matrix", 1, lambda d: tc.model_matrix(d.frame, "~ poly(x0, 3) + x1 * g"), "model_matrix(d, ~ poly(x0, 3) + x1 * g)"),
    Workload("lm", 1, lambda d: tc.lm(LINEAR, d.frame), f"lm({LINEAR}, d)", usual=100_000),
    Workload("glm", 1, lambda d: tc.glm(LOGISTIC, d.frame, family="binomial"), f"glm({LOGISTIC}, binomial, d)", usual=100_000),
    Workload("lmer and tidy", 1, lambda d: tc.tidy(tc.lmer("y ~ x0 + (x0 | site)", d.frame)), "summary(lmerTest::lmer(y ~ x0 + (x0 | site), d))", usual=5000),
    Workload("glmer and tidy", 1, lambda d: tc.tidy(tc.glmer("ill ~ x0 + (1 | site)", d.frame, family="binomial")), "summary(lme4::glmer(ill ~ x0 + (1 | site), d, binomial))", usual=3000),
    Workload("gam, a curve and a surface", 1, lambda d: tc.gam("y ~ s(x0) + te(x1, x2)", d.frame), "mgcv::gam(y ~ s(x0) + te(x1, x2), data = d)", usual=5000),
    Workload("last_fit", 1, lambda d: tc.collect_metrics(tc.last_fit(tc.initial_split(d.frame, seed=1), tc.lm, LINEAR)),
             f"{{s <- initial_split(d); rmse(lm({LINEAR}, training(s)), testing(s))}}"),
    Workload("predict", 1, lambda d: d.model.predict(d.frame), "predict(m, d)", usual=100_000),
    Workload("knn and predict", 1, lambda d: tc.knn(f"y ~ {d.everything}", d.frame).predict(d.frame),
             "{x <- scale(d[1:4]); knn.reg(x, x, d$y, 5)}", lambda d: make_pipeline(StandardScaler(), KNeighborsRegressor()).fit(d.x, d.columns["y"]).predict(d.x)),
    Workload("add_predictions, interval", 1, lambda d: tc.add_predictions(d.frame, d.model, interval="confidence"), "cbind(d, predict(m, d, interval = 'confidence'))"),
    Workload("add_residuals", 1, lambda d: tc.add_residuals(d.frame, d.model), "add_residuals(d, m)"),
    Workload("gather_predictions", 1, lambda d: tc.gather_predictions(d.frame, a=d.model, b=d.larger), "gather_predictions(d, a = m, b = m)"),
    Workload("spread_residuals", 1, lambda d: tc.spread_residuals(d.frame, a=d.model, b=d.larger), "spread_residuals(d, a = m, b = m)"),
    Workload("data_grid", 1, lambda d: tc.data_grid(d.frame, "g", x0=tc.seq_range(d.frame["x0"], 50), model=d.model), "data_grid(d, g, x0 = seq_range(x0, 50), .model = m)"),
    Workload("tidy", 1, lambda d: tc.tidy(d.model), "tidy(m)"),
    Workload("glance", 1, lambda d: tc.glance(d.model), "glance(m)"),
    Workload("augment", 1, lambda d: tc.augment(d.model), "augment(m)"),
    Workload("anova", 1, lambda d: tc.anova(d.model, d.larger), "anova(m, larger)"),
    Workload("rmse(model, data)", 1, lambda d: tc.rmse(d.model, d.frame), "rmse(m, d)"),
    Workload("qae", 1, lambda d: tc.qae(d.model, d.frame), "qae(m, d)"),
    Workload("collect_metrics", 1, lambda d: tc.collect_metrics(d.results),
             python=lambda d: [(metrics.root_mean_squared_error(*p), metrics.mean_absolute_error(*p)) for p in d.predictions]),
    Workload("select_best", 1, lambda d: tc.select_best(d.results, tc.rmse), python=lambda d: np.argmin([metrics.root_mean_squared_error(*p) for p in d.predictions])),
    Workload("class metrics", 1, lambda d: tc.add_metrics(d.classified, tc.log_loss, tc.roc_auc, tc.f1, tc.kappa),
             python=lambda d: [(metrics.log_loss(s["truth"], s["prob"]), metrics.roc_auc_score(s["truth"], s["prob"]), metrics.f1_score(s["truth"], s["pred"]),
                                metrics.cohen_kappa_score(s["truth"], s["pred"])) for s in d.scored]),
    Workload("confusion_matrix", 1, lambda d: tc.confusion_matrix(d.classified), python=lambda d: sum(metrics.confusion_matrix(s["truth"], s["pred"]) for s in d.scored)),
    Workload("roc_curve", 1, lambda d: tc.roc_curve(d.classified),
             python=lambda d: metrics.roc_curve(*d.pooled("prob"))),
    Workload("sliding_period", 1, lambda d: tc.sliding_period(d.frame, "day", "week", lookback=3), "sliding_period(d[order(d$day), ], day, 'week', lookback = 3)"),
    Workload("design and transform", 1, lambda d: tc.design(LINEAR, d.frame).transform(d.frame), f"{{model.matrix({LINEAR}, d); model.matrix(delete.response(terms(m)), d)}}"),
    Workload("prep and bake", 1, lambda d: STEPS.prep(d.frame).bake(d.frame), python=lambda d: pipeline()[0].fit(d.pandas).transform(d.pandas)),
    Workload("glmnet, one penalty", 1, lambda d: tc.glmnet(LINEAR, d.frame, penalty=0.01), f"glmnet::glmnet(model.matrix({LINEAR}, d)[, -1], d$y, lambda = 0.01)"),
    Workload("penalty_grid", 1, lambda d: tc.penalty_grid(LINEAR, d.frame), f"glmnet::glmnet(model.matrix({LINEAR}, d)[, -1], d$y)$lambda"),
    Workload("tidy, HC3", 1, lambda d: tc.tidy(d.model, vcov="HC3"), "sandwich::vcovHC(m)"),
    Workload("tidy, clustered", 1, lambda d: tc.tidy(d.model, cluster=d.frame["site"]), "sandwich::vcovCL(m, cluster = d$site)"),
    Workload("tidy, profile intervals", 1, lambda d: tc.tidy(d.logistic, 0.95, conf_method="profile"), "suppressMessages(confint(logistic))", usual=5000),
    Workload("drop1", 1, lambda d: tc.drop1(d.model), "drop1(m, test = 'F')"),
    Workload("add1, logistic", 1, lambda d: tc.add1(d.logistic, "~ . + x3 + exposure"), "add1(logistic, ~ . + x3 + exposure, test = 'Chisq')"),
    Workload("update", 1, lambda d: tc.update(d.model, ". ~ . + x3", data=d.frame), "update(m, . ~ . + x3)"),
    Workload("vif", 1, lambda d: tc.vif(d.model), "car::vif(m)"),
    Workload("add_residuals, deviance", 1, lambda d: tc.add_residuals(d.frame, d.logistic, type="deviance"), "cbind(d, resid = residuals(logistic))"),
    Workload("pr_auc and average_precision", 1, lambda d: tc.collect_metrics(d.classified, tc.pr_auc, tc.average_precision, pooled=True),
             python=lambda d: (metrics.auc(*metrics.precision_recall_curve(*d.pooled("prob"))[1::-1]), metrics.average_precision_score(*d.pooled("prob")))),
    Workload("mcc and bal_accuracy", 1, lambda d: tc.collect_metrics(d.classified, tc.mcc, tc.bal_accuracy, pooled=True),
             python=lambda d: (metrics.matthews_corrcoef(*d.pooled("pred")), metrics.balanced_accuracy_score(*d.pooled("pred")))),
    Workload("at_threshold, 9 thresholds", 1, lambda d: tc.collect_metrics(tc.at_threshold(d.classified, np.arange(1, 10) / 10), tc.bal_accuracy),
             python=lambda d: [metrics.balanced_accuracy_score(s["truth"], s["prob"] > t / 10) for s in d.scored for t in range(1, 10)]),
    Workload("calibration_curve", 1, lambda d: tc.calibration_curve(d.classified), python=lambda d: calibration_curve(*d.pooled("prob"), n_bins=10, strategy="quantile")),
    Workload("calibration_slope and calibration_intercept", 1, lambda d: tc.collect_metrics(d.classified, tc.calibration_slope, tc.calibration_intercept),
             python=lambda d: [linear.LogisticRegression(C=np.inf).fit(logit(s["prob"])[:, None], s["truth"]) for s in d.scored]),
    Workload("pinball", 1, lambda d: tc.collect_metrics(d.results, tc.pinball(0.9)), python=lambda d: [metrics.mean_pinball_loss(*p, alpha=0.9) for p in d.predictions]),
    Workload("a backtest, mase by horizon", 1, lambda d: tc.collect_metrics(tc.map_models(tc.rolling_origin(d.frame, d.n // 2, 5, skip=d.n // 200 - 1), tc.lm, LINEAR), tc.mase(), by="horizon")),
    Workload("gain_curve", 1, lambda d: tc.gain_curve(d.classified), python=lambda d: metrics.roc_curve(*d.pooled("prob"))),
    Workload("permutation_importance", 1, lambda d: tc.permutation_importance(d.classified, tc.log_loss, seed=1),
             python=lambda d: [permutation_importance(fit, d.design[test], d.columns["ill"][test], scoring="neg_log_loss") for fit, (_, test) in zip(d.peer_fits, d.pairs, strict=True)]),
    Workload("partial_dependence", 1, lambda d: tc.partial_dependence(d.logistic, d.frame, "x0", grid=np.linspace(-2, 2, 50)),
             python=lambda d: partial_dependence(d.peer_fits[0], d.design, [0], custom_values={0: np.linspace(-2, 2, 50)}, method="brute")),
    Workload("marginal_effects", 1, lambda d: tc.marginal_effects(d.logistic, d.frame)),
    Workload("save and load a model", 1, lambda d: round_trip(tc.save, tc.load, d.logistic), python=lambda d: round_trip(joblib.dump, joblib.load, d.peer_fits[0])),
    Workload("save and load results", 1, lambda d: round_trip(tc.save, tc.load, d.results)),
    Workload("race_models, 9 trees", 1, lambda d: tc.race_models(d.folds, tc.estimator(DecisionTreeRegressor()), LINEAR, grid=DEPTHS, metric=tc.rmse),
             python=lambda d: selection.GridSearchCV(DecisionTreeRegressor(), DEPTHS, cv=d.pairs, refit=False).fit(d.design, d.columns["y"]), usual=2000),
    Workload("search_models, 5 trees", 1, lambda d: tc.search_models(d.folds, tc.estimator(DecisionTreeRegressor()), LINEAR, space=DEPTHS, metric=tc.rmse, n=5, seed=1),
             python=lambda d: selection.RandomizedSearchCV(DecisionTreeRegressor(), DEPTHS, n_iter=5, cv=d.pairs, refit=False, random_state=1).fit(d.design, d.columns["y"]), usual=2000),
    Workload("grid_space_filling", 1, lambda d: tc.grid_space_filling({"a": range(10**6), "b": range(50)}, d.n, seed=1),
             python=lambda d: list(selection.ParameterSampler({"a": range(10**6), "b": range(50)}, d.n, random_state=1)), usual=500),
    Workload("score_intervals, 200 draws of roc_auc", 10, lambda d: tc.score_intervals(d.classified[:1], tc.roc_auc, n=200, seed=1),
             python=lambda d: [metrics.roc_auc_score(*resample(d.scored[0]["truth"], d.scored[0]["prob"])) for _ in range(200)], usual=200_000),
    Workload("bootstrap and optimism, logistic, 100", 2, lambda d: tc.optimism(tc.map_models(tc.bootstrap(d.frame, 100, seed=1), tc.glm, LOGISTIC, family="binomial"), tc.brier),
             f"lapply(1:100, function(i) {{s <- d[sample(nrow(d), replace = TRUE), ]; f <- glm({LOGISTIC}, binomial, s); mean((fitted(f) - s$ill)^2) - mean((predict(f, d, 'response') - d$ill)^2)}})", usual=2000),
    Workload("conformal and collect_coverage", 2, lambda d: tc.collect_coverage(tc.map_models(d.folds, tc.conformal(tc.lm, resampler=lambda s: tc.crossv_kfold(s, 5, seed=1)), LINEAR)),
             python=lambda d: [(np.quantile(np.abs(d.columns["y"][a] - selection.cross_val_predict(ridge(), d.design[a], d.columns["y"][a])), 0.95),
                                ridge().fit(d.design[a], d.columns["y"][a]).predict(d.design[b])) for a, b in d.pairs]),
    Workload("stream.cross_validate, Poisson", 2, lambda d: tc.stream.cross_validate(pl.scan_parquet(d.file), tc.glm, "claims ~ x0 + x1 + x2 + g", fold="fold", metrics=[tc.deviance_poisson], family="poisson"),
             python=lambda d: selection.cross_val_score(linear.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-8), *read_whole(d, "claims"), cv=d.pairs, scoring="neg_mean_poisson_deviance"), usual=200_000),
    Workload("stream.fit, lm", 1, lambda d: tc.stream.fit(pl.scan_parquet(d.file), tc.lm, LINEAR), python=lambda d: ridge().fit(*read_whole(d, "y")), usual=200_000),
    Workload("collect_metrics by subgroup", 1, lambda d: tc.collect_metrics(d.results, tc.rmse, by="g")),
    Workload("compare_models", 1, lambda d: tc.compare_models(d.results, tc.rmse)),
    Workload("collect_predictions", 1, lambda d: tc.collect_predictions(d.results)),
]
# fmt: on

WORKLOADS = {workload.name: workload for workload in REFERENCE + JOBS + CALLS}
