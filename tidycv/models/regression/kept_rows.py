"""A fit that keeps its training rows until it is asked to let go of them."""

from abc import abstractmethod

from tidycv.core.checks import InputError
from tidycv.core.conforms import Count
from tidycv.core.rows import Rows
from tidycv.models.regression.coefficients import Coefficients
from tidycv.models.regression.solving.problem import Problem


class KeepsRows(Coefficients):
    """It was given `n_given` rows, of which `n_complete` had no missing value."""

    n_complete: Count
    n_given: Count
    _problem: Problem | None = None

    @property
    @abstractmethod
    def title(self) -> str:
        """The call that makes this fit."""

    @property
    def problem(self) -> Problem:
        if self._problem is None:
            raise InputError(
                f"{self.title} does not keep its training rows, and this needs them; use model.with_rows(data)"
            )
        return self._problem

    @property
    def training_rows(self) -> Rows | None:
        return None if self._problem is None else self._problem.data

    def _not_its_rows(self) -> InputError:
        return InputError(f"data is not the {self.n_given:,} rows that {self.title} was fitted to; pass those rows")
