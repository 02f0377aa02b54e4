"""The configuration file: where it is, how it is read, and what it may hold."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_config_path, user_data_path
from pydantic import Field

from rootcall.agent.models import ModelEntry
from rootcall.agent.roles import Budget, Prompts
from rootcall.app.server_settings import ServerSettings
from rootcall.cases.routes import Route
from rootcall.cases.runtime import TriageSettings
from rootcall.core.errors import InputError
from rootcall.core.text import decoded
from rootcall.core.values import Names, Strict, defaults, validated
from rootcall.gateway import GatewaySettings, RedactionSettings
from rootcall.knowledge.settings import KnowledgeSettings
from rootcall.remedy.settings import ActionEntry, RemedySettings
from rootcall.sdk.files import read_file
from rootcall.watch.settings import Schedule, Watchers, WatchSettings

FILE_NAME = "rootcall.yaml"
MAX_BYTES = 2**20
MAX_VALUES = 100_000  # once YAML's aliases are expanded
MAX_DEPTH = 40

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")
# Under these, a name with nothing after it means "with the defaults".
_NAMED = (("packs",), ("watchers",), ("packs", "git", "hosts"))
_PATH_KEY = re.compile(r".*_file|path|logs|traces|kubeconfig")


class Config(Strict):
    packs: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The systems to connect to, each under its pack's name, or under `PACK/NAME` for a second one of a kind."""
    plugins: tuple[Path, ...] = ()
    """Python files and YAML toolsets that add your own tools, checks and actions."""
    technologies: Names = ()
    """Files, or folders of them, that describe the metrics and logs of software that rootcall does not know."""
    model: str | None = None
    """The model that investigates after triage, as `provider:name` or a name from `models`. Without one, the report is
    triage's."""
    fallback_models: Names = ()
    """Models to try, in order, when `model` fails."""
    summary_model: str | None = None
    """A cheaper model that summarises long results for the investigating one. Without it, none are summarised."""
    models: dict[str, ModelEntry] = Field(default_factory=dict)
    """Models that need settings of their own, each under a name that `model`, routes and schedules can use."""
    agent: Budget = defaults(Budget)
    """The limits on one run of a model, such as an investigation or the answer to a question."""
    prompts: Prompts = defaults(Prompts)
    """Changes to the instructions that a model is given for each of its jobs."""
    triage: TriageSettings = defaults(TriageSettings)
    """The stretch of time that a case looks at."""
    topology: dict[str, Names] = Field(default_factory=dict)
    """For each service, the services that it calls. They are added to the calls found in metrics, traces and logs."""
    notes: str = ""
    """Text that the model is given in each investigation, such as your SLOs."""
    knowledge: KnowledgeSettings = defaults(KnowledgeSettings)
    """The runbooks and earlier cases that an investigation looks up."""
    causes: dict[str, str] = Field(default_factory=dict)
    """More causes that a model may name, as `label: description`."""
    actions: dict[str, ActionEntry] = Field(default_factory=dict)
    """Your own fixes, by name: each is a command, a script or an HTTP request that a model may propose."""
    remedy: RemedySettings = defaults(RemedySettings)
    """The rules for proposing, approving and verifying fixes."""
    tools: GatewaySettings = defaults(GatewaySettings)
    """The limits and permissions for tool calls, whether triage, a model or a person makes them."""
    redaction: RedactionSettings = defaults(RedactionSettings)
    """What is masked in alerts and results before they are stored or shown."""
    watch: WatchSettings = defaults(WatchSettings)
    """The settings of all watchers, which poll for trouble without waiting for an alert."""
    watchers: Watchers = Field(default_factory=dict)
    """The watchers to run, by the name of the skill that each polls, with any settings that differ from `watch`. With
    none, `rootcall watch` runs every skill and the server runs none."""
    schedules: dict[str, Schedule] = Field(default_factory=dict)
    """Investigations that start by themselves, each on exactly one of `cron`, `promql` and `rollout`."""
    routes: tuple[Route, ...] = ()
    """Rules for how the server handles a new case, by its labels. The first that matches decides; with no match, the
    case is investigated and sent to the default destinations."""
    server: ServerSettings = defaults(ServerSettings)
    """The settings of `rootcall serve` and `rootcall worker`."""


