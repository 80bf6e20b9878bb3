"""Rubin's rules, and draws that are shifted on purpose."""

import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from support import cli, filled, related, without

import impute_cli

MICE = """
suppressMessages(library(mice))
pooled <- pool(with(as.mids(read.csv("draws.csv")), lm(u ~ v + w)))
table <- cbind(summary(pooled, conf.int = TRUE)[c("estimate", "std.error", "2.5 %", "97.5 %", "p.value", "df")], pooled$pooled$fmi)
write.table(table, row.names = FALSE, col.names = FALSE)
"""
HOLES = without(related(60).drop("kind"), u=range(15), v=range(10, 30))


def least_squares(table):
    x, y = np.column_stack([np.ones(len(table)), table["v"], table["w"]]), table["u"].to_numpy()
    terms, squares, *_ = np.linalg.lstsq(x, y)
    return terms, squares / (len(x) - 3) * np.linalg.inv(x.T @ x).diagonal()


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_it_agrees_with_mice():
    drawn = filled(HOLES, draws=6, with_original=True).frame
    drawn.write_csv("draws.csv")
    fits = map(least_squares, drawn.partition_by(".imp")[1:])
    ours = impute_cli.pool(*zip(*fits, strict=True), df_complete=57)
    theirs = subprocess.run(["Rscript", "-e", MICE], capture_output=True, text=True, check=True)
    assert np.allclose(list(vars(ours).values()), np.loadtxt(theirs.stdout.splitlines()).T, 1e-6)


def test_one_term_by_hand():
    pooled = impute_cli.pool([1, 2, 3], [0.5, 1, 1.5])
    assert (pooled.estimate, pooled.std_error**2) == pytest.approx((2, 1 + 4 / 3))
    assert pooled.df == pytest.approx(2 * (1 + 3 / 4) ** 2)


def test_draws_that_agree_give_the_usual_interval():
    pooled = impute_cli.pool([5, 5], [4, 4])
    assert (pooled.lower, pooled.missing_information) == pytest.approx((5 - 2 * 1.959964, 0))


@pytest.mark.parametrize(
    "given", [([1], [1]), ([1, 2], [1]), ([1, 2], [1, -1]), ([1, np.nan], [1, 1])]
)
def test_what_cannot_be_pooled_is_refused(given):
    with pytest.raises(impute_cli.UsageError, match="pool"):
        impute_cli.pool(*given)


def test_a_shift_moves_one_columns_draws_and_nothing_else():
    plain, shifted = (filled(HOLES, draws=3, shift=own).frame for own in ((), "u=-2.5"))
    is_drawn = pl.concat([HOLES["u"].is_null()] * 3)
    assert np.allclose(shifted["u"] - plain["u"], is_drawn * -2.5)
    assert shifted.drop("u").equals(plain.drop("u"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("u=1", "needs --draws"),
        ("u=much --draws 2", "an amount"),
        ("kind=1 --draws 2", "no numbers"),
    ],
)
def test_a_shift_that_means_nothing_is_refused(words, message):
    table = without(related(60), u=[1]).write_csv().encode()
    assert (
        message
        in cli(
            "impute", "-m", "gaussian", "--shift", *words.split(), stdin=table, status=2
        ).messages
    )
