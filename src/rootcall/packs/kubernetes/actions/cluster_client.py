"""The client through which actions use a cluster. Reads use the usual credentials, and writes those for actions."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, Field

from rootcall.packs.kubernetes.api import Api, root_of
from rootcall.packs.kubernetes.kinds import BUILT_IN
from rootcall.packs.kubernetes.kubeconfig import Access
from rootcall.packs.kubernetes.objects import Fields, Resource
from rootcall.packs.kubernetes.settings import checked_name, checked_namespace
from rootcall.plugin import Action, ActionSchema, BackendError, Caller, Order, RefusedError, Sample, Subject
from rootcall.sdk.settings import Strict
from rootcall.sdk.text import listed

Name = Annotated[str, Field(min_length=1), AfterValidator(checked_name)]
Namespace = Annotated[str, Field(min_length=1), AfterValidator(checked_namespace)]


class DeclinedError(RefusedError):
    """The API server rejected a write, so it was not made."""

    def __init__(self, message: str, status: int, answer: Fields) -> None:
        super().__init__(message)
        self.status, self.answer = status, answer


class Writer(Api):
    """The only code that changes an object."""

    async def send(self, method: str, path: str, body: Any, *, dry: bool = False) -> Fields:
        """Send a write. It is retried only after a 401, which the server gives before it looks at the request."""
        query = {"fieldManager": "rootcall", "dryRun": "All" if dry else ""}
        async with self._within(self._timeout):
            reply = await self._request(method, path, query, "application/json", json.dumps(body))
        response = reply.response
        try:
            answer = Fields(json.loads(reply.body))
        except (ValueError, RecursionError):
            answer = Fields({})
        if response.is_success:
            return answer
        failure = self._failure(reply)
        if not response.is_client_error:
            raise failure
        hint = "; deploy/actions.yaml has the rights that actions need" if response.status_code == 403 else ""
        raise DeclinedError(f"{failure}{hint}", response.status_code, answer)


class ClusterClient:
    def __init__(self, api: Api, reading: Access, writing: Access, timeout: float) -> None:
        self.api, self._writing, self._timeout = api, writing, timeout
        self._writer: Writer | None = None
        self.connection = " and ".join(dict.fromkeys(map(_identity, (reading, writing))))

    @property
    def writer(self) -> Writer:
        self._writer = self._writer or Writer(self.api.name, self._writing, (), self._timeout)
        return self._writer

    async def close(self) -> None:
        if self._writer:
            await self._writer.close()

    async def all(self, kind: str, namespace: str = "", fields: str = "") -> list[Resource]:
        """List objects whole and unredacted. Take care with any part of them that is shown or stored."""
        if namespace and self.api.namespaces and namespace not in self.api.namespaces:
            raise RefusedError(f"namespace {namespace} is not among those configured")
        return [Resource(raw) for raw in await self.api.whole(BUILT_IN[kind], namespace, fields)]

    async def find(self, kind: str, namespace: str, name: str) -> Resource | None:
        """Find one object with a list request, since the read-only role does not allow get."""
        return next(iter(await self.all(kind, namespace, f"metadata.name={name}")), None)

    async def get(self, kind: str, namespace: str, name: str) -> Resource:
        if found := await self.find(kind, namespace, name):
            return found
        raise RefusedError(f"there is no {kind} {name}" + (f" in {namespace}" if namespace else ""))

    async def patch(
        self, resource: Resource, expected: Mapping[str, Any], wanted: Mapping[str, Any], dry: bool
    ) -> None:
        """Set fields by JSON pointer. The server applies the patch only if the `expected` fields are unchanged."""
        tests = [{"op": "test", "path": path, "value": value} for path, value in expected.items()]
        changes = [{"op": "add", "path": path, "value": value} for path, value in wanted.items()]
        try:
            await self.writer.send("PATCH", path_of(resource), tests + changes, dry=dry)
        except DeclinedError as error:
            if error.status == 422 and not error.answer.each("details.causes"):
                raise RefusedError(f"{resource} was changed by something else at the same moment") from None
            raise

    def subject(self, resource: Resource) -> Subject:
        return Subject(
            kind=resource.kind, cluster=self.api.name, namespace=resource.namespace or None, name=resource.name
        )


def _identity(access: Access) -> str:
    """Describe a cluster by its address and its CA, since two clusters may share an address behind a tunnel."""
    address = urlsplit(access.server)
    authority = hashlib.sha256("".join(access.ca.split()).encode()).hexdigest()[:12]
    return f"the cluster at {address.netloc.rpartition('@')[2]}{address.path}" + (
        f" (CA {authority})" if access.ca else ""
    )


def path_of(resource: Resource) -> str:
    kind = BUILT_IN[resource.kind]
    inside = f"/namespaces/{quote(resource.namespace, safe='')}" if kind.namespaced else ""
    return f"{root_of(kind.api)}{inside}/{kind.plural}/{quote(resource.name, safe='')}"


def uid_of(resource: Resource) -> str:
    return resource.text("metadata.uid")


class InCluster(Strict):
    cluster: str | None = None


P = TypeVar("P", bound=InCluster)


@dataclass(frozen=True)
class Right:
    """An RBAC permission that a person would need to make the same request."""

    verb: str
    kind: str
    namespace: str = ""
    name: str = ""
    subresource: str = ""


class ClusterAction(Action[P]):
    """An action on a cluster. Its dry run sends the same requests with `dryRun`, so the server stores nothing."""

    def __init__(self, clusters: Sequence[ClusterClient]) -> None:
        self._clusters = clusters

    @property
    def schema(self) -> ActionSchema:
        schema = super().schema
        properties = dict(schema.parameters["properties"])
        del properties["cluster"]
        if len(self._clusters) > 1:
            properties["cluster"] = {
                "type": "string",
                "enum": [cluster_client.api.name for cluster_client in self._clusters],
            }
        required = [*schema.parameters["required"], *(["cluster"] if len(self._clusters) > 1 else [])]
        return replace(schema, parameters={**schema.parameters, "properties": properties, "required": required})

    def cluster_client(self, parameters: P) -> ClusterClient:
        chosen = [
            cluster_client for cluster_client in self._clusters if parameters.cluster in (None, cluster_client.api.name)
        ]
        if len(chosen) != 1:
            names = listed([cluster_client.api.name for cluster_client in self._clusters if cluster_client.api.name], 8)
            raise RefusedError(f"'cluster' must be one of {names}" if names else "no cluster has a name here")
        return chosen[0]

    @abstractmethod
    async def apply(self, cluster_client: ClusterClient, order: Order[P], dry: bool) -> str: ...

    @abstractmethod
    def rights(self, order: Order[P]) -> Sequence[Right]: ...

    @abstractmethod
    async def is_in_effect(self, cluster_client: ClusterClient, order: Order[P]) -> bool | None: ...

    @abstractmethod
    async def measure(self, cluster_client: ClusterClient, order: Order[P]) -> Sample: ...

    def _checked_client(self, order: Order[P]) -> ClusterClient:
        """Return the client, unless it now leads to another cluster than the plan's, as after a switch of context."""
        cluster_client = self.cluster_client(order.parameters)
        if cluster_client.connection != order.plan.connection:
            raise BackendError(f"it was proposed for {order.plan.connection}, and this is {cluster_client.connection}")
        return cluster_client

    async def took_effect(self, order: Order[P]) -> bool | None:
        return await self.is_in_effect(self._checked_client(order), order)

    async def sample(self, order: Order[P]) -> Sample:
        return await self.measure(self._checked_client(order), order)

    async def execute(self, order: Order[P]) -> str:
        return await self.apply(self.cluster_client(order.parameters), order, dry=False)

    async def dry_run(self, order: Order[P]) -> str:
        await self.apply(self.cluster_client(order.parameters), order, dry=True)
        return "The API server accepts it, admission included."

    async def permits(self, order: Order[P], caller: Caller) -> bool:
        writer = self.cluster_client(order.parameters).writer
        for right in self.rights(order):
            kind = BUILT_IN[right.kind]
            attributes = {key: value for key, value in vars(right).items() if key != "kind"}
            spec = {
                "user": caller.name,
                "groups": [*caller.groups, "system:authenticated"],
                "resourceAttributes": attributes | {"group": kind.group, "resource": kind.plural},
            }
            review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
            answer = await writer.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
            if answer.get("status.allowed") is not True:
                return False
        return True
