"""What the sources that take webhooks share."""

import hmac
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qs

from rootcall.core.text import body_text, parsed_json
from rootcall.plugin.source import Response, Webhook

__all__ = ["payload_of", "resolved", "signed_with", "submitted"]


def payload_of(webhook: Webhook, what: str) -> Any:
    """Return a webhook's JSON, which Slack and GitHub may put in a form's `payload`."""
    text = body_text(webhook.body, webhook.headers)
    return parsed_json(parse_qs(text).get("payload", [""])[0] if text.startswith("payload=") else text, what)


def signed_with(secret: str, body: bytes, signatures: Sequence[str], prefix: str = "") -> bool:
    """Return whether any of these is the prefix and then the body's HMAC-SHA256 in hexadecimal."""
    expected = (prefix + hmac.new(secret.encode(), body, "sha256").hexdigest()).encode()
    return any(
        hmac.compare_digest(expected, signature.strip().lower().encode(errors="replace")) for signature in signatures
    )


def submitted(case: str | None) -> Response:
    """Return the reply for what `Inbox.submit` returned."""
    return Response({"case": case, "status": "accepted" if case else "ignored"}, 202 if case else 200)


def resolved(case: str | None) -> Response:
    """Return the reply to a webhook that said that its alert has ended."""
    return Response({"case": case, "status": "resolved"})
