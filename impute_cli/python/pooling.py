"""Rubin's rules: one estimate, and its uncertainty, from those of several drawn tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from impute_cli.errors import UsageError


@dataclass(frozen=True)
class Pooled:
    """Each is a number, or an array with one for each term."""

    estimate: Any
    std_error: Any
    lower: Any
    upper: Any
    p_value: Any  # two-sided, that the term is zero
    df: Any
    missing_information: Any  # the share that the holes have cost; mice calls it fmi


def pool(
    estimates: ArrayLike, variances: ArrayLike, *, df_complete: float = np.inf, level: float = 0.95
) -> Pooled:
    """Both have an entry, or a row of terms, for each draw. A variance is a squared standard error.

    `df_complete` is the residual degrees of freedom of one draw's analysis. With it, those of a small
    sample are corrected as Barnard and Rubin do.
    """
    estimates, variances = np.asarray(estimates, float), np.asarray(variances, float)
    if estimates.shape != variances.shape or not estimates.ndim or len(estimates) < 2:
        raise UsageError("pool() takes an estimate and a variance for each of at least two draws.")
    if not (np.isfinite(estimates + variances).all() and (variances >= 0).all()):
        raise UsageError("pool() takes finite estimates, and variances that are not negative.")
    if not (0 < level < 1 and df_complete > 0):
        raise UsageError("pool() takes a level between 0 and 1, and a df_complete above 0.")
    n_draws, estimate = len(estimates), estimates.mean(axis=0)
    between = (1 + 1 / n_draws) * estimates.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.nan_to_num(between / total)
        df_observed = (1 - 2 / (df_complete + 3)) * df_complete * np.maximum(1 - share, 1e-12)
        df, std_error = 1 / (share**2 / (n_draws - 1) + 1 / df_observed), np.sqrt(total)
        p_value = 2 * stdtr(df, -np.abs(estimate / std_error))
    reach = stdtrit(df, (1 + level) / 2) * std_error
    missing_information = share + (1 - share) * 2 / (df + 3)
    return Pooled(
        estimate, std_error, estimate - reach, estimate + reach, p_value, df, missing_information
    )
