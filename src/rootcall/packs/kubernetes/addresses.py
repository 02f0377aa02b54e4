"""The addresses in a workload's settings, from which the calls between workloads are worked out."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rootcall.packs.kubernetes.cluster import Cluster
from rootcall.packs.kubernetes.objects import Fields, Resource, containers
from rootcall.plugin import Citation

_ADDRESS = re.compile(
    r"(?:(?P<scheme>\b[a-z][a-z0-9+]{1,15}):///?(?:[^\s/@]{1,300}@)?|(?<![\w./:$@-])|(?<=@tcp\())"
    r"(?P<host>[a-z0-9](?:[a-z0-9_.-]{0,200}[a-z0-9])?)(?::(?P<port>\d{1,5}))?(?![\w$@{-]|[.:][\w$\[{])",
    re.IGNORECASE,
)
_DEFAULTED = re.compile(r"\$\{(\w+)(?::-?([^{}]*))?\}|\$\((\w+)\)")
ADDRESS_NAME = re.compile(
    r"(?i)[_.-]?(?:addr(?:ess)?(?:es)?|host(?:name)?s?|ur[li]s?|endpoints?|servers?|brokers?|dsn)$"
)
_NOT_A_PEER = re.compile(r"(?i)listen|bind|advertis|no_proxy|allowed|origin")
_NOT_A_HOST = re.compile(r"(?i)[\d.]+|localhost|true|false|none|null|auto|default|off|on")
_OF_SCHEME = {"http": 80, "https": 443}
_NOT_NETWORK = ("file", "unix", "s3", "gs", "sqlite", "classpath")


@dataclass(frozen=True)
class Address:
    host: str
    port: int | None
    scheme: str
    setting: str
    """The variable, or the ConfigMap's key, that holds it. Empty if only a log shows it."""
    holder: Resource
    quote: str | Citation
    service: Resource | None
    namespace: str | None
    """Where its Service would be. None if it is not a name inside the cluster."""
    in_file: bool = False

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def local(self) -> bool:
        return not self.service and bool(_NOT_A_HOST.fullmatch(self.host))


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """Fill in `$(NAME)` and `${NAME:default}` where the value is known."""
    return _DEFAULTED.sub(lambda match: variables.get(match[1] or match[3]) or match[2] or match[0], text)


def resolved(cluster: Cluster, host: str, home: str) -> tuple[Resource | None, str | None]:
    """Return the Service that `host` resolves to from the namespace `home`, and the namespace that the name is in."""
    name, suffix, _ = f"{host.lower()}.".partition(".svc.")
    *names, last = name.rstrip(".").split(".")
    if _NOT_A_HOST.fullmatch(host):
        service = cluster.by_cluster_ip.get(host)
        return service, service.namespace if service else None
    if not names:
        return cluster.find("Service", home, last), home
    if service := cluster.find("Service", last, names[-1]):
        return service, last
    if not suffix and (headless := cluster.find("Service", home, last)):  # as in db-0.db
        return headless, home
    return None, last if suffix or (len(names) == 1 and cluster.find("Namespace", "", last)) else None


def logged_address(cluster: Cluster, workload: Resource, host: str, port: int | None, quote: Citation) -> Address:
    return Address(host, port, "", "", workload, quote, *resolved(cluster, host, workload.namespace))


def variables_of(cluster: Cluster, workload: Resource) -> dict[str, tuple[str, Resource, str]]:
    """Return each variable's value, the object that sets it, and the quote. What comes from a Secret is unknown."""
    found = {}
    holder = _configured(cluster, workload)
    for container in containers(holder.template):
        for source in container.each("envFrom"):
            if config := cluster.find("ConfigMap", workload.namespace, source.text("configMapRef.name")):
                for key, value in config.mapping("data").items():
                    found[source.text("prefix") + key] = (value, config, config.quote("data", value))
        for variable in container.each("env"):
            name, reference = variable.text("name"), variable.at("valueFrom.configMapKeyRef")
            if config := cluster.find("ConfigMap", workload.namespace, reference.text("name")):
                value = config.mapping("data").get(reference.text("key"), "")
                found[name] = (value, config, config.quote("data", value))
            else:
                found[name] = (variable.text("value"), workload, variable.quote("value"))
    return found


def files_of(cluster: Cluster, workload: Resource) -> Iterator[tuple[Resource, str, str]]:
    """Return the ConfigMap, the key and the text of each file that is mounted."""
    for volume in _configured(cluster, workload).template.each("spec.volumes"):
        for source in (volume, *volume.each("projected.sources")):
            if config := cluster.find("ConfigMap", workload.namespace, source.text("configMap.name")):
                yield from (
                    (config, key, text) for key, text in config.mapping("data").items() if "-----BEGIN" not in text
                )


def _configured(cluster: Cluster, workload: Resource) -> Resource:
    return workload if workload.template.get("spec.containers") else cluster.sample_pod(workload)


def addresses_of(cluster: Cluster, workload: Resource) -> list[Address]:
    variables = variables_of(cluster, workload)
    values = {name: value for name, (value, _, _) in variables.items()}
    settings = [(name, *setting) for name, setting in variables.items()]
    for container in containers(_configured(cluster, workload).template):
        for word in (*container.texts("command"), *container.texts("args")):
            flag, equals, value = word.partition("=")
            named = equals and flag.startswith("-") and " " not in flag
            settings.append((flag if named else "args", value if named else word, workload, _quoted(word)))
    found = []
    for name, value, holder, quote in settings:
        if _NOT_A_PEER.search(name):
            continue
        named = bool(ADDRESS_NAME.search(name))
        beside = values.get(re.sub(r"HOST(?:NAME)?$", "PORT", name), "") if "HOST" in name else ""
        text = expanded(value, values)
        for match in _ADDRESS.finditer(text):
            host, scheme = match["host"], (match["scheme"] or "").lower()
            service, namespace = resolved(cluster, host, workload.namespace)
            whole = named and match[0] == text.strip()
            if scheme not in _NOT_NETWORK and (scheme or whole or (match["port"] and (named or service))):
                port = int(match["port"] or (beside if beside.isdecimal() else 0)) or _OF_SCHEME.get(scheme)
                found.append(Address(host, port, scheme, name, holder, quote, service, namespace))
    for config, key, text in files_of(cluster, workload):
        for line in text.splitlines():
            if ":" not in line or line.lstrip().startswith(("#", "//", ";")):
                continue
            for match in _ADDRESS.finditer(expanded(line, values)):
                service, namespace = resolved(cluster, match["host"], workload.namespace)
                if match["port"] or match["scheme"]:
                    port, scheme = int(match["port"] or 0) or None, (match["scheme"] or "").lower()
                    quote = _quoted(line.strip())
                    found.append(Address(match["host"], port, scheme, key, config, quote, service, namespace, True))
    return list({(address.host, address.port, address.setting): address for address in found}.values())


def _quoted(text: str) -> str:
    return Fields({"text": text}).quote("text", text)
