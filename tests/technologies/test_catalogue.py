"""Technology files: the built-in ones, and mistakes in a user's."""

import re
import shlex

import pytest

from rootcall.technologies import built_in, filled, load_catalogue

GOOD = """recognised_by = "spooler_up"
[[signal]]
name = "slots"
query = "<spooler_slots>"
above = 9
cause = "capacity"
"""


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (GOOD.replace("above", "abvoe"), "signal.0.abvoe"),
        (GOOD.replace("9", '"many"'), "signal.0.above"),
        (GOOD.replace("<spooler_slots>", "spooler_slots"), "signal.0.query"),
        (GOOD + 'cure = "Empty {tray}."', "'cure'"),
        (GOOD.partition("\n")[2], "recognised_by"),
        ("[[signal", "not valid TOML"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_file_and_the_key_and_stops_nothing_else(tmp_path, text, named):
    (tmp_path / "bad.toml").write_text(text)
    (tmp_path / "spooler.toml").write_text(GOOD)
    catalogue = load_catalogue([str(tmp_path)])
    (problem,) = catalogue.problems
    assert problem.startswith(str(tmp_path / "bad.toml"))
    assert named in problem
    assert "\n" not in problem
    assert {"spooler", "redis"} <= {technology.name for technology in catalogue.technologies}


def test_a_missing_file_is_named(tmp_path):
    assert load_catalogue([str(tmp_path / "gone.toml")]).problems == (
        f"{tmp_path}/gone.toml: No such file or directory",
    )


def test_a_name_stays_one_word_in_every_built_in_command():
    odd = "a b'; $(c) \"d"
    commands = [measure.confirm for technology in built_in() for measure in technology.signal if measure.confirm]
    for command in commands:
        slots = re.findall(r"\{(\w+)\}", command)
        words = shlex.shlex(filled(command, dict.fromkeys(slots, odd), shlex.quote), posix=True, punctuation_chars=True)
        assert list(words).count(odd) == len(slots), command
