"""Nightly runs on a sensor network: mail on ordinary days, faults that are named, and dead stations."""

import subprocess
import tempfile
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from common import arguments, heading, load, row

from impute_cli.engine.output import open_output
from impute_cli.jobs.fit import fit
from impute_cli.jobs.impute import impute
from impute_cli.options import Options
from impute_cli.tables.source import FileSource

N_DAYS = 60
FOLDER = Path(tempfile.mkdtemp())
TIME, DAY, HOUR = pl.col("time"), pl.col("time").dt.date(), pl.col("time").dt.hour()


class Network(NamedTuple):
    table: pl.DataFrame
    n_days_fitted: int
    temperature: str
    channels: list[str]  # that move from hour to hour

    def days(self):
        first = self.table["time"].min().date() + timedelta(self.n_days_fitted)
        return [first + timedelta(n) for n in range(N_DAYS)]

    def history(self):
        return self.table.filter(self.days()[0] > DAY)

    def on(self, day):
        return self.table.filter(day == DAY)

    @property
    def stations(self):
        return (
            self.table["station"].unique().sort().to_list() if "station" in self.table else [None]
        )


def networks(data):
    def timed(table, column="time"):
        return table.rename({column: "time"}).with_columns(TIME.str.to_datetime())

    stations, ett = timed(load(data, "stations")), timed(load(data, "etth1"), "date")
    beijing = timed(load(data, "beijing"))
    return {
        "stations": Network(stations, 60, "TEMP", stations.columns[2:]),
        "etth1": Network(ett, 365, "OT", ett.columns[1:]),
        "beijing": Network(beijing, 730, "TEMP", ["pm2.5", "DEWP", "TEMP", "PRES"]),
    }


def saved(table, name):
    table.write_csv(FOLDER / name, datetime_format="%Y-%m-%d %H:%M:%S")
    return FileSource(str(FOLDER / name))


def night(bundle, today, yesterday=None):
    context = [] if yesterday is None else [saved(yesterday, "yesterday.csv")]
    with open_output(str(FOLDER / "out.csv"), None, "") as output:
        return impute(saved(today, "today.csv"), output, bundle, Options(), context)[0]


def of(station):
    return pl.col("station") == station if station else pl.lit(True)


def evidence_of_faults(network, day):
    """By plain rules that owe nothing to the product."""
    for station in network.stations:
        whole, at = network.table.filter(of(station)), f"{station} " * bool(station)
        for name in network.channels:
            one = pl.col(name)
            own = whole.select(
                TIME,
                one,
                held=pl.len().over(one.rle_id()),
                least=pl.min_horizontal(one.shift(), one.shift(-1)),
            ).filter(day == DAY)
            runs = own[name].rle().struct.unnest()
            if (n_empty := runs["len"][-1]) >= 6 and runs["value"][-1] is None:
                yield f"{at}{name} empty for the last {n_empty} h"
            for value, n_hours in (
                own.drop_nulls(name)
                .filter(pl.col("held") >= 48, one > whole[name].quantile(0.05))[name, "held"]
                .rows()[11:12]
            ):
                yield f"{at}{name} at {value:.4g} for {n_hours} h"
            for value, least in own.filter(pl.col("least") > 100, one < pl.col("least") / 30)[
                name, "least"
            ].rows():
                yield f"{at}{name} {value:g} between two readings of {least:g} or more"
        own = whole.filter(day == DAY)[network.channels]
        if (longest := own.to_struct().rle().struct["len"].max()) >= 12 and len(
            own.drop_nulls()
        ) == len(own):
            yield f"{at}every channel unchanged for {longest} h"


