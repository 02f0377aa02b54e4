"""The coordinator's role on the loop. It is shown facts alone, and can merge groups but never split or drop one."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from rootcall.agent.loop import Loop
from rootcall.agent.messages import ToolSchema
from rootcall.agent.models import Fallbacks
from rootcall.agent.roles import Role
from rootcall.core.errors import InputError
from rootcall.core.times import HOUR, MINUTE, span
from rootcall.core.units import listed, shortened
from rootcall.core.values import Strict, validated
from rootcall.core.watching import Notification
from rootcall.plugin import Result, tool
from rootcall.watch.context import WatchContext
from rootcall.watch.watcher import Watcher
from rootcall.watch.watcher_role import facts_of, plain_reply, think

ROLE = "coordinator"
MOST_SHOWN = 40  # notifications
DEADLINE = MINUTE  # a case waits for this model, so it gets no longer
_IDS = {"type": "array", "items": {"type": "string"}}
SUBMIT = ToolSchema(
    name="submit_groups",
    description="Finish. Each group lists the ids of notifications that are one problem; give none to change nothing.",
    parameters={"type": "object", "properties": {"groups": {"type": "array", "items": _IDS}}, "required": ["groups"]},
)


class _Groups(Strict):
    groups: list[list[str]]


class CoordinatorRun:
    def __init__(
        self, watch_context: WatchContext, watchers: Mapping[str, Watcher], known: Sequence[Notification]
    ) -> None:
        self._context, self._watchers = watch_context, watchers
        self._known = {notification.id: notification for notification in known[:MOST_SHOWN]}

    async def run(self, key: str, groups: Sequence[set[str]]) -> list[list[str]]:
        """Return the groups that the model would merge; none if the hourly limit is reached or it does not finish."""
        watch_context, runtime = self._context, self._context.runtime
        look = await watch_context.open_case("Coordinator", {})
        async with look.worked():
            now, wakes = watch_context.clock.now(), watch_context.settings.wakes_per_hour
            if not await asyncio.to_thread(watch_context.store.add_look, look.id, key, now, wakes):
                return []
            functions: tuple[Callable[..., Any], ...] = (self.run_watcher, self.look_again, think)
            tools = [tool(function, digest=str) for function in functions]
            budget = runtime.budget.model_copy(update={"deadline": min(runtime.budget.deadline, DEADLINE)})
            role = Role(
                ROLE, runtime.prompts.of(ROLE), budget, SUBMIT, self._accept, live=[tool.name for tool in tools]
            )
            models = Fallbacks(runtime.models, look.notify)
            look.set_model(models.current.name, role.version)
            gateway = watch_context.gateway_for(look, watch_context.toolbox(own=tools))
            ending = await Loop(role, models, gateway).run(self._text(groups))
        return ending.outcome or []

    def _text(self, groups: Sequence[set[str]]) -> str:
        watchers = [f"{name} ({watcher.skill.subject.name})" for name, watcher in self._watchers.items()]
        facts = [
            facts_of(notification) + (" It has a case already." if notification.case else "")
            for notification in self._known.values()
        ]
        ours = "; ".join(", ".join(sorted(group & self._known.keys())) for group in groups)
        return "\n\n".join([f"Watchers: {listed(watchers, 50)}", "\n".join(facts), f"Code's groups: {ours}"])

    def _watcher(self, name: str) -> Watcher:
        if name not in self._watchers:
            raise InputError(f"there is no watcher {shortened(name, 40)!r}; there are {listed([*self._watchers], 50)}")
        return self._watchers[name]

    async def run_watcher(self, name: str) -> Result:
        """Have a watcher take a snapshot now, and judge it by its thresholds."""
        found = await self._watcher(name).once(use_model=False)
        return Result(
            "\n".join(
                [f"{name} is {found.state}.", *(notification.observation for notification in found.notifications)]
            )
        )

    async def look_again(self, name: str, seconds: Annotated[float, Field(ge=0, le=HOUR)], reason: str) -> Result:
        """Have a watcher examine its system after some seconds."""
        watch_context = self._context
        why = shortened(watch_context.runtime.redactor.text(reason), 300) or "a second look"
        await asyncio.to_thread(
            watch_context.store.ask, self._watcher(name).key, watch_context.clock.now() + seconds, why
        )
        return plain_reply(f"{name} will look in {span(seconds)}.")

    def _accept(self, arguments: Mapping[str, Any], _last: bool) -> list[list[str]]:
        groups = validated(_Groups, arguments, "Not accepted").groups
        if unknown := [shortened(key, 40) for group in groups for key in group if key not in self._known]:
            raise InputError(f"Not accepted: there is no notification {listed(unknown)}")
        return groups
