"""Gives an instance of a pack, as `loki/eu`, names of its own. The pack itself goes on using the plain ones."""

import copy
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from rootcall.core.errors import InputError
from rootcall.plugin import (
    Action,
    ActionSchema,
    Caller,
    DeferredAction,
    Delivery,
    Destination,
    Evidence,
    Feed,
    Finding,
    FollowUp,
    Inbox,
    Pack,
    Plan,
    Reader,
    Scope,
    Signal,
    Skill,
    Source,
    Telemetry,
    Tool,
    Want,
)
from rootcall.plugin.tool import tool_name

_INSTANCE = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,31}")


def parts_of(name: str) -> tuple[str, str]:
    """Return the pack's name and the instance's, which may be empty."""
    kind, slash, instance = name.partition("/")
    if slash and not _INSTANCE.fullmatch(instance):
        raise InputError(f"packs.{name}: after the / give a letter and up to 31 letters, digits, - and _")
    return kind, instance


def as_instance(pack: Pack, instance: str) -> Pack:
    return _Instance(pack, instance).pack() if instance else pack


class _Instance:
    def __init__(self, pack: Pack, name: str) -> None:
        self._pack, self.name = pack, name
        self._tools = {tool.name: self._tool_name(tool.name) for tool in pack.tools}
        self._actions = {action.name: f"{name}.{action.name}" for action in pack.actions}
        self.destinations = {destination.name: f"{name}-{destination.name}" for destination in pack.destinations}

    def pack(self) -> Pack:
        pack = self._pack
        if tracker := pack.tracker:
            tracker.pack = f"{pack.name}/{self.name}"
            tracker.own_inbox = lambda inbox: cast(Inbox, _OwnInbox(inbox, self))
        return replace(
            pack,
            name=f"{pack.name}/{self.name}",
            tools=[self._tool(tool) for tool in pack.tools],
            discover=pack.discover and partial(self._discover, pack.discover),
            guidance=self._mentions(pack.guidance),
            checks=[
                replace(check, tool=self._tools.get(check.tool, check.tool), judge=partial(self._judge, check.judge))
                for check in pack.checks
            ],
            feed=pack.feed and partial(self._feed, pack.feed),
            follow_up=pack.follow_up and partial(self._follow_up, pack.follow_up),
            actions=[self._action(action) for action in pack.actions],
            skills=[self._skill(skill) for skill in pack.skills],
            sources=[self._source(source) for source in pack.sources],
            destinations=[self._destination(destination) for destination in pack.destinations],
        )

    def _tool_name(self, name: str) -> str:
        return tool_name(f"{self.name}_{name}")

    def _mentions(self, text: str) -> str:
        """Rename the pack's tools in a text. A name with no underscore may be an ordinary word, and is left alone."""
        return re.sub(r"\w+_\w+", lambda word: self._tools.get(word[0], word[0]), text)

    def _tool(self, tool: Tool) -> Tool:
        description = f"[{self.name}] {self._mentions(tool.description)}"
        return replace(tool, name=self._tool_name(tool.name), description=description)

    async def _discover(self, discover: Callable[[], Awaitable[Sequence[Tool]]]) -> list[Tool]:
        return [self._tool(tool) for tool in await discover()]

    def _reader(self, read: Reader) -> Reader:
        async def own(tool: str, /, **arguments: Any) -> Evidence:
            return await read(self._tools.get(tool, tool), **arguments)

        return own

    def _with_call(self, holder: Any, field: str) -> Any:
        """Return a finding or a plan, with the action in its `field` renamed if that is one of the pack's."""
        if (call := getattr(holder, field)) is None or call.name not in self._actions:
            return holder
        return holder.model_copy(update={field: call.model_copy(update={"name": self._actions[call.name]})})

    def _judge(self, judge: Callable[[Evidence], Any], evidence: Evidence) -> list[Finding] | None:
        findings = judge(evidence)
        return None if findings is None else [self._with_call(finding, "remedy") for finding in findings]

    async def _feed(self, feed: Feed, scope: Scope, read: Reader) -> Telemetry:
        return self._telemetry(await feed(scope, self._reader(read)))

    async def _follow_up(self, follow_up: FollowUp, scope: Scope, wants: Sequence[Want], read: Reader) -> Telemetry:
        return self._telemetry(await follow_up(scope, wants, self._reader(read)))

    def _telemetry(self, found: Telemetry) -> Telemetry:
        return replace(
            found,
            findings=tuple(self._with_call(finding, "remedy") for finding in found.findings),
            blind_spots=tuple(f"[{self.name}] {text}" for text in found.blind_spots),
        )

    def _action(self, action: Action[Any] | ActionSchema) -> Action[Any] | ActionSchema:
        if isinstance(action, ActionSchema):
            return replace(action, name=self._actions[action.name])

        async def plan(parameters: Any) -> Plan:
            return cast(Plan, self._with_call(await action.plan(parameters), "undo"))

        renamed = copy.copy(action)
        vars(renamed).update(name=self._actions[action.name], plan=plan)
        if isinstance(renamed, DeferredAction) and renamed.destination:
            renamed.destination = self.destinations[renamed.destination]
        return renamed

    def _skill(self, skill: Skill) -> Skill:
        def through_own(culprit: Any) -> Any:
            return culprit and (lambda reading, read: culprit(reading, self._reader(read)))

        return replace(
            skill,
            name=f"{self.name}-{skill.name}",
            gauges=[replace(gauge, culprit=through_own(gauge.culprit)) for gauge in skill.gauges],
            callbacks=[self._tools.get(name, name) for name in skill.callbacks],
            guidance=self._mentions(skill.guidance),
        )

    def _source(self, source: Source) -> Source:
        receive, listen = source.receive, source.listen
        return replace(
            source,
            name=f"{self.name}-{source.name}",
            path=source.path and f"/{self.name}{source.path}",
            receive=receive and (lambda webhook, inbox: receive(webhook, cast(Inbox, _OwnInbox(inbox, self)))),
            listen=listen and (lambda inbox: listen(cast(Inbox, _OwnInbox(inbox, self)))),
        )

    def _destination(self, destination: Destination) -> Destination:
        name = self.destinations[destination.name]

        def plain(address: str | None) -> str | None:
            """Return an address as the pack knows it, or None if it is at another instance of the pack."""
            owner, colon, rest = (address or "").partition(":")
            return destination.name + colon + rest if owner == name else None if owner == destination.name else address

        async def deliver(delivery: Delivery) -> Mapping[str, Any] | None:
            signal = delivery.signal.model_copy(update={"reply_to": plain(delivery.signal.reply_to)})
            return await destination.deliver(replace(delivery, signal=signal, reply_to=plain(delivery.reply_to)))

        return replace(destination, name=name, deliver=deliver)


