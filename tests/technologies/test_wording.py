"""Errors as each server and its usual clients word them. They are written from memory of those programs' messages."""

from pathlib import Path

import pytest

from rootcall.core.records import LogLine
from rootcall.logs import meaning_of, record_of

LINES = Path(__file__).with_name("wording.txt").read_text().splitlines()


def test_a_proxys_error_about_its_upstream_gets_no_advice_about_the_proxy():
    assert meaning_of(record_of(LogLine(0, "edge", "[error] 7#7: *1 no live upstreams"))).advice is None


@pytest.mark.parametrize("line", [line for line in LINES if line and not line.startswith("#")])
def test_an_error_has_its_cause_and_shows_whose_fault_it_is(line):
    whose, cause, text = line.split(maxsplit=2)
    meaning = meaning_of(record_of(LogLine(0, "shop", text)))
    assert ("own" if meaning.own else meaning.technology or "other", meaning.signature.cause) == (whose, cause)
    assert meaning.advice or cause in ("code_error", "delay", "dependency_down", "crash")
