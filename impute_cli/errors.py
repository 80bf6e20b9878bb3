"""The errors that users see. Each is one sentence that names the cause and, if any, the fix."""

import difflib
from collections.abc import Iterable

LONGEST_QUOTED = 60


class ImputeError(ValueError):
    """Bad data or failed I/O."""

    exit_status = 1


class UsageError(ImputeError):
    """Options that are wrong whatever the data holds."""

    exit_status = 2


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a mistyped name: the nearest choice, or the first few."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(word.lower(), by_lowercase, n=1):
        return f"Did you mean {quote(by_lowercase[near[0]])}?"
    return f"Choose from {listing(by_lowercase.values(), 12)}." if by_lowercase else "It has none."


def quote(text: str) -> str:
    """Text from a file, short enough for a message."""
    return repr(text) if len(text) <= LONGEST_QUOTED else f"{text[:LONGEST_QUOTED]!r}..."


def listing(names: Iterable[str], most: int = 6) -> str:
    quoted = [quote(name) for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def explain(error: BaseException) -> str:
    """An error as a user should read it, without Python's error numbers."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error) or type(error).__name__


def figure(value: float) -> str:
    """Three significant digits, without an exponent for everyday sizes."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
