"""Carry scikit-learn's configuration, which belongs to one thread, to the workers."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tidycv.core.running.notices import importing


def sklearn_config() -> dict[str, Any] | None:
    """What `sklearn.set_config` has set in this thread, or None if the program does not use scikit-learn."""
    if "sklearn" not in sys.modules:
        return None
    with importing():
        from sklearn import get_config
    return dict(get_config())


def under_sklearn_config(config: dict[str, Any] | None) -> AbstractContextManager[Any]:
    """Run a block under what `sklearn_config` gave."""
    if config is None:
        return nullcontext()
    with importing():
        from sklearn import config_context
    return config_context(**config)
