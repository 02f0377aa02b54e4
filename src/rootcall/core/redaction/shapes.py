"""Finds the secrets that their own form, or their place in a URL, a command or a statement, gives away."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, cycle
from typing import NamedTuple

from rootcall.core.redaction.names import ENDING, Kind, is_secret, kind_of, looks_generated, reads_as_words
from rootcall.core.redaction.pairs import Place, indented_lines, named_secrets, value_at

Finder = Callable[[str], Iterator[Place]]


class Rule(NamedTuple):
    hint: str
    """A pattern that some word of a text must match for the rule to be tried. See `search.words_of`."""
    find: Finder


_compiled = cache(re.compile)  # most rules are never needed in a run


def _matching(pattern: str, test: Callable[[str], bool] = bool, *, needs: str = "") -> Finder:
    """Return a finder for a pattern.

    The secret is the group that matched or, if there is none, the whole match. `needs` is a quicker pattern.
    """

    def find(text: str) -> Iterator[Place]:
        if needs and not _compiled(needs).search(text):
            return
        for match in _compiled(pattern).finditer(text):
            if test(match[match.lastindex or 0]):
                yield match.span(match.lastindex or 0)

    return find


def _following(pattern: str) -> Finder:
    """Return a finder for the value, quoted or not, that follows a pattern."""

    def find(text: str) -> Iterator[Place]:
        end = 0
        while match := _compiled(pattern).search(text, end):
            start, end = value_at(text, match.end())
            if _is_password(text[start:end]) and not text.startswith("-", start):
                yield start, end

    return find


def _is_password(value: str) -> bool:
    return is_secret(Kind.PASSWORD, value)


def _is_not_name(value: str) -> bool:
    """Return whether a value with a token's prefix is not just a name, as the pod `sk-learn-7d9f8b6c5-x2x4z` is."""
    return max(map(len, re.split("[_.-]", value))) > 15 or not (value.islower() or reads_as_words(value))


def _is_not_words(value: str) -> bool:
    return not reads_as_words(value.rstrip("."))


_GAP = r"""(?:["']?,? {1,8}|["'],|["']?,?\n {0,80}(?:- )?)"""  # between arguments: in a shell, in JSON, in YAML
_ARGUMENT = rf"""["']?[^\s"',]{{1,100}}{_GAP}"""


def _option(programs: str, option: str) -> Rule:
    """Return a rule for a short option that takes a password only in these programs."""
    pattern = rf"""\b(?:{programs})(?![\w.:-])(?:[^;|&]|(?<=\w)&(?=\w)){{0,300}}?(?<=[\s"'])(?:{option})"""
    return Rule(rf"(?:^|-)(?:{programs})$", _following(pattern))


_BASE64 = r"[A-Za-z0-9+/=]"
_KEY_MARK = r"-----(?:(?P<begin>BEGIN)|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_KEY_BODY = rf"(?:\s++(?:[A-Z][\w-]+: [^\n]*+|{_BASE64}{{16,}}+|{_BASE64}++(?=\s*+(?:-----END|\Z))))*+"
_KEY_LINE = rf"""(?m)(?<![^\s"'])(?:{_BASE64}{{16,}}+(?=["',\\n\r]{{0,5}}$)|{_BASE64}++(?=\r?\n[^\n]{{0,200}}\Z))"""
_LONGEST_KEY = 20_000  # characters, with a log's prefix on each line


def _private_keys(text: str) -> Iterator[Place]:
    """Yield the bodies of private keys.

    Either end of a key may have been cut off, and each of its lines may have a prefix.
    """
    marks = list(_compiled(_KEY_MARK).finditer(text))
    for opening, closing in zip([None, *marks], [*marks, None], strict=True):
        start, end = opening.end() if opening else 0, closing.start() if closing else len(text)
        opened, closed = opening and opening["begin"], closing and not closing["begin"]
        if opened and closed and "\n" not in text[start:end]:
            yield start, end
        elif opened or closed:
            body = _compiled(_KEY_BODY).match(text, start, end) if opened else None
            if body and body[0]:
                yield body.end() - len(body[0].lstrip()), body.end()
            first, last = (start, min(end, start + _LONGEST_KEY)) if opened else (max(start, end - _LONGEST_KEY), end)
            lines = _compiled(_KEY_LINE).finditer(text, first, last)
            yield from (line.span() for line in lines if (closed or len(line[0]) > 15) and _is_not_words(line[0]))


