"""The lines and bands of `plot_fit`. This imports plotnine at once, so `plot_fit` imports it on first use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import plotnine as p9
import polars as pl
from plotnine.scales.scale_discrete import scale_discrete
from plotnine.stats.stat import stat

from tidycv.core.arrays import Array
from tidycv.core.frames import nan_as_null
from tidycv.core.rows import Rows
from tidycv.core.running.notices import gather_notices
from tidycv.core.variables import from_series
from tidycv.models.boundary.model import Model
from tidycv.models.outputs.prediction import Prediction
from tidycv.plots.rates import Exposure
from tidycv.plots.scatter import DODGE, axis_values, is_discrete
from tidycv.plots.style import BLUE, RED, as_pandas, colour_scale
from tidycv.verbs.grids import seq_range, typical_predictor
from tidycv.verbs.predictions import add_predictions


class stat_panel_fit(stat):
    """Draws `curve(rows)`, a frame of aesthetics, where `rows` are the values of the aesthetic `row` in one panel.

    Users add facets after the plot is made, and only a stat learns which rows they put in which panel.
    """

    REQUIRED_AES = {"row"}  # noqa: RUF012
    DEFAULT_PARAMS = {"geom": "line", "position": "identity", "na_rm": False, "curve": None}  # noqa: RUF012

    def compute_panel(self, data: Any, scales: Any) -> Any:
        with gather_notices():  # they were given when the plot was made
            curve = as_pandas(self.params["curve"](data["row"].to_numpy()))
        # A stat must answer on the scales of the axes, which may be discrete, dates or logarithmic.
        to_position = scales.x.map if isinstance(scales.x, scale_discrete) else scales.x.transform
        heights = {name: scales.y.transform(curve[name]) for name in ("y", "ymin", "ymax") if name in curve}
        return curve.assign(x=np.asarray(to_position(curve["x"]), float), PANEL=data["PANEL"].iloc[0], **heights)


@dataclass(frozen=True, eq=False)
class FitCurves:
    """What a model predicts along the column `x`, with a line for each value of `color` if that is a predictor.

    `predictors` says whether each serves as levels. `colours` is the column `color` as the plot maps it. `on_data`
    is the prediction for `frame`, and `shown` is the number of its rows that are drawn as points. With an
    `exposure`, the lines are rates.
    """

    model: Model
    frame: pl.DataFrame
    predictors: dict[str, bool]
    x: str
    color: str | None
    colours: pl.Series | None
    band: str | None
    level: float
    on_data: Prediction
    shown: int
    exposure: Exposure | None

    @property
    def has_several(self) -> bool:
        return self.color in self.predictors and self.color != self.x

    def held_at(self, part: pl.DataFrame) -> dict[str, pl.Series]:
        """The typical value in `part` of each predictor that the plot does not vary."""
        held = {}
        for name, as_levels in self.predictors.items():
            if name not in (self.x, self.color):
                values = nan_as_null(part.get_column(name).alias(""))
                known = values if values.count() else self.frame.get_column(name).alias("")
                held[name] = typical_predictor(known, as_levels).head(1)
        return held

    def _line_rows(self, rows: Array) -> Array:
        """For each line, one of `rows` that has the line's value of `color`."""
        assert self.colours is not None
        rows = rows[self.colours.gather(rows).is_not_null().to_numpy()]
        colours = self.colours.gather(rows)
        if is_discrete(colours) or not len(rows):
            return rows[colours.arg_unique().to_numpy()]
        ordered = rows[colours.arg_sort().to_numpy()]
        return ordered[(np.array([0.1, 0.5, 0.9]) * len(rows)).astype(int)]

    def at(self, rows: Array) -> pl.DataFrame:
        """The aesthetics of the lines and bands of a panel that shows these rows."""
        rows = np.arange(self.frame.height) if len(rows) == self.shown else rows
        part, whole = self.frame[rows], self.frame.get_column(self.x).alias("")
        along = whole.gather(rows).drop_nulls()
        along = along.unique(maintain_order=True) if self.predictors[self.x] else seq_range(along, 200)
        lines = self._line_rows(rows) if self.has_several else rows[:1]
        line, step = np.divmod(np.arange(len(lines) * len(along)), len(along))
        grid = {name: value.new_from_index(0, len(line)) for name, value in self.held_at(part).items()}
        grid[self.x] = along.gather(step)
        curve = {"x": axis_values(grid[self.x], whole), "group": pl.Series(line + 1)}
        if self.has_several:
            assert self.color and self.colours is not None
            grid[self.color] = self.frame.get_column(self.color).alias("").gather(lines[line])
            curve["color"] = curve["fill"] = self.colours.gather(lines[line])
            if is_discrete(self.colours):  # in the order of the points, for dodging
                curve["group"] = curve["color"].to_physical().cast(pl.Int64) + 1
        elif self.color == self.x and self.predictors[self.x]:
            assert self.colours is not None
            known = rows[whole.gather(rows).is_not_null().to_numpy()]
            curve["fill"] = self.colours.gather(known[whole.gather(known).arg_unique().to_numpy()])
        return pl.DataFrame(curve | self._heights(pl.DataFrame(grid))).drop_nulls("y")

    def _heights(self, grid: pl.DataFrame) -> dict[str, pl.Series]:
        name = "_" * max(map(len, grid.columns)) + "fit"  # longer than any column's, so none is overwritten
        table = add_predictions(grid, self.model, name, interval=self.band, level=self.level, unseen="null")
        y, classes = table[name], self.on_data.classes
        if classes and not self.on_data.has_prob:
            y = pl.Series(classes.codes(from_series(y))).replace(-1, None)
        elif classes and not self.band:
            y = self.model.predict_as(Rows(grid), "response", "null")
        bounds = {"ymin": table[f"{name}_lower"], "ymax": table[f"{name}_upper"]} if self.band else {}
        amounts = pl.Series(self.exposure.amounts(grid)) if self.exposure else 1
        return {key: nan_as_null(values.cast(pl.Float64) / amounts) for key, values in {"y": y, **bounds}.items()}

    def layers(self) -> list[Any]:
        """Lines and bands, or for levels points and bars."""
        self.at(np.arange(self.frame.height))  # so that an error comes now, and not when the plot is drawn
        has_levels, is_dodged = self.predictors[self.x], is_discrete(self.frame.get_column(self.x))
        position = p9.position_dodge(DODGE) if is_dodged and self.has_several else "identity"
        usual_colour = RED if has_levels else BLUE
        if self.color:
            usual_colour = "black"
        is_coloured = self.has_several or (has_levels and self.color == self.x)

        def layer(geom: Any, paint: str | None, **options: Any) -> Any:
            """`paint` is the aesthetic that shows which curve this is, if any does."""
            if paint and not is_coloured:
                options[paint] = usual_colour
            unused = {"color", "fill"} - {paint if is_coloured else None}
            predictions = stat_panel_fit(curve=lambda rows: self.at(rows).drop(unused, strict=False))
            return geom(p9.aes(row="_row"), stat=predictions, position=position, inherit_aes=False, **options)

        if has_levels:  # a dark outline sets a fitted point apart from the data of its colour
            band = layer(p9.geom_linerange, None, color=usual_colour, size=1.2)
            middle = layer(p9.geom_point, "fill", color=usual_colour, size=3.5, stroke=0.8)
        else:
            band = layer(p9.geom_ribbon, "fill", alpha=0.25, outline_type="full")
            middle = layer(p9.geom_line, "color", size=1)
        fills = [colour_scale(self.colours, "fill", guide=None)] if is_coloured and self.colours is not None else []
        return [*fills, band, middle] if self.band else [*fills, middle]
