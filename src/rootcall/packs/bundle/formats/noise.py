"""What is saved along with kubectl's output: its warnings and errors, the command itself, and Markdown's fences."""

import re
from collections.abc import Iterable

from rootcall.sdk.text import shortened

PROMPT = re.compile(
    r"^(?:[^\n\"{]{0,100}?[$#%>\u276f\u279c] {1,3}|\+ )?(?:sudo )?(?:kubectl|oc|(?<=[$#%>\u276f] )k) "
    r"(?P<arguments>(?:\S+ ){0,8}?(?:get|describe|logs|events|top|cluster-info)\b.*)",
    re.MULTILINE,
)
NOISE = re.compile(
    r"^(?:Warning:[ \xa0]|Error from server\b|error: |No resources found|Defaulted container |```"
    r"|Found \d+ pods, using |Unable to connect to the server|The connection to the server |Cluster info dumped to "
    r"|[IWE]\d{4} [\d:.]+ +\d+ (?:memcache|request|warnings|gcp|loader|helpers|discovery)\.go:).*\n?",
    re.MULTILINE,
)
MOST_LINES = 200  # of noise before the output; more than that is a log
LONGEST = 200  # characters of a message that are repeated

_BLANK = re.compile(r"[\s\ufeff]*")


def after_noise(text: str, position: int = 0) -> tuple[int, list[str]]:
    """Return where the output goes on after any noise at `position`, and the lines of that noise."""
    said: list[str] = []
    while True:
        position += len(blank[0]) if (blank := _BLANK.match(text, position)) else 0
        if len(said) >= MOST_LINES or not (line := NOISE.match(text, position)):
            return position, said
        said += [] if line[0].startswith("```") else [shortened(line[0].strip(), LONGEST)]
        position = line.end()


def without_opening(text: str) -> tuple[str, list[str]]:
    position, said = after_noise(text)
    return text[position:], said


def refusals(name: str, said: Iterable[str]) -> list[str]:
    """Return a blind spot if kubectl could not get all that was asked for."""
    errors = [line for line in said if line.startswith(("Error from server", "error: "))]
    return [f"kubectl left something out of {name}: {shortened(error.strip(), LONGEST)}" for error in errors[:1]]