def mail(name, network, bundle):
    """Returns the days that gave none."""
    faulty = {
        day: found for day in network.days() if (found := list(evidence_of_faults(network, day)))
    }
    for day, found in faulty.items():
        print(f"{name} {day} is left out: {'; '.join(found[:3])}")
    ordinary, mailed = [day for day in network.days() if day not in faulty], [set(), set()]
    for day in ordinary:
        for own, before in zip(mailed, (None, network.on(day - timedelta(1))), strict=True):
            outcome = night(bundle, network.on(day), before)
            if outcome.warnings or outcome.left:
                own.add(day)
                print(
                    f"{name} {day}{', with context' * (before is not None)}:",
                    *outcome.warnings,
                    *outcome.holes_left,
                )
    heading("data", "ordinary days", "with mail", "with mail, given yesterday")
    row(name, len(ordinary), *map(len, mailed))
    return [day for day in ordinary if day not in set.union(*mailed)]


def with_faults(network, today, station, rng):
    """Each fault, the signs that would name it, and the day that has it."""
    here, values = of(station), [c for c in today.columns if c not in ("time", "station")]
    name, hour = str(rng.choice(network.channels)), int(rng.integers(2, 20))
    one, degrees, deviation = (
        pl.col(name),
        pl.col(network.temperature),
        network.history()[name].std(),
    )

    def changed(where, **columns):
        return today.with_columns(
            pl.when(where).then(new).otherwise(old).alias(old) for old, new in columns.items()
        )

    silent, shifted = {"no readings", "silent", "no rows", "absent"}, {"shift", "wild"}
    yield "empty all day", silent, changed(here, **dict.fromkeys(values))
    yield "one channel stops at noon", silent, changed(here & (HOUR >= 12), **{name: None})
    if station:
        yield "sends nothing", silent, today.filter(~here)
        yield "stops at noon", silent, today.filter(~here | (HOUR < 12))
    frozen = {own: pl.col(own).filter(here).drop_nulls().first() for own in values}
    yield "frozen", {"flat"}, changed(here, **frozen)
    yield (
        "Celsius becomes Fahrenheit",
        shifted,
        changed(here, **{network.temperature: degrees * 1.8 + 32}),
    )
    yield "a channel times 1,000", shifted, changed(here, **{name: one * 1_000})
    yield "a channel over 1,000", shifted, changed(here, **{name: one / 1_000})
    yield (
        "a shift of 5 deviations at noon",
        shifted,
        changed(here & (HOUR >= 12), **{name: one + 5 * deviation}),
    )
    spike = one.fill_null(one.mean()) + 10 * deviation
    yield (
        "a spike of 10 deviations",
        {"spike", "wild"},
        changed(here & (hour == HOUR), **{name: spike}),
    )
    yield "three rows skipped", {"skipped"}, today.filter(~(here & HOUR.is_between(hour, hour + 2)))


def faults(name, network, bundle, days):
    rng, n_named = np.random.default_rng(0), [Counter(), Counter()]
    for day in days:
        station = network.stations[rng.integers(len(network.stations))]
        for fault, signs, today in with_faults(network, network.on(day), station, rng):
            for counts, before in zip(n_named, (None, network.on(day - timedelta(1))), strict=True):
                found = night(bundle, today, before).faults
                counts[fault] += any(own.fault in signs and own.subject == station for own in found)
    heading(f"{name}: of {len(days)} days", "named", "named, given yesterday")
    for fault in n_named[0]:
        row(fault, *(counts[fault] for counts in n_named))


def dead_station(network, bundle):
    """Beside a regression on the same channel of whichever station follows it best."""
    misses = {name: [] for name in network.channels}
    for number, day in enumerate(network.days()):
        station, today = network.stations[number % len(network.stations)], network.on(day)
        dead = today.with_columns(pl.when(~of(station)).then(own) for own in network.channels)
        expected = {own.name: own.expected for own in night(bundle, dead).columns}
        filled = pl.read_csv(FOLDER / "out.csv", infer_schema_length=None).filter(of(station))
        for name, own in misses.items():
            past, now = (
                t.pivot("station", index="time", values=name).drop("time")
                for t in (network.history(), today)
            )
            best = max(
                (c for c in past.columns if c != station),
                key=lambda c: past.select(pl.corr(c, station)).item(),
            )
            line = np.polyfit(*past.select(best, station).drop_nulls().to_numpy().T, 1)
            fills = np.array(
                [filled[name].cast(float).to_numpy(), np.polyval(line, now[best].to_numpy())]
            )
            own.append(
                np.vstack(
                    [
                        fills - now[station].to_numpy(),
                        np.full(len(now), expected[name].error if expected[name] else np.nan),
                    ]
                )
            )
    heading(
        "dead for a day: RMSE",
        "impute-cli",
        "best neighbour",
        "as the summary expected",
        "share filled",
    )
    for name, own in misses.items():
        errors = np.hstack(own)
        row(
            name,
            *np.sqrt((errors[:, ~np.isnan(errors).any(axis=0)] ** 2).mean(axis=1)).tolist(),
            float(np.isfinite(errors[0, np.isfinite(errors[1])]).mean()),
        )


