"""Write the sample files. They are simulated, and the same every time: python make_samples.py [FOLDER]"""

import sys
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def homes(rng, n=400):
    """A table of numbers, labels and a flag, as a spreadsheet saves it."""
    district = rng.choice(4, n, p=[0.3, 0.3, 0.25, 0.15])
    is_house = rng.random(n) < np.array([0.1, 0.35, 0.8, 0.2])[district]
    area = np.exp(rng.normal(4.2, 0.28, n) + 0.55 * is_house)
    built = (np.array([1925, 1968, 1995, 2012])[district] + rng.normal(0, 9, n)).clip(1880, 2024)
    price = area * np.array([5200, 3400, 3000, 6100])[district] * rng.lognormal(0, 0.09, n)
    columns = {
        "district": np.array(["Old Town", "Northside", "Meadows", "Harbour"])[district],
        "type": np.where(is_house, "house", "flat"),
        "area_m2": [f"{value:.1f}" for value in area],
        "rooms": [f"{max(value, 1):.0f}" for value in area / 27 + rng.normal(0, 0.4, n)],
        "built": [f"{value:.0f}" for value in built],
        "garden": np.where(rng.random(n) < 0.1 + 0.82 * is_house, "yes", "no"),
        "price": [f"{round(value, -3):.0f}" for value in price],
    }
    lines = [",".join(["listing_id", *columns, "listed_building"])]
    for row in range(n):
        cells = ["" if rng.random() < 0.08 else column[row] for column in columns.values()]
        flag = "x" if built[row] < 1925 and rng.random() < 0.5 else ""
        lines.append(",".join([f"{row * 7 + 113:05d}", *cells, flag]))
    return "\n".join(lines) + "\n"


def greenhouse(rng, n=24 * 45):
    """An hourly logger export: a title, units, semicolons, decimal commas, and -999 in outages."""
    hours = np.arange(n)

    def weather(memory):
        kernel = memory ** np.arange(200)
        return np.convolve(rng.normal(size=n + 199), kernel / np.linalg.norm(kernel), "valid")

    light = 620 * np.sin((hours % 24 - 6) / 13 * np.pi).clip(0) / (1 + np.exp(-1 - weather(0.95)))
    warmth = np.convolve(light, [0.3, 0.3, 0.2, 0.12, 0.08])[:n]
    air = 14 + 2 * weather(0.99) + 0.021 * warmth + rng.normal(0, 0.2, n)
    humidity = (82 - 2.1 * (air - 14) + 3 * weather(0.9)).clip(25, 100)
    co2 = 520 - 0.25 * warmth + 14 * weather(0.8)
    cells = np.array(
        [
            [f"{value:.{d}f}" for value in x]
            for x, d in ((air, 1), (humidity, 1), (co2, 0), (light, 0))
        ]
    ).T
    for channel in [*rng.integers(4, size=22), slice(None), slice(None)]:
        start = rng.integers(n)
        cells[start : start + int(18 ** rng.random()), channel] = "-999"
    lines = ["Greenhouse 2, north bench", "Time;Air;Humidity;CO2;Light", ";°C;%;ppm;W/m²"]
    for hour, row in enumerate(cells):
        stamp = datetime(2026, 4, 1) + timedelta(hours=hour)
        lines.append(f"{stamp:%d.%m.%Y %H:%M};" + ";".join(row).replace(".", ","))
    return "\r\n".join(lines) + "\r\n"


