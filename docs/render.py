"""Build the site in build/site: the README, these pages, the vignettes with their output, and the API reference."""

import contextlib
import inspect
import io
import json
import re
import shutil
import subprocess
import sys
import warnings
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl
from sklearn.linear_model import LinearRegression

import tidycv as tc

ROOT = Path(__file__).parent.parent
PAGES = ROOT / "build" / "pages"
# Both are in the order of the README's table.
MANUAL = {
    "Start": ["index", "choosing", "from-r"],
    "Prepare": ["resampling", "formulas", "recipes"],
    "Fit": ["models", "selecting", "smooths", "mixed", "estimators", "searching"],
    "Score": ["metrics", "judging", "uncertainty"],
    "Report and use": ["reporting", "effects", "predicting", "saving"],
    "Scale up": ["workers", "streaming", "speed"],
    "Look deeper": ["calibration", "extending", "architecture"],
}
VIGNETTES = (
    "polynomial",
    "diamonds",
    "splits",
    "duplicates",
    "messy",
    "many_models",
    "selection",
    "smooths",
    "mixed",
    "booster",
    "backtest",
    "classification",
    "risk",
)
SECTIONS = {
    "resample": "Resampling",
    "formula": "Formulas",
    "recipes": "Recipes",
    "models": "Fitters",
    "fitted": "Fitted models",
    "fitting": "Fitting many models",
    "metrics": "Metrics",
    "selection": "Choosing a model",
    "verbs": "Predictions and reports",
    "plots": "Plots",
    "storage": "Saving",
    "stream": "Beyond memory",
    "caret": "caret",
    "datasets": "Data sets",
    "core": "Building blocks",
    "errors": "Errors",
}
INTRODUCTION = """# API reference

The examples assume `import numpy as np`, `import polars as pl`, `import tidycv as tc` and `from tidycv import caret`.

## Common arguments

These arguments mean the same wherever they appear, unless an entry says otherwise.

| argument | meaning |
| --- | --- |
"""
ARGUMENTS = {
    "data": "The rows: a polars or pandas frame, a dict of columns, or a `Resample`.",
    "formula": 'An [R formula](formulas.md) as text, such as `"y ~ x + log(z)"`.',
    "context": "A dict of more constants and functions for the formula to use.",
    "weights": "The name of a column that has a weight for each row.",
    "seed": "An int, which acts as R's `set.seed`; an `Rng`, which continues its stream; or `None`.",
    "group": "A column, or several, whose rows stay on the same side of each split.",
    "resamples": "A resamples frame, as from `crossv_kfold` or `bootstrap`.",
    "fitter": "A function of a formula and data that returns a model, such as `tc.lm`.",
    "model": "A fitted model: a built-in one, or [your own](extending.md).",
    "fits": "In the `spread_` and `gather_` verbs, the result of `fit_with`.",
    "models": "In those verbs, fitted models as keyword arguments, whose names label them.",
    "results": "A results frame, as from `map_models`, `fit_with` or `last_fit`.",
    "metric": "A `Metric`, such as `tc.rmse`.",
    "metrics": "Any number of those.",
    "pooled": "Whether to score each repeat's predictions together. See `collect_metrics`.",
    "common_rows": "Whether to score only the rows that every candidate predicted.",
    "event": "The class to judge against the rest. By default the second of two, or each of more.",
    "level": "The confidence level of an interval, such as 0.95.",
    "unseen": 'What a factor level that training lacked gives: `"error"`, or `"null"` for a null.',
    "n_jobs": "The number of [workers](workers.md), or -1 for all cores.",
    "progress": "Whether to show a progress bar. By default, work that lasts over two seconds does.",
    "columns": "In a `step_*` method, the columns to work on: names or polars selectors. See `Recipe`.",
    "keep_original_cols": "Whether a step keeps the columns from which it makes new ones.",
}
MODELS = """Every model has its `.formula`, and `.nobs`, the number of rows that it used. The model of a wrapper,
such as `workflow`, holds another as `.model`, and also offers that one's methods. `regsubsets` gives a model like
`lm`'s. Those of `rlm` and `multinom` have the `.design` that they learned, without its rows."""
# Users get these from a function, so their constructors are not shown.
MADE_BY_TIDYCV = {"Candidate", "Design", "PreparedRecipe", "Recipe", "Resample", "Split"}
MADE_BY_TIDYCV |= {"caret.Control", "caret.Trained"}
# The members to show of those classes that also have some for tidycv's own use.
CHOSEN_MEMBERS = {
    "Candidate": ["fit"],
    "DesignModel": ["predict_design", "orthogonalize"],
    "Metric": ["expr", "for_event", "from_numpy", "score", "weighted"],
    "PreparedRecipe": ["bake", "tidy"],
    "Recipe": ["prep", *(key for key in vars(tc.Recipe) if key.startswith("step_"))],
    "Split": [],  # its docstring explains its parts
    "WrappedModel": ["rows_in", "predictions_out", "intervals_out", "rewrap"],
    "Wrapper": ["fit_inner"],
    "caret.Control": ["describe"],
    "caret.Trained": [],  # they are among those of the fitted models
}


