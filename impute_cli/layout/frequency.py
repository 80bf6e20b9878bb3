"""A series' usual step, its cycles, and how far a fill may look."""

import numpy as np

from impute_cli.columns.clock import Clock
from impute_cli.layout.timeline import Frequency, Timeline, longest_run, origin_of
from impute_cli.tables.date_words import DAY, SECOND, YEAR

_MOST_STEPS_IN_A_CYCLE = 2_100  # a week of five-minute readings
_HORIZON_STEPS = (200, 2_000)
_PANEL_STEPS = (6, 120)


def usual_step(timeline: Timeline) -> int:
    steps = timeline.steps()
    steps = steps[steps > 0]
    return int(np.quantile(steps, 0.5, method="lower")) if len(steps) else SECOND


def months_in(steps: np.ndarray) -> np.ndarray:
    """0 where a step is no whole number of them."""
    n_months = np.rint(12 * (steps / YEAR)).astype(np.int64)
    return n_months * ((np.abs(steps - n_months * (YEAR / 12)) < 3 * DAY) & (steps != 28 * DAY))


def even_step(step: int, clock: Clock) -> int:
    """Months differ in length, and steps of one of them would drift off the calendar."""
    return int(months_in(np.array(step))) * clock.is_calendar * YEAR // 12 or step


def find_frequency(
    clock: Clock, timeline: Timeline, channels: np.ndarray, is_panel: bool
) -> Frequency:
    """`timeline` and `channels` are in order."""
    step = even_step(usual_step(timeline), clock)
    periods = (DAY, 7 * DAY, 28 * DAY, YEAR) if step < 5 * DAY else (YEAR,)
    cycles = [
        p for p in periods if clock.is_calendar and 2 * step <= p <= _MOST_STEPS_IN_A_CYCLE * step
    ]
    is_calendar = bool(cycles) and step * _MOST_STEPS_IN_A_CYCLE >= DAY
    if not is_calendar:
        cycles = [(_PANEL_STEPS[0] if is_panel else _strongest_period(channels)) * step]
    short = cycles[0]
    long = cycles[1] if len(cycles) > 1 and cycles[1] <= 8 * short else 2 * short
    if is_panel:  # the long cycle is the stretch that a subject's level is taken over
        long = short * max(_PANEL_STEPS[1] * step // short, 2)
    horizon = int(
        np.clip(longest_run(np.isnan(channels), below=_HORIZON_STEPS[1]) + 2, *_HORIZON_STEPS)
    )
    return Frequency.of(
        step,
        horizon * step,
        (short, long),
        is_calendar,
        origin_of(timeline.stamped[timeline.segments >= 0], step),
    )


def _strongest_period(channels: np.ndarray) -> int:
    """In rows: the lag at which the channels' changes are most alike, past their first correlation."""
    changes = np.nan_to_num(np.diff(channels[:20_000, :50], axis=0))
    n_lags = min(len(changes) // 4, 400)
    if n_lags < 8 or not changes.size:
        return 4
    spectrum = (np.abs(np.fft.rfft(changes, 2 * len(changes), axis=0)) ** 2).sum(axis=1)
    correlation = np.fft.irfft(spectrum)[:n_lags]
    first = max(3, int(np.argmax(correlation < 0)))
    best = first + int(correlation[first:].argmax())
    return best if correlation[best] > 0.05 * correlation[0] else 8