def orders(rng, n=600):
    """Typed columns: decimals, a dictionary, timestamps and lists."""
    items = 1 + rng.poisson(2.2, n)
    weight = items * rng.lognormal(-0.6, 0.35, n)
    express = rng.random(n) < 0.3
    carrier = np.where(weight > 2.6, "freight", np.where(express, "courier", "post"))
    shipping = 2.9 + 1.1 * weight + 4.5 * express + rng.normal(0, 0.25, n)

    def with_holes(values, kind):
        return pa.array([None if rng.random() < 0.07 else value for value in values], kind)

    placed = [
        datetime(2026, 3, 1) + timedelta(seconds=int(s)) for s in rng.integers(2_600_000, size=n)
    ]
    table = pa.table(
        {
            "order_id": np.arange(n) + 9_007_199_254_741_001,
            "placed": pa.array(placed, pa.timestamp("ms", "UTC")),
            "items": with_holes(items.tolist(), pa.int16()),
            "weight_kg": with_holes(weight.round(2).tolist(), pa.float32()),
            "express": with_holes(express.tolist(), pa.bool_()),
            "carrier": with_holes(carrier.tolist(), pa.string()).dictionary_encode(),
            "shipping": with_holes(
                [Decimal(f"{cost:.2f}") for cost in shipping], pa.decimal128(7, 2)
            ),
            "tags": [["gift"] if draw < 0.1 else [] for draw in rng.random(n)],
        }
    )
    return table.replace_schema_metadata({"source": "simulated web shop"})


def invoices(rng, n=300):
    """Columns that settle each other, a question that does not always apply, and one mistyped row."""
    product, qty = rng.integers(5, size=n), 1 + rng.poisson(3, n)
    price, is_sent = np.array([2.5, 4.99, 12, 19.9, 45])[product], rng.random(n) < 0.6
    amount, days = qty * price, 1 + rng.poisson(2, n)
    amount[40] *= 10
    columns = {
        "product": np.array(["twine", "seeds", "trowel", "shears", "hose"])[product],
        "qty": list(map(str, qty)),
        "unit_price": [f"{value:.2f}" for value in price],
        "amount": [f"{value:.2f}" for value in amount],
        "handover": np.where(is_sent, "post", "collected"),
        "days_in_post": np.where(is_sent, days.astype(str), ""),
        "rating": np.where(
            rng.random(n) < 0.06,
            99,
            (5.2 - 0.4 * days * is_sent + rng.normal(0, 0.7, n)).clip(1, 5),
        )
        .round()
        .astype(int)
        .astype(str),
    }
    rows = (
        ["" if rng.random() < 0.07 else own[row] for own in columns.values()] for row in range(n)
    )
    return "".join(",".join(cells) + "\n" for cells in (columns, *rows))


def visits(rng, n=90):
    """A trial: each patient comes up to five times, and some cells were never typed in."""
    lines = ["patient,visit,sex,born,arm,weight_kg,systolic"]
    for patient in range(n):
        sex, born, arm = (
            rng.choice(["F", "M"]),
            rng.integers(1945, 1990),
            ["drug", "placebo"][patient % 2],
        )
        weight, pressure = rng.normal(70 + 12 * (sex == "M"), 10), rng.normal(150, 12)
        for visit in range(1, rng.integers(4, 7)):
            weight += rng.normal(0, 0.8)
            systolic = pressure - 2.5 * (visit - 1) * (arm == "drug") + rng.normal(0, 4)
            cells = [sex, born, arm, f"{weight:.1f}", f"{systolic:.0f}"]
            cells = ["" if visit > 1 and rng.random() < 0.12 else str(cell) for cell in cells]
            lines.append(",".join([f"P{patient + 1:03}", str(visit), *cells]))
    return "\n".join(lines) + "\n"


def tags(rng, n=24 * 14):
    """Three pump houses under one sky, a row for each reading. The east one is down for two days."""
    hours, lines = np.arange(n), ["time,site,tag,value"]
    sky = 12 + 4 * np.sin((hours - 9) * np.pi / 12) + rng.normal(0, 0.4, n).cumsum()
    is_pumping, totals = (
        (hours % 24 >= 6) & (hours % 24 < 20),
        np.array([81_200.0, 4_310.0, 56_940.0]),
    )
    for hour in hours.tolist():
        time = np.datetime64("2025-03-01T00:00") + np.timedelta64(hour, "h")
        totals += is_pumping[hour] * rng.normal([30, 12, 21], 1)
        for site, offset, total in zip(
            ("east", "north", "west"), (0.5, -2, 1.5), totals, strict=True
        ):
            readings = {
                "air_c": f"{sky[hour] + offset + rng.normal(0, 0.2):.1f}",
                "pump": "ON" if is_pumping[hour] else "OFF",
                "total_m3": f"{total:.0f}",
            }
            is_down = site == "east" and 150 <= hour < 198
            lines += [
                f"{time},{site},{tag},{value * (not is_down)}" for tag, value in readings.items()
            ]
    return "\n".join(lines) + "\n"


