"""Builds a runtime from flags, the environment and the configuration, in that order of precedence."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from rootcall.agent.models import KEY_VARIABLES, Model
from rootcall.app.actions import Catalogue
from rootcall.app.config import Config, home, load_config, stated_calls
from rootcall.app.instances import parts_of
from rootcall.app.loading import configured_packs, git_for, guarded, load_pack, packs_of
from rootcall.app.models import Models
from rootcall.cases.limits import Metered
from rootcall.cases.runtime import Runtime
from rootcall.core.diagnosis import CAUSES
from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen
from rootcall.core.redaction import redacting
from rootcall.core.times import Window
from rootcall.core.values import Frozen, Names, validated
from rootcall.gateway import Approver, Listener, Redactor, Toolbox
from rootcall.plugin import Pack, Tool
from rootcall.store import Database, Store
from rootcall.store.work import Runner
from rootcall.technologies import load_catalogue, using

if TYPE_CHECKING:
    from rootcall.agent.hosted import HostedModel
    from rootcall.packs.bundle import Bundle

DATABASE = "rootcall.db"
_CREDENTIALS = (
    "auth_header",
    "token",
    "token_file",
    "username",
    "password",
    "headers",
    "cookie",
    "cert_file",
    "key_file",
    "sigv4",
)


class _LogFiles(Frozen):
    logs: Names = ()


class _TechnologyFiles(Frozen):
    technologies: Names = ()


@frozen(kw_only=True)
class Options:
    """What a caller can set for one run."""

    config: Path | Mapping[str, Any] | None = None
    packs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Settings laid over each pack's configured ones. A value of None sets nothing."""
    host: bool = False
    """Loads the host pack, configured or not."""
    bundle: "Bundle | None" = None
    """With a bundle, no other pack is loaded but `git`, so that nothing but a model and a repository is contacted."""
    logs: Sequence[str] = ()
    """Log files or globs, beside the configured ones. With a bundle, only these are read."""
    model: str | None = None
    base_url: str | None = None
    use_model: bool = True
    tools: Sequence[Callable[..., Any] | Tool] = ()
    toolsets: Sequence[Path] = ()
    """Files of declared tools. Since they are named for this run, they are loaded even with a bundle."""
    keep: bool = True
    """False keeps the case in memory only."""
    listener: Listener | None = None
    approver: Approver | None = None
    runner: Runner = field(default_factory=Runner)
    """A server's runs its work as workflows."""
    takes_cases: bool = False
    """Whether this is a server that works on cases."""

    @property
    def window(self) -> Window | None:
        """The time that the data covers, if it is a recording."""
        return self.bundle.window if self.bundle else None


def open_store() -> Store:
    return Store(os.environ.get("ROOTCALL_DATABASE_URL") or home() / DATABASE, home())


def pack_settings(config: Config, options: Options) -> dict[str, dict[str, Any]]:
    settings = {name: dict(values) for name, values in config.packs.items()}
    if options.host:
        settings.setdefault("host", {})
    from_environment = {
        name: {"url": os.environ.get(f"ROOTCALL_{name.upper()}_URL")} for name in ("prometheus", "alertmanager")
    }
    from_environment["kubernetes"] = {"kubeconfig": _kubeconfig_named()}
    if any(options.packs.get("kubernetes", {}).values()):
        settings.get("kubernetes", {}).pop("clusters", None)  # a flag names one cluster
    for layer in (from_environment, options.packs):
        for name, values in layer.items():
            if given := {key: value for key, value in values.items() if value}:
                settings[name] = _overlaid(settings.get(name, {}), given)
    if options.logs:
        settings["files"] = _with_logs(settings.get("files", {}), options)
    return settings


def _with_logs(files: dict[str, Any], options: Options) -> dict[str, Any]:
    """Return the files pack's settings with the run's logs added. A replay keeps only how lines are read."""
    if options.bundle:
        files = {key: value for key, value in files.items() if key not in ("logs", "traces")}
    return files | {"logs": [*validated(_LogFiles, files, "packs.files").logs, *options.logs]}


def named_packs(
    prometheus: str | None, kubeconfig: str | os.PathLike[str] | None, context: str | None
) -> dict[str, dict[str, Any]]:
    """Return the settings that flags give."""
    cluster = {"kubeconfig": kubeconfig and os.fspath(kubeconfig), "context": context}
    return {"prometheus": {"url": prometheus}, "kubernetes": cluster}


def _kubeconfig_named() -> str | None:
    """Return KUBECONFIG, unless all its files are missing or empty, in which case kubectl ignores it too."""
    joined = os.environ.get("KUBECONFIG", "")
    return joined if any(_has_content(Path(part)) for part in joined.split(os.pathsep) if part) else None


def _has_content(path: Path) -> bool:
    try:
        return path.stat().st_size > 0 or path.is_fifo()
    except OSError:
        return False


