"""Decide whether a table is in the long form, and which of its rows belong together."""

import re
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
import polars as pl

from impute_cli.columns.column import STANDARD, Column, Holes, Role, Schema
from impute_cli.columns.names import choose, words_of
from impute_cli.columns.profile import Profile
from impute_cli.columns.sample import Sample
from impute_cli.errors import ImputeError, UsageError
from impute_cli.layout import keys
from impute_cli.layout.autocorrelation import Channels
from impute_cli.layout.detection import LayoutFinder
from impute_cli.layout.frequency import even_step
from impute_cli.layout.long_form import LongForm
from impute_cli.layout.placing import Placer
from impute_cli.layout.segments import MOST_REPEATED, key_text, share_repeated
from impute_cli.layout.subjects import codes_of, paired
from impute_cli.layout.timeline import origin_of, ticks_of
from impute_cli.limits import MAX_COLUMNS
from impute_cli.options import Options
from impute_cli.tables.hole_words import STRAY

_VARIABLE = re.compile(
    r"var(iable)?|param(eter)?|tag(name)?|metric|measure(ment)?|indicator|channel|quantity|signal"
    r"|field|element|pollutant|analyte|question"
)
_VALUE = re.compile(r"val(ue)?|reading|result|wert|valeur|valor|answer|response")
_FEWEST_READINGS = 12  # of a variable, on average
_UNLIKE_SPREADS, _UNLIKE_SHAPES = 8, 3  # times, between two variables
_SURE = 10  # a merit
_MOST_KEYS = 4
_MOST_BESIDE = 3  # other columns that change from row to row, such as a quality flag
_MOST_VARIED = 6  # columns of many numbers: the values, a clock, a row's number and a place
_LEAST_TOGETHER = 1.5  # readings in a wide row


def find_long_form(
    sample: Sample, surveyed: Callable[[], Schema], options: Options
) -> LongForm | None:
    n_varied = sum(len(profile.distinct[0]) > keys.FEW_VALUES for profile in sample.profiles)
    if not options.variable and (
        n_varied > _MOST_VARIED or len(sample.rows) < 2 * _FEWEST_READINGS
    ):
        return None
    schema = surveyed()
    stated = choose("--variable", [options.variable] if options.variable else [], sample.names)
    if len(stated) > 1:
        raise UsageError("--variable takes one column.")
    by = choose("--by", options.by, sample.names)
    clocks = {name for own in keys.clock_columns(sample, schema.columns) for name in own}
    taken = {*stated, *by, *clocks, *choose("--time", set(options.time) - {"row"}, sample.names)}
    value = _value_column(sample, [c for c in schema.columns if c.name not in taken], bool(stated))
    others = [column for column in schema.columns if column.name not in taken]
    candidates = stated or [
        c.name
        for c in keys.key_columns(sample, others)
        if c.name != value and (c.role != Role.NUMBER or _is_named(_VARIABLE, c.name))
    ]
    found = None
    if value and candidates:
        merits = [
            _unlikeness(
                sample.profile(name),
                sample.profile(value),
                bool(clocks) and len(candidates) + len(by) > 1,
            )
            for name in candidates
        ]
        if stated or any(merits):
            variable = candidates[int(np.argmax(merits))]
            found = _indexed(
                sample, schema, variable, value, bool(np.max(merits) >= _SURE), options
            )
    if stated and not found:
        raise ImputeError(f"--variable: no column of values was found beside {stated[0]!r}.")
    return found


def _is_named(pattern: re.Pattern[str], name: str) -> bool:
    return any(map(pattern.fullmatch, words_of(name)))


