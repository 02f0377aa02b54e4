"""The webhooks of Alertmanager and Grafana, which every server has."""

import time
from dataclasses import replace

from pydantic import Field

from rootcall.packs.alertmanager.payload import group_of
from rootcall.plugin import Inbox, RefusedError, Response, Source, Webhook
from rootcall.sdk.settings import Strict
from rootcall.sdk.times import MINUTE
from rootcall.sdk.webhooks import payload_of, resolved, signed_with, submitted

OLDEST_SIGNATURE = 5 * MINUTE


class GrafanaSigning(Strict):
    secret: str = Field(min_length=1)
    signature_header: str = "X-Grafana-Alerting-Signature"
    timestamp_header: str | None = None

    def check(self, webhook: Webhook, now: float) -> None:
        stamp = webhook.headers.get(self.timestamp_header.lower(), "") if self.timestamp_header else None
        signed = webhook.body if stamp is None else f"{stamp}:".encode() + webhook.body
        if not signed_with(self.secret, signed, [webhook.headers.get(self.signature_header.lower(), "")]):
            raise RefusedError(f"the signature in {self.signature_header} is missing or wrong")
        if stamp is not None and not (stamp.isdecimal() and abs(now - int(stamp[:20])) <= OLDEST_SIGNATURE):
            raise RefusedError(f"the time in {self.timestamp_header} is more than five minutes from ours")


def sources(signing: GrafanaSigning | None) -> list[Source]:
    async def from_grafana(webhook: Webhook, inbox: Inbox) -> Response:
        if signing:
            signing.check(webhook, time.time())
        return await _receive(webhook, inbox)

    return [Source("alertmanager", _receive), Source("grafana", from_grafana, signed=signing is not None)]


async def _receive(webhook: Webhook, inbox: Inbox) -> Response:
    group = group_of(payload_of(webhook, "the body"), "the body")
    cases = await inbox.submit_group(group, webhook.caller)
    first = cases[0] if cases else None
    reply = resolved(first) if group.resolved else submitted(first)
    return replace(reply, body=reply.body | {"cases": list(cases)}) if len(cases) > 1 else reply
