"""The data of a benchmark, and what its calls need ready beforehand."""

import datetime as dt
import tempfile
from functools import cached_property

import numpy as np
import polars as pl

import tidycv as tc

LINEAR = "y ~ x0 + x1 + x2 + g"
LOGISTIC = "ill ~ x0 + x1 + x2 + g"


class Inputs:
    """`n` simulated rows. Everything is made on first use, which is never timed."""

    def __init__(self, n: int, width: int) -> None:
        self.n, self.width = n, width

    @cached_property
    def frame(self) -> pl.DataFrame:
        n, rng = self.n, np.random.default_rng(self.n)
        if not self.width:
            return pl.DataFrame({"y": rng.normal(size=n)})
        x = rng.normal(size=(self.width, n))
        signal, exposure = x[:3].sum(axis=0) / 3, rng.uniform(0.5, 2, n)

        def labels(prefix: str, codes: np.ndarray) -> pl.Series:
            return prefix + pl.Series(codes).cast(pl.String)

        return pl.DataFrame({f"x{at}": column for at, column in enumerate(x)}).with_columns(
            y=np.sin(3 * signal) + rng.normal(size=n),
            cost=rng.gamma(5, np.exp(signal) / 5),
            exposure=exposure,
            claims=rng.poisson(exposure * np.exp(signal)),
            ill=(rng.logistic(size=n) < signal).astype(int),
            kind=labels("k", np.digitize(signal + rng.normal(size=n), [-0.5, 0.5])),
            g=labels("g", rng.permutation(n) % 4),
            many=labels("m", rng.permutation(n) % min(500, n // 20)),
            site=rng.permutation(n) % max(n // 50, 10),
            patient=rng.permutation(n) % (n * 4 // 5),
            day=pl.Series(rng.permutation(n) % 200).cast(pl.Date) + dt.timedelta(days=18_000),
            fold=rng.permutation(n) % 10,
        )

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory:
        return tempfile.TemporaryDirectory()

    @cached_property
    def file(self) -> str:
        """The rows as a Parquet file, which lasts as long as this object."""
        self.frame.write_parquet(path := f"{self._folder.name}/rows.parquet")
        return path

    @cached_property
    def x(self) -> np.ndarray:
        """The numeric columns, as peers get them for free."""
        return self.frame.select(pl.col(r"^x\d+$")).to_numpy(order="c")

    @cached_property
    def design(self) -> np.ndarray:
        return tc.model_matrix(self.frame, LINEAR).to_numpy(order="c")[:, 1:].copy()

    @cached_property
    def sparse(self) -> object:
        from scipy import sparse
        from sklearn.preprocessing import OneHotEncoder

        dummies = OneHotEncoder(drop="first").fit_transform(self.frame[["many"]])
        return sparse.hstack([self.x[:, :1], dummies], format="csr")

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        return {column.name: column.to_numpy() for column in self.frame}

    @cached_property
    def everything(self) -> str:
        return " + ".join(f"x{at}" for at in range(self.width))

    @property
    def folds(self) -> pl.DataFrame:
        """Not kept, so that tidycv's time includes reading the fold column."""
        return tc.crossv_manual(self.frame, "fold")

    @cached_property
    def pairs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return tc.index_pairs(self.folds)

    @cached_property
    def model(self) -> object:
        return tc.lm(LINEAR, self.frame)

    @cached_property
    def logistic(self) -> object:
        return tc.glm(LOGISTIC, self.frame, family="binomial")

    @cached_property
    def pandas(self) -> object:
        """The predictors of the linear model, with the factor as a category."""
        return self.frame["x0", "x1", "x2", "g"].to_pandas().astype({"g": "category"})

    @cached_property
    def peer_fits(self) -> list[object]:
        from sklearn.linear_model import LogisticRegression

        return [LogisticRegression().fit(self.design[train], self.columns["ill"][train]) for train, _ in self.pairs]

    def pooled(self, name: str) -> list[np.ndarray]:
        """The classifier's truth and one kind of prediction, over all folds."""
        return [np.concatenate([part[field] for part in self.scored]) for field in ("truth", name)]

    @cached_property
    def larger(self) -> object:
        return tc.lm(LINEAR + " + x3", self.frame)

    @cached_property
    def results(self) -> pl.DataFrame:
        return tc.map_models(self.folds, tc.lm, "y ~ poly(x0, d)", grid={"d": range(1, 6)})

    @cached_property
    def classified(self) -> pl.DataFrame:
        return tc.map_models(self.folds, tc.glm, LOGISTIC, family="binomial")

    @cached_property
    def scored(self) -> list[dict[str, np.ndarray]]:
        """The classifier's predictions, fold by fold."""
        parts = tc.collect_predictions(self.classified).partition_by("id")
        return [{name: part[name].to_numpy() for name in ("truth", "pred", "prob")} for part in parts]

    @cached_property
    def predictions(self) -> list[tuple[np.ndarray, np.ndarray]]:
        parts = tc.collect_predictions(self.results).partition_by("candidate", "id")
        return [(part["truth"].to_numpy(), part["pred"].to_numpy()) for part in parts]


class Cubic(Inputs):
    """The points of the polynomial vignette."""

    @cached_property
    def frame(self) -> pl.DataFrame:
        return tc.datasets.cubic(self.n)


class Diamonds(Inputs):
    """The diamonds, with the price as `y` and five folds."""

    @cached_property
    def frame(self) -> pl.DataFrame:
        stones = tc.datasets.diamonds().select("carat", "color", "cut", "clarity", y="price")
        return stones.with_columns(fold=tc.Rng(9838).sample(5, len(stones), replace=True))

    @cached_property
    def x(self) -> np.ndarray:
        return self.frame[:, :4].select(pl.all().to_physical()).to_numpy(order="c")

    @cached_property
    def design(self) -> np.ndarray:
        """17 dummies, then 12 polynomial columns of unit variance."""
        matrix = tc.model_matrix(self.frame, "~ color + cut + clarity + poly(log(carat), 12)").to_numpy()[:, 1:]
        return np.c_[matrix[:, :17], matrix[:, 17:] * len(matrix) ** 0.5]
