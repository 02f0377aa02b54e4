"""Puts the access lines of web servers and load balancers into one wording, without their clients' addresses."""

import re

from rootcall.sdk.feeds.fields import telling_pairs

TAIL = 600  # characters after an access line's status that are read

_COMMON = re.compile(r'"(?P<request>[A-Z]+ [^ "?]*)[^"]*" (?P<status>\d{3}) ')
_PAIR = re.compile(r'\b(\w+)=("[^"]*"|\S+)')
_TOOK = re.compile(r'" (?:\d+ )?(\d+\.\d{3}|\d+ms)(?: |$)')
_SERVER = re.compile(r'[" ](?:https?://)?([\d.]{7,15}:\d+)(?=[" ]|$)')
_ENVOY = re.compile(
    r'(?P<flags>-|[A-Z]{2,5}(?:,[A-Z]{2,5}){0,5}) (?:\S+ \S+ "[^"]*" )?\d+ \d+ (?P<ms>\d+) (?:\d+|-) (?:"[^"]*" ){4}'
    r'"(?P<server>[^"]*)"(?: outbound\|(?P<port>\d+)\|[^|]*\|(?P<host>[\w.-]+))?'
)
_ENVOY_FLAGS = {"UH": "no healthy upstream", "UF": "upstream connect error", "UT": "upstream request timeout"}
# AWS's load balancers, which give -1 for a time that is not known.
_ELB = re.compile(
    r" \S+ \S+:\d+ (?P<server>\S+) [\d.-]+ (?P<took>[\d.]+|-1) [\d.-]+ (?P<status>\d{3}) (?:\d{3}|-) \d+ \d+ "
    r'"(?P<method>[A-Z]+) \w+://[^/ ]*(?P<path>/[^ "?]*)'
)
_IIS = re.compile(
    r" \S+ (?P<method>[A-Z]+) (?P<path>/\S*) \S+ \d+ (?:\S+ ){3,4}(?P<status>[1-5]\d\d) \d+ \d+ (?P<ms>\d+)$"
)


def access_line(before: str, rest: str) -> str | None:
    """Return words such as `ERROR GET /a answered 503`, from what a line has before and after its time."""
    if before.endswith("[") and (found := _COMMON.search(rest)):
        tail = rest[found.end() : found.end() + TAIL]
        return _worded(found["request"], found["status"], _envoy(tail) or _timing(tail))
    if found := _ELB.match(rest):
        pairs = {"request_time": found["took"], "upstream": found["server"]}
        known = [f"{name}={value}" for name, value in pairs.items() if value not in ("-", "-1")]
        return _worded(f"{found['method']} {found['path']}", found["status"], known)
    if found := _IIS.match(rest):
        return _worded(f"{found['method']} {found['path']}", found["status"], [f"request_time={found['ms']}ms"])
    return None


def _worded(request: str, status: str, more: list[str]) -> str:
    return " ".join(["ERROR" if status >= "500" else "INFO", request, "answered", status, *more])


def _envoy(tail: str) -> list[str]:
    """Return what Envoy's or Istio's access line says after the status. Its last addresses are the client's."""
    if not (found := _ENVOY.match(tail)):
        return []
    flags = [_ENVOY_FLAGS.get(flag, flag) for flag in found["flags"].split(",") if flag != "-"]
    server = f"{found['host']}:{found['port']}" if found["host"] else found["server"].strip("-")
    return [*flags, f"request_time={found['ms']}ms", *([f"upstream={server}"] if server else [])]


def _timing(tail: str) -> list[str]:
    """Return what an access line's last fields say of the time that it took and the server that took it."""
    pairs = telling_pairs({name: value.strip('"') for name, value in _PAIR.findall(tail)}) if "=" in tail else []
    if took := _TOOK.search(tail):
        pairs.append(f"request_time={took[1]}")
    return [*pairs, *(f"upstream={server}" for server in _SERVER.findall(tail)[-1:])]
