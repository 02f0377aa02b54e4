"""Which names announce a secret, and which values under them are plainly something else."""

from enum import Enum
from functools import lru_cache

from rootcall.core.regex import regex, searcher

LONGEST_HARMLESS = 200  # characters; under a secret's name, a longer value is not looked at
LONGEST_NAME = 80


class Kind(Enum):
    """What a name says of its value."""

    PASSWORD = "anything, even a plain word"
    TOKEN = "anything but a count or a path"
    SECRET = "a token, unless it is the name of a Kubernetes Secret"
    AUTHORIZATION = "a scheme, and then a token"
    COOKIE = "pairs, or a token"
    DOUBTFUL = "a secret unless it reads as words, as under `auth` or `STRIPE_KEY`"
    KEY = "a secret only if it looks generated"


# What may follow the telling word: `password_confirmation`, `API_TOKEN_PROD`.
_SUFFIX = (
    "value|data|string|hash|digest|base|b64|base64|hex|raw|plain|plaintext|confirm|confirmation|old|new|current|"
    "prod|production|staging|dev|test|live|primary|secondary"
)
ENDING = (
    r"(?:(?:password|secret|token|api_key)_[a-z]{2,15}|"
    r"pass(?:w(?:or)?d|phrase|code)?|pwd?|secret|token|key|cred(?:ential)?|auth(?:orization)?|cookie|jwt|bearer|"
    r"sess(?:ion)?(?:[_.-]?id)?|sid|sig(?:nature)?|salt|pepper|hmac|psk|pat|otp|pin|dockerconfigjson|"
    r"assertion|samlresponse|verifier|mnemonic|seed|community|"
    r"(?:auth|authorization|recovery|verification)[_-]?code)s?"
    rf"(?:[_.-]?(?:{_SUFFIX})){{0,2}}"
)
"""How every such name ends, in lower case and less any number. It finds candidates for `kind_of`."""
ENDING_INITIALS = "abcdhjkmoprstv"
"""The letters that an ending starts with. Looking for one first makes a search quicker."""

