import pytest

from rootcall.app.config import Config
from rootcall.core.errors import InputError
from rootcall.core.values import Names, Strict, validated


class Rule(Strict):
    mode: str = ""
    names: Names = ()


class Settings(Strict):
    model: str = ""
    only: Rule | None = None
    either: Rule | str = ""
    listed: list[Rule] | None = None
    rules: tuple[Rule, ...] = ()
    named: dict[str, Rule] | None = None


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"modle": 1}, "model"),
        ({"only": {"model": 1}}, "mode"),
        ({"either": {"model": 1}}, "mode"),
        ({"listed": [{"model": 1}]}, "mode"),
        ({"rules": [{"model": 1}]}, "mode"),
        ({"named": {"only": {"model": 1}}}, "mode"),
    ],
)
def test_the_key_that_is_suggested_is_one_that_may_stand_there(given, meant):
    with pytest.raises(InputError, match=f"did you mean '{meant}'"):
        validated(Settings, given, "the file")


def test_a_list_of_names_may_be_written_as_its_only_item():
    assert Rule(names="shop").names == Rule(names=["shop"]).names == ("shop",)


def test_default_settings_are_those_that_validation_would_give():
    assert Config.model_construct() == Config() == Config.model_validate(Config().model_dump())
