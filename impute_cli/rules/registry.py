"""The rules, in the order in which they are searched for."""

from collections.abc import Sequence
from dataclasses import replace

from impute_cli.rules.carried_down import CarriedDown
from impute_cli.rules.contract import Rule, Search
from impute_cli.rules.equation import Equation
from impute_cli.rules.events import Events
from impute_cli.rules.lookup import Lookup
from impute_cli.rules.not_applicable import NotApplicable
from impute_cli.rules.one_hot import OneHot
from impute_cli.rules.order import Order
from impute_cli.rules.own_label import OwnLabel
from impute_cli.rules.own_values import OwnValues
from impute_cli.rules.quality_flag import QualityFlag, quality_flags
from impute_cli.rules.stated import Derived, FillWhere

RULES: tuple[type[Rule], ...] = (
    OneHot,
    Equation,
    OwnValues,
    Lookup,
    Order,
    QualityFlag,
    CarriedDown,
    NotApplicable,
    Events,
    OwnLabel,
)
AnyRule = (
    OwnLabel
    | OneHot
    | Equation
    | Lookup
    | OwnValues
    | Order
    | CarriedDown
    | NotApplicable
    | Events
    | QualityFlag
    | Derived
    | FillWhere
)
LEAVING = (NotApplicable, Events, OwnLabel, QualityFlag, FillWhere)


def find_rules(search: Search) -> list[Rule]:
    found: list[Rule] = []
    for kind in RULES if len(search.known) else ():
        found += kind.find(replace(search, found=tuple(found)))
    # A flag's holes have no other reason, and nothing else settles them.
    flags = set(quality_flags(found))
    found = [
        rule for rule in found if isinstance(rule, QualityFlag) or flags.isdisjoint(rule.names)
    ]
    carried = {rule.column for rule in found if isinstance(rule, CarriedDown)}
    return [rule for rule in found if not (isinstance(rule, LEAVING) and rule.column in carried)]


def overruled(rules: Sequence[Rule], stated: Sequence[Rule], no_rules: bool) -> list[Rule]:
    """Stated rules come first. `--fill-where` is the whole truth about where its column is filled."""
    rules = [rule for rule in rules if rule not in stated and (rule.is_stated or not no_rules)]
    decided = {rule.column for rule in stated if isinstance(rule, FillWhere)}
    return list(stated) + [
        rule for rule in rules if not (isinstance(rule, LEAVING) and rule.column in decided)
    ]
