"""What the models of all wrappers share: they hold another fit as `.model`."""

import copy
from typing import Any, Self

from tidycv.core.frames import DataLike
from tidycv.models.calling import Wrapper
from tidycv.models.protocol import Fitter

# These hold training rows, or read rows in the inner model's own terms, so a wrapper never passes them on as its own.
_INNER_ONLY = frozenset({"blueprint", "design", "problem", "refit"})


def fitter_layers(fitter: Fitter) -> list[Fitter]:
    """A fitter and those that it wraps, from the outside in."""
    return [fitter, *fitter_layers(fitter.fitter)] if isinstance(fitter, Wrapper) else [fitter]


def without_rows(model: Any) -> Any:
    """The model without its training rows, if it can let go of them."""
    return model.without_rows() if hasattr(model, "without_rows") else model


class WrappedModel:
    """Offers the attributes of the inner `.model` that it does not define itself."""

    model: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "model" or name in _INNER_ONLY:
            raise AttributeError(f"this model has no .{name}")
        found = getattr(self.model, name)
        return (lambda data: self.around(found(self.training_rows(data)))) if name == "with_rows" else found

    def training_rows(self, data: DataLike) -> DataLike:
        """The rows that the inner model was fitted to, given those that this one was."""
        return data

    def around(self, model: Any) -> Self:
        """This wrapper round another form of the same fit."""
        twin = copy.copy(self)
        twin.model = model
        return twin

    def without_rows(self) -> Self:
        return self.around(without_rows(self.model))