def _inserted(text: str) -> Iterator[Place]:
    """Yield the values of an INSERT that stand in a secret's column."""
    cell = _compiled(r"\s*+(?:\w{0,30}\()?[EN]?(?:'((?:[^'\\]|\\.|'')*+)'?)?[^,()']*+(?:,|\)(?:\s*+,\s*+\(|,)?)?")
    end = 0
    while match := _compiled(r"(?i)\(([^()]{1,2000})\)\s{0,80}values\s{0,80}\(").search(text, end):
        end = match.end()
        for kind in cycle([kind_of(column) for column in match[1].split(",")]):
            value = cell.match(text, end)
            if not value or not value[0]:
                break
            if kind and value[1] and is_secret(kind, value[1]):
                yield value.span(1)
            end = value.end()
            if not value[0].endswith((",", "(")):
                break


def _named_afterwards(text: str) -> Iterator[Place]:
    in_json = r'"value": ?"((?:[^"\\]|\\.)*+)",\s{0,80}"(?:name|key)": ?"([\w.-]{1,80})"'
    in_yaml = r"(?m)^ *+- value: ([^\n]++)\n ++(?:name|key): ([\w.-]{1,80})"
    for match in chain(_compiled(in_json).finditer(text), _compiled(in_yaml).finditer(text)):
        if (kind := kind_of(match[2])) and is_secret(kind, match[1]):
            yield match.span(1)


def _manifest_data(text: str) -> Iterator[Place]:
    """Yield every value of a Kubernetes Secret that was printed as JSON or YAML."""
    if not _compiled(r"""\bkind["']?: ?["']?Secret\b""").search(text):
        return
    for data in _compiled(r'"(?:data|stringData)": ?\{((?:\s*+"[^"]*+": ?"(?:[^"\\]|\\.)*+",?)++)').finditer(text):
        pairs = _compiled(r'"[^"]*+": ?"((?:[^"\\]|\\.)*+)"').finditer(text, *data.span(1))
        yield from (pair.span(1) for pair in pairs)
    end = 0
    while heading := _compiled(r"(?m)^( {0,40})(?:data|stringData):\r?\n").search(text, end):
        end = heading.end()
        for start, end in indented_lines(text, heading.end(), len(heading[1])):
            key = _compiled(r"[\w.-]+: +(?:[|>][+-]?$)?").match(text, start, end)
            yield key.end() if key else start, end


# The prefixes that vendors give their tokens so that they can be found.
_PREFIXES = (
    *("gh[pousr]_", "github_pat_", "gl(?:pat|rt|dt|ptt|cbt)-", "glsa_", "glc_", "sk-", "[sr]k_(?:live|test)_"),
    *("whsec_", "hv[sbr]\\.", "npm_", "pypi-", "hf_", "gsk_", "dckr_pat_", "shp(?:at|ss|ca)_", "lin_api_", "ntn_"),
    *("sntry[su]_", "NRAK-", "PMAK-", "GOCSPX-", "AGE-SECRET-KEY-", "SG\\.", "AIza", "ATATT"),
    *("tskey-", "dp\\.(?:st|pt|ct|sa)\\.[a-z]+\\.", "pul-", "AKCp"),
)
_HOST = r"(?!sha\d+:)[\w.\[/%$-]"  # or a socket or a variable, but no image's digest
_STRING = r"""(?:'[^'\n]{0,300}'|"[^"\n]{0,300}"), ?"""  # an argument of a function

