import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.knowledge import markdown, ranking, terms

MARKDOWN = st.lists(
    st.sampled_from(["# ", "## ", "```", "---", "\n", "\n\n", "**", "<!--", "KubePodDown", "disk", " 9/0 ", "é", "完"])
    | st.text(max_size=5)
).map("".join)


def best(question, **runbooks):
    profiles = [ranking.profile(markdown.title_of(text), [], text) for text in runbooks.values()]
    return list(runbooks)[ranking.ranked(ranking.query_of([(question, 1)]), profiles)[0].position]


@pytest.mark.parametrize(
    "words",
    [
        "fail fails failed failing failure failures",
        "query queries",
        "retry retries retried retrying",
        "evict evicted eviction evictions",
        "throttle throttled throttling",
        "drop dropped dropping",
        "saturate saturated saturation",
        "utilisation utilization",
        "time timed timing",
    ],
)
def test_the_forms_of_a_word_share_a_stem(words):
    assert len({terms.stem(word) for word in words.split()}) == 1


@pytest.mark.parametrize("words", ["note not", "site sit", "producer product", "statement state", "container contain"])
def test_different_words_do_not(words):
    assert len({terms.stem(word) for word in words.split()}) == 2


def test_every_phrase_in_the_vocabulary_keeps_its_words_and_can_be_matched():
    names = {name for name, _, _ in terms.entries()}
    for name, phrase, _ in terms.entries():
        assert (len(terms.stems_of(phrase)) > 1) == (" " in phrase), phrase
        assert name == "everyday" or f"~{name}" in dict(terms.terms_of(phrase)), phrase
    wider = re.findall(r"(?m)^\w+ \((.*?)\):", terms._source())
    assert set(" ".join(wider).split()) <= names


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("HostRAMExhausted", "memory"),
        ("node_filesystem_avail_bytes is low", "disk"),
        ("the volume is at 97%", "disk"),
        ("0 subscribers", "nobody"),
        ("subscribers are falling behind", "lag"),
        ("Démarrage échoué", "french"),
        ("磁盘已满", "chinese"),
    ],
)
def test_a_question_finds_a_runbook_that_is_worded_otherwise(question, expected):
    runbooks = {
        "memory": "# The machine is out of memory",
        "disk": "# Disk is full",
        "busy": "# Disk is slow",
        "lag": "# Consumer lag",
        "nobody": "# No consumers",
        "french": "# Demarrage echoue",
        "chinese": "# 磁盘空间不足",
    }
    assert best(question, **dict(reversed(runbooks.items()))) == expected


@pytest.mark.parametrize(
    "aside",
    [
        "For replication lag, see lag.md. Replication lag is a different problem.",
        "Replication lag is normal, and replicas look healthy.",
        "## Related\n\n- Replication lag\n- Replicas that lag\n",
    ],
)
def test_what_a_runbook_says_that_it_is_not_about_counts_for_little(aside):
    right = "# Postgres\n\nThere is replication lag, which follows a bulk write or a long report."
    assert best("replication lag", wrong=f"# Postgres\n\n{aside}", right=right) == "right"


def test_a_comment_in_a_code_block_is_no_heading():
    text = "Title\n=====\n\n```sh\n# Restart it\n```\n\n**Fix**\n\n##Check\n"
    assert [(one.level, one.heading) for one in markdown.sections(text)] == [(1, "Title"), (7, "Fix"), (2, "Check")]


def test_code_is_found_in_lists_and_by_its_indentation():
    text = "1. ```sh\n   # Drain it\n   ```\n\n## Then\n\n    reboot"
    assert [one.heading for one in markdown.sections(text)] == ["", "Then"]
    assert [line.strip() for line, code in markdown.marked_lines(text) if code][1::2] == ["# Drain it", "reboot"]


@pytest.mark.parametrize(
    ("text", "topics"),
    [
        ("# Disk\n## Symptoms\na\n## Diagnosis\nb\n## Fix\nc", [""]),
        ("# Alerts\n## KubePodDown\na\n## NodeLoadHigh\nb", ["KubePodDown", "NodeLoadHigh"]),
        ("# Ops\n## Disk\n### Signs\na\n### Fix\nb\n## Memory\n### Signs\nc", ["Disk", "Memory"]),
        ("# Failover\n## On PostgreSql\na\n## Afterwards\nb\n## Checks\nc", [""]),
    ],
)
def test_a_document_is_cut_only_if_it_holds_many_runbooks(text, topics):
    assert [part.topic for part in markdown.parts(text)] == topics


def test_an_excerpt_holds_the_match_and_the_fix():
    filler = "".join(f"## Background {number}\n\n{'History of the team. ' * 20}\n\n" for number in range(9))
    text = f"# Ledger\n\n{filler}## Errors\n\nIt logs EPIPE.\n\n{filler}## Mitigation\n\nRun the drain script."
    shown = ranking.excerpt(text, ranking.query_of([("EPIPE", 1)]), 1000)
    assert len(shown) <= 1000
    assert re.search(r"# Ledger.*….*It logs EPIPE.*….*Run the drain script", shown, re.DOTALL)


@given(MARKDOWN, st.integers(1, 600))
def test_any_text_is_cut_within_bounds_and_can_be_ranked(text, times):
    parts = markdown.parts(markdown.front_matter(text * times)[1])
    assert all(0 < len(part.text) <= markdown.LONGEST_PASSAGE + 1 for part in parts)
    query = ranking.query_of([(text, 1)])
    assert all(match.strength > 0 for match in ranking.ranked(query, [ranking.profile(text, [], text)]))
    assert all(len(ranking.excerpt(part.text, query, 300)) <= 300 for part in parts[:1])


@given(st.lists(st.sampled_from(["word ", "\n", "\n\n## Step\n", "x" * 13_000]), max_size=8))
def test_cutting_a_long_runbook_loses_nothing(pieces):
    text = "".join(pieces)
    assert "".join("".join(part.text for part in markdown.parts(text)).split()) == "".join(text.split())
