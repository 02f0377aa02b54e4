"""A statement's shape without its values, which are users' data and sometimes their passwords."""

import re

from rootcall.sdk.text import shortened

LONGEST = 200  # characters

# PostgreSQL cuts a long statement short, so anything may be left open.
_TOKEN = re.compile(
    r"""
    (?P<comment> --[^\n]* | /\*(?:(?!/\*).)*?\*/ | /\*.* )
  | (?P<value>
        [eE]'(?:[^'\\]|\\.|''|'\s*\n\s*')*+'?
      | '(?:[^']|'')*+'?
      | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?(?:\$(?P=tag)\$|\Z)
      | \d[\w.]*
    )
  | "[^"]*"? | \$\d+ | \w[\w$]*
    """,
    re.VERBOSE | re.DOTALL,
)


def shape(statement: str) -> str:
    masked = _TOKEN.sub(lambda token: " " if token["comment"] else "?" if token["value"] else token[0], statement)
    return shortened(" ".join(masked.split()), LONGEST)
