"""What a run did, in the sentences that the summary and the report share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from impute_cli.errors import count, figure, listing

if TYPE_CHECKING:
    from impute_cli.engine.outcome import ColumnOutcome, Left

COLUMN_HEADINGS = ["column", "role", "filled", "left", "why", "error", "baseline", "line"]


def layout_sentences(
    series: dict[str, Any] | None, long_form: dict[str, Any] | None
) -> Iterator[str]:
    if long_form:
        variables = count(long_form["variables"], "variable")
        yield f"A row for each reading: {long_form['variable']!r} names {variables}, with their values in {long_form['value']!r}."
    if series:
        clock, by = (_all_of(series[part]) for part in ("time", "by"))
        step = f", a row every {series['step']}" if series["step"] else ""
        if series["is_panel"]:
            yield (
                f"A panel of subjects, named by {by}" + f", over {clock}" * bool(clock) + f"{step}."
            )
        else:
            yield (
                f"A series in time: {clock or 'row order'}{step}"
                + f", for each {by}" * bool(by)
                + "."
            )


def held_out_cells(role: str, error: float, baseline: float) -> list[str]:
    """RMSE in the column's units, or the share of wrong labels."""
    return [
        f"{value:.0%}" if role in ("category", "boolean", "target classes") else figure(value)
        for value in (error, baseline)
    ]


def rule_sentence(rule: Mapping[str, Any]) -> str:
    n_rows, n_broken = rule["rows"], rule["broken"]
    sentence = rule["rule"] + ", as stated" * rule["stated"]
    if n_rows:
        share = f"{n_rows - n_broken:,} of" if n_broken else "all"
        sentence += f"{',' * rule['stated']} in {share} {count(n_rows, 'row')} that show it"
    effects = [f"{verb} {count(rule[verb], 'hole')}" for verb in ("settled", "left") if rule[verb]]
    sentence += "".join(f"; it {effect}" for effect in effects) + "."
    if lines := rule["broken_lines"][:5]:
        where = ", ".join(map(str, lines)) + ", ..." * (n_broken > len(lines))
        sentence += f" Broken, and left as written: line{'s' * (n_broken > 1)} {where}."
    return sentence


def column_cells(column: ColumnOutcome, is_fit: bool = False) -> list[str]:
    n_left, n_shown = sum(column.left.values()), column.holes if is_fit else column.filled
    why = ", ".join(
        reason if len(column.left) == 1 else f"{n:,} {reason}" for reason, n in column.left.items()
    )
    errors = ["", "", ""]
    if own := column.expected:
        errors[::2] = held_out_cells(column.role, own.error, own.line or 0)
        errors[2] *= own.line is not None
    elif (scored := column.held_out) and (is_fit or column.filled):
        errors[:2] = held_out_cells(column.role, scored.error, scored.baseline)
    left = f"{n_left:,}" if n_left and not is_fit else ""
    return [column.name, column.role, f"{n_shown:,}", left, why, *errors]


def legend(columns: Sequence[ColumnOutcome]) -> str:
    if any(column.expected for column in columns):
        return "error: the RMSE or wrong labels to expect in these gaps; line: that of a straight line."
    return "error: held-out RMSE or wrong labels; baseline: that of the mean or mode."


def rejected_notes(rejected: Mapping[str, int]) -> list[str]:
    counts = [f"{n:,} of {listing([name])}" for name, n in rejected.items() if n]
    more = f", and some of {count(len(counts) - 8, 'more column')}" * (len(counts) > 8)
    total = count(sum(rejected.values()), "reading")
    return [f"Turned {total} into holes: {', '.join(counts[:8])}{more}."] * bool(counts)


def left_sentence(left: Left) -> str:
    stations = f" of {listing(left.subjects, 4)}" * bool(left.subjects)
    times = f" at {left.first}" if left.first == left.last else f" from {left.first} to {left.last}"
    return f"{left.holes:,} in {listing(left.columns, 4)}{stations}{times * bool(left.first)} ({left.why})"


def _all_of(names: Sequence[str]) -> str:
    quoted = list(map(repr, names))
    return " and ".join([", ".join(quoted[:-1]), quoted[-1]] if quoted[1:] else quoted)