def _value_column(sample: Sample, columns: Sequence[Column], may_be_words: bool) -> str | None:
    """The most varied of the columns with numbers, unless one has the holes."""

    def merit(column: Column) -> tuple[bool, bool, int]:
        profile = sample.profile(column.name)
        is_varied = len(profile.distinct[0]) > keys.FEW_VALUES
        return (
            _is_named(_VALUE, column.name),
            is_varied and profile.text.has_nulls(),
            len(profile.distinct[0]),
        )

    columns = [
        column
        for column in columns
        if column.role not in (Role.DATE, Role.NESTED, Role.EXCLUDED, Role.EMPTY)
        and (may_be_words or len(sample.profile(column.name).distinct[0]) > 2)
        and not (column.role == Role.IDENTIFIER and not sample.profile(column.name).words)
    ]
    return max(reversed(columns), key=merit).name if columns else None


def _unlikeness(variable: Profile, value: Profile, is_crossed: bool) -> float:
    """How clearly the labels name different quantities, and not subjects of different sizes; or 0."""
    n_labels, is_named = variable.text.n_unique(), _is_named(_VARIABLE, variable.name)
    if n_labels > min(len(value.text) / _FEWEST_READINGS, MAX_COLUMNS / 2):
        return 0
    words = [word for word in value.words if not STRAY.fullmatch(word)]
    cells = {
        "label": variable.text,
        "number": pl.Series(value.numbers).fill_nan(None),
        "is_word": value.text.is_in(words),
    }
    number = pl.col("number")
    spread = number.quantile(0.9) - number.quantile(0.1)
    stats = (
        pl.DataFrame(cells)
        .group_by("label")
        .agg(
            words=pl.col("is_word").mean(),
            middle=number.median(),
            spread=spread,
            shape=spread / (spread + number.median().abs()),
            fraction=(number % 1 != 0).mean() > 0.2,
        )
    )
    if (stats["words"] > 0.9).any() and (stats["words"] < 0.1).any():
        return 10.0 * _SURE + is_named
    stats = stats.filter(pl.col("spread") > 0)
    if len(stats) < 2:
        return float(is_named and _is_named(_VALUE, value.name))
    spreads, shapes = (
        np.divide(*np.quantile(stats[name].to_numpy(), [0.95, 0.05]))
        for name in ("spread", "shape")
    )
    is_short = n_labels**2 > len(value.text)
    are_apart = np.ptp(stats["middle"].to_numpy()) > np.median(stats["spread"].to_numpy())
    differ = shapes > _UNLIKE_SHAPES or stats["fraction"].n_unique() > 1
    if is_named and (are_apart or _is_named(_VALUE, value.name)):
        return _SURE + np.log(spreads * shapes)
    is_clear = (
        spreads > _UNLIKE_SPREADS
        and not is_short
        and (differ or (is_crossed and n_labels <= keys.FEW_VALUES))
    )
    return np.log(spreads * shapes) * (is_clear and not keys.is_station_name(variable.name))


def _indexed(
    sample: Sample, schema: Schema, variable: str, value: str, is_sure: bool, options: Options
) -> LongForm | None:
    labels, by = key_text(sample.profile(variable).text), choose("--by", options.by, sample.names)
    plain = tuple(Column(c.name, c.role, c.reason, Holes()) for c in schema.columns)
    long_form = LongForm(
        variable,
        value,
        tuple(labels.drop_nulls().unique(maintain_order=True)),
        (),
        Schema(plain, delimiter=schema.delimiter),
    )
    others = [column for column in schema.columns if column.name != variable]
    finder = LayoutFinder(sample, others, _within_variables(sample, labels, value), options)
    for placer in finder.clocks(keys.clock_columns(sample, [c for c in others if c.name != value])):
        own = by or finder.stations(placer, [variable], [value])
        if placer.clock.columns and share_repeated(placer.place([variable, *own])) <= MOST_REPEATED:
            long_form, is_steady = _in_time(
                msgspec.structs.replace(long_form, keys=tuple(own)), placer, labels
            )
            break
    else:
        own = _unique_with(sample, [c for c in others if c.name != value], variable, by)
        long_form = msgspec.structs.replace(long_form, keys=tuple(own))
        are_together = len(labels) >= _LEAST_TOGETHER * (codes_of(sample, own).max() + 1)
        is_steady = bool(own) and (are_together or sample.n_rows > len(labels))
    channels = codes_of(sample, [variable, *long_form.keys] if long_form.clock else [variable])
    rest = [c for c in others if c.name not in (value, *long_form.index)]
    described = [
        c.name for c in rest if paired(channels, codes_of(sample, [c.name])).max() == channels.max()
    ]
    has_readings = any(
        c.role == Role.NUMBER
        and c.name not in described
        and len(sample.profile(c.name).distinct[0]) > 12
        for c in rest
    )
    has_readings |= len(rest) - len(described) > _MOST_BESIDE
    if not options.variable and (has_readings or not (is_steady or is_sure)):
        return None
    return msgspec.structs.replace(long_form, descriptions=tuple(described))


