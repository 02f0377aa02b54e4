"""CloudWatch's settings, and its two JSON APIs. botocore only finds the credentials and signs."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import Field

from rootcall.plugin import Kind, Unit
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds.paging import Batch, paged
from rootcall.sdk.http import Connection, HttpClient, Reply
from rootcall.sdk.settings import OR_ONE, Names, Strict, validated
from rootcall.sdk.times import Duration

Item = TypeVar("Item")

# For each service: what its actions' names begin with, its version of AWS's JSON protocol, and its cursor's name.
_SERVICES = {
    "logs": ("Logs_20140328", "1.1", "nextToken"),
    "monitoring": ("GraniteServiceVersion20100801", "1.0", "NextToken"),
}
Product = Literal["logs", "metrics", "alarms"]


class Watched(Strict):
    """A metric that triage reads, for every value of the dimension that names its component."""

    namespace: str
    """The metric's CloudWatch namespace, such as `AWS/SQS`."""
    metric: str
    """The metric's name in that namespace."""
    by: str
    """The dimension whose value names the component, such as `QueueName`."""
    stat: str = "Average"
    """The statistic to read, such as `Sum` or `p95`."""
    kind: Kind | None = None
    """What the metric measures, which decides how triage judges it. By default it is guessed from its name."""
    unit: Unit | None = None
    """The unit of its values. By default it is guessed from its name."""


class Settings(Strict):
    region: str = Field(pattern=r"^[a-z][a-z0-9-]+$")
    """The AWS region to read, such as `eu-west-1`."""
    profile: str | None = None
    """The AWS profile whose credentials to use, in place of the default ones."""
    url: str | None = None
    """One address to use in place of AWS's endpoints for both logs and metrics, such as a proxy's."""
    ca_file: Path | None = None
    """A PEM file of the certificate authorities to trust, in place of the system's."""
    timeout: Duration = Field(20.0, gt=0)
    """How long one request to AWS may take."""
    max_bytes: int = Field(64 * 2**20, gt=0)
    """The largest reply to accept, in bytes. A larger one fails the request."""
    use: Annotated[tuple[Product, ...], OR_ONE] = get_args(Product)
    """The parts of CloudWatch to read."""
    log_groups: Names = ()
    """The log groups that triage reads, as names or as prefixes that end in `*`. By default, all."""
    metrics: tuple[Watched, ...] = ()
    """Your own metrics, for triage to read in every case."""
    discover: bool = True
    """Whether triage also reads the usual metrics of ALB, API Gateway, Lambda, ECS, RDS and EC2."""
    max_groups: int = Field(10, ge=1)
    """The most log groups that triage reads in a case. Those that the alert names come first."""
    max_lines: int = Field(2000, ge=100, le=50_000)
    """The most log lines to read from each group. With more, a sample is taken."""
    max_series: int = Field(200, ge=1, le=500)
    """The most series to read for each metric."""

    @property
    def console(self) -> str:
        host = {"cn": "console.amazonaws.cn", "us-gov": "console.amazonaws-us-gov.com"}.get(
            self.region.rsplit("-", 2)[0], f"{self.region}.console.aws.amazon.com"
        )
        return f"https://{host}/cloudwatch/home?region={self.region}"


class _Endpoint(Connection):
    credentials_cure = "check AWS's credentials, 'profile', and that their policy allows this action"
    path_cure = "check 'region' and 'url'"


class _Client(HttpClient):
    def limited(self, reply: Reply) -> bool:
        return reply.limited or (reply.status == 400 and b"Throttling" in reply.body[:300])


class Api:
    def __init__(self, settings: Settings) -> None:
        shared = settings.model_dump(include={"ca_file", "timeout", "max_bytes"})
        domain = "amazonaws.com" + (".cn" if settings.region.startswith("cn-") else "")
        self._clients = {}
        for service in _SERVICES:
            url = settings.url or f"https://{service}.{settings.region}.{domain}"
            sigv4 = {"region": settings.region, "service": service, "profile": settings.profile}
            endpoint = validated(_Endpoint, {"url": url, "sigv4": sigv4, **shared}, "packs.cloudwatch")
            self._clients[service] = _Client("CloudWatch", endpoint)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def call(self, service: str, action: str, request: Mapping[str, Any]) -> Any:
        prefix, version, _ = _SERVICES[service]
        headers = {"X-Amz-Target": f"{prefix}.{action}", "Content-Type": f"application/x-amz-json-{version}"}
        return (await self._clients[service].call("POST", "/", body=request, headers=headers)).body

    async def listing(
        self, service: str, action: str, request: Mapping[str, Any], limit: int, parse: Callable[[Any], Iterable[Item]]
    ) -> Batch[Item]:
        """Read the pages of a listing, whose items `parse` extracts. An empty page need not be the last."""
        name = _SERVICES[service][2]

        async def step(cursor: str | None, _: int) -> tuple[Batch[Item], str | None]:
            body = await self.call(service, action, {**request, **({name: cursor} if cursor else {})})
            with shaped("CloudWatch"):
                return Batch(list(parse(body))), body.get(name) or None

        return await paged(step, limit)
