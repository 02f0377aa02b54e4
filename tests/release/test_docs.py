"""The reference explains every key and flag, and the README's figures are those of the manual."""

import re

import pytest

from scripts.reference import pages, product

LINK = re.compile(r"(?i)(\bsee\s+)?(\[[^\]]*\]\([^)]*\)|https?://\S+|\S+\.md\b\S*)")
FEWEST_WORDS = 3
_NUMBER = r"\d+(?:[.,]\d+)*"
FIGURE = re.compile(rf"(?<![\w.]){_NUMBER}(?: of {_NUMBER}| right| wrong|[%×])?")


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


def unsupported_figures(readme):
    """The figures in the README's bullets that are not in the page that each links to, or else in accuracy.md."""
    unsupported = []
    for bullet in re.findall(r"(?m)^- .*(?:\n  .*)*", readme):
        linked = re.findall(r"\]\((docs/[^)#]+\.md)", bullet) or ["docs/accuracy.md"]
        method = " ".join(word for page in linked for word in (product.ROOT / page).read_text().split())
        stated = FIGURE.findall(" ".join(LINK.sub("", bullet).split()))
        unsupported += [
            figure for figure in stated if not re.search(rf"(?<![\d.]){re.escape(figure)}(?!\.?\d)", method)
        ]
    return unsupported


def test_each_figure_in_the_readme_is_in_the_page_that_gives_its_method():
    readme = (product.ROOT / "README.md").read_text()
    assert unsupported_figures(readme) == []
    assert unsupported_figures(readme.replace("\n- ", "\n- 987 of\n  988: ", 1)) == ["987 of 988"]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def dead_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        headings = re.findall(r"(?m)^#+ (.*)", prose(target)) if anchor and target.exists() else ()
        anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
        if not target.exists() or (anchor and anchor not in anchors):
            yield f"{page.name}: {link}"


def test_every_link_in_the_manual_leads_to_a_file_and_a_heading(tmp_path):
    pages = [product.ROOT / "README.md", *(product.ROOT / "docs").rglob("*.md")]
    assert [link for page in pages for link in dead_links(page)] == []
    (tmp_path / "a.md").write_text("# The day's `map`\n[1](#the-days-map) [2](a.md#gone) [3](b.md)")
    assert list(dead_links(tmp_path / "a.md")) == ["a.md: a.md#gone", "a.md: b.md"]
