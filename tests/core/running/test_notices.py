import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import sample_data

import tidycv as tc
from tidycv.core.running.notices import capture_warnings, importing, warn


def test_a_warning_points_at_the_users_line_even_through_pipe():
    with pytest.warns(UserWarning, match=r"I\(x\^2\)") as caught:
        tc.crossv_kfold(sample_data()).pipe(tc.map_models, tc.lm, "y ~ x^2", sweep=False)
    assert [warning.filename for warning in caught] == [__file__]


def test_importing_is_light_and_fitting_leaves_the_warning_filters_alone():
    code = """
import sys, warnings, tidycv
tidycv.datasets.diamonds()
tidycv.collect_metrics(tidycv.map_models(tidycv.crossv_kfold(tidycv.datasets.cubic()), tidycv.lm, "y ~ poly(x, 2)"))
assert not {"matplotlib", "plotnine", "sklearn", "statsmodels", "pandas"} & set(sys.modules)
tidycv.glm("y ~ x", tidycv.datasets.cubic()).statsmodels
assert not [entry for entry in warnings.filters if "statsmodels" in entry[2].__module__]
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""


def test_overlapping_captures_keep_their_own_warnings_and_leave_other_threads_alone():
    first_is_in, second_is_in, first_is_out = (threading.Event() for _ in range(3))

    def capture(name, is_in, go_on):
        with capture_warnings() as notices:
            is_in.set()
            assert go_on.wait(60)
            warnings.warn(name, RuntimeWarning, stacklevel=1)
        return notices

    with pytest.warns(UserWarning) as heard, ThreadPoolExecutor(2) as pool:
        filters, show = list(warnings.filters), warnings.showwarning
        first = pool.submit(capture, "first", first_is_in, second_is_in)
        first_is_in.wait(60)
        second = pool.submit(capture, "second", second_is_in, first_is_out)
        assert first.result() == [(RuntimeWarning, "first", __name__)]
        warnings.warn("meanwhile", stacklevel=1)
        first_is_out.set()
        assert second.result() == [(RuntimeWarning, "second", __name__)]
        assert (warnings.filters, warnings.showwarning) == (filters, show)
    assert [str(warning.message) for warning in heard] == ["meanwhile"]


@pytest.mark.parametrize("action", ["error", "ignore", "default"])
def test_captures_nest_and_overrule_the_filters(action):
    with warnings.catch_warnings():
        warnings.simplefilter(action)
        with capture_warnings() as outer:
            with capture_warnings() as inner:
                warnings.warn("theirs", FutureWarning, stacklevel=1)
            warn("ours")
    assert (inner, outer) == ([(FutureWarning, "theirs", __name__)], [(UserWarning, "ours", None)])


def test_an_import_leaves_no_filter_behind():
    before = list(warnings.filters)
    with importing():
        warnings.filterwarnings("ignore", "added by a library")
    assert warnings.filters == before