def vignette(name: str) -> str:
    """Run a percent-format script cell by cell, and give it as Markdown with what each cell printed and plotted."""
    page, names = [], {}
    for cell in re.split(r"^# %%", (ROOT / "vignettes" / f"{name}.py").read_text(encoding="utf-8"), flags=re.M)[1:]:
        marker, body = cell.split("\n", 1)
        if "[markdown]" in marker:
            page.append(re.sub(r"^# ?", "", body, flags=re.M))
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(record=True) as caught:
            exec(body, names)
        saved = re.compile(r"^Saved (.*\.png)\n", re.M)
        text = "".join(f"Warning: {w.message}\n" for w in caught if w.category is UserWarning)
        text += saved.sub("", printed.getvalue())
        page += [f"```python\n{body.strip()}\n```", f"```text\n{text}```" if text else ""]
        for path in map(Path, saved.findall(printed.getvalue())):
            shutil.copy(path, PAGES)
            page.append(f"![{path.stem}]({path.name})")
    return "\n\n".join(page)


def public() -> dict[str, Any]:
    """What users import, by name."""
    things = {name: getattr(tc, name) for name in tc.__all__ if not inspect.ismodule(getattr(tc, name))}
    things |= {f"caret.{name}": getattr(tc.caret, name) for name in tc.caret.__all__}
    things |= {f"stream.{name}": getattr(tc.stream, name) for name in tc.stream.__all__}
    return things | {f"datasets.{name}": getattr(tc.datasets, name) for name in ("cubic", "diamonds")}


def example_models() -> dict[str, Any]:
    """A model of each built-in kind, under the name of the function that makes it."""
    data = tc.datasets.cubic(40).with_columns(count=pl.int_range(40) ** 2 % 23, group=pl.Series(["a", "b"] * 20))
    folds = partial(tc.crossv_kfold, k=2, seed=1)
    thresholds = tc.at_threshold(tc.map_models(folds(data), tc.multinom, "group ~ x"), [0.4])
    return {
        "lm": tc.lm("y ~ x", data),
        "glm": tc.glm("count ~ x", data, family="poisson"),
        "glm_nb": tc.glm_nb("count ~ x", data),
        "gam": tc.gam("y ~ s(x, k = 4)", data),
        "lmer": tc.lmer("y ~ 1 + (1 | I(x > median(x)))", data),
        "glmer": tc.glmer("count ~ 1 + (1 | x)", data, family="poisson"),
        "rlm": tc.rlm("y ~ x", data),
        "multinom": tc.multinom("group ~ x", data),
        "glmnet": tc.glmnet("y ~ x", data, penalty=0.1),
        "knn": tc.knn("y ~ x", data, k=3),
        "estimator": tc.estimator(LinearRegression())("y ~ x", data),
        "workflow": tc.workflow(tc.recipe("y ~ x").step_normalize(), tc.lm)("y ~ x", data),
        "original_scale": tc.original_scale(tc.lm)("log1p(count) ~ x", data),
        "stepwise": tc.stepwise(tc.lm)("y ~ x", data),
        "tuned": tc.tuned(tc.knn, grid={"k": [3]}, resampler=folds, metric=tc.rmse)("y ~ x", data),
        "conformal": tc.conformal(tc.knn, resampler=folds)("y ~ x", data),
        "at_threshold": tc.select_best(thresholds, tc.accuracy).fit(data),
        "caret.train": tc.caret.train("y ~ x", data, seed=1),
    }


def completions(kind: type) -> list[str]:
    """The names that a kind of model offers after the dot, apart from those that a wrapper passes on."""
    return sorted({name for base in kind.__mro__ for name in vars(base).get("for_users", "").split()})


def summary_of(kind: type) -> str:
    """The first line of a model's docstring, which is for users. The rest is about its insides."""
    return inspect.getdoc(kind).partition("\n")[0]


def is_error(thing: object) -> bool:
    return inspect.isclass(thing) and issubclass(thing, Exception)


