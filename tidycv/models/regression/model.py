"""A regression as users get it: the fit, with all that its training rows can show."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tidycv.core.arrays import Array
from tidycv.models.boundary.model import spread
from tidycv.models.inference import summary
from tidycv.models.outputs.term_tests import TermTests
from tidycv.models.protocol import Diagnostics
from tidycv.models.regression.fit import Regression
from tidycv.models.regression.inference import diagnostics, profile, robust
from tidycv.models.regression.inference.nested import DevianceTests


class ReportedRegression(Regression):
    """What holds for a penalized fit too. Each method is a capability that `models/protocol.py` describes."""

    for_users = "influence summary"

    @contextmanager
    def _using_the_design(self) -> Iterator[None]:
        """The design matrix is built on demand, and is too large to keep."""
        yield
        self.problem.release()

    def influence(self) -> dict[str, Array]:
        """For each row that the model was given: `hat`, `sigma`, `cooksd` and `std_resid`, or NaN if it was dropped."""
        with self._using_the_design():
            found = diagnostics.influence(self)
        return {name: spread(values, self.problem.rows, self.n_given) for name, values in found.items()}

    def diagnostics(self) -> Diagnostics:
        with self._using_the_design():
            return diagnostics.for_plots(self)

    def summary(self) -> str:
        """The coefficient table and the measures of fit, as text."""
        return summary.in_full(self.title, self, [*self._notes_on_the_fit(), *self.notes])

    def _notes_on_the_fit(self) -> list[str]:
        """What the tables do not show."""
        notes = summary.notes_on_rows(self.n_given, self.n_complete, self.nobs)
        if self.classes:
            first, second = self.classes.labels
            notes.append(f"The model is of the probability of {second!r}, against {first!r}.")
        if aliased := len(self.column_names()) - len(self.kept):
            notes.append(
                f"Coefficients that are NA ({aliased:,}) are aliased: the columns before them determine theirs."
            )
        dispersion = summary.number(self.dispersion)
        measures = self.glance()
        if not self.is_lm:
            source = "fixed by the family" if self.family.fixed_dispersion else "estimated from the Pearson residuals"
            notes.append(f"Dispersion: {dispersion}, {source}.")
        elif measures["df_model"] > 0:
            notes.append(
                f"F test: {measures['statistic']:.4g} on {measures['df_model']:,} and {self.df_residual:,} degrees of "
                f"freedom, p = {measures['p_value']:.3g}. Dispersion: {dispersion}."
            )
        if self.separated:
            notes.append(
                "There is separation, so some coefficients are infinite and their standard errors meaningless."
            )
        elif not self.converged:
            notes.append("The fit did not converge.")
        return notes


class RegressionModel(ReportedRegression):
    """A fit without a penalty, which also has robust errors, profile intervals and tests of its terms."""

    for_users = "statsmodels"

    def robust_errors(self, kind: str) -> Array:
        with self._using_the_design():
            return robust.robust_errors(self, kind)

    def clustered_errors(self, ways: Sequence[Array], kind: str | None) -> tuple[Array, int]:
        with self._using_the_design():
            return robust.clustered_errors(self, ways, kind)

    def profile_bounds(self, level: float) -> Array:
        with self._using_the_design():
            return profile.profile_bounds(self, level)

    def term_tests(self) -> TermTests:
        return DevianceTests(self)
