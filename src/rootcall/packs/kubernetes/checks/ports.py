"""Which ports a pod serves. Declaring one is optional, so a port that is not declared may well be open."""

import re
from collections.abc import Iterable

from rootcall.packs.kubernetes.objects import Fields, containers
from rootcall.packs.kubernetes.pod_logs import PodLogLine

LONGEST_LINE = 400  # characters; a server announces its port early in the line

_LISTENING = re.compile(
    r"(?i)\b(?:listen\w*|serving|running (?:on|at)|started|starting|bound|binding|accepting)\b.{0,80}?"
    r"(?:\bport(?:\(s\))?[ :=\"]{1,4}|(?:[\s\"=(*\]]|\d\.\d{1,3}\.\d{1,3}\.\d{1,3}|localhost):)(\d{2,5})\b(?![:.]\d)"
)
_DIALLING = re.compile(r"(?i)connect\w* to|client|upstream|\bfrom\b")
_PORT_SETTING = re.compile(r"(?i)port$|listen|bind")
_FOR_OPERATORS = re.compile(r"(?i)metric|prom|admin|health|debug|pprof|jmx|status|manage|telemetry")


def declared_ports(template: Fields) -> list[Fields]:
    return [port for container in containers(template) for port in container.each("ports")]


def mentioned_ports(template: Fields) -> set[str]:
    """Return the ports that a pod declares, or has in its arguments or variables."""
    settings = [port.text("containerPort") for port in declared_ports(template)]
    for container in containers(template):
        settings += (*container.texts("command"), *container.texts("args"))
        variables = container.each("env")
        settings += (variable.text("value") for variable in variables if _PORT_SETTING.search(variable.text("name")))
    return set(re.findall(r"\b\d{1,5}\b", " ".join(settings)))


def probed_ports(template: Fields) -> set[str]:
    probes = (container.at(f"{kind}Probe") for container in containers(template) for kind in ("readiness", "liveness"))
    return {probe.text(f"{handler}.port") for probe in probes for handler in ("httpGet", "tcpSocket", "grpc")} - {""}


def main_ports(container: Fields) -> set[str]:
    """Return the ports that a container declares for its own work, without those for metrics or administration."""
    ports = container.each("ports")
    return {port.text("containerPort") for port in ports if not _FOR_OPERATORS.search(port.text("name"))}


def main_logged_ports(lines: Iterable[PodLogLine]) -> dict[str, PodLogLine]:
    """Return the ports that a process logs for its own work, without those for metrics or administration."""
    return logged_ports(entry for entry in lines if not _FOR_OPERATORS.search(entry.line.message[:LONGEST_LINE]))


def logged_ports(lines: Iterable[PodLogLine]) -> dict[str, PodLogLine]:
    """Return the ports that a process says it listens on, each with the line that says so."""
    announced = (
        (_LISTENING.search(entry.line.message[:LONGEST_LINE]), entry) for entry in lines if not entry.error_kind
    )
    return {match[1]: entry for match, entry in announced if match and not _DIALLING.search(match[0])}
