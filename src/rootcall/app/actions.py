"""Gives a runtime its actions, and lets a later command reach the same systems as the one that proposed a fix."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from rootcall.agent.results import checked_schema
from rootcall.app.config import Config, config_path
from rootcall.core.errors import InputError
from rootcall.plugin import Action, ActionSchema, Pack, Policy
from rootcall.remedy.settings import Remedies

Settings: TypeAlias = Mapping[str, Mapping[str, Any]]


class Catalogue:
    """Every action: those of packs, and the user's own."""

    def __init__(self, config: Config, source: Path | Mapping[str, Any] | None, packs: Sequence[Pack]) -> None:
        self._config, self._file = config, None if isinstance(source, Mapping) else config_path(source)
        self._all: dict[str, Action[Any] | ActionSchema] = {
            action.name: action for pack in packs for action in pack.actions
        }
        self.secrets: list[str] = []
        for name, entry in config.actions.items():
            if not entry.runs:
                schema = checked_schema(entry.parameters, f"actions.{name}.parameters")
                self._all[name] = ActionSchema(name, entry.description, schema)
                continue
            from rootcall.remedy.own import OwnAction

            if entry.undo and not (entry.undo in config.actions and config.actions[entry.undo].runs):
                raise InputError(f"actions.{name}.undo must name another of the actions that has a command or http")
            self._all[name] = own = OwnAction(name, entry, self._file and self._file.absolute().parent)
            self.secrets += own.secrets
        if typo := config.remedy.typo(list(self._all)):
            raise InputError(typo)

    def schemas(self) -> dict[str, ActionSchema]:
        """Return the actions that a model may name."""
        allowed = (
            action for action in self._all.values() if self._config.remedy.rule(action.name).mode is not Policy.DENY
        )
        return {action.name: action.schema if isinstance(action, Action) else action for action in allowed}

    def remedies(self, named: Settings, settings: Settings) -> Remedies:
        """Return the actions that can be run, with their rules.

        `named` is the part of the packs' `settings` that came from flags and the environment.
        """
        actions = {name: action for name, action in self._all.items() if isinstance(action, Action)}
        # Given again as a flag, the environment's KUBECONFIG would hide the configured clusters.
        packs = {name: _reusable_settings(values) for name, values in named.items() if "clusters" not in settings[name]}
        origin = {"config": self._file and str(self._file.absolute()), "packs": packs}
        return Remedies(self._config.remedy, actions, origin)


def _reusable_settings(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings that mean the same in another folder, and that hold no secret."""
    kept = {key: str(values[key]) for key in ("kubeconfig", "context", "url") if values.get(key)}
    if "kubeconfig" in kept:
        parts = filter(None, kept["kubeconfig"].split(os.pathsep))
        kept["kubeconfig"] = os.pathsep.join(str(Path(part).expanduser().absolute()) for part in parts)
    return {key: value for key, value in kept.items() if key != "url" or set(value).isdisjoint("@?")}
