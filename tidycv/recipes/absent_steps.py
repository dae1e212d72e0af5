"""What to write in place of the steps of R's recipes that tidycv lacks."""

from collections.abc import Collection

from tidycv.core.checks import suggest

_RENAMED = {
    "YeoJohnson": "yeo_johnson",
    "BoxCox": "yeo_johnson",
    "center": "normalize",
    "scale": "normalize",
    "meanimpute": "impute_mean",
    "medianimpute": "impute_median",
    "modeimpute": "impute_mode",
}
_TERMS = {
    "ns": "ns(x, 3)",
    "spline_natural": "ns(x, 3)",
    "bs": "bs(x, 4)",
    "spline_b": "bs(x, 4)",
    "poly": "poly(x, 2)",
    "interact": "x:z",
    "sqrt": "sqrt(x)",
    "inverse": "I(1 / x)",
    "ratio": "I(x / z)",
    "relu": "pmax(x - 1, 0)",
    "cut": "cut(x, 3)",
    "relevel": "relevel(g, 'b')",
    "num2factor": "factor(x)",
    "bin2factor": "factor(x)",
}
_TRANSFORMERS = {
    "impute_knn": "KNNImputer()",
    "impute_linear": "IterativeImputer()",
    "impute_bag": "IterativeImputer(BaggingRegressor())",
    "range": "MinMaxScaler()",
    "percentile": "QuantileTransformer()",
    "discretize": "KBinsDiscretizer()",
    "spatialsign": "Normalizer()",
    "integer": "OrdinalEncoder(), 'g'",
    "lencode_glm": "TargetEncoder(), 'g'",
    "lencode_mixed": "TargetEncoder(), 'g'",
    "ica": "FastICA()",
    "kpca": "KernelPCA()",
    "isomap": "Isomap()",
    "nnmf": "NMF()",
}


def instead_of(step: str, known: Collection[str]) -> str:
    """The advice for a step's name without its `step_`, given the names of the steps that there are."""
    if step in _RENAMED:
        return f"use step_{_RENAMED[step]}()"
    if step in _TERMS:
        return f"write a term such as {_TERMS[step]} in the formula that the workflow is fitted with"
    if step in _TRANSFORMERS:
        return f"use scikit-learn, as in step_transform({_TRANSFORMERS[step]})"
    if step in ("rm", "select"):
        return "choose the columns in the recipe's formula, as in 'y ~ . - id'"
    return (
        "make a change that learns nothing in polars first, or in the formula that the workflow is fitted with, and "
        f"give one that learns to step_transform() as a scikit-learn transformer; or else {suggest(step, known)}"
    )
