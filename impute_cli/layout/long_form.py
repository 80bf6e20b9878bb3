"""A table with a row for each reading: one column names the variable, and one holds its value."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from impute_cli.columns.clock import Clock
from impute_cli.columns.column import Schema
from impute_cli.columns.names import choose, locate
from impute_cli.options import Options
from impute_cli.tables.base import unique_names


class LongForm(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Rows with the same keys and the same step of the clock make one wide row."""

    variable: str
    value: str
    variables: tuple[str, ...]
    keys: tuple[str, ...]
    schema: Schema  # of the file's own columns, none of which a model reads
    clock: Clock | None = None
    step: int = 1
    origin: int = 0
    own_steps: tuple[int, ...] = ()  # of each variable
    descriptions: tuple[str, ...] = ()  # columns that the keys and the variable settle, as a unit

    @property
    def index(self) -> tuple[str, ...]:
        return (self.clock.columns if self.clock else ()) + self.keys

    @property
    def long_names(self) -> list[str]:
        return [*self.index, self.variable, self.value]

    @property
    def wide_names(self) -> list[str]:
        return unique_names([*self.index, *self.variables])

    def for_the_wide_table(self, options: Options, names: Sequence[str]) -> Options:
        """What is said of the values is said of every variable, and other columns are not there."""
        wide = self.wide_names
        variables, every = wide[len(self.index) :], list(dict.fromkeys([*wide, *names]))

        def meant(name: str) -> list[str]:
            is_value = name not in wide and bool(locate([self.value], [name]))
            return variables if is_value else [name] * (name in wide)

        lists = {
            option: [
                own
                for name in choose(f"--{option}", getattr(options, option), every)
                for own in meant(name)
            ]
            for option in ("columns", "exclude", "categorical")
        }
        if options.columns and not lists["columns"]:
            lists["exclude"] = variables
        for option in ("na", "keep", "kind", "bounds", "max_gap", "shift"):
            parts = (statement.partition("=") for statement in getattr(options, option))
            lists[option] = [
                own + mark + rest
                for name, mark, rest in parts
                for own in (meant(name.strip()) if mark and name.strip() in names else [name])
            ]
        return replace(options, **lists, variable=None, insert_rows=False, step=None)  # type: ignore[arg-type]
