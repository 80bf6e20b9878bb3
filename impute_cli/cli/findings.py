"""Say what was found in a table: its rules and the kinds of its columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from impute_cli.cli import terminal
from impute_cli.errors import count, listing
from impute_cli.wording import rule_sentence

if TYPE_CHECKING:
    from rich.console import Console


def show_findings(
    out: Console,
    rules: Sequence[Mapping[str, Any]],
    kinds: Mapping[str, Sequence[str]],
    most: int,
) -> None:
    by_effect = sorted(rules, key=lambda rule: -rule["settled"] - rule["left"])
    for heading, sentences in (
        ("rule", list(map(rule_sentence, by_effect))),
        ("kind", list(_kind_sentences(kinds))),
    ):
        for sentence in sentences[:most]:
            terminal.say(out, f"{heading.title()}: {sentence}")
        if len(sentences) > most:
            terminal.say(
                out, f"{count(len(sentences) - most, f'more {heading}')}; --json has them all."
            )


def _kind_sentences(kinds: Mapping[str, Sequence[str]]) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for name, own in kinds.items():
        if own:
            alike.setdefault(", and ".join(own), []).append(name)
    for words, names in alike.items():
        yield f"{'each of ' * (len(names) > 1)}{listing(names, 4)} {words}."
