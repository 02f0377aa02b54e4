"""Gives the usual names to the fields of JSON records that have names of their own."""

import re
from typing import Any

from rootcall.sdk.feeds.fields import MESSAGE, first

_REQUEST = re.compile(r"([A-Z]{3,7}) (/\S*) HTTP/")
_GOOGLE = {
    "message": ("textpayload", "jsonpayload.message", "jsonpayload.msg"),
    "service": tuple(f"resource.labels.{name}_name" for name in ("service", "function", "container")),
    "pod": ("resource.labels.pod_name",),
    "method": ("httprequest.requestmethod",),
    "url": ("httprequest.requesturl",),
    "status": ("httprequest.status",),
}
# The codes that are the server's fault, which gRPC's interceptors log at whatever level they were set to.
_GRPC_FAILURES = ("Unknown", "DeadlineExceeded", "Internal", "Unavailable", "DataLoss")


def with_usual_names(flat: dict[str, Any]) -> dict[str, Any]:
    """Return a flattened record of Google Cloud Logging, nginx or a gRPC server, or any other as it is."""
    if "insertid" in flat:
        return {name: value for name, own in _GOOGLE.items() if (value := first(flat, own))} | flat
    if "request" in flat and (request := _REQUEST.match(first(flat, ["request"]))):
        said = {} if first(flat, MESSAGE) else {"message": "request"}
        return {"method": request[1], "path": request[2]} | said | flat
    if (code := flat.get("grpc.code")) in _GRPC_FAILURES:
        return flat | {"level": "error", "message": f"{first(flat, ['message', 'msg'])} grpc.code={code}".strip()}
    return flat
