"""Finds the secrets that follow their names, in any syntax: logfmt, JSON, YAML, XML, flags, headers, reprs, prose.

Time stays linear because a value that is taken is skipped, and only a short one is ever left.
"""

import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

from rootcall.core.redaction.names import (
    ENDING,
    ENDING_INITIALS,
    LONGEST_HARMLESS,
    LONGEST_NAME,
    NAMES_SOMETHING,
    STATES,
    Kind,
    is_secret,
    kind_of,
    looks_generated,
    reads_as_words,
)
from rootcall.core.regex import regex

Place: TypeAlias = tuple[int, int]
"""Where a secret starts and ends."""

_NAME_END = regex(rf"(?=[{ENDING_INITIALS}]){ENDING}(?:[_-]?v?\d{{1,3}})?(?![\w-])", re.ASCII)
_LOWER = bytes.maketrans(bytes(range(65, 91)), bytes(range(97, 123)))
_NAME_BACKWARDS = regex(r"(?:(?i:yek (?:ipa|ssecca|terces|etavirp|esnecil))|)[\w.-]*")
_VALUE_FIELD = r"""["']?(?i:(?:parameter|string|[\w.]{1,80}\.)?value)["']?[ ]?[:=][ ]?"""
_WRAPPED = rf"(?:\{{\s{{0,80}}{_VALUE_FIELD})?"  # {"value": …}
_OPERATOR = r"(?:(?:=>|:=|->(?=[ ]))[ ]?|(?<=[ \t])=(?![=~])[ \t]{0,40}|=(?![=~]))"  # `a= b=1` leaves a empty
_WHOSE = r"""(?:(?:is[ ])?generated[ ])?for[ ](?:the[ ])?(?:user[ ])?[\w@.'"-]{1,40}(?:[ ]user)?"""
_LINK = regex(
    rf"""
      (?P<neighbour> ["']?,?\s{{0,80}}(?<=[\s,]){_VALUE_FIELD}{_WRAPPED} | </name>\s{{0,80}}<value>
                   | ["']?[ ]with[ ]value[ ] )
    | (?P<dumped>    "":[ ]?"(?=") | ";s:\d{{1,6}}: | "\]=>\s{{0,80}}string\(\d{{1,6}}\)[ ] | ::[ ] )  # CSV, PHP, LDIF
    | (?P<assigned>  ["'`]?[\])]?[ \t]{{0,40}}{_OPERATOR} | ["'][ ]?:\s{{0,80}}+{_WRAPPED}(?![a-z]+[ :]) )
    | (?P<field>     "\r?\n\r?\n )
    | (?P<block>     :[ ]?(?:[|>][+-]?)?\r?\n )
    | (?P<colon>     (?:[ ](?:provided|supplied|used|is|was|\d|{_WHOSE}))?[ ]{{0,40}}:[ \t]{{1,80}} )
    | (?P<tight>     :(?!:) )
    | (?P<element>   "?(?:[ ][\w:]{{1,40}}="[^"<>]{{0,200}}"){{0,4}}>(?:<!\[CDATA\[|\s{{0,80}}) )
    | (?P<listed>    ["']?,\s{{0,80}}(?=b?["']|<<") | ["']?\n(?:[ ]{{0,80}}-[ ])? )
    | (?P<spaced>    (?:[ ](?:(?:{_WHOSE}[ ])?is|was|to|set[ ]to|changed[ ]from|LIKE|IN|[ ]{{0,40}}\|))?[ \t]{{1,40}}
                   | \((?=') )
    """,
    re.VERBOSE,
)
# What languages put before a string: `b'…'`, `Some("…")`, `<<"…">>`, `["…"]`.
_OPENING = regex(
    r"""(?:(?:[\w.]{0,30}(?<!Error)(?<!Exception)\(|\[\]string\{|\[|<<)\s{0,80}){0,2}[bruEN]?(?P<quote>"{3}|'{3}|["'`])"""
)
_QUOTED = {
    '"': regex(r'(?:[^"\\\n]|\\.)*+'),
    "'": regex(r"(?:[^'\\\n]|\\.|'')*+"),
    "`": regex(r"[^`\n]*+"),
    '"""': regex(r'(?:[^"]|"(?!""))*+'),
    "'''": regex(r"(?:[^']|'(?!''))*+"),
}
_NEXT_ITEM = regex(r"""["'],\s{0,80}b?(?P<quote>["'])""")
# A mark belongs to the value unless it ends it, or another pair follows.
_BARE = regex(
    r"""(?:\[redacted:\w{8}\]|[^\s"'`&,;<>)}\]\\]|\\(?![nrt"'\\]|u001b|x1b)|['`<](?=\w)"""
    r"""|[&,;>)}\]]{1,4}+(?![\s"'\\&,;<>)}\]]|$|[\w.\[\]-]{1,40}[=:]))++"""
)
_BRACED = regex(r"\{[^{}\s\"':]{1,200}\}(?=;|$)")
_TO_SEMICOLON = regex(r"""[^;=\n"']{1,200}(?=;)""")
_TO_QUOTE = regex(r'[^"=\\\n]{1,200}(?=")')
_REST_OF_LINE = regex(r"(?:[^\s#]|[ \t]{1,8}(?![\s#]|[\w.-]{1,40}[=:])|#)*+")
_TO_TAG = regex(r"(?:[^<\]\s]|\](?!\]>)|\s{1,80}+(?![\s<]))++(?=\s{0,80}</|\]\]>)|[^<\s]++(?![ <])")
_SCHEME = re.compile(
    r"(?i)(?:bearer|basic|token|api-?key|negotiate|ntlm|splunk|ssws|bot|geniekey|key|jwt|dpop|sharedkey) +"
    r"|(?P<fields>digest|oauth|hawk|aws4-hmac-sha256) +"
)
_OWN_SCHEME = regex(r"[A-Za-z][\w-]{1,30} (?=[\w+/=.~-]{8})")
_FIELDS = regex(r"""(?:[\w.-]{1,80}=(?:"[^"\s]*+"|[^\s"',;\\]*+)(?:[,;] ?(?=[\w.-]{1,80}=))?)++""")
_COOKIE = r"""[\w.\[\]%$|-]{1,80}="""
_COOKIES = regex(rf"""(?:{_COOKIE}(?:"[^"\s]*+"|\{{[^\s;{{}}]*+\}}|[^\s"',;\\]*+)(?:[,;] ?(?={_COOKIE}))?)++""")
_FLAT_OBJECT = regex(r"\{[^{}]{1,1000}+\}")
_ENTRY = regex(r"""([\w.-]{1,80}+)["']?(?:: ?| ?=>? ?)["']?([\w+/=.~-]++)""")
_ARROW, _TO = regex(r"""["']? (?:->|=>|→) """), regex(r"""["']? to """)
_IN_TAG = regex(r'(?:<[a-z:]*|<\w+ (?:name|key)=")\Z')
_PARSERS_WORDS = ("unexpected ", "unrecognized ")
_STARTS_LINE = regex(r"(?P<indent>[ \t]*(?:- )?)(?:export |ENV |ARG )?")
_MORE_WORDS = regex(r":? [a-z]+(?![\w=:])")
_WORDS = regex(r"(?: [a-z']{1,20}(?![\w=:])){1,6}")
# A short cut past what logs say most: `token refreshed for`, `auth: cache is cold`, `key=user:7`.
_USUAL = regex(
    r"(?<![\w.-])(?:(?:token|secret|auth|session|key):? (?!bearer|basic|is |was |to |set |for |provided)[a-z]{1,15} "
    r"|(?<!(?i:api) )key=[\w:.-]{1,15}(?: |$))"
)
_CODE = regex(r"[A-Za-z_][A-Za-z_.]{2,}[(\[]")
_PORT = regex(r"\d{2,5}(?:/|$)")
_INDENTED = regex(r"(?P<indent>[ \t]+)(?P<text>[^\n]*)\n?")
_YAML_KEY = regex(r"(?:- )?[\w.\"-]{1,80}:(?:\s|$)")
_DIRECTIVE = regex(r"require|[a-z]+pw$")
_LOGIN = regex(r"\blogin \S+ \Z")


