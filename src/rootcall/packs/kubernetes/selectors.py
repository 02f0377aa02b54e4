"""Label and field selectors, in their object form and as `kubectl` takes them."""

import re
from collections.abc import Mapping

from rootcall.packs.kubernetes.objects import Fields, amount
from rootcall.plugin import InputError

_KEY, _VALUE = r"[\w./-]+", r"[\w.-]*"
_TERM = re.compile(
    rf"\s*(?:(?P<absent>!)\s*(?P<bare>{_KEY})|(?P<key>{_KEY})"
    rf"(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_VALUE})|\s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)\s*(?:,|\Z)"
)
_FIELD = re.compile(r"\s*([\w.]+)\s*(==?|!=)\s*([\w./:-]*)\s*")
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", None: "Exists"}


def holds(requirement: Fields, labels: Mapping[str, str]) -> bool:
    value, values = labels.get(requirement.text("key")), requirement.texts("values")
    match requirement.text("operator"):
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" if value and values:
            return amount(value) > amount(values[0])
        case "Lt" if value and values:
            return amount(value) < amount(values[0])
        case _:
            return False


def requirement_text(requirement: Fields) -> str:
    values = ", ".join(requirement.texts("values"))
    return f"{requirement.text('key')} {requirement.text('operator')}" + (f" ({values})" if values else "")


def has_all(wanted: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return wanted.items() <= labels.items()


def selects(selector: Fields, labels: Mapping[str, str]) -> bool:
    """Return whether labels match a selector. An empty selector matches everything."""
    expressions = selector.each("matchExpressions")
    return has_all(selector.mapping("matchLabels"), labels) and all(
        holds(requirement, labels) for requirement in expressions
    )


def label_selector(text: str) -> Fields:
    """Parse a label selector such as `app=web,tier in (a,b),!canary`."""
    expressions, position, text = [], 0, text.strip()
    while position < len(text):
        if not (term := _TERM.match(text, position)):
            raise InputError(f"{text[:80]!r} is not a label selector, like app=web,tier!=cache")
        operator = "DoesNotExist" if term["absent"] else _OPERATORS[term["sign"] or term["set"]]
        values = [value.strip() for value in (term["values"] or term["value"] or "").split(",")]
        expressions.append({"key": term["key"] or term["bare"], "operator": operator, "values": values})
        position = term.end()
    return Fields({"matchExpressions": expressions})


def field_selector(text: str) -> list[tuple[str, bool, str]]:
    """Parse a field selector such as `status.phase!=Running` into terms of path, must-be-equal and value."""
    terms = [_FIELD.fullmatch(term) for term in text.split(",") if term.strip()]
    if not all(terms):
        raise InputError(f"{text[:80]!r} is not a field selector, like status.phase!=Running")
    return [(term[1], term[2] != "!=", term[3]) for term in terms if term]
