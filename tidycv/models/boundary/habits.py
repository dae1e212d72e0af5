"""Arguments that R users type out of habit, and what to write in their place."""

import functools
from collections.abc import Collection, Iterable
from typing import Any, cast

from tidycv.core.checks import KindError
from tidycv.core.signatures import signature_of
from tidycv.models.protocol import Function

_INSTEAD = {
    "subset": "filter the rows first, as in data.filter(pl.col('x') > 0)",
    "contrasts": "write the contrast in the formula, as in C(g, contr.sum) or relevel(g, 'b')",
    "na_action": "a fit drops incomplete rows, and predictions and residuals are null for them, as under na.exclude",
    "offset": "write it in the formula, as in 'y ~ x + offset(log(exposure))'",
    "newdata": "give the new rows as data, as in model.predict(new) or augment(model, new)",
    "interval": "use add_predictions(data, model, interval='confidence') or interval='prediction'",
    "se_fit": "use add_predictions(data, model, se=True)",
    "conf_int": "use tidy(model, conf_level=0.95)",
    "REML": "write it in lower case, as in lmer(formula, data, reml=False)",
    "alpha": "for glmnet's alpha, write mixture=",
    "lambda": "for glmnet's lambda, write penalty=",
    "re_form": "use model.predict(data, random=False)",
    "allow_new_levels": "a mixed model always predicts a new group, without effects, so leave it out",
    "random": "only an unwrapped mixed model predicts with random=False; give the groups a label that training lacked",
    "test": "the test is F, or chi-squared where the family fixes the dispersion, so leave it out",
}


def refuse_habits(function: str, given: Iterable[str], taken: Collection[str]) -> None:
    """Refuse an argument that is R's but not among those `taken`. A dot in its name counts as an underscore."""
    for name in given:
        if name not in taken and (instead := _INSTEAD.get(name.replace(".", "_"))):
            raise KindError(f"{function} has no argument {name!r}; {instead}")


def hints_at_r_arguments(function: Function) -> Function:
    """Make a function refuse an argument of R's, such as `subset=`, with what to write instead. `offers` goes above."""
    parameters = signature_of(function).parameters

    @functools.wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        refuse_habits(function.__name__, options, parameters)
        return function(*arguments, **options)

    return cast(Function, checked)