def survey(rng, n=500):
    """A questionnaire. The better educated more often keep their income to themselves, and 99 is a refusal."""
    age, schooling = rng.integers(20, 66, n), rng.normal(13, 2.5, n).clip(8, 20).round()
    is_urban = rng.random(n) < 0.35 + 0.03 * (schooling - 8)
    income = (-8 + 2.4 * schooling + 0.25 * age + 3 * is_urban + rng.normal(0, 6, n)).clip(6)
    contentment = (1 + 0.06 * income + rng.normal(0, 0.8, n)).round().clip(1, 5)
    columns = {
        "age": ([f"{value}" for value in age], 0.03),
        "schooling": ([f"{value:.0f}" for value in schooling], 0.06),
        "home": (np.where(is_urban, "town", "country"), 0.05),
        "income": ([f"{value:.1f}" for value in income], 0.05 + 0.04 * (schooling - 8)),
        "contentment": (
            np.where(rng.random(n) < 0.04, 99, contentment).astype(int).astype(str),
            0.05,
        ),
    }
    cells = [np.where(rng.random(n) < chance, "", own) for own, chance in columns.values()]
    rows = ([str(number), *row] for number, row in enumerate(zip(*cells, strict=True), 1))
    return "".join(",".join(row) + "\n" for row in (["respondent", *columns], *rows))


def stations(rng, n_days=42):
    """Three weather stations under one sky: the history, yesterday, and a day on which one is down for nine hours."""
    hours = np.arange(24 * n_days)

    def weather(memory):
        kernel = memory ** np.arange(200)
        return np.convolve(
            rng.normal(size=len(hours) + 199), kernel / np.linalg.norm(kernel), "valid"
        )

    sky, damp = (
        13 + 2.5 * weather(0.98) + (5 + weather(0.97)) * np.sin((hours - 9) * np.pi / 12),
        weather(0.95),
    )
    cells = {}
    for name, offset, swing in (("bridge", 0.8, 0.9), ("hill", -2.0, 1.0), ("mill", 0.0, 1.15)):
        temp = 13 + offset + swing * (sky - 13) + 0.25 * weather(0.8)
        humidity = (70 - 2.2 * (temp - 13 - offset) + 5 * damp + weather(0.7)).clip(20, 100)
        cells[name] = np.array(
            [[f"{t:.1f}", f"{h:.0f}"] for t, h in zip(temp, humidity, strict=True)]
        )
        for start in rng.integers(len(hours) - 80, size=6):
            cells[name][start : start + int(12 ** rng.random())] = ""
    cells["mill"][-15:-6] = ""

    def export(hours):
        start = datetime(2026, 4, 21)
        lines = (
            f"{start + timedelta(hours=hour):%Y-%m-%d %H:%M},{name},{','.join(own[hour])}\n"
            for hour in hours.tolist()
            for name, own in cells.items()
        )
        return "time,station,temp,humidity\n" + "".join(lines)

    return dict(
        zip(
            ("history", "yesterday", "today"), map(export, np.split(hours, [-48, -24])), strict=True
        )
    )


def main(folder):
    (folder / "homes.csv").write_bytes(homes(np.random.default_rng(1)).encode())
    (folder / "greenhouse.csv").write_bytes(greenhouse(np.random.default_rng(2)).encode())
    (folder / "invoices.csv").write_bytes(invoices(np.random.default_rng(4)).encode())
    (folder / "visits.csv").write_bytes(visits(np.random.default_rng(5)).encode())
    (folder / "tags.csv").write_bytes(tags(np.random.default_rng(6)).encode())
    (folder / "survey.csv").write_bytes(survey(np.random.default_rng(7)).encode())
    (folder / "stations").mkdir(exist_ok=True)
    for name, text in stations(np.random.default_rng(8)).items():
        (folder / "stations" / f"{name}.csv").write_bytes(text.encode())
    pq.write_table(orders(np.random.default_rng(3)), folder / "orders.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