def named_secrets(text: str) -> Iterator[Place]:
    done = 0
    for ending in _NAME_END.finditer(text.encode("ascii", "replace").translate(_LOWER).decode()):
        if ending.start() < done or _USUAL.match(text, ending.start()) or not (link := _LINK.match(text, ending.end())):
            continue
        for place in _Pair(text, link).secrets():
            yield place
            done = place[1]
        if done > link.end() and (change := (_TO if "from" in link[0] else _ARROW).match(text, done)):
            start, end = value_at(text, change.end())
            if is_secret(Kind.DOUBTFUL, text[start:end]):  # the value that it was changed to
                yield start, end
                done = end


def value_at(text: str, start: int) -> Place:
    """Return the place of the value that starts here, inside its quotes if it has any."""
    if opening := _OPENING.match(text, start):
        return _span(_QUOTED[opening["quote"]], text, opening.end())
    return _span(_BARE, text, start)


def _span(pattern: re.Pattern[str], text: str, start: int) -> Place:
    match = pattern.match(text, start)
    return match.span() if match else (start, start)


class _Pair:
    """A name that may be a secret's, and what links it to the text that follows."""

    def __init__(self, text: str, link: re.Match[str]) -> None:
        self._text, self._form, self._link, self._start = text, link.lastgroup, link[0], link.end()
        behind = text[max(link.start() - 2 * LONGEST_NAME, 0) : link.start()]
        length = _span(_NAME_BACKWARDS, behind[::-1], 0)[1]
        self._name, self._before = behind[-length:], behind[:-length].rpartition("\n")[2]
        self._is_flag = self._name.startswith("-")

    def secrets(self) -> Iterator[Place]:
        kind = kind_of(self._name)
        if kind is None or self._before.lower().endswith(_PARSERS_WORDS) or self._name + self._link == "PASS: ":
            return
        if self._form == "block":
            yield from self._block(kind)
        elif self._form == "element":
            if _IN_TAG.search(self._before):
                yield from self._if_secret(kind, _span(_TO_TAG, self._text, self._start))
        elif opening := _OPENING.match(self._text, self._start):
            yield from self._quoted(kind, opening)
        else:
            yield from self._bare(kind)

    def _if_secret(self, kind: Kind, place: Place, test: Callable[[str], bool] = bool) -> Iterator[Place]:
        value = self._text[place[0] : place[1]]
        if is_secret(kind, value) and (len(value) > LONGEST_HARMLESS or test(value)):
            yield place

    def _quoted(self, kind: Kind, opening: re.Match[str]) -> Iterator[Place]:
        several = opening[0].startswith(("[", "("))
        if self._form == "listed" and not self._link.lstrip("\"'").startswith(",") and not self._is_flag:
            return
        if len(opening["quote"]) == 3 and self._form != "assigned":  # the end of a docstring
            return
        if self._form == "assigned" and self._link == "=" and self._closes_string(opening):
            return
        item: re.Match[str] | None = opening
        while item:
            start, end = _span(_QUOTED[item["quote"]], self._text, item.end())
            if scheme := _SCHEME.match(self._text, start, end):
                start = scheme.end()
            yield from self._if_secret(kind, (start, end), lambda value: self._may_be_quoted(kind, value, several))
            item = _NEXT_ITEM.match(self._text, end) if several else None

    def _closes_string(self, opening: re.Match[str]) -> bool:
        """Return whether the quote ends a string instead of opening one, as in `"url":"/?token=","status":200`."""
        return len(opening[0]) == 1 and self._text[opening.end() : opening.end() + 2] in (',"', "}", "", ", ")

    def _may_be_quoted(self, kind: Kind, value: str, several: bool) -> bool:
        if self._is_flag:
            return not value.startswith("-")
        if self._form == "spaced":  # `PASSWORD 'x'` gives one, while `secret "db"` names one
            return kind is Kind.PASSWORD or (kind is Kind.TOKEN and not reads_as_words(value)) or _is_token(value)
        if self._form == "listed":  # a tuple, or only a list of names
            is_first = self._before.rstrip("\"'b").endswith(("(", "{", "["))
            return not reads_as_words(value) if is_first else _is_token(value)
        return not (several and " " in value and reads_as_words(value))

    def _bare(self, kind: Kind) -> Iterator[Place]:
        text, start = self._text, self._start
        if text.startswith(("[", "("), start) and not text.startswith("[redacted", start):
            start += 1
        explicit = self._form in ("assigned", "neighbour", "colon", "tight")
        scheme = _SCHEME.match(text, start) if explicit else None
        if explicit and kind is Kind.AUTHORIZATION:
            scheme = scheme or _OWN_SCHEME.match(text, start)
        if scheme:
            place = _span(_FIELDS if scheme.lastgroup else _BARE, text, scheme.end())
            is_header = kind is Kind.AUTHORIZATION and scheme.re is _SCHEME and not _MORE_WORDS.match(text, place[1])
            yield from self._if_secret(Kind.TOKEN if is_header else Kind.DOUBTFUL, place)
        elif kind is Kind.COOKIE and explicit and (pairs := _COOKIES.match(text, start)):
            yield pairs.span()
        elif braced := _BRACED.match(text, start):
            yield from self._if_secret(kind, braced.span())
        elif explicit and (entries := _FLAT_OBJECT.match(text, start)):
            for entry in _ENTRY.finditer(text, *entries.span()):
                if not (kind_of(entry[1]) or NAMES_SOMETHING.search(entry[1])) and kind is not Kind.KEY:
                    yield from self._if_secret(Kind.KEY, entry.span(2))
        elif not text.startswith(("{", "["), start):
            yield from self._word(kind, start)

    def _word(self, kind: Kind, start: int) -> Iterator[Place]:
        text = self._text
        first = _BARE.match(text, start, start + LONGEST_HARMLESS + 1)
        if not first or not is_secret(kind, word := first[0].rstrip(":.") or first[0]):
            return
        own_line = _STARTS_LINE.fullmatch(self._before) is not None
        if not self._is_given(kind, word, first.end(), own_line=own_line):
            return
        end = start + len(word) if first[0].endswith(":") else _span(_BARE, text, start)[1]
        if kind is Kind.PASSWORD and self._before.endswith(";"):  # a connection string
            end = max(end, _span(_TO_SEMICOLON, text, start)[1])
        starts_string = self._before.rstrip(" ").endswith('"') and self._link in ("=", ": ")  # "NAME=two words"
        if kind is Kind.PASSWORD and starts_string:
            end = max(end, _span(_TO_QUOTE, text, start)[1])
        whole_line = own_line and (self._form == "colon" or (self._form == "assigned" and self._name.isupper()))
        if (kind is Kind.PASSWORD and whole_line) or "\n" in self._link:
            end = _span(_REST_OF_LINE, text, end)[1] if text.startswith(" ", end) else end
        yield start, end

    def _is_given(self, kind: Kind, word: str, end: int, *, own_line: bool) -> bool:
        """Return whether the word is the name's value, and not the rest of a sentence."""
        text = self._text
        ends_line = text[end : end + 1] in ("", "\n", "\r")
        if self._form in ("assigned", "neighbour", "field", "dumped"):
            return not (self._link == " = " and _CODE.match(word))
        if self._is_flag:
            return not word.startswith("-") and (kind is not Kind.SECRET or not reads_as_words(word))
        if self._form == "listed":
            return False
        if self._form == "tight":  # Go prints a struct so, but images, hosts and recording rules are named so too
            if self._before.endswith(("/", ":")) or _PORT.match(word):
                return False
            is_field = kind is Kind.TOKEN and self._name[0].isupper() and "{" in self._before
            return kind is Kind.PASSWORD or is_field or (kind is not Kind.DOUBTFUL and not reads_as_words(word))
        if self._form == "spaced":
            is_setting = (own_line and ends_line and not self._name.isalpha()) or _DIRECTIVE.match(self._name)
            if is_setting or ("login" in self._before and _LOGIN.search(self._before)):
                return kind in (Kind.PASSWORD, Kind.TOKEN)
            if self._before.endswith("/") or reads_as_words(word) or "=" in word.rstrip("="):
                return False
            if kind is Kind.PASSWORD:
                return len(word) > 5 and "(" not in word
            return _is_token(word) or (kind is Kind.TOKEN and len(word) > 7 and word.isalnum())
        if not reads_as_words(word):
            may_be_subject = len(word) < (16 if kind is Kind.DOUBTFUL else 6)  # `auth: p99 latency rose`
            is_code = kind is not Kind.PASSWORD and _CODE.match(word)
            return not is_code and not (may_be_subject and _MORE_WORDS.match(text, end))
        words = _WORDS.match(text, end)
        is_sentence = not STATES.isdisjoint([word.lower(), *(words[0].split() if words else ())])
        is_sentence = is_sentence or text[end - 1] == ":" or "://" in word
        if kind is Kind.PASSWORD:
            return not is_sentence and (own_line or not (_MORE_WORDS.match(text, end) or text.startswith(' "', end)))
        return own_line and ends_line and kind is Kind.TOKEN and not is_sentence

    def _block(self, kind: Kind) -> Iterator[Place]:
        """Yield a YAML value that is on the lines below its name."""
        line = _STARTS_LINE.fullmatch(self._before)
        is_literal = any(mark in self._link for mark in "|>")
        if not line or (not is_literal and _YAML_KEY.match(self._text[self._start : self._start + 200].lstrip())):
            return
        lines = list(indented_lines(self._text, self._start, len(line["indent"])))
        if lines and kind is not Kind.KEY:
            is_value = is_literal or kind is Kind.PASSWORD
            place = lines[0][0], lines[-1][1]
            yield from self._if_secret(kind, place, lambda value: is_value or not reads_as_words(value.lstrip("- ")))


def _is_token(word: str) -> bool:
    """Return whether a word looks like a token. A lower-case word with hyphens is taken for an object's name."""
    return looks_generated(word) and not (word.islower() and "-" in word)


def indented_lines(text: str, start: int, deeper_than: int) -> Iterator[Place]:
    """Yield the lines from here on, less their indentation, for as long as they are indented so deep."""
    while (line := _INDENTED.match(text, start)) and len(line["indent"]) > deeper_than:
        yield line.span("text")
        start = line.end()
