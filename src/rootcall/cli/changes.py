"""`rootcall change`: record what was changed, on a server or in the local store, and list it."""

import os
import time
from collections.abc import Mapping
from contextlib import closing
from typing import Annotated, Any

import typer

from rootcall.cli import flags
from rootcall.core.errors import InputError

app = typer.Typer(help="Record a deploy or another change, and list them.", rich_markup_mode=None, no_args_is_help=True)
Server = Annotated[
    str | None,
    typer.Option(metavar="URL", envvar="ROOTCALL_SERVER", help="A server, with its token in ROOTCALL_TOKEN."),
]
PATH = "/api/v1/changes"


def _text(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


@app.command()
def record(
    component: Annotated[str, typer.Argument(metavar="COMPONENT", help="As its alerts and metrics name it.")],
    kind: Annotated[str, _text("NAME", "deploy, config, flag, migration, restart or other.")] = "deploy",
    version: Annotated[str | None, _text("TEXT", "In CI, the tag that is being built.")] = None,
    commit: Annotated[str | None, _text("ID", "In CI, the commit that is being built.")] = None,
    repository: Annotated[str | None, _text("ADDRESS", "Where the commit is. In CI, the job's own.")] = None,
    summary: Annotated[str | None, _text("TEXT", "What was changed, in a line.")] = None,
    author: Annotated[str | None, _text("NAME", "In CI, who started the job.")] = None,
    url: Annotated[str | None, _text("ADDRESS", "A page about it. In CI, the job's.")] = None,
    namespace: Annotated[str | None, _text("NS", "The component's namespace.")] = None,
    cluster: Annotated[str | None, _text("NAME", "The component's cluster.")] = None,
    when: Annotated[str, typer.Option("--time", metavar="TIME", help="When it was made, like '10m ago'.")] = "now",
    server: Server = None,
    config: flags.Config = None,
    json: flags.Json = False,
) -> None:
    """Record a change, so that every later investigation sees it."""
    from rootcall.cli import terminal
    from rootcall.core.times import exact_iso, parse_time

    # The time is fixed here, so that a request that is sent again is the same change.
    change = {"time": exact_iso(parse_time(when, time.time())), "component": component, "kind": kind}
    given = {"version": version, "commit": commit, "repository": repository, "summary": summary, "author": author}
    given |= {"url": url, "namespace": namespace, "cluster": cluster}
    defaults = from_ci(os.environ)
    if commit is not None and not defaults.get("commit", "").startswith(commit or " "):
        defaults.pop("version", None)  # the tag is that of the job's own commit
    change |= defaults | {name: value for name, value in given.items() if value is not None}
    receipt = _call(server, "POST", body=change) if server else _store(change, config)
    if json:
        terminal.print_json(receipt)
        return
    (item,) = receipt["items"]
    what = " ".join(filter(None, [f"{item['kind']} of {item['component']}", item.get("version")]))
    where = "on the server" if server else "in the local store"
    terminal.say(f"{'Recorded' if receipt['recorded'] else 'Already recorded'} {where}: {what}.")
    if defaults and not server and not os.environ.get("ROOTCALL_DATABASE_URL"):
        terminal.say("This is a CI job, whose files may not outlive it; --server sends the change to a server.")


def from_ci(environment: Mapping[str, str]) -> dict[str, str]:
    """Return what a job of GitHub Actions or GitLab CI knows of the change that it makes."""
    variable = environment.get
    found: dict[str, str | None] = {}
    if variable("GITHUB_ACTIONS"):
        project, run = variable("GITHUB_REPOSITORY"), variable("GITHUB_RUN_ID")
        repository = project and f"{variable('GITHUB_SERVER_URL', 'https://github.com')}/{project}"
        found = {
            "version": variable("GITHUB_REF_NAME") if variable("GITHUB_REF_TYPE") == "tag" else None,
            "commit": variable("GITHUB_SHA"),
            "repository": repository,
            "author": variable("GITHUB_TRIGGERING_ACTOR") or variable("GITHUB_ACTOR"),
            "url": repository and run and f"{repository}/actions/runs/{run}",
        }
    elif variable("GITLAB_CI"):
        found = {
            "version": variable("CI_COMMIT_TAG"),
            "commit": variable("CI_COMMIT_SHA"),
            "repository": variable("CI_PROJECT_URL"),
            "author": variable("GITLAB_USER_LOGIN"),
            "url": variable("CI_JOB_URL"),
        }
    return {name: value for name, value in found.items() if value}


@app.command("list")
def listed(
    component: Annotated[str, typer.Argument(metavar="[COMPONENT]", help="Any part of its name.")] = "",
    namespace: Annotated[str | None, _text("NS", "Only in this namespace.")] = None,
    since: Annotated[str | None, _text("TIME", "Only from then, like '2h ago'.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="At most this many.")] = 20,
    server: Server = None,
    json: flags.Json = False,
) -> None:
    """List recorded changes, the newest first."""
    from rootcall.cli import terminal

    if server:
        asked = {"component": component, "namespace": namespace, "since": since, "limit": limit}
        items = _call(server, "GET", {name: value for name, value in asked.items() if value})["items"]
    else:
        items = _stored(component, namespace, since, limit)
    if json:
        terminal.print_json({"items": items})
    elif items:
        terminal.show(
            terminal.grid(list(map(_cells, items)), ("Time (UTC)", "Component", "Kind", "Version", "By", "Summary"))
        )
    else:
        terminal.say("No such change is recorded; `rootcall change record COMPONENT` records one.")


def _cells(item: Mapping[str, Any]) -> tuple[str, ...]:
    from rootcall.core.units import shortened

    old, new = (item.get(f"{side}version") or (item.get(f"{side}commit") or "")[:8] for side in ("previous_", ""))
    name = "/".join(filter(None, map(item.get, ("cluster", "namespace", "component"))))
    version = f"{old} → {new}" if old and new else new
    summary = shortened(" ".join((item.get("summary") or "").split()), 60)
    return item["time"][:19].replace("T", " "), name, item["kind"], version, item.get("author") or "", summary


def _call(server: str, method: str, fields: Mapping[str, Any] | None = None, body: Any = None) -> Any:
    import asyncio

    from rootcall.core.values import validated
    from rootcall.sdk.http import Connection, HttpClient

    class Settings(Connection):
        credentials_cure = (
            "ROOTCALL_TOKEN needs the role operator to record, and the change's namespace if it is confined"
        )
        path_cure = "check that --server is rootcall's address, and that the server is as new as this command"

    if not (token := os.environ.get("ROOTCALL_TOKEN", "").strip()):
        raise InputError("set ROOTCALL_TOKEN to a token of the server; `rootcall token create` there makes one")
    client = HttpClient("rootcall", validated(Settings, {"url": server, "token": token}, "--server"))

    async def called() -> Any:
        try:
            return (await client.call(method, PATH, fields or {}, body=body)).body
        finally:
            await client.close()

    return asyncio.run(called())


def _store(change: Mapping[str, str], config: flags.Config) -> dict[str, Any]:
    from rootcall.app.config import load_config
    from rootcall.app.deciding import os_user
    from rootcall.app.wiring import known_keys, open_store
    from rootcall.cases.changes import read_sent
    from rootcall.gateway import Redactor

    settings, user = load_config(config), os_user().name
    with closing(open_store()) as store:
        redactor = Redactor(store.secret("redaction"), settings.redaction, known_keys(settings))
        records = read_sent({"author": user, **change}, redactor, time.time())
        return {
            "items": [record.model_dump(mode="json") for record in records],
            "recorded": store.changes.add(records, user),
        }


def _stored(component: str, namespace: str | None, since: str | None, limit: int) -> list[dict[str, Any]]:
    from rootcall.app.wiring import open_store
    from rootcall.cases.changes import window_of

    with closing(open_store()) as store:
        found = store.changes.between(
            window_of(since, None, time.time()), limit, [namespace] if namespace else None, component
        )
    return [record.model_dump(mode="json") for record in reversed(found)]
