"""Fills that the other cells settle, and holes that are meant to stay."""

import io

import msgspec
import numpy as np
import polars as pl
import pytest
from ruleless import ruleless
from support import cli, filled, fitted, hourly, related, with_holes, without

import impute_cli
from impute_cli.errors import UsageError
from impute_cli.rules.registry import RULES, AnyRule


def orders(n=300, seed=0):
    rng = np.random.default_rng(seed)
    qty, price = rng.integers(1, 40, n), rng.uniform(2, 60, n).round(2)
    net = (qty * price).round(2)
    tax = (net * rng.uniform(0.05, 0.25, n)).round(2)
    return pl.DataFrame(
        {"qty": qty, "price": price, "net": net, "tax": tax, "gross": (net + tax).round(2)}
    )


def shares(n=300):
    parts = (np.random.default_rng(0).dirichlet([3, 4, 5, 2], n) * 100).round(1)
    return pl.DataFrame(parts[:, :3], ["a", "b", "c"]).with_columns(
        d=(100 - pl.sum_horizontal(pl.all())).round(1)
    )


def one_hot(n=300):
    frame = related(n)
    return frame.select("u").hstack(frame["kind"].to_dummies())


def prices(n=300):
    rng = np.random.default_rng(0)
    close, spans = rng.normal(50, 5, n), rng.exponential(0.5, (2, n))
    return pl.DataFrame({"low": close - spans[0], "close": close, "high": close + spans[1]}).select(
        pl.all().round(2)
    )


def customers(n=400, seed=0):
    rng = np.random.default_rng(seed)
    who, born = rng.integers(80, size=n), rng.integers(1940, 2005, 80)
    return pl.DataFrame(
        {
            "customer_id": [f"C{7000 + i}" for i in who],
            "born": born[who],
            "spent": rng.uniform(5, 90, n).round(2),
        }
    )


def chemicals(n=200):
    rng = np.random.default_rng(0)
    which = rng.integers(9, size=n)
    which[1:3] = 9
    names, codes = ([f"{word}{'abcdefghij'[i]}" for i in which] for word in ("salt ", "code "))
    return without(
        pl.DataFrame({"name": names, "code": codes, "x": rng.normal(size=n)}),
        code=[0, *np.flatnonzero(which == which[1])],
    )


def patients(n=300):
    rng = np.random.default_rng(0)
    sex = rng.choice(["K", "M"], n)
    frame = pl.DataFrame(
        {"plec": sex, "wiek": rng.integers(20, 70, n), "ciaze": rng.poisson(1.5, n)}
    )
    return without(frame, ciaze=[*np.flatnonzero(sex == "M"), *np.flatnonzero(sex == "K")[:10]])


def merged_cells():
    rng = np.random.default_rng(0)
    regions = ["North", "South", "East", "West", "Isles", "Hills"]
    return pl.DataFrame(
        {
            "region": [name if q == 1 else None for name in regions for q in range(1, 5)],
            "quarter": [1, 2, 3, 4] * 6,
            "sales": rng.integers(100, 900, 24),
        }
    )


def alarms():
    rng = np.random.default_rng(0)
    return hourly(400).with_columns(
        alarm=pl.Series(rng.choice(["door", "fan", ""], 400, p=[0.04, 0.04, 0.92])).replace(
            "", None
        )
    )


def visits():
    return customers().with_columns(visit=pl.int_range(pl.len()).over("customer_id"))


def flagged():
    return hourly(400).with_columns(temp_qc=pl.Series(np.arange(400) % 37 == 0).cast(pl.Int8))


EXAMPLES = [orders, shares, one_hot, prices, customers, chemicals, patients, merged_cells]
IN_TIME = [alarms, visits, flagged]


def rule_words(result):
    return [rule.rule for rule in result.outcome.rules]


def test_every_rule_is_found_stored_and_described():
    found = set()
    for example in EXAMPLES + IN_TIME:
        manifest = fitted(
            example(), "mdae" if example in IN_TIME else "gaussian", effort="fast"
        ).manifest
        columns = {column.name: column for column in manifest.schema.columns}
        for rule in manifest.rules:
            assert msgspec.json.decode(msgspec.json.encode(rule), type=AnyRule) == rule
            assert rule.names[0] in rule.describe(columns) and rule.n_rows
            found.add(type(rule))
    assert found == set(RULES)


@pytest.mark.parametrize("example", [orders, shares, one_hot, prices, customers, patients])
def test_shuffled_columns_have_no_rule(example):
    table = example()
    shuffled = pl.DataFrame([column.shuffle(seed) for seed, column in enumerate(table)])
    assert not fitted(shuffled).manifest.rules


@pytest.mark.parametrize("seed", range(1_000, 1_020))
def test_tables_without_rules_have_none(seed):
    assert not fitted(ruleless(seed).head(300), no_time=True).manifest.rules


