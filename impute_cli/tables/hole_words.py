"""How people and instruments write that there is no reading. Every reader takes its words from here."""

import re

_USUAL = r"[-+]?nan|n/?a|n\.a\.?|null|none|nil|missing|#n/a|#na|#nv|<na>|\\n|\?|\."
_AGENCIES = r":|(?-i:MM)|\*+|unavailable"  # among labels these may well be labels
_NO_ANSWER = (
    r"trace|calm|refused|declined|don['’]?t know|dk|unknown|no answer|not (asked|applicable|stated)"
)
_FAULTS = r"[-+]?inf(inity)?|#.*|err(or)?|n[./]?d\.?|bdl|[-–—*.?]+"
_BOUNDS = r"[<>≤≥]=? *(-?[\d.,]+( .*)?|[a-z]{2,3})|bql|lod|.*e\d{3,}"

USUAL_HOLES = re.compile(_USUAL, re.IGNORECASE)
NUMBER_HOLES = re.compile(f"{_USUAL}|{_AGENCIES}", re.IGNORECASE)
NEVER_A_LABEL = {"NaN", "nan", "NAN", "#N/A", "#NA", "<NA>", "\\N"}
RARELY_A_LABEL = {"NA", "?", "NULL", "null", "."}
DASHES = "-–—"
# Neither a reading nor a column's name.
NO_READING = re.compile(f"|{_USUAL}|{_AGENCIES}|{_FAULTS}", re.IGNORECASE)
# What may stand among numbers without making labels of them.
STRAY = re.compile(f"{_USUAL}|{_AGENCIES}|{_NO_ANSWER}|{_FAULTS}|{_BOUNDS}|err.*", re.IGNORECASE)
_CONVENTIONAL = re.compile(
    r"(9+|9{2,}\.9+|9\.9{2,}|999\.25|[678]999+|7{3,}(\.7+)?|8{3,}(\.8+)?|3276[78]|2147483648|2147484000)"
)
# What a logger writes when a reading overflows its field.
OVERFLOWS = (6999.0, 7999.0, 32767.0, 65535.0, 2147483647.0, 2147484000.0)


def is_conventional(value: float) -> bool:
    """Whether loggers and statisticians use this negative number for a missing reading."""
    return value < 0 and (value <= -1e30 or bool(_CONVENTIONAL.fullmatch(f"{-value:.10g}")))


def is_code(value: float) -> bool:
    """Whether it looks like no reading, at either end of a scale."""
    return is_conventional(value) or is_run_of_nines(value) or value in OVERFLOWS


def is_run_of_nines(value: float) -> bool:
    return value >= 99 and (value >= 1e30 or bool(re.fullmatch(r"9{2,}(\.9+)?", f"{value:.10g}")))
