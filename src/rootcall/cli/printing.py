"""Output that needs no layout, and so does not wait for `rich` to be imported."""

import json
from typing import Any

from rootcall.render import wording


def say(*lines: str) -> None:
    for line in lines:
        print(wording.printable(line))


def print_json(value: Any, *, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent))