def is_member(thing: object) -> bool:
    """Whether it is a method or a property, and so can have a docstring."""
    return inspect.isfunction(thing) or isinstance(thing, property | cached_property)


def members(name: str, thing: Any) -> dict[str, Any]:
    """The methods and properties of a public class that are meant for users."""
    if not inspect.isclass(thing):
        return {}
    keys = CHOSEN_MEMBERS.get(name, [key for key in dir(thing) if not key.startswith("_")])
    return {f"{name}.{key}": getattr(thing, key) for key in keys if is_member(getattr(thing, key))}


def call_of(name: str, thing: Any) -> inspect.Signature | None:
    """How users call it, or None if they do not."""
    if name in MADE_BY_TIDYCV or not callable(thing) or is_error(thing):
        return None
    parameters = inspect.signature(thing).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"])


def entry(name: str, thing: Any, level: str = "###", note: str = "") -> str:
    """A heading, the call, the docstring with its example fenced, and the entries of any members."""
    text, arrow, example = (inspect.getdoc(thing) or "").partition(">>>")
    parts = [f"{level} {name}", note]
    if (call := call_of(name, thing)) is not None:
        parts.append(f"```python\n{name}{call}\n```")
    if is_error(thing):
        parts.append(f"A kind of {' and of '.join(f'`{base.__name__}`' for base in thing.__bases__)}.")
    parts.append(text)
    if arrow:
        parts.append(f"```pycon\n>>>{example}\n```")
    parts += [entry(key, member, "####") for key, member in members(name, thing).items()]
    return "\n\n".join(part for part in parts if part)


def model_entries(models: dict[str, Any]) -> list[str]:
    """A list of the kinds of model, then each method and property once, with the models that have it."""
    rows = []
    found: dict[str, dict[str | None, list[str]]] = {}  # by name, then by docstring: the makers of its models
    for maker, model in models.items():
        kind = type(model)
        links = []
        for key in completions(kind):
            member = getattr(kind, key, None)
            if is_member(member) and key not in ("formula", "nobs"):  # which are plain attributes of most models
                found.setdefault(key, {}).setdefault(inspect.getdoc(member), []).append(maker)
                links.append(f"[{key}](#model{key})")
        rows.append(f"**`{maker}`**: {summary_of(kind)} See {', '.join(links)}.")
    entries = [MODELS, *rows]
    for key, variants in sorted(found.items()):
        for at, makers in enumerate(variants.values()):
            member = getattr(type(models[makers[0]]), key)
            note = f"*For {', '.join(f'`{maker}`' for maker in makers)}:*"
            text = entry(f"model.{key}", member, note=note)
            entries.append(text.partition("\n\n")[2] if at else text)  # variants share one heading
    return entries


def reference() -> str:
    table = "\n".join(f"| `{name}` | {meaning} |" for name, meaning in ARGUMENTS.items())
    sections: dict[str, list[str]] = {title: [] for title in SECTIONS.values()}
    functions_first = sorted(public().items(), key=lambda item: inspect.isclass(item[1]))
    for name, thing in functions_first:
        part = "errors" if is_error(thing) else thing.__module__.split(".")[1]
        sections[SECTIONS[part]].append(entry(name, thing))
    sections[SECTIONS["fitted"]] = model_entries(example_models())
    body = [f"## {title}\n\n" + "\n\n".join(entries) for title, entries in sections.items()]
    return "\n\n".join([INTRODUCTION + table, *body])


def main() -> None:
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    sys.path.insert(0, str(ROOT / "vignettes"))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = {"index": re.sub(r"\]\(vignettes/(\w+)\.py", r"](vignette-\1.md", readme).replace("](docs/", "](")}
    vignettes = {f"vignette-{name}": vignette(name) for name in VIGNETTES}  # some share a name with a manual page
    pages |= vignettes | {"api": reference()}
    for name, text in pages.items():
        (PAGES / f"{name}.md").write_text(text, encoding="utf-8")
    groups = MANUAL | {"Vignettes": list(vignettes), "Reference": ["api"]}
    nav = [{title: [f"{name}.md" for name in names]} for title, names in groups.items()]
    settings = PAGES.with_name("mkdocs.yml")
    settings.write_text(
        "site_name: tidycv\ndocs_dir: pages\nsite_dir: site\nuse_directory_urls: false\ntheme: readthedocs\n"
        f"nav: {json.dumps(nav)}\n"
    )
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--quiet", "-f", settings], check=True)
    print("Open build/site/index.html")


if __name__ == "__main__":
    main()
