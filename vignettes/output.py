"""How the vignettes print a table and save a plot."""

from pathlib import Path

import polars as pl

FOLDER = Path("build/plots")


def show(table: pl.DataFrame) -> None:
    with pl.Config(tbl_rows=24, tbl_cols=12, fmt_str_lengths=90, tbl_width_chars=150, tbl_hide_dataframe_shape=True):
        print(table)


def save(plot, name: str) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    plot.save(FOLDER / f"{name}.png", dpi=110, verbose=False)
    print(f"Saved {FOLDER / name}.png")
