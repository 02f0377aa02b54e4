"""A check judges what one tool read, in every investigation and with no model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import field
from typing import Any

from rootcall.core.diagnosis import Finding
from rootcall.core.evidence import Evidence
from rootcall.core.frozen import frozen


@frozen
class Check:
    tool: str
    judge: Callable[[Evidence], Iterable[Finding] | None]
    """Is given only a read that found something. None means that it cannot tell, which is a blind spot."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