def test_rules_chain_and_nothing_is_trained_when_they_settle_every_hole():
    truth = orders()
    table = without(truth, net=range(0, 300, 10), gross=range(0, 300, 10), qty=range(5, 300, 10))
    result = filled(table, interval=0.9, indicator=True)
    assert result.frame[truth.columns].equals(truth)
    assert (
        result.outcome.deduced == result.outcome.filled == 90 and not result.column("net").held_out
    )
    assert result.frame["net_imputed"].sum() == 30
    assert (result.frame["gross_upper"] - result.frame["gross_lower"]).max() < 0.1
    assert sorted(rule_words(result)) == ["gross = net + tax", "net = qty × price"]


@pytest.mark.parametrize("options", [{}, {"draws": 2}], ids=["fills", "draws"])
@pytest.mark.parametrize(
    ("example", "misses"),
    [
        (
            orders,
            pl.max_horizontal(
                (pl.col("qty") * pl.col("price") - pl.col("net")).abs() - 0.006 * pl.col("qty"),
                (pl.col("net") + pl.col("tax") - pl.col("gross")).abs() - 0.021,
            ),
        ),
        (shares, (pl.sum_horizontal("a", "b", "c", "d") - 100).abs() - 1e-6),
        (one_hot, (pl.sum_horizontal("^kind_.*$") - 1).abs()),
        (
            prices,
            pl.max_horizontal(pl.col("low") - pl.col("close"), pl.col("close") - pl.col("high")),
        ),
    ],
    ids=["orders", "shares", "one hot", "prices"],
)
def test_rows_with_several_holes_obey_their_rules(example, misses, options):
    assert (
        filled(with_holes(example(), 0.25), **options).frame.select(misses).to_series().max() <= 0
    )


def test_mistyped_rows_are_named_and_left_as_they_are():
    truth = orders()
    table = without(truth.with_columns(truth["gross"].scatter([7, 90], 12345.0)), tax=[3])
    result = filled(table)
    (rule,) = (rule for rule in result.outcome.rules if rule.broken)
    assert rule.broken_lines == [9, 92] and result.frame["gross"].equals(table["gross"])
    assert result.frame["tax"][3] == truth["tax"][3]


def test_a_file_that_breaks_a_bundles_rule_is_warned_of_and_not_forced():
    changed = orders(seed=1).with_columns(gross=(pl.col("gross") + 7).round(2))
    result = filled(without(changed, gross=[0], qty=[1]), fitted(orders()))
    assert "gross = net + tax" in result.outcome.warnings[0] and rule_words(result) == [
        "net = qty × price"
    ]
    assert result.column("gross").deduced == 0 and result.column("qty").deduced == 1


def test_a_lookup_on_an_identifier_is_read_from_the_file_and_the_pipe(tmp_path):
    bundle, truth = fitted(customers()), customers(seed=1)
    table = without(truth, born=range(0, 400, 40))
    assert [rule.table for rule in bundle.manifest.rules] == [None]
    assert filled(table, bundle, batch_bytes=500).frame.equals(truth)
    with open(tmp_path / "b.impute", "wb") as file:
        bundle.write(file)
    assert cli(
        "impute", "-b", tmp_path / "b.impute", stdin=table.write_csv().encode()
    ).frame.equals(truth)


def test_no_key_gets_another_keys_own_label():
    result = filled(table := chemicals())
    assert result.cells("code")[0][-1] == table["name"][0][-1]
    assert result.column("code").left == {
        "no row with its key has it": table["code"].null_count() - 1
    }


@pytest.mark.parametrize("model", ["gaussian", "mean"])
def test_what_does_not_apply_stays_under_every_model(model):
    result = filled(patients(), model=model)
    assert result.frame["ciaze"].is_null().equals(result.frame["plec"] == "M")
    assert result.outcome.left == 0 and rule_words(result) == ["ciaze is empty where plec is 'M'"]


def test_a_fill_is_no_evidence_that_its_column_applies():
    rng = np.random.default_rng(0)
    grade = rng.integers(1, 4, 600)
    cabin = pl.Series(rng.choice(["fore", "aft"], 600)).set(pl.Series(grade == 3), None)
    fare = (100 - 30 * grade + rng.normal(0, 12, 600)).round(2)
    table = pl.DataFrame({"grade": grade, "cabin": cabin, "fare": fare})
    result = filled(without(table, grade=range(100)))
    assert rule_words(result) == ["cabin is empty where grade is 3"]
    assert (result.frame["grade"] == grade)[:100].mean() > 0.7


def test_strict_passes_with_one_warning_for_a_rule_found_on_the_spot():
    done = cli("impute", "-m", "gaussian", "-q", "--strict", stdin=patients().write_csv().encode())
    assert done.messages.count("warning") == 1 and "--fill-where" in done.messages


