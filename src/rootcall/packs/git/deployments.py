"""GitHub's and GitLab's successful deployments, as changes."""

import asyncio
from collections.abc import Mapping
from typing import Any

from rootcall.packs.git.hosts import Host, Hosts
from rootcall.packs.git.remotes import Remote
from rootcall.packs.git.settings import HostKind, RepositorySettings
from rootcall.plugin import BackendError, ChangeKind, InputError, Reader, Result, Scope, Telemetry, Window
from rootcall.sdk.changes import LEAD_SECONDS, ChangeRecord, change_of, with_previous
from rootcall.sdk.errors import shaped
from rootcall.sdk.times import iso, parse_time

MOST_DEPLOYMENTS = 30  # the newest of each environment
LONGEST_NAME = 253  # characters


class Deployments:
    def __init__(self, settings: Mapping[str, RepositorySettings], hosts: Hosts) -> None:
        self.followed, self._hosts = {name: entry for name, entry in settings.items() if entry.environment}, hosts

    async def git_deployments(self, component: str, window: Window) -> Result:
        """A component's successful deployments, oldest first, each with the one that it replaced."""
        entry = self.followed.get(component)
        if not (entry and entry.remote and entry.environment):
            raise InputError(f"{component!r} has no 'environment' under packs.git.repositories")
        host, asked = self._hosts.of(entry.remote), Window(start=max(window.start - LEAD_SECONDS, 0), end=window.end)
        if host.kind not in (HostKind.GITHUB, HostKind.GITLAB):
            raise BackendError(f"{host.name} keeps no deployments; use `rootcall change record` in the pipeline")
        namespace, _, name = component.rpartition("/")
        shared = {"component": name, "namespace": namespace, "repository": host.web_url(entry.remote)}
        with shaped(host.name):
            read = _of_github if host.kind is HostKind.GITHUB else _of_gitlab
            rows, whole = await read(host, entry.remote, entry.environment, asked)
            records = with_previous(ChangeRecord(kind=ChangeKind.DEPLOY, **shared, **row) for row in rows)
        found = [record.row() for record in records if asked.start <= record.time <= asked.end]
        return Result(found, asked, None if whole else f"only the newest {MOST_DEPLOYMENTS} were read", echoes=())

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        async def of(component: str) -> Telemetry:
            evidence = await read("git_deployments", component=component)
            if evidence.failed:
                return Telemetry(blind_spots=(f"The deployments of {component} could not be read: {evidence.digest}",))
            gaps = (f"Of the deployments of {component}, {evidence.cut}.",) if evidence.cut else ()
            return Telemetry(changes=tuple(change_of(evidence, row) for row in evidence.data), blind_spots=gaps)

        names = [name for name in self.followed if not scope.confined or name.startswith(f"{scope.namespace}/")]
        return sum(await asyncio.gather(*map(of, names)), Telemetry())


def _row(time: str, deployment: Mapping[str, Any], author: str | None, url: str | None) -> dict[str, Any]:
    """Return a deployment as a change's fields. Its ref is the version only if it looks like a tag."""
    ref, commit = deployment["ref"], deployment["sha"]
    is_version = ref != commit and len(ref) <= LONGEST_NAME and ref.removeprefix("v")[:1].isdigit()
    return {"time": time, "commit": commit, "version": ref if is_version else None, "author": author, "url": url}


async def _of_github(host: Host, remote: Remote, environment: str, window: Window) -> tuple[list[dict[str, Any]], bool]:
    """Return the deployments back to the last before the window, and whether that one was reached."""
    base, rows = f"{host.api_path(remote)}/deployments", []
    listed = (await host.client.call("GET", base, {"environment": environment, "per_page": MOST_DEPLOYMENTS})).body
    for deployment in listed:
        if parse_time(deployment["created_at"]) > window.end:
            continue
        statuses = (await host.client.call("GET", f"{base}/{int(deployment['id'])}/statuses")).body
        if success := next((status for status in reversed(statuses) if status["state"] == "success"), None):
            author = (deployment["creator"] or {}).get("login")
            rows.append(_row(success["created_at"], deployment, author, success.get("log_url")))
            if parse_time(success["created_at"]) < window.start:
                return rows, True
    return rows, len(listed) < MOST_DEPLOYMENTS


async def _of_gitlab(host: Host, remote: Remote, environment: str, window: Window) -> tuple[list[dict[str, Any]], bool]:
    fields = {"environment": environment, "status": "success", "order_by": "finished_at", "sort": "desc"}
    fields |= {"finished_before": iso(window.end + 1), "per_page": str(MOST_DEPLOYMENTS)}
    rows = []
    for deployment in (await host.client.call("GET", f"{host.api_path(remote)}/deployments", fields)).body:
        job, author = deployment.get("deployable") or {}, (deployment.get("user") or {}).get("username")
        rows.append(_row(job.get("finished_at") or deployment["updated_at"], deployment, author, job.get("web_url")))
    return rows, len(rows) < MOST_DEPLOYMENTS or parse_time(rows[-1]["time"]) < window.start
