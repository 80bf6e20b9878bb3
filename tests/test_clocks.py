"""Times that are spread over several columns, or lack a part."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support import filled

START = datetime(2023, 12, 20)
CLOCKS = {
    "day of the year": lambda t: {
        "Year": t.year,
        "DoY": t.timetuple().tm_yday,
        "Hour": t.hour + t.minute / 60,
    },
    "nameless": lambda t: {"a": t.year, "b": t.timetuple().tm_yday, "c": t.hour * 100 + t.minute},
    "no year": lambda t: {"month": t.month, "day": t.day, "hour": t.hour, "minute": t.minute},
    "no year, as text": lambda t: {"t": f"{t:%m-%d %H:%M}"},
    "short year first": lambda t: {"t": f"{t:%y/%m/%d %H:%M}"},
    "short year apart": lambda t: {
        "YY": f"{t:%y}",
        "MM": f"{t:%m}",
        "DD": f"{t:%d}",
        "hh": f"{t:%H}",
        "mm": f"{t:%M}",
    },
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_clock_in_parts_runs_into_the_new_year_and_is_written_as_it_came(clock):
    times = pl.DataFrame([CLOCKS[clock](START + timedelta(minutes=30 * i)) for i in range(900)])
    truth = times.with_columns(x=pl.Series(np.sin(np.arange(900) / 40)).round(3))
    result = filled(
        truth.filter(~pl.int_range(900).is_between(573, 579)), model="interpolate", insert_rows=True
    )
    assert (
        result.outcome.series["step"] == "30min" and result.outcome.series["time"] == times.columns
    )
    assert result.frame[:, :-1].equals(
        pl.read_csv(times.write_csv().encode(), infer_schema_length=None)
    )
    assert (result.frame["x"] - truth["x"]).abs().max() < 0.01
