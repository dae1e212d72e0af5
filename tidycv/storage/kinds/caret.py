"""The result of `caret.train`, and the fitters and the preprocessing that it uses."""

from typing import Any

import polars as pl

from tidycv.caret.control import Control
from tidycv.caret.methods import Glmnet
from tidycv.caret.preprocess import Preprocessed
from tidycv.caret.training import Trained
from tidycv.core.conforms import Names
from tidycv.storage.kind import AnyFitter, AnyModel, Kind

KINDS = [
    Kind(
        "caret",
        Trained,
        {
            "title": str,
            "control": Control,
            "metric": str,
            "results": pl.DataFrame,
            "best_tune": dict[str, Any],
            "final_model": AnyModel,
        },
        build=lambda **own: Trained(resamples=None, **own),  # they hold all the data
    ),
    Kind("caret_glmnet_fitter", Glmnet, {}),
    Kind("caret_preprocess_fitter", Preprocessed, {"fitter": AnyFitter, "methods": Names}),
]
