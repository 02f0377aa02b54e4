"""A frozen dataclass that takes half as long to define.

`dataclass` compiles six methods for each class, and a command imports a hundred classes. Three of the methods can be
the same for all. A `Frozen` model is for what is parsed or stored; this is for values that only code makes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def frozen(cls: type[T], /) -> type[T]: ...
@overload
def frozen(*, eq: bool = True, kw_only: bool = False, slots: bool = False) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, eq: bool = True, kw_only: bool = False, slots: bool = False) -> Any:
    """Do what `dataclass(frozen=True)` does."""
    if cls is None:
        return partial(frozen, eq=eq, kw_only=kw_only, slots=slots)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one is written from its signature, which is slow too
    cls = dataclass(frozen=True, repr=False, eq=False, kw_only=kw_only, slots=slots)(cls)
    compared = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare))

    def equals(self: object, other: object) -> Any:
        return compared(self) == compared(other) if type(other) is type(self) else NotImplemented

    equality = {"__eq__": equals, "__hash__": lambda self: hash(compared(self))} if eq else {}
    for name, method in {"__repr__": _repr, **equality}.items():
        if name not in vars(cls):
            setattr(cls, name, method)
    return cls


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
