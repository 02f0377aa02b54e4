import inspect
import pickle
from dataclasses import FrozenInstanceError, dataclass, field, replace

import pytest

from rootcall.core.frozen import frozen


@frozen
class Port:
    number: int
    names: tuple = field(default_factory=tuple)
    token: str = field(default="", repr=False, compare=False)


def test_it_is_equal_hashed_shown_and_copied_as_a_frozen_dataclass_is():
    port = Port(80, token="secret")
    assert port == Port(80) != Port(80, ("http",))
    assert len({port, Port(80), Port(81)}) == 2
    assert repr(port) == "Port(number=80, names=())"
    assert replace(port, number=81) == Port(81) == pickle.loads(pickle.dumps(Port(81)))
    assert list(inspect.signature(Port).parameters) == ["number", "names", "token"]
    with pytest.raises(FrozenInstanceError):
        port.number = 81


def test_a_plain_dataclass_can_extend_it_and_is_another_kind_of_value():
    @dataclass(frozen=True)
    class Named(Port):
        host: str = ""

    assert Named(80) == Named(80) != Port(80)


def test_its_options():
    @frozen(eq=False, kw_only=True, slots=True)
    class Table:
        rows: list

    table = Table(rows=[])
    assert table != Table(rows=[]) and table in {table}
    assert not hasattr(table, "__dict__")
    with pytest.raises(TypeError):
        Table([])
