"""The recipe that users write: its formula, and a method for each step."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tidycv.core.checks import SpecError, suggest
from tidycv.core.frames import DataLike
from tidycv.core.rng import Seed, fix_seed
from tidycv.core.rows import Rows
from tidycv.core.stored import stored
from tidycv.recipes import components, filters, impute, levels, numeric, sampling
from tidycv.recipes.absent_steps import instead_of
from tidycv.recipes.columns import Selection
from tidycv.recipes.prepared import PreparedRecipe, prepare
from tidycv.recipes.roles import outcomes_of, predictors_of, require_plain
from tidycv.recipes.step import Step

Selections = Selection | list[str]


@stored("recipe")
@dataclass(frozen=True, repr=False, eq=False)
class Recipe:
    """A formula and a list of steps, none of which has seen data. `recipe` makes one.

    Each `step_*` method returns a new recipe. It takes column names or polars selectors, and with none takes every
    predictor of a type that it suits. Its other arguments are R's, and any of them may be `tune()`.

    >>> tc.recipe("y ~ .").step_impute_median().step_other("town", threshold=0.1)
    <Recipe y ~ .: impute_median(), other(town, threshold=0.1)>
    """

    formula: str
    steps: tuple[Step, ...] = ()

    def __repr__(self) -> str:
        return f"<Recipe {self.formula}: {', '.join(map(repr, self.steps)) or 'no steps'}>"

    if not TYPE_CHECKING:  # a type checker would take every name for a method

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("step_"):
                return object.__getattribute__(self, name)
            known = [own.removeprefix("step_") for own in dir(self) if own.startswith("step_")]
            raise AttributeError(f"a recipe has no {name}; {instead_of(name.removeprefix('step_'), known)}")

    def prep(self, data: DataLike, **tuned: Any) -> PreparedRecipe:
        """Learn the steps from `data`, and give a `PreparedRecipe`. `tuned` has a value for each `tune()`."""
        if unknown := [name for name in tuned if name not in self.tuned()]:
            raise SpecError(f"no step has tune({unknown[0]!r}); {suggest(unknown[0], self.tuned())}")
        rows = Rows.of(data)
        return prepare(self.settled(tuned), rows, predictors_of(self.formula, rows), outcomes_of(self.formula))[0]

    def tuned(self) -> dict[str, str | None]:
        """The grid names that the steps wait for, each with the direction that is simpler, if that is known."""
        return {name: step.simpler.get(argument) for step in self.steps for argument, name in step.tuned().items()}

    def settled(self, values: Mapping[str, Any]) -> list[Step]:
        """The steps, with a value in place of each `tune()`."""
        for step in self.steps:
            if absent := [name for name in step.tuned().values() if name not in values]:
                raise SpecError(
                    f"step_{step!r} has no value for {absent[0]!r}; give map_models grid={{{absent[0]!r}: [...]}}, "
                    f"or pass one value as {absent[0]}="
                )
        return [step.with_arguments({own: values[name] for own, name in step.tuned().items()}) for step in self.steps]

    def _add(self, kind: type[Step], columns: tuple[Selections, ...], **arguments: Any) -> "Recipe":
        if any(isinstance(given, list | tuple) and not given for given in columns):
            raise SpecError(f"step_{kind.name} is given an empty list of columns; name some, or leave the step out")
        flat = [one for given in columns for one in (given if isinstance(given, list | tuple) else [given])]
        step = kind(tuple(flat), **arguments)
        for argument, name in step.tuned().items():
            if name in self.tuned() and not step.arguments()[argument].name:
                raise SpecError(f"step_{step.name}: an earlier step tunes {name!r} too; name this one, as in tune('b')")
        return replace(self, steps=(*self.steps, step))

    def step_impute_mean(self, *columns: Selections, trim: float = 0) -> "Recipe":
        """Fill gaps with the mean, less a share `trim` at each end. In an integer column it is rounded."""
        return self._add(impute.ImputeMean, columns, trim=trim)

    def step_impute_median(self, *columns: Selections) -> "Recipe":
        """Fill gaps with the median. In an integer column it is rounded."""
        return self._add(impute.ImputeMedian, columns)

    def step_impute_mode(self, *columns: Selections) -> "Recipe":
        """Fill gaps in text and Booleans with the most common value, or in a tie with the first level."""
        return self._add(impute.ImputeMode, columns)

    def step_indicate_na(
        self, *columns: Selections, prefix: str = "na_ind", keep_original_cols: bool = True
    ) -> "Recipe":
        """Add a column `na_ind_x` that is 1 where `x` is missing. `prefix` replaces `na_ind` in its name."""
        return self._add(impute.IndicateNa, columns, prefix=prefix, keep_original_cols=keep_original_cols)

    def step_unknown(self, *columns: Selections, new_level: str = "unknown") -> "Recipe":
        """Give gaps in text a level of their own, called `new_level`."""
        return self._add(levels.Unknown, columns, new_level=new_level)

    def step_novel(self, *columns: Selections, new_level: str = "new") -> "Recipe":
        """Give the level `new_level` to all the values that training did not see."""
        return self._add(levels.Novel, columns, new_level=new_level)

    def step_other(self, *columns: Selections, threshold: float = 0.05, other: str = "other") -> "Recipe":
        """Pool as `other` the unseen levels and those under `threshold`: a share of the rows, or from 1 up a count."""
        return self._add(levels.Other, columns, threshold=threshold, other=other)

    def step_dummy(self, *columns: Selections, one_hot: bool = False, keep_original_cols: bool = False) -> "Recipe":
        """Replace text by a 0/1 column `x_level` for each level but the first, or with `one_hot` for every level."""
        return self._add(levels.Dummy, columns, one_hot=one_hot, keep_original_cols=keep_original_cols)

    def step_zv(self, *columns: Selections) -> "Recipe":
        """Drop columns that have under two distinct values."""
        return self._add(filters.ZeroVariance, columns)

    def step_nzv(self, *columns: Selections, freq_cut: float = 95 / 5, unique_cut: float = 10) -> "Recipe":
        """Drop columns that are constant or nearly so.

        Nearly means that the most common value is over `freq_cut` times as common as the next, and that there are at
        most `unique_cut` distinct values for every 100 rows.
        """
        return self._add(filters.NearZeroVariance, columns, freq_cut=freq_cut, unique_cut=unique_cut)

    def step_corr(
        self, *columns: Selections, threshold: float = 0.9, use: str = "pairwise.complete.obs", method: str = "pearson"
    ) -> "Recipe":
        """Drop columns until no absolute correlation is over `threshold`. `use` and `method` are as in R's `cor`."""
        return self._add(filters.Correlation, columns, threshold=threshold, use=use, method=method)

    def step_log(self, *columns: Selections, base: float = math.e, offset: float = 0, signed: bool = False) -> "Recipe":
        """Take `log(x + offset)` to a `base`, or if `signed`, `sign(x) * log(|x|)` with 0 between -1 and 1."""
        return self._add(numeric.Log, columns, base=base, offset=offset, signed=signed)

    def step_normalize(self, *columns: Selections) -> "Recipe":
        """Subtract the mean and divide by the standard deviation. A constant column is only centred."""
        return self._add(numeric.Normalize, columns)

    def step_yeo_johnson(
        self, *columns: Selections, limits: tuple[float, float] = (-5, 5), num_unique: int = 5
    ) -> "Recipe":
        """Apply the power that makes a column most nearly normal.

        A column is left alone if it has under `num_unique` distinct values, or if its power lies on the `limits`.
        """
        return self._add(numeric.YeoJohnson, columns, limits=limits, num_unique=num_unique)

    def step_pca(
        self,
        *columns: Selections,
        num_comp: int = 5,
        threshold: float | None = None,
        prefix: str = "PC",
        keep_original_cols: bool = False,
    ) -> "Recipe":
        """Replace columns by `num_comp` principal components, or by as many as hold a share `threshold` of variance.

        Their names are `prefix` and a number. As in R, it neither centres nor scales, so put `step_normalize` first.
        """
        arguments = {"num_comp": num_comp, "threshold": threshold, "prefix": prefix}
        return self._add(components.Pca, columns, **arguments, keep_original_cols=keep_original_cols)

    def step_transform(self, transformer: Any, *columns: Selections, **params: Any) -> "Recipe":
        """Replace columns, by default the numbers, by what a scikit-learn `transformer` makes of them.

        `params` are set on the transformer.
        """
        own = copy.deepcopy(transformer)
        return self._add(components.Transform, columns, transformer=own, params=params, seed=fix_seed(None))

    def step_downsample(self, *columns: Selections, under_ratio: float = 1, seed: Seed = None) -> "Recipe":
        """Drop training rows at random, until no class of the outcome is over `under_ratio` times the rarest."""
        return self._add(sampling.Downsample, columns, under_ratio=under_ratio, seed=fix_seed(seed))

    def step_upsample(self, *columns: Selections, over_ratio: float = 1, seed: Seed = None) -> "Recipe":
        """Copy training rows at random, until no class of the outcome is under `over_ratio` times the largest."""
        return self._add(sampling.Upsample, columns, over_ratio=over_ratio, seed=fix_seed(seed))


def recipe(formula: str) -> Recipe:
    """Start a list of preprocessing steps, as R's `recipe`. The formula uses names, `+`, `-` and `.` only.

    Add steps with the `step_*` methods. `workflow` then learns them inside each training part, and `.prep(data)`
    learns them once.

    >>> steps = tc.recipe("y ~ .").step_impute_median().step_normalize()
    >>> steps.prep({"x": [1, None, 3], "y": [4, 5, 9]}).bake({"x": [None, 4]})["x"].to_list()
    [0.0, 2.0]
    """
    require_plain(formula)
    return Recipe(formula)
