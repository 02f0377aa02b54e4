"""Tries each connection, and says how to fix those that fail."""

import asyncio
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from difflib import get_close_matches

from rootcall.agent.hosted import HostedModel
from rootcall.agent.models import choose
from rootcall.agent.probe import probe_model
from rootcall.app.actions import Catalogue
from rootcall.app.config import Config, config_path, load_config, stated_calls
from rootcall.app.coverage import coverage_notes
from rootcall.app.loading import built_in, tried_packs
from rootcall.app.mapping import window_of
from rootcall.app.wiring import Options, hosted_models, known_keys, open_store, pack_settings, using_technologies
from rootcall.cases.calls import opened_case
from rootcall.cases.gathering import add_tools, feeding
from rootcall.cases.runtime import Runtime
from rootcall.core.errors import BackendError, InputError
from rootcall.core.frozen import frozen
from rootcall.core.times import span
from rootcall.core.units import plural
from rootcall.gateway import Redactor, Toolbox
from rootcall.plugin import Pack
from rootcall.sdk.errors import described
from rootcall.store import Store

NEARLY = 0.85  # of two names' likeness
PROBE_SECONDS = 150.0  # longer than any connection's own default, which gives a better message


@frozen
class Probe:
    name: str
    ok: bool
    detail: str
    note: bool = False
    """Whether it tells of coverage, and so never fails."""


async def examine(options: Options, end: str | None = None) -> list[Probe]:
    config = load_config(options.config)
    with using_technologies(config) as of_technologies:
        return await _run_probes(options, config, of_technologies, end)


async def _run_probes(options: Options, config: Config, more: list[Pack], end: str | None) -> list[Probe]:
    settings = pack_settings(config, options)
    models = hosted_models(config, options)
    summarisers = [HostedModel(choose(config.summary_model, config.models))] if config.summary_model else []
    packs = [*tried_packs(settings, config.plugins, options.toolsets), *more]
    secrets = [*known_keys(config), *(secret for pack in packs for secret in pack.secrets)]
    redactor, toolbox = Redactor(b"", config.redaction, secrets), Toolbox(config.tools)
    for pack in packs:
        toolbox.add(pack.tools)
    runtime = Runtime(store=Store(None), packs=packs, toolbox=toolbox, redactor=redactor)

    async def of_store() -> str:
        with closing(open_store()) as store:
            store.check_writable()
            return str(store.database)

    async def of_pack(pack: Pack) -> str:
        """Probe a pack. A plugin's feed and checks are run too, since rootcall's own tests do not cover them."""
        reached = await probe_pack(runtime, pack)
        is_plugin_source = (pack.feed or pack.checks) and not built_in(pack.name)
        if is_plugin_source and (failures := (await feeding(await opened_case(runtime, "doctor", None), pack))[1]):
            raise BackendError("; ".join(failures))
        return reached

    async def of_model(model: HostedModel) -> str:
        try:
            return await probe_model(model, tools=model in models)
        finally:
            await model.close()

    tried = [("store", of_store()), *((pack.name, of_pack(pack)) for pack in packs if _has_more_to_try(pack))]
    tried += [("model", of_model(model)) for model in (*models, *summarisers)]
    try:
        probes = list(await asyncio.gather(*(run_probe(name, work, PROBE_SECONDS) for name, work in tried)))
        failed = {probe.name for probe in probes if not probe.ok} | {pack.name for pack in packs if pack.problems}
        working = replace(
            runtime, packs=[pack for pack in packs if pack.name not in failed], topology=stated_calls(config)
        )
        window = await window_of(working, replace(options, logs=()) if "files" in failed else options, None, end)
        notes = await coverage_notes(working, settings, window)
    finally:
        runtime.store.close()
        await asyncio.gather(*(pack.close() for pack in packs if pack.close))
    probes += [Probe(pack.name, False, problem) for pack in packs for problem in pack.problems]
    probes += [Probe("configuration", False, typo) for typo in _typos(config, options, runtime)]
    path = config_path(None if isinstance(options.config, Mapping) else options.config)
    probes.insert(0, Probe("configuration", True, str(path) if path else "no file; `rootcall init` writes one"))
    if not packs:
        probes.append(Probe("prometheus", False, "not configured; run `rootcall init --prometheus URL`"))
    if not models:
        probes.append(Probe("model", True, "none set, so triage answers alone; `ask` and `chat` need one"))
    probes += [Probe(name, True, detail, note=True) for name, detail in notes]
    return [replace(probe, detail=redactor.text(probe.detail)) for probe in probes]


def _typos(config: Config, options: Options, runtime: Runtime) -> Iterator[str]:
    """Yield a message for each name in the configuration that refers to nothing."""
    tools, known = runtime.toolbox.tools, ", ".join(runtime.destinations) or "none"
    # A case has tools of its own, so only a name that is nearly a pack's tool's is surely a typo.
    for name in {name: None for policy in (config.tools.policy, *config.tools.roles.values()) for name in policy}:
        if name not in tools and (near := get_close_matches(name, list(tools), 1, NEARLY)):
            yield f"a policy under 'tools' names no tool {name!r}; did you mean {near[0]!r}?"
    for name in dict.fromkeys(name for route in config.routes for name in route.destinations or ()):
        if name not in runtime.destinations:
            yield f"a route names no destination {name!r}; those configured are {known}"
    yield from (
        f"knowledge.folders: there is no folder {folder_entry.path}"
        for folder_entry in config.knowledge.folders
        if not folder_entry.path.exists()
    )
    try:
        Catalogue(config, options.config, runtime.packs)
    except InputError as error:
        yield str(error)


def _has_more_to_try(pack: Pack) -> bool:
    return not pack.problems or bool(pack.tools or pack.discover or pack.probe)


async def probe_pack(runtime: Runtime, pack: Pack, known_problems: Sequence[str] = ()) -> str:
    """Return what a pack reached, or raise `BackendError`."""
    if failures := [*known_problems, *await add_tools(runtime, pack)]:
        raise BackendError("; ".join(failures))
    reached = await pack.probe() if pack.probe else ""
    count = sum(tool.pack == pack.name for tool in runtime.toolbox.tools.values())
    return str(reached or (plural(count, "tool") if count else "loaded; it has no probe"))


async def run_probe(name: str, work: Awaitable[str], seconds: float) -> Probe:
    try:
        return Probe(name, True, await asyncio.wait_for(work, seconds))
    except TimeoutError:
        return Probe(name, False, f"it did not answer within {span(seconds)}")
    except Exception as error:  # noqa: BLE001 - one probe's bug must not hide the others' results
        return Probe(name, False, described(error))
