"""The table in `conventions.toml`, typed."""

import re
from functools import cache, cached_property
from importlib.resources import files

import rtoml

from rootcall.sdk.settings import Names, Strict
from rootcall.sdk.technologies import Measure, Requests


class Labels(Strict):
    component: Names
    peer: Names
    failed: Names
    succeeded: str
    parts: dict[str, Names]
    ignored: str

    @cached_property
    def statuses(self) -> dict[str, str]:
        """Return each matcher for failures, by its label."""
        return {re.split(r"\W", mark)[0]: mark for mark in self.failed}


class Fault(Strict):
    metrics: str
    cause: str
    limit: float | None = None


class Alias(Strict):
    metric: str
    label: str = ""
    of: str = ""


class Conventions(Strict):
    labels: Labels
    requests: tuple[Requests, ...]
    signals: tuple[Measure, ...]
    aliases: tuple[Alias, ...]
    faults: tuple[Fault, ...]


@cache
def conventions() -> Conventions:
    text = files(__package__).joinpath("conventions.toml").read_text(encoding="utf-8")
    return Conventions.model_validate(rtoml.loads(text))
