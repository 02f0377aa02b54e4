"""What has been promised is still there, and what is generated from the code is not stale."""

import pytest

from scripts.reference import pages, surface

STALE = "run `make reference`"


@pytest.fixture(scope="module")
def now():
    return surface.current()


@pytest.mark.parametrize("snapshot", ["first-release.txt", "promised.txt"])
def test_nothing_that_was_promised_has_gone(now, snapshot):
    promised = surface.read(surface.SNAPSHOTS / snapshot)
    assert "command rootcall investigate --alert VALUE, optional" in promised
    assert surface.broken(promised, now) == []


def test_all_that_is_public_is_in_the_snapshot(now):
    assert sorted(now - surface.read(surface.PROMISED)) == [], f"{STALE} to promise these for good"


def test_a_removal_or_a_new_requirement_breaks_a_promise_and_a_relaxation_does_not():
    promised = {"gone", "tightened, optional", "relaxed"}
    assert surface.broken(promised, {"tightened", "relaxed, optional", "new"}) == ["gone", "tightened, optional"]


def test_the_references_are_as_the_code_has_them():
    for path, text in pages.generated().items():
        assert path.read_text() == text, STALE
