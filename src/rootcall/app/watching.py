"""Builds watchers and schedules from the configuration, for the command line, the server and Python."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rootcall.agent.results import checked_schema
from rootcall.app.api import blocking
from rootcall.app.background import every, supervised
from rootcall.app.config import Config, load_config
from rootcall.app.intake import Document
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.runtime import Runtime
from rootcall.cases.steps import MAX_WAIT, steps_of
from rootcall.cases.takeover import take_over
from rootcall.core.errors import InputError
from rootcall.core.units import listed, shortened
from rootcall.core.watching import Look, Notification, Run
from rootcall.watch.context import WatchContext
from rootcall.watch.watcher import Watcher

if TYPE_CHECKING:
    from rootcall.cases.inbox import StoredInbox
    from rootcall.watch.evaluation import Mark
    from rootcall.watch.scheduler import Announcer, Scheduler
    from rootcall.watch.supervisor import Supervisor

LONGEST_REASON = 2000  # characters
POLL_SECONDS = 0.5
TAKEOVER_SECONDS = 10.0  # between checks for fixes and notifications that an earlier command left unfinished


def watchers_of(watch_context: WatchContext, config: Config, names: Sequence[str]) -> list[Watcher]:
    skills = [skill for pack in watch_context.runtime.packs for skill in pack.skills]
    known = [skill.name for skill in skills]
    for name in names:
        if known.count(name) > 1:
            raise InputError(f"two packs have a skill named {name!r}; rename one")
        if name not in known:
            have = f"the configured packs have {listed(known, 20)}" if known else "no configured pack has one"
            hint = "list queries under packs.prometheus.watch, or watch technologies" if name == "prometheus" else have
            raise InputError(f"there is no skill {shortened(name, 60)!r}; {hint}")
    return [
        Watcher(watch_context, skills[known.index(name)], config.watchers.get(name)) for name in dict.fromkeys(names)
    ]


def schedulers_of(
    watch_context: WatchContext, config: Config, names: Sequence[str], inbox: "Announcer"
) -> list["Scheduler"]:
    """Build the named schedulers. Bad settings are refused now, and not at the first run."""
    from rootcall.watch.scheduler import Scheduler

    runtime, made = watch_context.runtime, []
    for name in dict.fromkeys(names):
        if (schedule := config.schedules.get(name)) is None:
            known = listed([*config.schedules], 20) or "none"
            raise InputError(f"there is no schedule {shortened(name, 60)!r}; those configured are {known}")
        if unknown := [
            destination for destination in schedule.destinations or () if destination not in runtime.destinations
        ]:
            known = listed([*runtime.destinations], 20) or "none"
            raise InputError(f"schedules.{name}: there is no destination {unknown[0]!r}; those configured are {known}")
        if schedule.result_schema is not None:
            shape = checked_schema(schedule.result_schema, f"schedules.{name}.schema")
            schedule = schedule.model_copy(update={"result_schema": shape})
        if schedule.model and runtime.models_named:
            runtime.models_named(schedule.model)
        made.append(Scheduler(watch_context, name, schedule, inbox))
    return made


def supervisor_of(
    runtime: Runtime, config: Config, inbox: "Announcer", watchers: Sequence[str], schedules: Sequence[str]
) -> "Supervisor":
    from rootcall.watch.supervisor import Supervisor

    watch_context = WatchContext(runtime, config.watch)
    return Supervisor(
        watch_context,
        watchers_of(watch_context, config, watchers),
        schedulers_of(watch_context, config, schedules, inbox),
        inbox,
    )


def server_supervisor(config: Config, inbox: "StoredInbox") -> "Supervisor":
    """Return a server's supervisor, which runs the schedules and only the watchers that are configured."""
    return supervisor_of(inbox.runtime, config, inbox, [*config.watchers], [*config.schedules])


def _with_host(options: Options, config: Config, names: Sequence[str]) -> Options:
    """Load the host pack if its skill is named, since it needs no configuration."""
    return replace(options, host=True) if "host" in names and "host" not in config.packs else options


async def look_once(options: Options, skill: str, reason: str | None) -> Look:
    if len(reason or "") > LONGEST_REASON:
        raise InputError(f"the reason is longer than the limit of {LONGEST_REASON:,} characters")
    config = load_config(options.config)
    async with open_runtime(_with_host(options, config, [skill])) as runtime:
        (watcher,) = watchers_of(WatchContext(runtime, config.watch), config, [skill])
        return await watcher.once(reason)


