"""Labels: which spellings are one label, and which code a cell has."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from impute_cli.columns.column import Labels

_TRUTH_PAIRS = [
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("f", "t"),
    ("0", "1"),
    ("0.0", "1.0"),
]
_TRUTH = {word: bool(truth) for pair in _TRUTH_PAIRS for truth, word in enumerate(pair)}
_TICKS = {"x", "y", "yes", "true", "1", "✓", "✔"}
_RARE_SHARE = 0.1


def truth_of(spelling: str) -> bool | None:
    return _TRUTH.get(spelling.lower())


def is_true_or_false(spellings: Iterable[str]) -> bool:
    """Beside these NA and None are no third answer, as they may be beside yes and no."""
    return all(spelling.lower() in ("true", "false") for spelling in spellings)


def find_labels(counts: Counter[str]) -> Labels:
    """The labels of a column of words. `Aa` is not `AA`, unless one of them is rare."""
    composed: Counter[str] = Counter()
    for spelling, n in counts.items():
        composed[unicodedata.normalize("NFC", spelling)] += n
    by_case: dict[str, list[str]] = {}
    for spelling in sorted(composed, key=lambda spelling: (-composed[spelling], spelling)):
        by_case.setdefault(
            unicodedata.normalize("NFKC", spelling).casefold().removesuffix("."), []
        ).append(spelling)
    if len(by_case) == 1 or by_case.keys() <= _TICKS:  # however a tick is spelled, it is one
        usual, *others = (spelling for spelling, _ in composed.most_common())
        if len(by_case) > 1 or usual.casefold() in _TICKS:
            return Labels("text", (usual,), dict.fromkeys(others, usual))
    if tuple(sorted(by_case)) in _TRUTH_PAIRS:
        return Labels("truth", tuple(by_case[word][0] for word in sorted(by_case)))
    aliases = {
        other: usual
        for usual, *others in by_case.values()
        for other in others
        if composed[other] <= max(_RARE_SHARE * composed[usual], composed[usual] >= 4)
    }
    return Labels("text", tuple(sorted(set(composed) - set(aliases))), aliases)


def coder(labels: Labels) -> Callable[[str, float], int | None]:
    """A function from a cell's text and number to its label's code, if it has one."""

    def key(spelling: str, number: float) -> Hashable:
        if labels.match == "number":
            return number
        if labels.match == "truth":
            return truth_of(spelling)
        composed = unicodedata.normalize("NFC", spelling)
        return labels.aliases.get(composed, composed)

    codes = {
        key(name, float(name) if labels.match == "number" else 0): code
        for code, name in enumerate(labels.names)
    }
    return lambda spelling, number: codes.get(key(spelling, number))
