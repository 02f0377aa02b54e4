"""Finds every secret in a text, also behind escapes, and costs little on the many lines that hold none."""

import html
import re
import string
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from operator import or_

from rootcall.core.redaction.names import looks_generated
from rootcall.core.redaction.pairs import Place
from rootcall.core.redaction.shapes import RULES
from rootcall.core.regex import regex, searcher

MOST_ENCODINGS = 4  # as in a URL in a JSON body, in a JSON log line that Docker wrapped in JSON
_KEY_LINE_WIDTH = 64  # characters of base64 in a line of PEM
_MOST_WORDS, _LONGEST_WORD = 2**16, 100  # that are remembered

_KEPT = string.ascii_letters + "_-.@$"
_AS_WORDS = bytes(ord(chr(code).lower()) if chr(code) in _KEPT else ord(" ") for code in range(256))
_ESCAPE = regex(r"""\\(?:u00|x)([0-7][0-9a-fA-F])|%([0-7][0-9a-fA-F])|\\(["'\\/nrt])|&(?:quot|amp|lt|gt|#3[49]);""")
_COLOUR = regex(r"\x1b\[[\d;]{0,20}m")
# The escapes that hide where a word starts.
_JOINS_WORDS = regex(r"(?:\x1b|\\u001b|\\x1b)\[[\d;]{0,20}m|%(?:25)*..|\\(?:u00..|x..|[nrt])")
_STRING_END = regex(r'(\\.)|"')
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_KEY_LINE = regex(r"""(?m)(?<![^\s"])(?:[A-Za-z0-9+/]{64}|[A-Za-z0-9+/]{70})(?=\\*$)""")


def words_of(text: str) -> list[bytes]:
    """Return a text's runs of letters and `_-.@$`, in lower case. Without digits, a log has few distinct ones."""
    return text.encode().translate(_AS_WORDS).split()


class _RulesByWord(dict[bytes, int]):
    """For each word, the rules that it hints at, as bits. One look-up a word stands in for a search for each hint."""

    @cached_property
    def _hints(self) -> list[re.Pattern[bytes]]:
        return [re.compile(rule.hint.encode()) for rule in RULES]

    @cached_property
    def _hints_at_any(self) -> Callable[[bytes], bool]:
        return searcher("|".join(rule.hint for rule in RULES))

    def __missing__(self, word: bytes) -> int:
        rules = 0
        if self._hints_at_any(word):
            rules = sum(1 << number for number, hint in enumerate(self._hints) if hint.search(word))
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(word) <= _LONGEST_WORD:
            self[word] = rules
        return rules


_rules_of = _RulesByWord().__getitem__


def may_hold_secret(text: str) -> bool:
    """Return whether a text is worth searching.

    This quick test never rejects one in which `secrets_in` finds anything.
    """
    if "%" in text or "\\" in text or "\x1b" in text:
        if "%40" in text or "%2540" in text:
            return True
        text = _JOINS_WORDS.sub(" ", text.replace("\\n", "\n"))
    return any(map(_rules_of, words_of(text))) or (len(text) >= _KEY_LINE_WIDTH and bool(_key_lines(text)))


def _key_lines(text: str) -> list[Place]:
    """Return the lines that look like a private key's body. A search or a sample may have dropped the key's header."""
    if "\n" not in text and not text[-_KEY_LINE_WIDTH:].replace("+", "").replace("/", "").isalnum():
        return []
    if max(map(len, text.split("\n"))) < _KEY_LINE_WIDTH:
        return []
    lines = _KEY_LINE.finditer(text)
    return [line.span() for line in lines if looks_generated(line[0]) and not (line[0].islower() or line[0].isupper())]


def secrets_in(text: str) -> list[Place]:
    """Return the places in order. Those that overlap are joined."""
    joined: list[Place] = []
    for start, end in sorted(_found(text, MOST_ENCODINGS)):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif end > start:
            joined.append((start, end))
    return joined


def _found(text: str, encodings: int) -> Iterator[Place]:
    if encodings and "\x1b" in text and _COLOUR.search(text):
        yield from _behind(_COLOUR, lambda _: "", text, encodings - 1)
        return
    rules = reduce(or_, map(_rules_of, words_of(text)), 0)
    while rules:
        number = rules.bit_length() - 1
        rules ^= 1 << number
        yield from RULES[number].find(text)
    yield from _key_lines(text)
    if encodings and ("\\" in text or "%" in text or "&" in text) and _ESCAPE.search(text):
        if "\\" in text:  # each string is then a text of its own, with a first line and a last
            text = _STRING_END.sub(lambda match: match[1] or "\n", text)
        yield from _behind(_ESCAPE, _unescaped, text, encodings - 1)


def _unescaped(escape: re.Match[str]) -> str:
    if code := escape[1] or escape[2]:
        return chr(int(code, 16))
    return _CONTROLS.get(escape[3], escape[3]) if escape[3] else html.unescape(escape[0])


def _behind(
    escapes: re.Pattern[str], meaning: Callable[[re.Match[str]], str], text: str, encodings: int
) -> Iterator[Place]:
    """Decode one layer of escapes, search that, and yield the places in the text as it was."""
    after, saved = [0], [0]  # where each escape ends once decoded, and how much shorter the text is by then

    def decode(escape: re.Match[str]) -> str:
        plain = meaning(escape)
        saved.append(saved[-1] + len(escape[0]) - len(plain))
        after.append(escape.end() - saved[-1])
        return plain

    for start, end in _found(escapes.sub(decode, text), encodings):
        yield start + saved[bisect_right(after, start) - 1], end + saved[bisect_right(after, end) - 1]
