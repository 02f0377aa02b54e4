"""Posts a case's events as JSON, signed as the Standard Webhooks specification says."""

import base64
import binascii
import hmac
import json
import time
from typing import Annotated, ClassVar

from pydantic import Field, field_validator

from rootcall.plugin import Delivery, DeliveryError, News
from rootcall.sdk.http import Connection, HttpClient
from rootcall.sdk.settings import OR_ONE

ENCODED = "whsec_"  # marks a secret that is base64, as that specification's libraries write them
_TRANSIENT = (401, 403, 404, 408, 409, 425, 429)  # and 5xx; a receiver that is being deployed can answer any of these


class Endpoint(Connection):
    credentials_cure: ClassVar[str] = "check that both sides have the same secret"
    path_cure: ClassVar[str] = "check the URL"

    secret: str = Field(min_length=1)
    """The secret with which each request is signed, as Standard Webhooks specifies."""
    news: Annotated[tuple[News, ...], OR_ONE] = tuple(
        news for news in News if news not in (News.TRIAGED, News.CORRECTED)
    )
    """The events to send: triage's early answer, the conclusion, the answer to a question, the decision on a fix, the
    fix's verdict, the alert's resolution, and a person's correction."""
    default: bool = True
    """Whether it is sent cases whose route names no destinations. If false, only those that name it."""

    @field_validator("secret")
    @classmethod
    def _decodable(cls, secret: str) -> str:
        try:
            _key(secret)
        except binascii.Error:
            raise ValueError(f"must be base64 after {ENCODED}") from None
        return secret


def _key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix(ENCODED)) if secret.startswith(ENCODED) else secret.encode()


class Sender:
    def __init__(self, name: str, endpoint: Endpoint) -> None:
        self._client, self._key = HttpClient(f"the webhook {name}", endpoint, max_wait=0), _key(endpoint.secret)

    async def close(self) -> None:
        await self._client.close()

    async def deliver(self, delivery: Delivery) -> None:
        parts = {"signal": delivery.signal, "report": delivery.report, "answer": delivery.answer}
        about = {"id": delivery.id, "news": delivery.news, "case": delivery.case, "url": delivery.url}
        about |= {"caveat": delivery.caveat} if delivery.caveat else {}
        body = json.dumps(
            about | {name: part and part.model_dump(mode="json") for name, part in parts.items()}
        ).encode()
        stamp = str(int(time.time()))
        signature = hmac.digest(self._key, f"{delivery.id}.{stamp}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": stamp,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        reply = await self._client.send("POST", "", body=body, headers=headers)
        if not 200 <= reply.status < 300:
            final = reply.status < 500 and reply.status not in _TRANSIENT
            raise DeliveryError(str(self._client.refusal(reply)), wait=reply.wait, final=final)
