"""Robusta's findings, as its webhook sink posts them. Any key may have been dropped to fit its size limit."""

import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, urlsplit

from rootcall.plugin import Inbox, InputError, Response, Signal, SignalKind, Webhook
from rootcall.sdk.errors import understood
from rootcall.sdk.text import body_text, lower_keys, parsed_json, whole_words
from rootcall.sdk.times import parse_time

RESOLVED = "[RESOLVED] "
LONGEST_TEXT = 20_000  # characters
_NO_TROUBLE = {"conf_change", "health_check", "report", "ai_analysis", "manual", "callback"}
_KINDS = ("pod", "deployment", "statefulset", "daemonset", "cronjob", "node", "horizontalpodautoscaler")


async def receive(webhook: Webhook, inbox: Inbox) -> Response:
    text, what = body_text(webhook.body, webhook.headers), "Robusta's finding"
    if not text.lstrip().startswith("{"):
        raise InputError(f"{what} is not JSON; set `format: json` on its webhook sink")
    finding = lower_keys(parsed_json(text, what), what)
    with understood(what, InputError):
        if not _is_trouble(finding):
            return Response({"case": None})
        signal, ended = signal_of(finding), time_of(finding.get("ends_at"))
        key = f"robusta:{signal.labels.get('cluster', '')}:{finding.get('fingerprint') or signal.fingerprint}"
        over = finding["title"].startswith(RESOLVED) or (ended is not None and ended <= time.time())
    case = await (inbox.resolve(key, webhook.caller) if over else inbox.submit(signal, webhook.caller, key=key))
    return Response({"case": case})


def _is_trouble(finding: Mapping[str, Any]) -> bool:
    """Whether a finding needs a case. Reports and changes do not, nor do those that we caused, which would loop."""
    own = str(finding.get("aggregation_key")).startswith("Holmes") or finding["title"].startswith("AI Analysis of")
    return not (own or {_name(finding.get("finding_type")), _name(finding.get("source"))} & _NO_TROUBLE)


def _name(member: Any) -> str:
    """Return the name of an enumeration's member, which older runners send as an object."""
    return str((member.get("_name_") if isinstance(member, dict) else member) or "").lower()


def signal_of(finding: Mapping[str, Any]) -> Signal:
    subject, title = finding.get("subject") or {}, finding["title"].removeprefix(RESOLVED)
    about = {
        "alertname": finding.get("aggregation_key"),
        "cluster": finding.get("cluster_name"),
        "severity": _name(finding.get("severity")),
    }
    blocks = [block for enrichment in finding.get("enrichments") or () for block in enrichment.get("blocks") or ()]
    said = [finding.get("description"), *(block.get("text") for block in blocks)]
    graphs = [link["url"] for link in finding.get("links") or () if "g0.expr=" in link["url"]]
    return Signal(
        kind=SignalKind.ALERT,
        title=title,
        text=whole_words("\n".join(part for part in said if isinstance(part, str)), LONGEST_TEXT),
        time=time_of(finding.get("starts_at")) or time.time(),
        labels=texts_of(about) | labels_of(subject),
        annotations=texts_of(subject.get("annotations") or {}),
        expression=parse_qs(urlsplit(graphs[0]).query).get("g0.expr", [None])[0] if graphs else None,
        url=graphs[0] if graphs else None,
    )


def labels_of(subject: Mapping[str, Any]) -> dict[str, str]:
    """Return Robusta's subject as the labels that an alert would have."""
    kind = _name(subject.get("kind") or subject.get("subject_type")).removeprefix("type_")
    label = kind if kind in _KINDS else {"job": "job_name", "service": "service"}.get(kind, "workload")
    name = None if str(subject.get("name")).lower() in ("none", "unresolved") else subject.get("name")
    place = {key: subject.get(key) for key in ("namespace", "node", "container", "cluster")}
    return texts_of(subject.get("labels") or {}) | texts_of(place | {label: name})


def texts_of(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items() if isinstance(value, str | int | float) and value != ""}


def time_of(value: Any) -> float | None:
    """Parse a time, or return None for the year 1, which is the end of an alert that is still firing."""
    return parse_time(value) if value and not re.match("0001-", str(value)) else None
