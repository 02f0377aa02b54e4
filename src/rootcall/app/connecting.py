"""What a server could be connected to and is not, with the settings that connect it."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rootcall.app.instances import parts_of
from rootcall.cases.runtime import Runtime
from rootcall.core.values import Frozen

WITH_METRICS = ("prometheus", "cloudwatch", "datadog", "bundle")
WITH_LOGS = ("files", "kubernetes", "loki", "opensearch", "elasticsearch", "cloudwatch", "datadog")
WITH_TRACES = ("jaeger", "tempo", "datadog")


class Missing(Frozen):
    name: str
    without: str
    """What cannot be done without it."""
    flag: str | None = None
    """A flag of `rootcall serve` that connects it."""
    settings: str
    """YAML for the configuration that does so."""


_METRICS = Missing(
    name="Metrics",
    without="Errors, latency and saturation cannot be seen. Connect this first.",
    flag="--prometheus http://prometheus:9090",
    settings='packs:\n  prometheus: {url: "http://prometheus:9090"}',
)
_KUBERNETES = Missing(
    name="Kubernetes",
    without="Pods, rollouts and events cannot be read, and no rollback can be proposed.",
    flag="--kubeconfig ~/.kube/config",
    settings="packs:\n  kubernetes:\n    kubeconfig: ~/.kube/config  # in a pod: in_cluster: true",
)
_LOGS = Missing(
    name="Logs",
    without="Errors cannot name their cause. Loki, OpenSearch, Elasticsearch, CloudWatch, Datadog or files will do.",
    settings='packs:\n  loki: {url: "http://loki:3100"}',
)
_TRACES = Missing(
    name="Traces",
    without="A slow request cannot be followed from service to service. Jaeger, Tempo or Datadog will do.",
    settings='packs:\n  jaeger: {url: "http://jaeger:16686"}',
)
_CODE = Missing(
    name="Code",
    without="A bad release cannot be traced to its commit.",
    settings="packs:\n  git:\n    repositories: {checkout: /srv/clones/checkout}",
)
_MODEL = Missing(
    name="A model",
    without="Triage answers alone, and nobody can ask a question about a case.",
    flag="--model anthropic:claude-sonnet-5-5",
    settings="model: anthropic:claude-sonnet-5-5",
)
_NOTIFICATIONS = Missing(
    name="Notifications",
    without="Reports are sent nowhere. Slack, a tracker or any webhook will do.",
    settings='packs:\n  slack: {webhook_url: "${SLACK_WEBHOOK_URL}"}',
)


def has_any(names: Iterable[str], kinds: Collection[str]) -> bool:
    """Return whether any of these packs, or instances of packs, is of one of the kinds."""
    return any(parts_of(name)[0] in kinds for name in names)


def not_connected(runtime: Runtime, settings: Mapping[str, Mapping[str, Any]]) -> list[Missing]:
    """Return what is missing, the most useful first. Grafana's data sources may hold anything."""
    names = [pack.name for pack in runtime.packs]
    grafana_reads = has_any((name for name, given in settings.items() if given.get("datasources")), ["grafana"])
    connected = (
        (_METRICS, grafana_reads or has_any(names, WITH_METRICS)),
        (_KUBERNETES, has_any(names, ["kubernetes"])),
        (_LOGS, grafana_reads or has_any(names, WITH_LOGS)),
        (_TRACES, grafana_reads or has_any(names, WITH_TRACES)),
        (_CODE, has_any(names, ["git"])),
        (_MODEL, bool(runtime.models)),
        (_NOTIFICATIONS, bool(runtime.destinations)),
    )
    return [missing for missing, is_there in connected if not is_there]