def stated_calls(config: Config) -> tuple[tuple[str, str], ...]:
    """Return the configured topology as pairs of a caller and a callee."""
    return tuple((caller, callee) for caller, callees in config.topology.items() for callee in callees)


def home() -> Path:
    return Path(os.environ.get("ROOTCALL_HOME") or user_data_path("rootcall")).expanduser()


def config_path(named: Path | None) -> Path | None:
    if given := named or os.environ.get("ROOTCALL_CONFIG"):
        return Path(given)
    return next((path for path in (Path(FILE_NAME), user_config_path("rootcall") / FILE_NAME) if path.exists()), None)


def load_config(source: Path | Mapping[str, Any] | None) -> Config:
    if isinstance(source, Mapping):
        return validated(Config, source, "the configuration")
    if (path := config_path(source)) is None:
        return Config.model_construct()
    document = _Expansion(path).of(parsed_yaml(path), (), 0)
    return validated(Config, {} if document is None else document, str(path))


def parsed_yaml(path: Path) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            """Refuse a repeated key. YAML would let it replace the first silently, and a setting would be lost."""
            seen: set[str] = set()
            for key, _ in node.value:
                if isinstance(key.value, str) and key.value != "<<":
                    if key.value in seen:
                        raise InputError(f"{path}, line {key.start_mark.line + 1}: '{key.value}' is set twice")
                    seen.add(key.value)
            return super().construct_mapping(node, deep)

    text = decoded(read_file(path, MAX_BYTES)).replace("\xa0", " ")
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        hint = "; indent with spaces, not tabs" if "'\\t'" in (error.problem or "") else ""
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}{hint}") from None
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, ValueError):
        raise InputError(f"{path} is not YAML text, or nests too deeply") from None


class _Expansion:
    """Fills in `${VARIABLE}`, drops keys left blank, and makes paths relative to the file."""

    def __init__(self, path: Path) -> None:
        self._path, self._count = path, 0

    def of(self, value: Any, keys: tuple[str, ...], depth: int) -> Any:
        self._count += 1
        if self._count > MAX_VALUES or depth > MAX_DEPTH:
            raise InputError(f"{self._path} holds more than {MAX_VALUES:,} values, or nests more than {MAX_DEPTH} deep")
        if isinstance(value, dict):
            items = {str(key): item for key, item in value.items() if item is not None or keys in _NAMED}
            return {key: self.of({} if item is None else item, (*keys, key), depth + 1) for key, item in items.items()}
        if isinstance(value, list):
            return [self.of(item, keys, depth + 1) for item in value]
        if not isinstance(value, str):
            return value
        text = _VARIABLE.sub(lambda match: self._variable(match, keys), value)
        return str(self._path.absolute().parent / Path(text).expanduser()) if _is_path(keys, text) else text

    def _variable(self, match: re.Match[str], keys: tuple[str, ...]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        value = os.environ.get(name) or default
        if value is None and name not in os.environ:
            raise InputError(
                f"{self._path}: '{'.'.join(keys)}' needs the environment variable {name}, which is not set"
            )
        return value or ""


def _is_path(keys: tuple[str, ...], text: str) -> bool:
    match keys:
        case ("packs", "git", "repositories", _):
            return not re.match(r"[^/]+:", text)  # which a URL does, in any of Git's forms
        case ("packs", *_, last):
            return "headers" not in keys and bool(_PATH_KEY.fullmatch(last))
        case ("knowledge", "folders", *rest):
            return rest != ["url"]
        case ("server", "authoriser"):
            return ".py:" in text
        case _:
            return keys in (("plugins",), ("technologies",))
