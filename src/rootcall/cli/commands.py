"""Lists the commands, and imports and builds only the one that is run."""

import gc
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

# Each is the function of its name in a module, or a module's group of commands.
_COMMANDS = {
    "investigate": ("investigate", "Find what broke, from an alert, a ticket or a description."),
    "demo": ("investigate", "Investigate a recorded incident, with no key and no network."),
    "map": ("mapping", "Print the system's parts, and what depends on what."),
    "timeline": ("mapping", "Print the deploys, restarts and edits that any source shows."),
    "ask": ("questions", "Have a model answer one question from your systems."),
    "chat": ("questions", "Talk with a model about your systems, or about a case."),
    "cases": ("browse", "List cases, the newest first."),
    "show": ("browse", "Print a case's report, or one piece of its evidence."),
    "export": ("browse", "Write a case as a redacted bundle that replays offline."),
    "ticket": ("tickets", "Write a case's report to its ticket, or open one."),
    "feedback": ("knowledge", "Confirm or correct a case's diagnosis."),
    "accuracy": ("accuracy", "Print how often your team has found rootcall right."),
    "postmortem": ("knowledge", "Draft a postmortem in Markdown."),
    "change": ("changes:app", "Record a deploy or another change, and list them."),
    "proposals": ("fixes", "List proposed fixes, the newest first."),
    "approve": ("fixes", "Apply a proposed fix, once, and check that it worked."),
    "reject": ("fixes", "Turn a proposed fix down."),
    "propose": ("fixes", "Propose again a fix that was rejected, was withdrawn or has expired."),
    "verify": ("fixes", "Wait for the verdict on a fix that was approved."),
    "halt": ("fixes", "Stop all actions, in every process that shares the store."),
    "watch": ("watch:app", "Keep watchers and schedules running, on a live board."),
    "check": ("watch", "Run schedules once."),
    "serve": ("serving", "Run as a service: webhooks, the API, the web page and MCP."),
    "worker": ("serving", "Share the work of the servers that use the same store."),
    "mcp": ("serving", "Be an MCP server on standard input and output."),
    "skill": ("briefs", "Print or install the skill for a coding agent."),
    "token": ("tokens:app", "Make, list and revoke the server's tokens."),
    "knowledge": ("knowledge:app", "Index and search runbooks and earlier cases."),
    "prom": ("prom:app", "Query Prometheus."),
    "tools": ("tools:app", "List the tools, or call one."),
    "bench": ("bench", "Score rootcall on labelled bundles, or a model as a watcher."),
    "init": ("setup", "Write a configuration file."),
    "doctor": ("setup", "Try each connection, and say how to fix any that fails."),
}
_STAY_UP = ("serve", "worker", "mcp", "watch", "chat", "bench")
# The others are soon over, and make little garbage, so the collector runs only if they make this many objects.
_OBJECTS_PER_COLLECTION = 2_000_000


class Commands(TyperGroup):
    """Until a command is named, it is only its summary, which is all that help and completion need."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.commands = {name: TyperCommand(name, short_help=summary) for name, (_, summary) in _COMMANDS.items()}

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        if name not in _STAY_UP:
            gc.set_threshold(_OBJECTS_PER_COLLECTION)
        return name, _built(name) if name else None, rest


def _built(name: str) -> Any:
    module, _, group = _COMMANDS[name][0].partition(":")
    found = getattr(import_module(f"rootcall.cli.{module}"), group or name)
    holder = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)
    if group:
        holder.add_typer(found, name=name)
    else:
        holder.command(name)(found)
    return typer.main.get_group(holder).commands[name]
