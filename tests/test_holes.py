"""What counts as a hole. Overwriting a real value is the worst fault, so most of these must stay."""

import numpy as np
import polars as pl
import pytest
from support import beside_numbers, cli, filled, fitted, related

from impute_cli.errors import UsageError

RNG = np.random.default_rng(2)
WARM = RNG.normal(20, 4, 80).round(1).tolist()


@pytest.mark.parametrize(
    "marker",
    [
        "NA",
        "n/a",
        "NaN",
        '"NAN"',
        "null",
        "None",
        "#N/A",
        "?",
        ".",
        " ",
        "-999",
        "-9999.0",
        "-99.9",
    ],
)
def test_markers_among_numbers_are_filled_and_named(marker):
    result = filled(beside_numbers([*WARM, marker]))
    assert 10 < float(result.cells("x")[-1]) < 30
    assert marker.strip('" ').removesuffix(".0") in result.remarks


@pytest.mark.parametrize(
    ("others", "value", "is_reported"),
    [
        (WARM, "-", True),
        (WARM, "9999", True),
        (RNG.integers(1, 80, 80).tolist(), "99", True),
        (RNG.integers(100, 200, 80).tolist(), "0", True),
        (RNG.integers(1, 100, 80).tolist(), "0", False),
        (RNG.normal(0, 400, 80).round().tolist(), "-99", False),
        (RNG.integers(0, 800, 80).tolist(), "-1", True),
        ([0, 1] * 40, "-1", False),
        ([1] * 80, "-1", False),
        (WARM, "-57", True),
    ],
)
def test_what_may_be_real_stays(others, value, is_reported):
    result = filled(beside_numbers([*others, value, value, value, value]))
    assert result.cells("x")[-4:] == [value] * 4
    assert (f"--na x={value}" in result.remarks) == is_reported


def test_a_dash_is_a_hole_where_zero_is_written_out():
    assert filled(beside_numbers([*WARM, 0, "-"])).column("x").markers == {"-": 1}


def test_a_marker_found_in_one_column_counts_wherever_it_lies_outside():
    frame = pl.DataFrame(
        {
            "far": [*WARM, -200, -200],
            "narrow": [*RNG.uniform(2, 1500, 80).round(), -200, -200],
            "inside": [*RNG.normal(0, 300, 80).round(), -200, -200],
            "key": RNG.choice(["a", "b"], 82),
        }
    )
    assert [column.filled for column in filled(frame).outcome.columns] == [2, 2, 0, 0]


@pytest.mark.parametrize(
    ("labels", "word", "in_numbers", "is_hole"),
    [
        (["red", "blue"], "NA", "NA", True),
        (["red", "blue"], "NA", "", False),
        (["DE", "FR", "ZA"], "NA", "NA", False),
        (['"DE"', '"FR"', '"NA"'], "NA", "NA", True),
        (["Low", "High"], "None", "", False),
        (["Low", "High"], "None", "NA", False),
        (["red", "blue", ""], "NA", "NA", False),
        (["red", "blue"], "#N/A", "", True),
        (["TRUE", "FALSE"], "NA", "", True),
        (["Yes", "No"], "N/A", "", False),
        (["EMEA", "APAC"], "NA", "NA", False),
    ],
)
def test_a_word_among_labels_is_a_hole_only_on_evidence(labels, word, in_numbers, is_hole):
    result = filled(beside_numbers([*labels * 20, word, word], other_hole=in_numbers))
    assert result.column("x").markers == ({word: 2} if is_hole else {})
    assert (f"--na x={word}" in result.remarks) != is_hole


def test_na_states_markers_and_can_stop_the_guessing():
    source = beside_numbers([*WARM, 0, -999, "ERR", "NA"], other_hole="0")
    assert filled(source, na="x=0,ERR").column("x").markers == {
        "0": 1,
        "-999": 1,
        "ERR": 1,
        "NA": 1,
    }
    assert filled(source, na="x=0").column("b").holes == 0
    assert filled(source, na="0").column("b").filled == 1
    assert filled(source, na="no-guess,ERR").column("x").markers == {"ERR": 1}
    assert filled("k;x\na;0\nb;1,5\na;-200,0\nb;7,5\n", na="-200,0").column("x").holes == 1