def live(name, network, bundle):
    """A row at a time, with outages of 1 to 12 hours."""
    days, rng, n = network.days(), np.random.default_rng(0), len(network.stations)
    truth = network.table.filter(DAY.is_between(days[0], days[0] + timedelta(30 // n + 1)))
    hidden = np.zeros((len(truth) // n, n, len(network.channels)), bool)
    while hidden.mean() < 0.1:
        start, station, channel = (rng.integers(size) for size in hidden.shape)
        hidden[start + 1 : start + 1 + int(13 ** rng.random()), station, channel] = True
    hidden = hidden.reshape(len(truth), -1)
    holes = truth.with_columns(
        pl.when(~pl.Series(own)).then(c).alias(c)
        for c, own in zip(network.channels, hidden.T, strict=True)
    )
    with open(FOLDER / "model.impute", "wb") as file:
        bundle.write(file)
    header, *lines = Path(saved(holes, "live.csv").path).read_bytes().splitlines(keepends=True)
    command = [
        "impute-cli",
        "impute",
        "-b",
        FOLDER / "model.impute",
        "--max-wait",
        "0",
        "--interval",
        "0.9",
        "-q",
    ]
    delays, written = [], []
    with subprocess.Popen(
        command, bufsize=0, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL
    ) as run:
        run.stdin.write(header)
        for line, has_holes in zip(lines, hidden.any(axis=1), strict=True):
            started = time.perf_counter()
            run.stdin.write(line)
            written += [run.stdout.readline() for _ in range(1 if written else 2)]
            delays += [time.perf_counter() - started] * int(has_holes and len(written) > 3)
        run.stdin.close()
    filled = pl.read_csv(b"".join(written), infer_schema_length=None)
    last = pl.col(network.channels).forward_fill()
    carried = holes.select(last.over("station") if n > 1 else last)
    true, deviations = (
        truth[network.channels].to_numpy(),
        network.history()[network.channels].std().to_numpy(),
    )
    is_scored = hidden & ~np.isnan(true + carried.to_numpy())
    errors = [
        np.sqrt((((own[network.channels].to_numpy() - true) / deviations)[is_scored] ** 2).mean())
        for own in (filled, carried)
    ]
    low, high = (
        filled[[f"{c}_{end}" for c in network.channels]].to_numpy() for end in ("lower", "upper")
    )
    heading(
        "--max-wait 0", "median ms", "99% within ms", "nrmse", "last value", "90% intervals cover"
    )
    row(
        name,
        *(round(1e3 * own) for own in np.quantile(delays, [0.5, 0.99])),
        *map(float, errors),
        float(((low <= true) & (true <= high))[is_scored].mean()),
    )


def main():
    given = arguments(__doc__, ["mail", "faults", "dead", "live"])
    for name, network in networks(given.data).items():
        if given.only and name not in given.only:
            continue
        bundle = fit([saved(network.history(), "history.csv")], Options())[1]
        days = mail(name, network, bundle) if {"mail", "faults"} & set(given.parts) else []
        if "faults" in given.parts:
            faults(name, network, bundle, days)
        if "dead" in given.parts and len(network.stations) > 1:
            dead_station(network, bundle)
        if "live" in given.parts:
            live(name, network, bundle)


if __name__ == "__main__":
    main()
