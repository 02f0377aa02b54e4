"""Turns models' names into models, and keeps them, since each holds connections."""

from typing import TYPE_CHECKING

from rootcall.agent.models import Model, ModelChoice, choose
from rootcall.app.config import Config
from rootcall.core.errors import InputError
from rootcall.store import Database

if TYPE_CHECKING:
    from rootcall.agent.hosted import HostedModel

MOST_MODELS = 64


class Models:
    def __init__(self, config: Config, base_url: str | None, database: Database) -> None:
        self._config, self._base_url, self._database = config, base_url, database
        self._made: dict[ModelChoice, HostedModel] = {}

    def chain(self, name: str) -> list[Model]:
        """Return the named model, then its fallbacks."""
        rest = [self.one(other) for other in self._config.fallback_models if other != name]
        return [self.one(name, self._base_url), *rest]

    def one(self, name: str, base_url: str | None = None) -> Model:
        from rootcall.agent.external import PREFIX, ExternalModel
        from rootcall.agent.hosted import HostedModel

        if name.startswith(PREFIX) and name not in self._config.models:
            return ExternalModel(name, self._database, self._config.server.external_deadline)
        choice = choose(name, self._config.models, base_url)
        if choice not in self._made:
            if len(self._made) >= MOST_MODELS and name not in self._config.models:
                raise InputError(f"{MOST_MODELS} models are in use already, which is the limit for one process")
            self._made[choice] = HostedModel(choice)
        return self._made[choice]

    async def close(self) -> None:
        for model in self._made.values():
            await model.close()
