import copy
import re
from importlib import import_module
from pathlib import Path

import pytest

import rootcall
from rootcall.core.regex import regex

SOURCE = Path(rootcall.__file__).parent


def test_a_pattern_is_compiled_at_its_first_use_and_not_before():
    broken = regex("(")
    with pytest.raises(re.error):
        broken.match("")


def test_it_behaves_as_a_compiled_pattern():
    word = regex(r"(?P<word>[a-z]+)", re.IGNORECASE)
    assert word.search("1 Ab cd", 2)["word"] == "Ab"
    assert copy.deepcopy(word).sub("x", "1 Ab cd") == "1 x x"
    assert (word.pattern, word.groups) == (r"(?P<word>[a-z]+)", 1)


@pytest.mark.slow
def test_every_constant_compiles_since_importing_no_longer_shows_that():
    users = (path for path in SOURCE.rglob("*.py") if "import regex" in path.read_text())
    names = [".".join(path.relative_to(SOURCE.parent).with_suffix("").parts) for path in users]
    values = [value for name in names for value in vars(import_module(name)).values()]
    patterns = [value for value in values if isinstance(value, type(regex("")))]
    assert len(patterns) > 50
    assert all(pattern.groups >= 0 for pattern in patterns)
