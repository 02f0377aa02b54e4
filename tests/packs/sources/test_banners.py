import time

import pytest

import rootcall
from rootcall.core.times import iso


@pytest.mark.parametrize(
    ("text", "outcome"), [("Exiting normally", "no_incident"), ("FATAL no memory", "inconclusive")]
)
def test_a_few_undated_lines_forbid_an_all_clear_only_if_they_complain(tmp_path, text, outcome):
    now = time.time()
    (tmp_path / "web.log").write_text("".join(f"{iso(now - ago)} INFO served\n" for ago in range(900, 0, -5)))
    (tmp_path / "cache.log").write_text(f"{text}\n")
    diagnosis = rootcall.investigate(logs=[tmp_path / "web.log", tmp_path / "cache.log"], start=now - 300).diagnosis
    assert diagnosis.outcome == outcome
    assert "cache.log" in " ".join(diagnosis.blind_spots)
