"""Place the rows of a sample in time."""

from collections.abc import Sequence

from impute_cli.columns.clock import ROW_ORDER, Clock
from impute_cli.columns.number_text import NumberStyle
from impute_cli.columns.sample import Sample
from impute_cli.layout.frequency import usual_step
from impute_cli.layout.segments import MOST_REPEATED, Stamps, place_all, share_repeated
from impute_cli.layout.timeline import Timeline


def read_times(sample: Sample, clock: Clock) -> list[Stamps]:
    """For each of the sample's tables."""
    style = sample.profile(clock.columns[0]).style if clock.columns else NumberStyle()
    return [
        Stamps.read(
            clock, [sample.cells(name)[i] for name in clock.columns], [], table.cells.n_rows, style
        )
        for i, table in enumerate(sample.tables)
    ]


def place_sample(
    sample: Sample, clock: Clock, by: Sequence[str], times: list[Stamps] | None = None
) -> Timeline:
    parts = []
    for i, own in enumerate(times or read_times(sample, clock)):
        keys = [sample.cells(name)[i] for name in by]
        groups = Stamps.read(ROW_ORDER, [], keys, len(own.wall), NumberStyle()).groups
        parts.append(Stamps(groups, own.wall, own.elapsed))
    timeline = _place(clock, Stamps.join(parts))
    if len(parts) > 1 and (share_repeated(timeline) > MOST_REPEATED or not clock.is_calendar):
        apart = [
            Stamps(part.groups + str(i), part.wall, part.elapsed) for i, part in enumerate(parts)
        ]
        return _place(clock, Stamps.join(apart))  # a file a station, or a file a run
    return timeline


def _place(clock: Clock, stamps: Stamps) -> Timeline:
    return place_all(clock, usual_step(place_all(clock, 1, stamps)), stamps)
