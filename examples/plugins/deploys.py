"""A source: a failed deploy opens a case. POST `{"id": 7, "service": "mail"}` to /api/v1/webhooks/deploys."""

import json
import time

from rootcall.plugin import Inbox, InputError, Pack, Response, Signal, SignalKind, Source, Webhook


async def receive(webhook: Webhook, inbox: Inbox) -> Response:
    try:
        deploy = json.loads(webhook.body)
        key, service = f"deploy-{deploy['id']}", str(deploy["service"])
    except (ValueError, KeyError, TypeError):
        raise InputError("send JSON with 'id' and 'service'") from None
    title = f"A deploy of {service} failed"
    signal = Signal(kind=SignalKind.ALERT, title=title, time=time.time(), labels={"service": service})
    return Response({"case": await inbox.submit(signal, webhook.caller, key=key)}, status=202)


def load(settings: dict) -> Pack:
    return Pack(name="deploys", sources=[Source("deploys", receive=receive)])
