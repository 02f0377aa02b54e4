"""Tries each connection, and says how to mend those that fail."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from rootcall.agent.hosted import HostedModel
from rootcall.agent.messages import Message
from rootcall.agent.models import Request, choose
from rootcall.app.config import config_path, load_config
from rootcall.app.loading import load_pack
from rootcall.app.wiring import Options, hosted_models, known_keys, open_store, pack_settings
from rootcall.core.errors import RootcallError
from rootcall.gateway import Redactor

PROBE_TOKENS = 16  # the least that every provider accepts


@dataclass(frozen=True)
class Probe:
    name: str
    ok: bool
    detail: str


async def examine(options: Options) -> list[Probe]:
    config = load_config(options.config)
    settings = pack_settings(config, options)
    models = hosted_models(config, options)
    models += [HostedModel(choose(config.summary_model, config.models))] if config.summary_model else []
    secrets = known_keys(config)

    async def of_store() -> str:
        with closing(open_store()) as store:
            store.secret("redaction")
            return str(store.database)

    async def of_pack(name: str, values: Mapping[str, Any]) -> str:
        pack = load_pack(name, values)
        secrets.extend(pack.secrets)
        try:
            return await pack.probe() if pack.probe else "loaded; it has no probe"
        finally:
            if pack.close:
                await pack.close()

    async def of_model(model: HostedModel) -> str:
        try:
            await model.reply(Request("Reply with one word.", [Message.of("Ready?")], [], PROBE_TOKENS))
        finally:
            await model.close()
        return f"{model.name} answered"

    tried = [("store", of_store()), *((name, of_pack(name, values)) for name, values in settings.items())]
    tried += [("model", of_model(model)) for model in models]
    probes = list(await asyncio.gather(*(_tried(name, work) for name, work in tried)))
    path = config_path(None if isinstance(options.config, Mapping) else options.config)
    probes.insert(0, Probe("configuration", True, str(path) if path else "no file; `rootcall init` writes one"))
    if not settings:
        probes.append(Probe("prometheus", False, "not configured; run `rootcall init --prometheus URL`"))
    if not models:
        probes.append(Probe("model", True, "none set, so triage answers alone; `ask` and `chat` need one"))
    redactor = Redactor(b"", config.redaction, secrets)
    return [replace(probe, detail=redactor.text(probe.detail)) for probe in probes]


async def _tried(name: str, work: Awaitable[str]) -> Probe:
    try:
        return Probe(name, True, await work)
    except RootcallError as error:
        return Probe(name, False, str(error))
