"""What a request can give up when a server refuses it and says why.

A gateway or a deployment hides which model it serves, so the rules of that model are learnt from its refusals.
"""

import re
from collections.abc import Set
from enum import Enum


class Concession(Enum):
    """Each value is a pattern for the refusal that asks for it. The first that matches is tried first."""

    NO_REASONING = r"tools with reasoning_effort|reasoning_effort to .none"  # Chat Completions, from GPT-5.6
    REASONING_ON_CALLS = r"reasoning_content.{0,80}(?:must be passed|missing|required)|missing.{0,20}reasoning_content"
    STAND_IN_SIGNATURE = r"thought.?signature"  # Gemini, for calls that another model made
    NO_SEALED_REASONING = r"encrypted.content"
    LOWER_LIMIT = (
        r"(?:max.?(?:output|completion)?.?|maximum )tokens.{0,60}(?:too large|>|exceed|range|less than|at most)"
    )
    OTHER_LIMIT_NAME = (
        r"max_(?:completion_)?tokens.{0,60}(?:supported|permitted|instead)"
        r"|(?:unsupported|unknown|unrecognized|unexpected|extra).{0,60}max_(?:completion_)?tokens"
    )
    NO_TEMPERATURE = r"temperature"
    NO_STREAM_OPTIONS = r"stream_options"
    AZURE_CHAT = r"responses api|operation is unsupported|model.{0,40}not supported|does not work with the specified"
    UNFORCED = r"(?!)"  # asked for by no words in particular: servers refuse a forced call in too many ways


Concessions = Set[Concession]


def asked_for(refusal: str) -> list[Concession]:
    return [concession for concession in Concession if re.search(concession.value, refusal, re.IGNORECASE)]
