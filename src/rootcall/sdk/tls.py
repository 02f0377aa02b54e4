"""Tells a TLS failure from a network failure, whichever library raised it."""

import re

__all__ = ["tls_problem"]


_UNTRUSTED = r"certificate verify failed|certificate_verify_failed|certificate is not (?:trusted|standards)"
_PROBLEMS = (
    ("certificate has expired", "its certificate has expired; renew it, or check this machine's clock"),
    ("certificate is not yet valid", "its certificate is not valid yet; check this machine's clock"),
    (
        "(?:hostname|ip address) mismatch|does not match host name",
        "its certificate is for another name; use that name in the URL",
    ),
    (_UNTRUSTED, "its certificate is not trusted; {cure}"),
    ("wrong.version.number|record.layer.failure", "it does not speak TLS; try http://"),
)


def whole_story(error: BaseException) -> str:
    """Return the messages of an exception and of all that led to it, in lower case."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return " ".join(map(str, chain)).lower()


def tls_problem(error: BaseException, cure: str) -> str | None:
    """Return what is wrong and what to do, or None if TLS is not at fault. `cure` says how to trust a private CA."""
    messages = whole_story(error)
    return next((words.format(cure=cure) for sign, words in _PROBLEMS if re.search(sign, messages)), None)