@asynccontextmanager
async def local_inbox(runtime: Runtime, config: Config, max_wait: float = 0.0) -> AsyncIterator["StoredInbox"]:
    """Give a command an inbox whose work runs in this process. At the end, that work has `max_wait` seconds more."""
    from rootcall.cases.authorisation import AccessControl
    from rootcall.cases.inbox import StoredInbox
    from rootcall.cases.running import TaskRunner

    runner = TaskRunner(lambda work, key: steps_of(runtime, work, key), runtime.limits.concurrency)
    runtime = replace(runtime, runner=runner)
    try:
        yield StoredInbox(AccessControl(runtime), config.routes)
        await runner.drain(max_wait)
    finally:
        await runner.close()


@asynccontextmanager
async def supervising(options: Options, only: Sequence[str] = ()) -> AsyncIterator["Supervisor"]:
    """Run the skills in `only`; or else the schedules, and the configured watchers or, if there are none, all."""
    config = load_config(options.config)
    options = _with_host(options, config, only or [*config.watchers])
    async with open_runtime(options) as runtime, local_inbox(runtime, config) as inbox:
        skills = [skill.name for pack in inbox.runtime.packs for skill in pack.skills]
        supervisor = supervisor_of(
            inbox.runtime, config, inbox, only or [*config.watchers] or skills, [] if only else [*config.schedules]
        )
        if not supervisor.jobs:
            raise InputError("there is nothing to watch; configure a pack with a skill, or give --skill host")
        taking_over = every(TAKEOVER_SECONDS, partial(asyncio.to_thread, take_over, inbox.runtime))
        async with supervised({"watching": supervisor.run, "taking over": taking_over}):
            yield supervisor


async def run_schedules(options: Options, names: Sequence[str]) -> list[Run]:
    config = load_config(options.config)
    if not (config.schedules or names):
        raise InputError("there is nothing to check; add 'schedules' to the configuration")
    async with open_runtime(options) as runtime, local_inbox(runtime, config, MAX_WAIT) as inbox:
        schedulers = schedulers_of(
            WatchContext(inbox.runtime, config.watch), config, names or [*config.schedules], inbox
        )
        runs = await asyncio.gather(*(scheduler.once() for scheduler in schedulers))
        return [run for found in runs for run in found]


async def examined(options: Options) -> list["Mark"]:
    """Evaluate a model as a watcher. Of the configuration, only its models, budget and prompts are used."""
    from rootcall.watch.evaluation import marks

    config = load_config(options.config)
    kept = config.model_dump(include={"model", "models", "agent", "prompts"}, exclude_unset=True)
    async with open_runtime(replace(options, config=kept)) as runtime:
        if not runtime.models:
            raise InputError("--watcher tests a model; give --model")
        return [mark async for mark in marks(runtime)]


def _options(config: Document | None, model: str | None, base_url: str | None, no_model: bool) -> Options:
    source = config if config is None or isinstance(config, Mapping) else Path(config)
    return Options(config=source, model=model, base_url=base_url, use_model=not no_model)


async def watch_once_async(
    skill: str,
    *,
    reason: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    no_model: bool = False,
    config: Document | None = None,
) -> Look:
    """Take one snapshot with a skill and judge it at once, as `rootcall watch once` does."""
    return await look_once(_options(config, model, base_url, no_model), skill, reason)


async def check_async(
    *schedules: str,
    model: str | None = None,
    base_url: str | None = None,
    no_model: bool = False,
    config: Document | None = None,
) -> list[Run]:
    """Run the named schedules, or all, once, as `rootcall check` does."""
    return await run_schedules(_options(config, model, base_url, no_model), schedules)


@asynccontextmanager
async def watching(
    *skills: str,
    model: str | None = None,
    base_url: str | None = None,
    no_model: bool = False,
    config: Document | None = None,
) -> AsyncIterator[AsyncIterator[Notification]]:
    """Watch, as `rootcall watch` does, for as long as the block runs. Yield the notifications as they come."""
    began = time.time()
    async with supervising(_options(config, model, base_url, no_model), skills) as supervisor:

        async def notifications() -> AsyncIterator[Notification]:
            seen: set[str] = set()
            while True:
                recent = (await asyncio.to_thread(supervisor.board, 500)).notifications
                for notification in reversed(recent):
                    if notification.time >= began and notification.id not in seen:
                        yield notification
                seen = {notification.id for notification in recent}
                await asyncio.sleep(POLL_SECONDS)

        yield notifications()


watch_once = blocking(watch_once_async)
check = blocking(check_async)
