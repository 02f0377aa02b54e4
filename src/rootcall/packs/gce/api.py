"""Compute Engine's REST API, for one project and one set of credentials."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rootcall.packs.gce.credentials import Credentials
from rootcall.packs.gce.resources import Autoscaler, Console, Group, Instance, Member, Operation, Resource
from rootcall.packs.gce.settings import Settings
from rootcall.plugin import Subject, Window
from rootcall.sdk.errors import shaped
from rootcall.sdk.http import HttpClient, segment
from rootcall.sdk.times import DAY, iso

R = TypeVar("R", bound=Resource)

PAGE, MOST_PAGES = 500, 10  # the API's largest page; 5,000 things of a kind
# The one that Google's client asks for. Before 2026-09-01, a list fails whole if one zone cannot be reached.
API_VERSION = "2026-11-01"
CONSOLE_BYTES = 64 * 2**10  # several boots' worth of the 1 MiB that is kept


@dataclass(frozen=True)
class Listing(Generic[R]):
    items: list[R]
    cut: str | None


def place(location: str) -> str:
    """Return the path of a zone or a region. A zone's name ends in a letter, as in europe-west1-b."""
    return f"/{'regions' if re.search(r'[0-9]$', location) else 'zones'}/{segment(location)}"


def group_path(location: str, name: str) -> str:
    return f"{place(location)}/instanceGroupManagers/{segment(name)}"


def instance_path(zone: str, name: str) -> str:
    return f"/zones/{segment(zone)}/instances/{segment(name)}"


class Api:
    def __init__(self, settings: Settings, *, max_wait: float = 5.0) -> None:
        self.project, self.address = settings.project, settings.address
        self._http = HttpClient("Compute Engine", settings, max_wait=max_wait)
        self._credentials = Credentials(settings) if settings.credentials_file or settings.default_credentials else None

    async def close(self) -> None:
        await self._http.close()

    def subject(self, kind: str, location: str, name: str) -> Subject:
        return Subject(kind=kind, cluster=f"{self.project}/{location}", name=name)

    async def instances(self) -> Listing[Instance]:
        return await self._everywhere(Instance, "instances")

    async def groups(self) -> Listing[Group]:
        return await self._everywhere(Group, "instanceGroupManagers")

    async def operations(self, window: Window) -> Listing[Operation]:
        """List a window's operations, oldest first.

        The API compares times as text in its zone, so a day more is read.
        """
        since = f'insertTime > "{iso(window.start - DAY)[:19]}"'
        found = await self._everywhere(Operation, "operations", filter=since)
        inside = [operation for operation in found.items if window.start <= operation.insert_time <= window.end]
        return Listing(sorted(inside, key=lambda operation: operation.insert_time), found.cut)

    async def instance(self, zone: str, name: str) -> Instance:
        return _as(Instance, await self._call("GET", instance_path(zone, name)))

    async def group(self, location: str, name: str) -> Group:
        return _as(Group, await self._call("GET", group_path(location, name)))

    async def members(self, location: str, name: str) -> list[Member]:
        pages, _ = await self._pages("POST", f"{group_path(location, name)}/listManagedInstances")
        return [_as(Member, instance) for page in pages for instance in _part(page, "managedInstances", list)]

    async def autoscaler(self, location: str, name: str) -> Autoscaler:
        return _as(Autoscaler, await self._call("GET", f"{place(location)}/autoscalers/{segment(name)}"))

    async def console(self, zone: str, name: str, start: int = -CONSOLE_BYTES) -> Console:
        return _as(Console, await self._call("GET", f"{instance_path(zone, name)}/serialPort", {"start": start}))

    async def operation(self, location: str, name: str) -> Operation:
        return _as(Operation, await self._call("GET", f"{place(location)}/operations/{segment(name)}"))

    async def requested(self, location: str, request: str) -> Operation | None:
        """Return the operation that the request with this id started, if any."""
        pages, _ = await self._pages("GET", f"{place(location)}/operations", filter=f'clientOperationId = "{request}"')
        found = (_as(Operation, item) for page in pages for item in _part(page, "items", list))
        return next((operation for operation in found if operation.client_operation_id == request), None)

    async def change(self, path: str, request: str, fields: Mapping[str, Any], body: Any) -> Operation:
        """Send a change. The API ignores a second request with the same id."""
        return _as(Operation, await self._call("POST", path, {**fields, "requestId": request}, body))

    async def _everywhere(self, kind: type[R], collection: str, **fields: Any) -> Listing[R]:
        pages, more = await self._pages("GET", f"/aggregated/{collection}", **fields)
        scopes = [scope for page in pages for scope in _part(page, "items", dict).values()]
        items = [_as(kind, item) for scope in scopes for item in _part(scope, collection, list)]
        unreachable = sorted({str(name) for page in pages for name in _part(page, "unreachables", list)})
        gaps = [f"all but the first {len(items)} {collection}"] if more else []
        gaps += [f"{name}, which is unreachable" for name in unreachable]
        return Listing(items, "; ".join(gaps) or None)

    async def _pages(self, method: str, path: str, **fields: Any) -> tuple[list[Any], bool]:
        """Return the pages, and whether there are more."""
        pages, token = [], ""
        for _ in range(MOST_PAGES):
            pages.append(
                await self._call(method, path, fields | {"maxResults": PAGE} | ({"pageToken": token} if token else {}))
            )
            if not (token := _part(pages[-1], "nextPageToken", str)):
                break
        return pages, bool(token)

    async def _call(self, method: str, path: str, fields: Mapping[str, Any] | None = None, body: Any = None) -> Any:
        token = await asyncio.to_thread(self._credentials.token) if self._credentials else None
        reply = await self._http.call(
            method,
            f"/projects/{self.project}{path}",
            fields or {},
            body=b"" if method == "POST" and body is None else body,  # which keeps the fields in the query
            headers={"X-Goog-Api-Version": API_VERSION} | ({"Authorization": f"Bearer {token}"} if token else {}),
        )
        return reply.body


T = TypeVar("T")


def _as(kind: type[R], value: Any) -> R:
    with shaped("Compute Engine"):
        return kind.model_validate(value)


def _part(whole: Any, key: str, kind: type[T]) -> T:
    """Return a field of a reply, or an empty value, since the API leaves out whatever is empty."""
    with shaped("Compute Engine"):
        if not isinstance(part := whole.get(key, kind()), kind):
            raise TypeError(key)
        return part