def _overlaid(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Lay the given settings over the base. Credentials that were configured for one server are not sent to another."""
    if "url" in base and _server(given.get("url", base["url"])) != _server(base["url"]):
        base = {key: value for key, value in base.items() if key not in _CREDENTIALS}
    if "kubeconfig" in given:
        base = {key: value for key, value in base.items() if key != "in_cluster"}
    if isinstance(base.get("headers"), dict) and "headers" in given:
        given = given | {"headers": base["headers"] | given["headers"]}
    return base | given


def _server(url: object) -> str:
    try:
        return urlsplit(f"//{str(url).rpartition('://')[2]}").netloc.rpartition("@")[2]
    except ValueError:
        return str(url)


def model_name(config: Config, options: Options) -> str | None:
    name = options.model or os.environ.get("ROOTCALL_MODEL") or config.model
    if options.use_model and options.base_url and not name:
        raise InputError("--base-url needs --model, to name a model on that server")
    return name if options.use_model else None


def _base_url(options: Options) -> str | None:
    return options.base_url or os.environ.get("ROOTCALL_BASE_URL")


def hosted_models(config: Config, options: Options) -> list["HostedModel"]:
    """Return the chosen model, then its fallbacks, less any that is an outside client."""
    from rootcall.agent.hosted import HostedModel

    name = model_name(config, options)
    chain = Models(config, _base_url(options), Database(None)).chain(name) if name else []
    return [model for model in chain if isinstance(model, HostedModel)]


def known_keys(config: Config) -> list[str]:
    keys = [*map(os.environ.get, KEY_VARIABLES), *(entry.api_key for entry in config.models.values())]
    keys += [os.environ.get("ROOTCALL_TOKEN"), *(entry.token for entry in config.server.tokens.values())]
    return [key for key in keys if key]


@contextmanager
def using_technologies(config: Config) -> Iterator[list[Pack]]:
    """Put the user's and the plugins' technologies in use.

    Yield a pack with their causes, and with any file that failed to load.
    """
    paths = list(config.technologies)
    for name, settings in config.packs.items():
        if parts_of(name)[0] == "prometheus":
            paths += validated(_TechnologyFiles, settings, f"packs.{name}").technologies
    known = load_catalogue(paths)
    causes = {label: text for technology in known.added for label, text in technology.causes.items()}
    with using(known):
        yield [Pack(name="technologies", problems=known.problems, causes=causes)] if known.problems or causes else []


@asynccontextmanager
async def open_runtime(options: Options) -> AsyncIterator[Runtime]:
    config = load_config(options.config)
    with using_technologies(config) as of_technologies:
        async with _runtime(options, config, of_technologies) as runtime:
            yield runtime


@asynccontextmanager
async def _runtime(options: Options, config: Config, more: Sequence[Pack]) -> AsyncIterator[Runtime]:
    chosen = model_name(config, options)
    if options.bundle:
        packs = packs_of(options.bundle, options.toolsets)
        if options.logs:
            packs.append(load_pack("files", pack_settings(config, options)["files"]))
        packs += git_for(options.bundle, config.packs.get("git"))
    else:
        packs = configured_packs(pack_settings(config, options), config.plugins, options.toolsets)
    packs += more
    toolbox = Toolbox(config.tools)
    for tools in (*(pack.tools for pack in packs), map(guarded, options.tools)):
        toolbox.add(tools)
    catalogue = Catalogue(config, options.config, packs)
    remedies = catalogue.remedies(pack_settings(Config.model_construct(), options), pack_settings(config, options))

    async with AsyncExitStack() as stack:
        store = await asyncio.to_thread(_joined_store, options, config) if options.keep else Store(None)
        stack.push_async_callback(asyncio.to_thread, store.close)
        models = Models(config, _base_url(options), store.database)

        def metered(*chain: Model) -> list[Model]:
            return [Metered(model, store.database, config.server) for model in chain]

        for close in (*(pack.close for pack in packs), models.close):
            if close:
                stack.push_async_callback(close)
        secrets = [*known_keys(config), *catalogue.secrets, *(secret for pack in packs for secret in pack.secrets)]
        redactor = Redactor(await asyncio.to_thread(store.secret, "redaction"), config.redaction, secrets)
        stack.enter_context(redacting(redactor))
        summariser, reviewer = chosen and config.summary_model, options.use_model and config.remedy.review_model
        runtime = Runtime(
            store=store,
            packs=packs,
            toolbox=toolbox,
            redactor=redactor,
            models=metered(*models.chain(chosen)) if chosen else (),
            models_named=(lambda name: metered(*models.chain(name))) if options.use_model else None,
            summariser=metered(models.one(summariser))[0] if summariser else None,
            reviewer=metered(models.one(reviewer))[0] if reviewer else None,
            limits=config.server,
            runner=options.runner,
            budget=config.agent,
            prompts=config.prompts,
            triage=config.triage,
            topology=stated_calls(config),
            notes=config.notes,
            knowledge=config.knowledge,
            causes=CAUSES | {label: text for pack in packs for label, text in pack.causes.items()} | config.causes,
            actions=catalogue.schemas() if options.use_model else {},
            remedies=replace(remedies, actions={}) if options.bundle else remedies,
            reads_changes=not options.bundle,
            listener=options.listener,
            approver=options.approver,
            url=config.server.url and config.server.url.rstrip("/"),
        )
        if any(pack.skills for pack in packs):
            from rootcall.watch.findings import with_watchers_findings

            runtime = with_watchers_findings(runtime, config.watchers)
        yield runtime


def _joined_store(options: Options, config: Config) -> Store:
    """Open the store, and start the heartbeat by which other processes know that this one is alive."""
    store, timeout = open_store(), config.server.takeover if options.runner.is_durable else None
    try:
        store.process.start(timeout, takes_cases=options.takes_cases)
    except BaseException:
        store.close()
        raise
    return store