_KEYS = (
    "api|access|secret|private|priv|auth|licen[sc]e|signing|encryption|crypto|account|app|application|master|client|"
    "subscription|consumer|shared|session|hmac|jwt|admin|unseal|integration|tls|ssh|webhook"
)
_NOT_KEYS = (
    "cache|idempotency|partition|primary|foreign|sort|shard|hash|range|row|object|s3|public|pub|host|dedupe?|group|"
    "lock|message|record|topology|label|issue|project|unique|lookup|kms|redis|job|task|storage|file|metric|flag"
)
_NOT_TOKENS = (
    "next|page|paging|pagination|continuation|continue|sync|resume|cancell?ation|unexpected|fencing|forward|max|eos"
)
_NOT_PASSWORDS = "proxy|fastcgi|uwsgi|grpc|tests?|checks?|first|second|last|single|render|gc"
# The first that matches the end of a name decides. A name's words are in lower case, with one space before each.
_KINDS: tuple[tuple[Kind | None, str], ...] = (
    (None, rf" (?:{_NOT_TOKENS}) ?token| (?:{_NOT_KEYS}) ?keys?| (?:{_NOT_PASSWORDS}) pass|pull ?secrets?"),
    (None, r" existing secret| (?:has|is|use|no|need|needs|require|requires|ask)(?: [a-z]+)? (?:password|token|auth)"),
    (Kind.PASSWORD, r"pass(?:w(?:or)?d|phrase|code)s?|(?:require|store|key|db|ssh|[a-z] )pass| pw|[a-z] pin| otp"),
    (Kind.PASSWORD, r" masterauth| (?:bind|root|db|admin|user)pw| mnemonic| snmp community"),
    (Kind.AUTHORIZATION, r"authorization"),
    (Kind.COOKIE, r"cookies?"),
    (Kind.SECRET, r"^ (?:tls )?secrets?"),
    (Kind.TOKEN, rf"secret|token|pwd|(?:{_KEYS}) ?keys?|sess(?:ion)? ?id| (?:jwt|psk|pass|pepper|dockerconfigjson)"),
    (Kind.DOUBTFUL, r"[a-z] key|credentials?|signature| (?:creds|auth|session|sid|sig|salt|hmac|pat|bearer|pin)"),
    (Kind.DOUBTFUL, r"secrets|[a-z] tokens| (?:auth|authorization|recovery|verification) code"),
    (Kind.DOUBTFUL, r" (?:client|saml) assertion| saml ?response| code verifier| (?:t?otp|mfa) seed"),
    (Kind.KEY, r"^ key"),
)
_ENDINGS = [(kind, regex(rf"(?:{ending})(?: ?(?:{_SUFFIX}|v)){{0,2}}$")) for kind, ending in _KINDS]
_ANY_KIND = "|".join(ending for kind, ending in _KINDS if kind)
# A variable may say last whose secret it is, as `TOKEN_GITHUB` does, or what it tells of one, as `TOKEN_FILE` does.
_VARIABLE = regex(
    r"(?:^|_)(?:(?:PASSWORD|SECRET|TOKEN|API_KEY)_(?!NAME|ID|REF|FILE|PATH|DIR|UR[LI]|TYPE|ARN|VERSION|HOST)[A-Z]+|S3_KEY)$"
)
NAMES_SOMETHING = regex(r"(?i)(?:name|id|ref|path|type|arn|version)$")
"""Inside an object of secrets, a field with such a name holds none."""
_WORD = regex(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*")

# Words that say how things stand with a secret, and words that start a sentence about one.
_STATES = """
    yes no true false on off null none nil undefined unset empty blank redacted filtered hidden masked sensitive set
    ok valid invalid expired missing required optional present absent revoked denied failed failure success error
    enabled disabled unknown incorrect wrong mismatch malformed unauthorized unauthenticated forbidden timeout refused
    changed unchanged updated rotated renewed renewable refreshed accepted rejected provided bearer basic string
    not is was has must cannot can't could should may too does did unable eof http https rpc tls ssl jwt rbac n/a
    nxdomain servfail formerr unavailable internal aborted cancelled canceled unimplemented noauth wrongpass errno
    protected scrubbed censored omitted removed unbound
"""
STATES = frozenset(_STATES.split())
_STAND_IN = regex(
    r"[*x•#.…-]{3,}|\W{1,2}|\$?\d{1,3}|0\.\d+|%s"
    r"|\$\{[\w.]+\}?|\$\([\w.]+\)?|\$[A-Z]+(?:_[A-Z]+)*|\{\{.*|<[a-zA-Z_ -]+>?"
    r"|(?:self|this|settings|config|cfg|os|process|env|args|options|request|var)\.[A-Za-z_.]+"  # source code
    r"|(?:[a-z]+\.)+[A-Z][\w$]+@[0-9a-f]{1,8}"  # a Java object
    r"|[A-Z][A-Za-z]+(?:Exception|Error|Exceeded|Denied|Failed|NotFound|BackOff|Killed)|AADSTS\d+|SIG[A-Z]{3,4}"
)
_MEASURE = r"\d{1,5}(?:\.\d+)?(?:[nuµm]?s|[mhd%]|[KMG]i?B?)?"
_PATH = r"(?:~|\.\.?)?(?:/[a-z_.][\w.-]*)+/?"
_COUNT_OR_PATH = regex(rf"{_MEASURE}|{_PATH}|[A-Z]:\\[\w\\.-]*|arn:aws[\w:/.-]+|projects/[\w-]+/secrets/[\w/-]+")
_TERM = r"[a-z]{1,20}+(?:[A-Z][a-z]{2,20}+)*+|[A-Z]{0,5}(?:[A-Z][a-z]{1,20}+)(?:[A-Z][a-z]{2,20}+)*+"
_JARGON = r"(?i:k8s|oauth2|x509|ec2|s3|v\d|sha\d+|base64|utf8|http2|[ehr]s256)"
_PART = rf"(?>(?:{_JARGON}|{_TERM}|\d{{1,6}})(?![^\W_]))"
_WORDS = regex(
    rf"{_PART}(?:[ _./:-]{{1,2}}{_PART})*+|[A-Z]+(?:[_-](?:[A-Z]+|\d+))+|E[A-Z]{{4,12}}|E\d{{3,5}}|https?://.*"
    r"|\d+[.:-][\d.:T+-]+Z?|v?\d+\.\d+[\w.+-]{0,20}"  # a time, an address, a version
    r"|[a-z]+(?:-[a-z]+)*(?:-[bcdfghj-np-tv-xz24-9]{5,10}){1,2}"  # a pod
)
_SECRET_OBJECT = regex(
    r"[a-z][a-z\d-]*/[a-z][a-z\d./-]*|[a-z][a-z\d-]*-(?:creds|credentials|tls|certs?|secrets?|token|auth)(?:-\w{5,10})?"
)
_TOKEN_LIKE = regex(r"[\w+/=.~-]{16,}")
_CHANGE_OF_CLASS = regex(r"[a-z](?=[A-Z\d])|\d(?=[A-Za-z])")


@lru_cache(maxsize=2**12)
def kind_of(name: str) -> Kind | None:
    words = [word.lower() for word in _WORD.findall(name[-LONGEST_NAME:])]
    spaced = "".join(f" {word if word in ('s3', 'b64', 'base64') else word.rstrip('0123456789')}" for word in words)
    endings = _ENDINGS if searcher(_ANY_KIND)(spaced) else ()
    kind = next((kind for kind, ending in endings if ending.search(spaced)), None)
    return kind or (Kind.DOUBTFUL if _VARIABLE.search(name) else None)


def is_secret(kind: Kind, value: str) -> bool:
    """Return whether a value that was given under a name of this kind has to go."""
    if len(value) > LONGEST_HARMLESS:
        return kind is not Kind.KEY or looks_generated(value[:LONGEST_HARMLESS])
    bare = value.strip("[]<>()* ").lower()
    if not bare or _STAND_IN.fullmatch(value) or all(word in STATES for word in bare.split(" ")[:2]):
        return False
    if kind is Kind.PASSWORD:
        return True
    if kind is Kind.KEY:
        return looks_generated(value) and not value.islower() and "/" not in value
    if _COUNT_OR_PATH.fullmatch(value) or (kind is Kind.SECRET and _SECRET_OBJECT.fullmatch(value)):
        return False
    return kind is not Kind.DOUBTFUL or not reads_as_words(value)


def reads_as_words(value: str) -> bool:
    """Return whether people wrote this: `expired`, `invalid_grant`, `AccessDenied`, a path, an address or a time."""
    return len(value) <= LONGEST_HARMLESS and bool(
        value.lower() in STATES or _WORDS.fullmatch(value) or _COUNT_OR_PATH.fullmatch(value)
    )


def looks_generated(value: str) -> bool:
    return bool(_TOKEN_LIKE.fullmatch(value)) and len(_CHANGE_OF_CLASS.findall(value)) > 2 and not reads_as_words(value)
