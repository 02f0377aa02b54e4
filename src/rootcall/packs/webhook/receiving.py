"""Makes a signal of any JSON. A setting is text in which `{a.b.0}` stands for that field of the body."""

import json
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from pydantic import Field

from rootcall.plugin import Inbox, InputError, Response, Signal, SignalKind, Webhook
from rootcall.sdk.settings import Strict
from rootcall.sdk.text import whole_words
from rootcall.sdk.times import parse_time
from rootcall.sdk.webhooks import payload_of, resolved, submitted

_FIELD = re.compile(r"\{([^{}\s]+)\}")
LONGEST_TITLE, LONGEST_LABEL, LONGEST_TEXT = 300, 1000, 100_000  # characters


class Receiver(Strict):
    title: str
    """The title of the case, such as `{check.name} is down`."""
    text: str = ""
    """The description of the trouble, such as `{message}`."""
    time: str = ""
    """When the trouble began, such as `{started_at}`. By default, when the request arrives."""
    url: str = ""
    """A link back to the alert in the system that sent it."""
    labels: dict[str, str] = Field(default_factory=dict)
    """The case's labels, such as `service: "{check.service}"`, which triage and routes use."""
    key: str = ""
    """What identifies one alert, so that its repeats join one case. By default, the title and the labels."""
    resolved: dict[str, str] = Field(default_factory=dict)
    """The fields and values that mark a request as a resolution, such as `state: up`. All must match."""
    kind: Literal["alert", "ticket"] = "alert"
    """Whether the case is recorded as coming from an alert or from a ticket."""

    def signal(self, body: Any, now: float) -> Signal:
        labels = {name: whole_words(filled(text, body), LONGEST_LABEL) for name, text in self.labels.items()}
        title, when = whole_words(_required(self.title, body, "title"), LONGEST_TITLE), filled(self.time, body)
        return Signal(
            kind=SignalKind(self.kind),
            title=title,
            text=whole_words(filled(self.text, body), LONGEST_TEXT),
            time=parse_time(when) if when else now,
            labels={"alertname": title} | {name: value for name, value in labels.items() if value},
            url=filled(self.url, body) or None,
        )

    def handler(self, name: str) -> Callable[[Webhook, Inbox], Awaitable[Response]]:
        async def receive(webhook: Webhook, inbox: Inbox) -> Response:
            body = payload_of(webhook, "the body")
            key = f"{name}:{_required(self.key, body, 'key') or self.signal(body, time.time()).fingerprint}"
            ended = (field(body, path).lower() == value.lower() for path, value in self.resolved.items())
            when = filled(self.time, body)
            if self.resolved and all(ended):
                return resolved(await inbox.resolve(key, webhook.caller, began=_time_or_none(when)))
            # With no start time and no resolutions, only a pause in the notifications separates two incidents.
            signal, dated = self.signal(body, time.time()), bool(when or not self.resolved)
            return submitted(await inbox.submit(signal, webhook.caller, key=key, dated=dated))

        return receive


def _time_or_none(when: str) -> float | None:
    """Parse a time, or return None, since a resolution counts even if its time cannot be read."""
    try:
        return parse_time(when) if when else None
    except InputError:
        return None


def _required(template: str, body: Any, what: str) -> str:
    """Fill in a template, and refuse if all of its fields are empty: a typo must not put every alert in one case."""
    if (paths := _FIELD.findall(template)) and not any(field(body, path) for path in paths):
        raise InputError(f"the body has nothing for the {what}, {template}")
    return filled(template, body)


def filled(template: str, body: Any) -> str:
    return _FIELD.sub(lambda match: field(body, match[1]), template).strip()


def field(body: Any, path: str) -> str:
    """Return the field at a dotted path, or "". A name may itself hold dots, as in `labels.app.kubernetes.io/name`."""
    value, rest = body, path
    while rest:
        step, _, after = rest.partition(".")
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value, rest = value[int(step)], after
        elif isinstance(value, dict):
            value, rest = (value[rest], "") if rest in value else (value.get(step), after)
        else:
            return ""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
