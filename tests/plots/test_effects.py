import polars as pl
from drawing import drawn_text, lines_of
from helpers import assert_close, sample_data

import tidycv as tc

DATA = sample_data()
MODELS = {"cubic": tc.lm("y ~ poly(x, 3) * g + z", DATA), "near": tc.knn("y ~ x + z + g", DATA)}


def test_models_get_colours_and_groups_get_panels():
    panels = lines_of(tc.plot_dependence(MODELS, DATA, "x", grid=[2, 5, 8], by="ill"))
    for ill, lines in zip((False, True), panels, strict=True):
        for model, line in zip(MODELS.values(), lines, strict=True):
            assert_close(
                line[:, 1], tc.partial_dependence(model, DATA.filter(ill=ill), "x", grid=[2, 5, 8])["estimate"]
            )


def test_the_single_rows_average_to_the_dependence():
    ((*singles, mean),) = lines_of(tc.plot_dependence(MODELS["cubic"], DATA[:6], "x", ice=10))
    assert len(singles) == 6
    assert_close(sum(line[:, 1] for line in singles) / 6, mean[:, 1])


def test_levels_and_classes_are_named():
    plot = tc.plot_dependence(tc.glm("ill ~ g + z", DATA, family="binomial"), DATA, "g", level=0.9)
    assert {"a", "mean probability of TRUE", "Bars: 90% confidence interval."} <= set(drawn_text(plot))


def test_each_term_has_a_panel_of_its_effects():
    tables = [tc.marginal_effects(fit, DATA, ["z", "g"]).with_columns(model=pl.lit(key)) for key, fit in MODELS.items()]
    plot = tc.plot_marginal_effects(effects := pl.concat(tables))
    assert_close(plot.data["high"], effects["estimate"] + 2 * effects["std_error"].fill_null(0))
    assert {"z", "g", "b - a", "dY/dX", "cubic", "near"} <= set(drawn_text(plot))
