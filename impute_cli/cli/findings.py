"""Say what was found in a table: its rules and the kinds of its columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from impute_cli.cli import terminal
from impute_cli.errors import count, listing

if TYPE_CHECKING:
    from rich.console import Console


def show_findings(
    out: "Console",
    rules: Sequence[Mapping[str, Any]],
    kinds: Mapping[str, Sequence[str]],
    most: int,
) -> None:
    by_effect = sorted(rules, key=lambda rule: -rule["settled"] - rule["left"])
    for heading, sentences in (
        ("rule", list(map(_rule_sentence, by_effect))),
        ("kind", list(_kind_sentences(kinds))),
    ):
        for sentence in sentences[:most]:
            terminal.say(out, f"{heading.title()}: {sentence}")
        if len(sentences) > most:
            terminal.say(
                out, f"{count(len(sentences) - most, f'more {heading}')}; --json has them all."
            )


def _rule_sentence(rule: Mapping[str, Any]) -> str:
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


def _kind_sentences(kinds: Mapping[str, Sequence[str]]) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for name, own in kinds.items():
        if own:
            alike.setdefault(", and ".join(own), []).append(name)
    for words, names in alike.items():
        yield f"{'each of ' * (len(names) > 1)}{listing(names, 4)} {words}."
