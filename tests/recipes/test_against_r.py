import numpy as np
import polars as pl
import polars.selectors as cs
from helpers import FIXTURES, assert_close, cases

import tidycv as tc

SELECTORS = {"numbers": cs.numeric(), "text": cs.string() | cs.enum(), "all": cs.all()}
GRADES = pl.Enum(["none", "low", "mid", "high"])
MESSY = pl.read_csv(FIXTURES / "data" / "messy.csv", null_values="NA", schema_overrides={"grade": GRADES})


@cases("recipes")
def test_baked_rows_are_rs(case):
    recipe = tc.recipe("y ~ .")
    for step in case["steps"]:
        columns = [SELECTORS.get(name, name) for name in step["columns"]]
        recipe = getattr(recipe, f"step_{step['name']}")(*columns, **dict(step["args"]))
    new = pl.concat([MESSY[:4], MESSY[48:]])
    if case["unseen"]:
        new[0, "town"] = "Zug"
    baked = recipe.prep(MESSY[:48]).bake(new)
    assert baked.columns == case["names"]
    for values in baked:
        want = dict(case["baked"]).get(values.name) or new[values.name].to_list()
        if isinstance(values.dtype, pl.Enum):
            assert values.dtype.categories.to_list() == case["levels"][values.name]
        if not values.dtype.is_numeric():
            assert values.to_list() == want
        else:
            is_component = values.name.startswith(("PC", "axis"))  # whose sign depends on the LAPACK build
            assert_close(values * (np.sign(values[0] * want[0]) if is_component else 1), want)
