"""`watch`, `watchers` and `schedules` in the configuration."""

from dataclasses import replace
from datetime import UTC, datetime
from difflib import get_close_matches
from string import Template
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rootcall.core.errors import InputError
from rootcall.core.times import DAY, HOUR, MINUTE, Duration
from rootcall.core.units import listed
from rootcall.core.values import Names, Strict
from rootcall.core.zones import ZoneName, zone_named
from rootcall.plugin import Skill

_NICKNAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def _level(value: Any) -> Any:
    """Parse a threshold: `70%` is 0.7, and `off`, which YAML may have read as false, is None."""
    text = str(value).strip().lower()
    if text in ("off", "false"):
        return None
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError("must be a number, a share like 70%, or off") from None


Level = Annotated[Annotated[float, Field(allow_inf_nan=False)] | None, BeforeValidator(_level)]


class Thresholds(Strict):
    """What is set here replaces the gauge's own."""

    warning: Level = None
    """The reading past which the gauge is a warning. Where it has a limit, this is a share of that, such as `60%`."""
    critical: Level = None
    """The reading past which the gauge is critical, written as `warning` is."""
    floor: Level = None
    """The smallest change from the gauge's usual level that counts as trouble."""


class Pace(Strict):
    """What every watcher has, and each may set for itself."""

    interval: Duration = Field(30.0, ge=0.1)
    """The time between a watcher's snapshots."""
    streak: int | None = Field(None, ge=1)
    """How many snapshots in a row must agree before a watcher reports trouble or recovery. By default 3, or 2 if
    `interval` is a minute or more."""
    cooldown: Duration = Field(15 * MINUTE, ge=0)
    """The least time between notifications about one series, unless it turns critical. It is also how long all must be
    well before the case is resolved."""
    horizon: Duration = Field(4 * HOUR, ge=0)
    """A watcher warns when something, such as a disk, is forecast to fill within this time."""

    @property
    def in_a_row(self) -> int:
        """The snapshots that must agree. A slow watcher needs fewer, or the incident could be over first."""
        return self.streak or (3 if self.interval < MINUTE else 2)


class WatcherSettings(Pace):
    thresholds: dict[str, Thresholds] = Field(default_factory=dict)
    """Thresholds that replace the skill's own, by the gauge's name. Each is a number, a percentage or `off`."""


def _named(watchers: Any) -> Any:
    """Expand a name, or a list of names, into watchers with the default settings."""
    if isinstance(watchers, str | list | tuple):
        return {str(name): {} for name in ([watchers] if isinstance(watchers, str) else watchers)}
    return watchers


Watchers = Annotated[dict[str, WatcherSettings], BeforeValidator(_named)]


class WatchSettings(Pace):
    wakes_per_hour: int = Field(6, ge=0)
    """The most model runs in an hour for all watchers and their coordinator together. With 0, they use no model."""
    gather: Duration = Field(30.0, ge=0)
    """How long to wait after a first notification for related ones, so that they open one case."""
    keep: Duration = Field(7 * DAY, ge=HOUR)
    """How long a watcher's past snapshots and notifications are kept."""

    def of(self, own: WatcherSettings) -> WatcherSettings:
        return own.model_copy(
            update={key: getattr(self, key) for key in Pace.model_fields.keys() - own.model_fields_set}
        )


class Tickets(Strict):
    tracker: str
    """The pack to search, such as `jira`."""
    query: str
    """The search, in that tracker's own syntax, such as JQL."""
    limit: int = Field(10, ge=1, le=100)
    """The most tickets to take from the search in one run."""


class Schedule(Strict):
    cron: str | None = None
    """When to run, as five cron fields such as `0 8 * * 1-5`, or a shorthand such as `@hourly`."""
    timezone: ZoneName = "UTC"
    """The time zone of `cron`, such as `Europe/Berlin`."""
    catch_up: Duration = Field(HOUR, ge=0)
    """How late a `cron` run may still start if it was missed, as when rootcall was down. Older ones are skipped."""
    promql: str | None = None
    """A PromQL condition. The schedule runs when it starts to return a series, and is checked every
    `watch.interval`."""
    held: Duration = Field(0.0, ge=0, alias="for")
    """How long `promql` must keep returning a series before the schedule runs."""
    rollout: str | None = None
    """The schedule runs whenever this workload finishes a rollout, as `NAMESPACE/NAME`; the name may be a pattern."""
    tickets: Tickets | None = None
    """A search for tickets, made at each `cron` run. Each ticket that it finds is investigated once."""
    template: str = "Is anything wrong?"
    """The question to investigate, in which `$name`, `$time` and `$trigger` stand for the schedule's name, the time and
    why it ran."""
    namespace: str | None = None
    """The namespace to investigate. By default, that of the series or the rollout that set it off, if any."""
    model: str | None = None
    """The model for these cases, in place of the one that they would otherwise get."""
    result_schema: dict[str, Any] | None = Field(None, alias="schema")
    """A JSON Schema in which the conclusion is also given, as the report's `result`."""
    destinations: Names | None = None
    """Where to send the reports. By default, wherever the matching route sends them."""
    report: Literal["always", "change"] = "always"
    """`always` sends every report, and `change` only one whose outcome, component or cause differs from the last
    run's."""

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if sum(map(bool, (self.cron, self.promql, self.rollout))) != 1:
            raise ValueError("must have exactly one of 'cron', 'promql' and 'rollout'")
        if self.tickets and (not self.cron or self.report == "change"):
            raise ValueError("must have 'cron', and report always, to work through 'tickets'")
        if self.held and not self.promql:
            raise ValueError("'for' goes with 'promql'")
        if self.cron:
            self.tick_after(datetime.now(UTC).timestamp())
        return self

    @property
    def trigger(self) -> str:
        if self.cron:
            return f"{self.cron} ({self.timezone})"
        return f"when {self.promql}" if self.promql else f"after a rollout of {self.rollout}"

    def tick_after(self, moment: float) -> float:
        from cronsim import CronSim, CronSimError

        cron = _NICKNAMES.get((self.cron or "").strip(), self.cron or "")
        try:
            if len(cron.split()) != 5:  # some read a sixth as seconds and some as years
                raise CronSimError("it needs five fields")
            local = datetime.fromtimestamp(moment, zone_named(self.timezone))
            ticks = (tick.timestamp() for tick in CronSim(cron, local))
            # From inside an hour that the clocks repeat, the first ticks that come are those of its first passing.
            return next(tick for tick in ticks if tick > moment)
        except (CronSimError, StopIteration) as error:
            why = str(error).lower() or "it never comes"
            raise ValueError(f"{cron[:60]!r} is not a cron line ({why}); write it like '0 8 * * 1-5'") from None

    def text(self, **values: str) -> str:
        return Template(self.template).safe_substitute(values)


def tuned(skill: Skill, thresholds: dict[str, Thresholds]) -> Skill:
    """Return a skill with the configured thresholds in place of its own."""
    names = [gauge.name for gauge in skill.gauges]
    for name in thresholds.keys() - names:
        near = get_close_matches(name, names, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"it has {listed(names, 20)}"
        raise InputError(f"watchers.{skill.name}.thresholds: there is no gauge {name!r}; {hint}")
    changes = {name: levels.model_dump(exclude_unset=True) for name, levels in thresholds.items()}
    return replace(skill, gauges=[replace(gauge, **changes.get(gauge.name, {})) for gauge in skill.gauges])
