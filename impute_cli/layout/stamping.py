"""Read whose each row of a table is, and when."""

from collections.abc import Sequence

from impute_cli.columns.codec import Codec
from impute_cli.columns.names import choose
from impute_cli.errors import ImputeError, listing
from impute_cli.layout.segments import KEY_END, Stamps
from impute_cli.layout.series import SeriesSpec
from impute_cli.tables.base import Batch


class Stamper:
    def __init__(self, spec: SeriesSpec, codec: Codec, stated_by: Sequence[str] = ()) -> None:
        self._spec, names = spec, codec.table.names
        if missing := [
            name for name in (*spec.clock.columns, *spec.by) if name not in codec.positions
        ]:
            raise ImputeError(
                f"{codec.table.name} lacks {listing(missing)}, which the bundle needs."
            )
        self._time_positions = [codec.positions[name] for name in spec.clock.columns]
        self._style = codec.styles[next(iter(self._time_positions), 0)]
        keys = [name for name in (*spec.by, *spec.spare_keys) if name in codec.positions]
        stated = [names.index(name) for name in choose("--by", stated_by, names)]
        self.key_positions = stated or [codec.positions[name] for name in keys]
        self.names_them_as_fitted = not stated or stated == [
            codec.positions[name] for name in spec.by
        ]
        # A spare key had one value at the fit, which is a part of its stations' names here.
        ending = "".join(
            value + KEY_END
            for name, value in zip(spec.spare_keys, spec.spare_values, strict=False)
            if name in keys and not stated
        )
        self.stations = [name + ending for name in spec.stations]

    def __call__(self, batch: Batch) -> Stamps:
        times, keys = (
            list(map(batch.cells, own)) for own in (self._time_positions, self.key_positions)
        )
        stamps = Stamps.read(self._spec.clock, times, keys, batch.n_rows, self._style)
        return stamps.without_strangers() if self._spec.is_panel else stamps
