"""Wires up all that a server or a worker needs."""

import pkgutil
import runpy
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from rootcall.app.config import Config, load_config
from rootcall.app.health import Health
from rootcall.app.loading import load_pack
from rootcall.app.server_settings import ServerSettings
from rootcall.app.watching import server_supervisor
from rootcall.app.wiring import Options, open_runtime, pack_settings
from rootcall.cases.authorisation import AccessControl, Authoriser
from rootcall.cases.inbox import StoredInbox
from rootcall.cases.runtime import Runtime
from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen
from rootcall.core.values import validated
from rootcall.packs.alertmanager import webhooks
from rootcall.plugin import Source
from rootcall.store import Store
from rootcall.watch.supervisor import Supervisor


@frozen
class Service:
    config: Config
    inbox: StoredInbox
    sources: Sequence[Source]
    supervisor: Supervisor
    health: Health

    @property
    def settings(self) -> ServerSettings:
        return self.config.server

    @property
    def access_control(self) -> AccessControl:
        return self.inbox.access_control

    @property
    def runtime(self) -> Runtime:
        return self.inbox.runtime

    @property
    def store(self) -> Store:
        return self.runtime.store


@asynccontextmanager
async def open_service(options: Options) -> AsyncIterator[Service]:
    config = load_config(options.config)
    settings = config.server
    signing = (
        None if settings.grafana is None else validated(webhooks.GrafanaSigning, settings.grafana, "server.grafana")
    )
    authoriser = _authoriser(settings.authoriser) if settings.authoriser else None
    async with open_runtime(options) as runtime:
        # Unconfigured, that pack contacts nothing, and still answers those who speak to HolmesGPT.
        packs = [*runtime.packs, *([] if "robusta" in config.packs else [load_pack("robusta", {})])]
        sources = [*webhooks.sources(signing), *(source for pack in packs for source in pack.sources)]
        paths = [path_of(source) for source in sources if source.receive]
        if twice := next((path for path in paths if paths.count(path) > 1), None):
            raise InputError(f"two sources answer at {twice}; rename one")
        inbox = StoredInbox(AccessControl(runtime, authoriser), config.routes)
        health = Health(runtime, pack_settings(config, options))
        try:
            yield Service(config, inbox, sources, server_supervisor(config, inbox), health)
        finally:
            await health.close()


def path_of(source: Source) -> str:
    return source.path or f"/api/v1/webhooks/{source.name}"


def _authoriser(named: str) -> Authoriser:
    where, _, name = named.rpartition(":")
    try:
        found: Authoriser = runpy.run_path(where)[name] if where.endswith(".py") else pkgutil.resolve_name(named)
    except Exception as error:  # noqa: BLE001 - the user's own code
        raise InputError(f"server.authoriser: cannot load {named}: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise InputError("server.authoriser must name a function, as module:function or file.py:function")
    return found
