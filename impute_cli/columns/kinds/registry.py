"""The kinds by name, and which of them a column of numbers has."""

from impute_cli.columns.kinds.angle import Angle
from impute_cli.columns.kinds.bounds import Bounds
from impute_cli.columns.kinds.calendar import Calendar
from impute_cli.columns.kinds.contract import Evidence, Kind
from impute_cli.columns.kinds.counter import Counter
from impute_cli.columns.kinds.levels import Levels
from impute_cli.columns.kinds.period import Period
from impute_cli.columns.kinds.pile import Pile
from impute_cli.columns.kinds.positive import Positive
from impute_cli.columns.kinds.skewed import Skewed
from impute_cli.columns.kinds.state import State

AnyKind = Counter | State | Angle | Pile | Levels | Skewed | Positive | Calendar | Period | Bounds
# In the order in which they settle a value, each with the earlier ones that rule it out.
KINDS: dict[str, tuple[type[Kind], tuple[str, ...]]] = {
    "counter": (Counter, ()),
    "angle": (Angle, ("counter",)),
    "pile": (Pile, ("counter", "angle")),
    "state": (State, ("counter", "angle", "pile")),
    "levels": (Levels, ()),
    "skewed": (Skewed, ("counter", "angle", "pile", "state", "levels")),
    "positive": (Positive, ("counter", "angle", "levels")),
}
PLAIN, LABELS = "number", "labels"  # what `--kind` may also say


def find_kinds(evidence: Evidence, stated: str | None) -> tuple[AnyKind, ...]:
    found: dict[str, Kind] = {}
    for name, (kind, rivals) in KINDS.items():
        is_tried = name == stated if stated else not found.keys() & set(rivals)
        if is_tried and (own := kind.find(evidence, bool(stated))):
            found[name] = own
    return tuple(found.values())  # type: ignore[arg-type]


def kind_names(kinds: tuple[AnyKind, ...]) -> list[str]:
    """As `--kind` would state them."""
    return [name for name, (kind, _) in KINDS.items() if kind in map(type, kinds)]