class _OwnInbox:
    """Replies go to the instance that was asked, and ticket 12 at one instance is not ticket 12 at another."""

    def __init__(self, inbox: Inbox, instance: _Instance) -> None:
        self._inbox, self._name, self._destinations = inbox, instance.name, instance.destinations

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inbox, name)

    def _address(self, address: str) -> str:
        owner, colon, rest = address.partition(":")
        return self._destinations.get(owner, owner) + colon + rest

    def _options(self, options: dict[str, Any]) -> dict[str, Any]:
        changes: dict[str, Callable[[Any], Any]] = {
            "key": lambda key: f"{self._name}/{key}",
            "reply_to": self._address,
            "destinations": lambda names: list(map(self._address, names)),
        }
        return options | {name: change(options[name]) for name, change in changes.items() if options.get(name)}

    async def submit(self, signal: Signal, caller: Caller, **options: Any) -> str | None:
        signal = signal.model_copy(update={"reply_to": signal.reply_to and self._address(signal.reply_to)})
        return await self._inbox.submit(signal, caller, **self._options(options))

    async def resolve(self, key: str, caller: Caller, **options: Any) -> str | None:
        return await self._inbox.resolve(f"{self._name}/{key}", caller, **options)

    async def ask(self, question: str, caller: Caller, **options: Any) -> str:
        return await self._inbox.ask(question, caller, **self._options(options))

    async def case_at(self, destination: str, address: str) -> str | None:
        return await self._inbox.case_at(self._address(destination), address)