def test_a_threshold_and_the_hours_of_the_night():
    frame = related().with_columns(v=pl.when(pl.col("u") > 9).then("v"))
    assert filled(frame).frame["v"].null_count() == frame["v"].null_count()
    sun = hourly().with_columns(
        sun=pl.when(pl.col("time").str.slice(11, 2).cast(int).is_between(6, 19)).then("rh")
    )
    result = filled(without(sun, sun=[12, 13]), model="interpolate")
    assert result.frame["sun"].is_null().equals(sun["sun"].is_null())


def test_a_stretch_of_time_or_a_subject_without_a_reading_is_an_outage():
    assert not fitted(without(hourly(), rh=range(700, 800)), "interpolate").manifest.rules
    table = (
        customers(1_200)
        .with_columns(
            town=pl.col("born") * 7 % 13, customer_id=pl.col("customer_id").str.slice(1).cast(int)
        )
        .rename({"customer_id": "nr"})
    )
    table = table.with_columns(spent=pl.when(pl.col("nr") < 7_078).then("spent"))
    assert filled(table).frame["spent"].null_count() == 0


def test_a_few_undetected_results_stay_empty():
    table = related(70).with_columns(
        remark=pl.Series(["Not Detected" if i % 20 == 3 else None for i in range(70)])
    )
    assert filled(without(table, u=[3, 23, 43, 63], v=[5])).frame.null_count().row(0)[:2] == (4, 0)


@pytest.mark.parametrize("as_parquet", [False, True])
def test_a_groups_label_is_carried_down(as_parquet):
    table, parquet = merged_cells(), io.BytesIO()
    table.write_parquet(parquet)
    result = filled(parquet.getvalue() if as_parquet else table, format_name="csv", batch_bytes=100)
    assert result.cells("region") == table["region"].forward_fill().to_list()


def test_quiet_hours_get_no_alarm():
    result = filled(alarms(), model="previous")
    assert result.frame["alarm"].equals(alarms()["alarm"]) and result.outcome.left == 0


def test_stated_rules_overrule_the_findings_and_go_into_the_bundle():
    assert filled(patients(), no_rules=True).frame["ciaze"].null_count() == 0
    assert (
        filled(patients(), fitted(patients()), fill_where=("ciaze: true",))
        .frame["ciaze"]
        .null_count()
        == 0
    )
    result = filled(
        patients(), fitted(patients(), fill_where=("ciaze: wiek > 40 and plec = 'M'",))
    ).frame
    was_hole = result.filter(patients()["ciaze"].is_null())
    assert (
        was_hole["ciaze"].is_not_null().equals((was_hole["wiek"] > 40) & (was_hole["plec"] == "M"))
    )
    derived = filled(with_holes(related()), fitted(related(), derive=("v = 5 * u",))).frame
    derived = derived.filter(with_holes(related())["v"].is_null())
    assert (derived["v"] - 5 * derived["u"]).abs().max() < 0.051


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derive": ("v = u +",)}, "--derive v="),
        ({"derive": ("v = uu * 2",)}, "no column 'uu'"),
        ({"derive": ("v = v + 1",)}, "from itself"),
        ({"derive": ("v = avg(u)",)}, "one row only"),
        ({"fill_where": ("v: u + 1",)}, "true or false"),
    ],
)
def test_a_bad_expression_is_a_clear_error(options, message):
    with pytest.raises(UsageError, match=message):
        filled(with_holes(related()), **options)


def test_python_takes_the_same_statements_and_the_imputer_leaves_no_hole():
    table = patients()
    assert impute_cli.fit(table, model="gaussian").impute(table)["ciaze"].null_count() > 100
    assert (
        not impute_cli.fit(table, model="gaussian", fill_where="ciaze: true")
        .impute(table)["ciaze"]
        .null_count()
    )
    imputer = impute_cli.Imputer(model="gaussian").set_output(transform="polars")
    assert imputer.fit_transform(table)["ciaze"].null_count() == 0


def test_the_summary_inspect_and_evaluate_say_what_was_found():
    table = without(orders()[:, :3], net=range(0, 300, 5)).write_csv().encode()
    sentence = "Rule: net = qty × price in all 240 rows that show it; it settled 60 holes."
    assert (
        sentence in cli("inspect", stdin=table).text
        and sentence in cli("impute", stdin=table).messages
    )
    own, mean = cli("evaluate", "-m", "gaussian", "--repeats", "1", "--json", stdin=table).json[
        "results"
    ]
    assert own["broken_rows"] < 0.05 < 0.5 < mean["broken_rows"]
    assert own["median_relative_error"] < 0.01 < mean["median_relative_error"]


def test_a_filled_condition_agrees_with_the_cell_that_it_governs():
    table = patients()
    result = filled(without(table, plec=range(0, 300, 4))).frame
    assert result["ciaze"].is_null().equals(result["plec"] == "M")


def test_a_daily_calibration_hour_is_an_outage():
    assert not filled(without(hourly(), rh=range(4, 800, 24)), model="interpolate").outcome.rules
