"""Outages in sensor data: across seasons, and in small logger exports."""

import tempfile
import warnings

import polars as pl
from common import arguments, errors, filled_by, heading, hide, load, outages, row

import impute_cli


def interpolated(holes):
    return holes.select(pl.selectors.numeric().interpolate().forward_fill().backward_fill())


def seasons(data):
    heading("fitted on", "applied to", "nrmse", "linear interpolation", "ratio")
    for name in ("etth1", "beijing"):
        table = load(data, name)
        times = table[:, 0].str.to_datetime().dt
        first_year = times.epoch("d") < times.epoch("d").min() + 365
        parts = {
            "summer": table.filter(first_year & times.month().is_in([6, 7, 8])),
            "winter": table.filter(first_year & times.month().is_in([12, 1, 2])),
        }
        for source, other in (("summer", "winter"), ("winter", "summer")):
            hidden = outages(parts[other])
            holes = hide(parts[other], hidden)
            ours = impute_cli.fit(parts[source]).impute(holes)
            line = holes.with_columns(interpolated(holes))
            found = [errors(parts[other], hidden, filled)[0] for filled in (ours, line)]
            row(f"{name}, {source}", other, *found, found[0] / found[1])


def exports(data):
    """Without the columns that are mostly holes."""
    air = pl.read_csv(
        data / "exports/air_quality.csv",
        separator=";",
        decimal_comma=True,
        infer_schema_length=None,
    )
    air = air[:, :15].drop_nulls("Date").drop("NMHC(GT)")
    air = air.select(
        pl.concat_str("Date", "Time", separator=" ").alias("time"),
        pl.selectors.numeric().replace(-200, None),
    )
    noaa = pl.read_csv(data / "exports/noaa_daily.csv")[:, 2:13].rename({"DATE": "date"})
    noaa = noaa.with_columns(
        pl.all().replace(-9999, None),
    ).with_columns(pl.col("date").cast(pl.String).str.to_date("%Y%m%d"))
    commands = {
        name: f"impute-cli impute {{in}} -o {{out}} -m {name}" for name in ("mdae", "interpolate")
    }
    heading("nrmse", *commands)
    for name, truth in (("air_quality", air), ("noaa_daily", noaa)):
        hidden = outages(truth)
        with tempfile.TemporaryDirectory() as folder:
            fills = [
                filled_by(command, hide(truth, hidden), folder)[0] for command in commands.values()
            ]
        row(name, *(errors(truth, hidden, filled)[0] for filled in fills))


if __name__ == "__main__":
    given = arguments(__doc__, ["seasons", "exports"])
    warnings.simplefilter("ignore", impute_cli.ImputeWarning)  # a change of season is large drift
    if "seasons" in given.parts:
        seasons(given.data)
    if "exports" in given.parts:
        exports(given.data)