def test_a_small_marker_spares_a_scale_that_ends_there():
    days = [-1, *RNG.integers(100, 120, 3)] * 20
    result = filled(
        pl.DataFrame({"days": days, "mood": RNG.integers(-1, 2, 80), "k": ["a", "b"] * 40})
    )
    assert [column.filled for column in result.outcome.columns] == [20, 0, 0]


def test_a_common_answer_is_no_hole_because_one_number_is_missing():
    assert (
        not filled(beside_numbers(["None", "Dust", "Peanut"] * 20, other_hole="None"))
        .column("x")
        .holes
    )


def test_na_takes_a_list_of_numbers():
    assert filled(beside_numbers([*WARM, 99, 999]), na="x=99,999").column("x").filled == 2


def test_a_fill_never_reads_as_a_marker():
    assert filled(beside_numbers([-1, 1] * 20 + [0]), na="x=0", model="mean").cells("x")[-1] != "0"


def test_a_bundle_remembers_markers_and_meets_new_ones():
    bundle = fitted(related(200).write_csv() + "77,50.0,200,low\n", na="u=77")
    result = filled(
        "u,v,w,kind\n77,-9999,200,low\n10.0,50.0,-200,low\n10.0,50.0,-200,low\n", bundle
    )
    assert [column.filled for column in result.outcome.columns] == [1, 1, 0, 0]
    assert "--na w=-200" in result.remarks


def test_a_hole_that_stays_keeps_its_marker():
    frame = pl.DataFrame(
        {
            "t": [*WARM[1:], -9999],
            "rain": [1, -9999] * 40,
            "dead": [-9999] * 80,
            "k": ["a", "b"] * 40,
        }
    )
    result = filled(frame)
    assert result.frame.drop("t").equals(frame.drop("t")) and result.column("t").filled == 1
    assert [column.role for column in result.outcome.columns[1:3]] == ["flag", "empty"]


def answers_and_readings(first, second):
    readings = [f"{first}.{second}", *WARM[:39]]
    return pl.DataFrame({"A1": [first, second, 1, 2, 3, 4, 5, 3] * 5, "depth": map(str, readings)})


@pytest.mark.parametrize("with_a_bundle", [False, True])
@pytest.mark.parametrize(("first", "second"), [(8, 9), (-1, 99)])
def test_beside_decimal_points_a_comma_parts_two_markers(first, second, with_a_bundle):
    table = answers_and_readings(first, second)
    result = filled(table, fitted(table) if with_a_bundle else None, na=f"{first},{second}")
    assert result.column("A1").filled == 10 and result.column("depth").holes == 0


@pytest.mark.parametrize("with_a_bundle", [False, True])
def test_beside_decimal_commas_it_is_one_number_or_an_error(with_a_bundle):
    source = answers_and_readings(7, 9).write_csv(separator=";").replace(".", ",")
    bundle = fitted(source) if with_a_bundle else None
    with pytest.raises(UsageError, match=r"Write --na 7\.9 for one, or --na 7 --na 9 for two"):
        filled(source, bundle, na="7,9")
    for na, holes in (("depth=7,9", [0, 1]), ("7.9", [0, 1]), ("A1=7,9", [10, 0])):
        assert [column.holes for column in filled(source, bundle, na=na).outcome.columns] == holes


def test_a_stated_marker_that_matches_nothing_is_named():
    notes = filled(beside_numbers([*WARM, "-77.0"]), na="-77,-88,ERR").outcome.notes
    assert [note for note in notes if "matched" in note] == [
        "--na: '-88' matched no cell.",
        "--na: 'ERR' matched no cell.",
    ]


def test_the_variable_for_markers_takes_a_name_with_a_space():
    source = beside_numbers([*WARM, 0, "ERR"], name="air temp").encode()
    run = cli("inspect", "--json", stdin=source, env={"IMPUTE_CLI_NA": "air temp=0\nERR"})
    assert run.json["columns"][1]["markers"] == {"0": 1, "ERR": 1}


def test_a_column_of_nothing_but_na_says_nothing_of_the_labels():
    table = pl.DataFrame({"area": [None, *WARM[1:]], "pool": "NA", "fence": ["NA", "wood"] * 40})
    assert filled(table).frame["fence"].equals(table["fence"])