def _within_variables(sample: Sample, labels: pl.Series, value: str) -> Channels:
    profile = sample.profile(value)
    cells = pl.Series(profile.numbers).fill_nan(None).fill_null(profile.text.rank("dense"))
    ranks = pl.DataFrame({"label": labels, "cell": cells}).select(
        (pl.col("cell").rank() / pl.col("cell").count()).over("label")
    )
    return Channels([Column("", Role.NUMBER, "", numbers=STANDARD)], ranks.to_numpy())


def _in_time(long_form: LongForm, placer: Placer, labels: pl.Series) -> tuple[LongForm, bool]:
    """With the step that brings its readings together; and whether they come at a steady pace."""
    timeline = placer.place([long_form.variable, *long_form.keys])
    order = timeline.order()
    is_pair = (np.diff(timeline.segments[order]) == 0) & (np.diff(timeline.elapsed[order]) > 0)
    steps = pl.DataFrame(
        {"label": labels.gather(order[1:]), "step": np.diff(timeline.elapsed[order])}
    ).filter(is_pair)
    usual = pl.col("step").quantile(0.5, "lower").cast(pl.Int64)
    steps = steps.with_columns(usual=usual.over("label"))
    own = dict(steps.select("label", "usual").unique().iter_rows())
    step, times = even_step(min(own.values(), default=1), placer.clock), timeline.stamped
    subjects, origin = placer.place(long_form.keys).subjects, origin_of(times, step)
    n_exact, n_rounded = (
        paired(subjects, t).max() + 1 for t in (times, ticks_of(times, step, origin))
    )
    is_steady = ((steps["step"] / steps["usual"] - 1).abs() < 0.25).sum() > 0.6 * len(steps)
    long_form = msgspec.structs.replace(
        long_form,
        clock=placer.clock,
        step=step if n_rounded < 0.9 * n_exact else 1,
        origin=origin if n_rounded < 0.9 * n_exact else 0,
        own_steps=tuple(
            even_step(own.get(name, step), placer.clock) for name in long_form.variables
        ),
    )
    return long_form, is_steady or len(times) >= _LEAST_TOGETHER * n_exact


def _unique_with(
    sample: Sample, columns: Sequence[Column], variable: str, by: Sequence[str]
) -> list[str]:
    """A few columns that, with the variable, tell all rows apart and bring the most together."""
    names = [
        c.name
        for c in columns
        if c.role != Role.EXCLUDED
        and sample.profile(c.name).text.null_count() <= len(sample.rows) / 100
    ]
    index, labels = list(by), codes_of(sample, [variable])

    def n_apart(own: list[str]) -> tuple[int, int]:
        codes = codes_of(sample, own)
        return paired(labels, codes).max() + 1, codes.max() + 1

    while n_apart(index)[0] < 0.98 * len(labels):
        counts = {name: n_apart([*index, name]) for name in names[:30] if name not in index}
        # A row's own number tells all apart, and brings none together.
        counts = {name: n for name, n in counts.items() if n[1] < len(labels) * 0.99}
        if not counts or len(index) == _MOST_KEYS:
            return []
        index.append(max(counts, key=lambda name: counts[name][0] ** 2 / counts[name][1]))
    return index
