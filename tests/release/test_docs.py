"""The reference explains every key and flag, and the README's figures are those of the manual."""

import re

import pytest

from scripts.reference import pages, product

LINK = re.compile(r"(?i)(\bsee\s+)?(\[[^\]]*\]\([^)]*\)|https?://\S+|\S+\.md\b\S*)")
FEWEST_WORDS = 3


def explains(text):
    return len(re.findall(r"\w+", LINK.sub("", text or ""))) >= FEWEST_WORDS


@pytest.mark.parametrize(
    "text", [None, " ", "Grafana's.", "See [Operating and scaling](../operating.md).", "See docs/a.md"]
)
def test_a_blank_a_fragment_or_a_link_explains_nothing(text):
    assert not explains(text)


def test_every_configuration_key_has_a_meaning():
    meanings = {key: pages.meaning(owner, name) for key, owner, name in product.configuration_keys()}
    assert {"agent.max_turns", "packs.slack.users.NAME.role"} <= set(meanings)
    unexplained = [key for key, meaning in meanings.items() if not explains(meaning)]
    assert unexplained == [], "write what each means in a string below its declaration, then run `make reference`"


def test_every_command_argument_and_flag_has_help():
    helps = {}
    for path, command in product.commands():
        helps |= {path: command.help} | {f"{path} {parameter.name}": parameter.help for parameter in command.params}
    assert "rootcall serve port" in helps
    assert [name for name, text in helps.items() if not (text and LINK.sub("", text).strip(" ."))] == []
