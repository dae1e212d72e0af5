import subprocess
import sys

import pytest
from helpers import sample_data

import tidycv as tc


def test_a_warning_points_at_the_users_line_even_through_pipe():
    with pytest.warns(UserWarning, match=r"I\(x\^2\)") as caught:
        tc.crossv_kfold(sample_data()).pipe(tc.map_models, tc.lm, "y ~ x^2", sweep=False)
    assert [warning.filename for warning in caught] == [__file__]


def test_importing_is_light_and_fitting_leaves_the_warning_filters_alone():
    code = """
import sys, warnings, tidycv
tidycv.datasets.diamonds()
assert not {"matplotlib", "plotnine", "sklearn", "statsmodels", "pandas"} & set(sys.modules)
tidycv.glm("y ~ x", tidycv.datasets.cubic()).statsmodels
assert not [entry for entry in warnings.filters if "statsmodels" in entry[2].__module__]
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""