RULES = (
    Rule(rf"{ENDING}(?:[_.-]?v)?[_.-]*$", named_secrets),
    Rule("^value$", _named_afterwards),
    Rule("^kind$", _manifest_data),
    Rule("(?:key|block)-----", _private_keys),
    Rule("^tls$", _matching(rf"LS0tLS1CRUdJTi{_BASE64}{{20,}}")),  # a PEM file in base64
    # Tokens
    Rule(
        rf"(?:^|[_.@-])(?:{'|'.join(_PREFIXES).lower()})",
        _matching(rf"(?<![A-Za-z0-9])(?:{'|'.join(_PREFIXES)})[\w-]{{16,}}(?:\.[\w-]{{16,}})*", _is_not_name),
    ),
    Rule("^(?:atp|csp)-", _matching(r"\bsq0(?:atp|csp)-[\w-]{16,}")),
    Rule("^md$", _matching(r"\bmd5[0-9a-f]{32}\b")),  # how PostgreSQL stored passwords
    Rule("^kty$", _matching(r'"(?:[dkpq]|d[pq]|qi)": ?"([\w-]{16,})"')),  # the private parts of a JSON Web Key
    Rule("^(?:ya|do[opr]_v|dapi.*)$", _matching(r"\b(?:ya29\.|do[opr]_v1_|dapi(?=[0-9a-f]{32}))[\w.-]{16,}")),
    Rule("xox|xapp-", _matching(r"\b(?:xox[abceprs]|xapp)-[\w-]{10,}")),
    Rule("akia|^asia", _matching(r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b")),
    Rule("eyj", _matching(r"(?<![\w-])eyJ[\w-]{6,}+\.[\w-]*+(?:\.[\w-]*+){1,3}")),
    Rule("bearer$", _matching(r"(?i)\bbearer +(?!\w+=[\\\"\w])([\w.~+/=-]{6,})", _is_not_words)),
    Rule("^basic$", _matching(rf"\bBasic ({_BASE64}{{12,}})", _is_not_words)),
    Rule(
        r"\$",
        _matching(r"(?:\$(?:2[abxy]|[156y]|apr1|argon2i?d?|scrypt)|SCRAM-SHA-256|pbkdf2_sha256)\$[\w$./+=,:]{20,}"),
    ),
    # URLs and connection strings
    Rule("^(?:key|code)$", _matching(r"[?&](?:key|code)=([\w%./~+-]+)", _is_not_words)),
    Rule(
        "@",
        _matching(
            rf"""://[^\s/:"'\[]{{0,256}}:(?!\d{{1,5}}[/?,])((?:[^\s"':]|:(?!//)|'(?=\w))+)@{_HOST}""", _is_password
        ),
    ),
    Rule("@", _matching(r"://([\w-]{16,})(?::|:x-oauth-basic|:[xX]|:api_token|:\[redacted:\w+\])?@", looks_generated)),
    Rule("@", _matching(r"://([\w-]{16,})@", _is_not_words)),
    Rule(  # Go's driver for MySQL
        "@",
        _matching(
            r"""(?<![^\s"'=({])[\w.-]{1,64}:(?!//)([^\s"']{1,256})@(?:(?:tcp|unix)?\(|/\w)""",
            needs=r"@(?:(?:tcp|unix)?\(|/\w)",
        ),
    ),
    Rule(  # a URL with no scheme. With no path either, a plain word is a user's name, as in `node:rabbit@mq:25672`
        "@",
        _matching(
            r"""(?<![^\s"'=(])[\w.-]{1,64}:(?!//|[a-z]+@[\w.-]+:\d++(?!/))([^\s:@"']{1,256})@(?!sha\d)[\w.-]{1,256}:\d""",
            needs=r"@[\w.-]{1,256}+:",
        ),
    ),
    Rule("^(?:thin|oci|sqlplus)$", _matching(r"(?:thin:|oci:|sqlplus )\w{1,64}/([^\s@]{1,256})@")),
    Rule("@", _matching(r"""(?<![^\s"'=])\w{1,64}/([^\s@/]{1,256})@//""", needs="@//")),  # Oracle's Easy Connect
    Rule(r"hooks\.slack", _matching(r"hooks\.slack\.com/\w+/([\w/-]+)")),
    Rule(
        r"^webhook|api\.telegram",
        _matching(r"(?:/api/webhooks/\d+/|/IncomingWebhook/|\.org/bot\d+:)([\w-]+(?:/\w*\d[\w-]*|/[A-Z]\w*)*)"),
    ),
    Rule(
        r"^(?:(?:web)?hooks?|integration|hc-ping\.com)$",
        _matching(r"(?:\w/(?:(?:web)?hooks?|integration)|hc-ping\.com)/([\w-]+)", looks_generated),
    ),
    # Commands
    _option(
        "(?:mysql|mariadb)(?:-?(?:dump|admin|check|import|show|binlog|sh))?",
        r"-p(?![\s,]|ort\b|assword\b|[\"'][\s,\]])",
    ),
    _option("sshpass|login|useradd|usermod|cqlsh|mongo(?:sh|dump|restore|export|import|stat|top)?", rf"-p{_GAP}"),
    _option("(?:redis|valkey|keydb)-(?:cli|benchmark)", rf"-a{_GAP}"),
    _option("ldapsearch|ldapadd|ldapmodify|ldapwhoami", rf"-w{_GAP}"),
    _option("sqlcmd|bcp|mosquitto_pub|mosquitto_sub|ipmitool|zip|unzip", rf"-P{_GAP}"),
    _option("curl|etcdctl", rf"""(?:-[a-zA-Z]{{0,5}}?u|--user|--proxy-user)(?:{_GAP}|=)?["']?[^\s:"']{{0,100}}:"""),
    _option("curl", rf"-b{_GAP}(?=.?[\w.-]{{1,80}}=)"),
    _option("smbclient", rf"""-U{_GAP}["']?[^\s%"']{{1,100}}%"""),
    _option("openssl", rf"-k{_GAP}"),
    _option("snmp(?:bulk)?(?:walk|get)", rf"-[cAX]{_GAP}"),
    _option("consul", rf"-?-encrypt(?:{_GAP}|=)"),
    _option("htpasswd", rf"-\w?b\w?{_GAP}(?:{_ARGUMENT}){{2}}"),
    _option("rabbitmqctl", rf"(?:add_user|change_password){_GAP}{_ARGUMENT}"),
    Rule("^vault$", _matching(r"\bvault (?:login|operator unseal) (\w[\w.+/=-]{5,})", _is_not_words)),
    Rule("^chpasswd$", _matching(r"""\becho ["']?[\w.-]{1,64}:([^\s"']{1,256})["']? ?\|""", _is_password)),
    Rule("^setuser$", _matching(r"""(?<=[ "])>([^\s"]+)""")),  # Redis's ACL
    Rule("from-literal", _following(r"--from-literal[= ][\w.-]{1,80}=")),
    Rule("password-stdin", _matching(r"""\becho (?:-n )?["']?([^\s"']{1,256})["']? ?\|""", _is_password)),
    Rule("^auth$", _matching(r'"(?:AUTH|auth)"(?: "[^"\s]{1,100}")? "([^"]{1,512})"')),  # Redis's MONITOR
    Rule("^auth$", _matching(r"AUTH (?:\w{1,40} )?([^\s<]{8,512}+)$", _is_not_words)),
    # Calls, as stack traces show them
    Rule(
        "^__construct$|^mysqli_connect$",
        _following(rf"(?:(?:PDO|mysqli)->__construct|mysqli_connect)\((?:{_STRING}){{2}}"),
    ),
    Rule("auth$|login$", _following(rf"""(?:\.auth|\.login|Basic_?Auth)\({_STRING}(?=["'])""")),
    # SQL
    Rule(
        "_(?:en|de)crypt$", _following(rf"(?i)\b(?:pgp_sym|aes)_(?:en|de)crypt\((?:{_STRING}|[\w.$]{{1,80}}, ?)(?=')")
    ),
    Rule("^identified$", _following(r"(?i)' replace (?=')")),
    Rule(
        "^identified$",
        _following(r"(?i)\bidentified (?:with \w{1,40} )?(?:by (?:password )?|as )(?-i:(?![a-z]+\b(?!;)))"),
    ),
    Rule("^password$", _following(r"(?i)\bset password for \S{1,200} ?= ?")),
    Rule("^values$", _inserted),
)
