"""How much variance inflation each calculation can bear.

A column's inflation is its sum of squares over the part of it that the other columns cannot explain: see
`qr.inflation_of`. Cross-products magnify rounding, which starts at 1e-16, by that factor, and QR by its square root.
"""


class MostInflation:
    """Each limit is named after what is allowed below it."""

    # One fit

    PLAIN_COLUMNS = 1e2
    """The columns serve as they are. An orthonormal basis would cost a pass over the rows, and gain little."""

    CHOLESKY = 1e4
    """A design is factored from its cross-products, which leaves eleven digits. Beyond this it takes QR."""

    SAMPLE_START = 1e6
    """A sample of the rows determines every coefficient well enough to start Newton's method."""

    LEVEL_HESSIAN = 1e6
    """A Hessian is centred within levels. That subtracts, so its rounding is relative to the sums from before."""

    BY_LEVEL = 1e10
    """A fit by sums over levels stands. Nearer to R's limit for an aliased column, the dense fit must decide."""

    CURVATURE = 1e10
    """A short Newton step proves convergence. Beyond this, some direction has lost nearly all its curvature."""

    HESSIAN = 1e11
    """A Hessian is inverted. It only steers the steps, so a few digits are enough."""

    # statsmodels

    STATSMODELS_COLUMNS = 1e6
    """statsmodels gets the columns themselves, and not a basis of them."""

    STATSMODELS_COVARIANCE = 1e7
    """statsmodels' covariance of a GLM is taken, which leaves eight digits."""

    # Sweeps

    FOLD_PRODUCTS = 1e5
    """Least squares in a fold is solved from its cross-products, which leaves ten digits."""

    FOLD_SEARCH = 1e6
    """A fold's search for columns runs on a triangle from its cross-products."""

    FOLD_NEWTON = 1e8
    """A fold's GLM is swept. Each Newton step corrects the rounding of the one before."""

    UNION = 1e8
    """Formulas that are not nested, or that are centred within levels, share one basis."""

    FOLD_QR = 1e12
    """Least squares in a fold is solved by QR, which leaves ten digits."""

    # A fit drops a column at 1e14. Anywhere near that, only the fit itself can say whether it does.

    UNALIASED = 1e13
    """A fold's own fit surely keeps every column."""

    UNALIASED_IN_SEARCH = 1e12
    """The same for a search, whose inflation is known less exactly."""

    UNALIASED_IF_RELEARNED = 1e10
    """The same where that fit would learn other columns of the same span, as `poly` does."""
