"""Converts HolmesGPT's configuration. Each key is either carried over, or listed with the reason why not."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rootcall.agent.models import ModelEntry, choose
from rootcall.app.config import Config, parsed_yaml
from rootcall.app.loading import load_pack
from rootcall.core.errors import InputError, RootcallError
from rootcall.core.values import validated
from rootcall.packs.toolsets import enabled
from rootcall.packs.toolsets.environment import VARIABLE, changed, strings_in
from rootcall.packs.toolsets.servers import fixed_headers, server_settings

# Top-level keys, by the pack that they become and what it calls them.
_FLAT = {
    "alertmanager": {"url": "url", "username": "username", "password": "password"},
    "jira": {"url": "url", "username": "username", "api_key": "token"},
    "github": {"url": "url", "pat": "token", "repository": "repository", "owner": "owner"},
    "slack": {"token": "token", "channel": "channel"},
    "pagerduty": {"api_key": "token", "user_email": "email"},
}
_TOOLSETS = {
    "prometheus/metrics": "prometheus",
    "grafana/loki": "loki",
    "grafana/tempo": "tempo",
    "grafana/dashboards": "grafana",
    "elasticsearch/data": "elasticsearch",
    "datadog/logs": "datadog",
    "datadog/metrics": "datadog",
    "datadog/traces": "datadog",
    "datadog/general": "datadog",
}
_DATADOG_USES = {"logs": "logs", "metrics": "metrics", "traces": "spans", "general": "monitors"}
_PROVIDERS = {"openai": "openai", "anthropic": "anthropic", "azure": "azure", "bedrock": "bedrock", "gemini": "gemini"}
_PROVIDERS |= {"ollama": "ollama", "ollama_chat": "ollama", "hosted_vllm": "vllm"}
_REASONS = {
    "cluster_name": "a cluster is named under packs.kubernetes.clusters",
    "alertmanager_(alertname|label)": "filter with `rootcall investigate --alertmanager URL --label NAME=VALUE`",
    "alertmanager_file": "give it to `rootcall investigate --alert FILE`",
    "(jira|github)_query|pagerduty_incident_key": "rootcall is told which ticket to look at, or is sent it by webhook",
    "toolsets.bash": "the model is given no shell; declare the commands that it needs in a toolset",
    "toolsets.internet.*": "the model cannot fetch any URL that it likes; list the hosts in a toolset of type http",
    "toolsets.(helm|argocd|docker|cilium|openshift|aks|kubevela|crossplane).*": (
        "it is a YAML file in HolmesGPT's package, which loads as it is if you list it under 'plugins'"
    ),
}


@dataclass
class Conversion:
    config: dict[str, Any] = field(default_factory=dict)
    toolsets: dict[str, Any] = field(default_factory=dict)
    """Those that were written out in the configuration, and need a file of their own."""
    carried: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """Why each key was not carried over. It never holds a value."""

    def leave(self, key: str, why: str | None = None) -> None:
        usual = next((reason for pattern, reason in _REASONS.items() if re.fullmatch(pattern, key)), None)
        self.left[key] = why or usual or "rootcall has nothing that matches it"

    @contextmanager
    def carrying(self, key: str, place: str) -> Iterator[None]:
        try:
            yield
            self.carried.append(f"{key} as {place}")
        except RootcallError as error:
            self.leave(key, str(error))

    def add_pack(self, name: str, settings: Mapping[str, Any]) -> None:
        given = {key: value for key, value in settings.items() if value not in (None, "", {})}
        load_pack(name, changed(given, _with_variables))
        self.config.setdefault("packs", {})[name] = given


def converted(path: Path, toolsets_file: str) -> Conversion:
    """Convert a HolmesGPT configuration file.

    `toolsets_file` is the name under which the caller will write the conversion's toolsets.
    """
    document = parsed_yaml(path)
    if not isinstance(document, Mapping) or not document:
        raise InputError(f"{path} is not a HolmesGPT configuration, which maps keys such as 'model' to values")
    list(strings_in(document, str(path)))
    rest = {
        key: value for key, value in changed(document, str).items() if value not in ("", [], {}) and key != "anchors"
    }
    done, folder = Conversion(), path.expanduser().absolute().parent
    _models(rest, done)
    for pack, names in _FLAT.items():
        keys = [f"{pack}_{name}" for name in names if f"{pack}_{name}" in rest]
        if settings := {names[key.partition("_")[2]]: rest.pop(key) for key in keys}:
            if (owner := settings.pop("owner", None)) and "repository" in settings:
                settings["repository"] = f"{owner}/{settings['repository']}"
            with done.carrying(", ".join(keys), f"packs.{pack}"):
                done.add_pack(pack, settings)
    _toolsets(rest, done)
    plugins = ([toolsets_file] if done.toolsets else []) + _paths(rest, "custom_toolsets", "plugins", folder, done)
    skills = _paths(rest, "custom_skill_paths", "knowledge.folders", folder, done)
    done.config |= ({"plugins": plugins} if plugins else {}) | ({"knowledge": {"folders": skills}} if skills else {})
    for key in rest:
        done.leave(key)
    done.config = changed(done.config, lambda text: VARIABLE.sub(r"${\1}", text.replace("${", "$${")))
    return done


def _with_variables(text: str) -> str:
    """Fill in variables for validation. One that is not set on this machine gets a dummy value."""
    return VARIABLE.sub(lambda match: os.environ.get(match[1]) or "unset", text)


def _models(rest: dict[str, Any], done: Conversion) -> None:
    shared = {"api_key": "api_key", "api_base": "base_url", "api_version": "api_version"}
    given = {theirs: rest.pop(theirs) for theirs in shared if theirs in rest}
    extras, first = {shared[key]: str(value) for key, value in given.items()}, None
    for theirs, ours in (("model", "model"), ("fast_model", "summary_model")):
        if theirs not in rest:
            continue
        provider, _, name = str(rest.pop(theirs)).partition("/")
        provider, name = (provider, name) if name else ("", provider)
        same_server = theirs == "model" or provider == first
        first = provider if theirs == "model" else first
        with done.carrying(", ".join([theirs, *given]) if theirs == "model" else theirs, ours):
            entry = _model(provider, name, extras if same_server else {})
            alias = "main" if theirs == "model" else "fast"
            if len(entry) > 1:
                done.config.setdefault("models", {})[alias] = entry
            done.config[ours] = alias if len(entry) > 1 else entry["model"]
    if first is None and given:
        done.leave(", ".join(given), "no model is named; put them in its entry under 'models'")
    if "max_steps" in rest:
        with done.carrying("max_steps", "agent.max_turns"):
            budget = {"agent": {"max_turns": rest.pop("max_steps")}}
            done.config["agent"] = {"max_turns": validated(Config, budget, "it is not valid").agent.max_turns}


def _model(provider: str, name: str, extras: Mapping[str, str]) -> dict[str, str]:
    entry = dict(extras)
    if provider and provider not in _PROVIDERS:
        raise InputError(f"rootcall has no provider {provider}; if it serves OpenAI's API, use --model and --base-url")
    ours = _PROVIDERS.get(provider)
    if ours == "openai" and "base_url" in entry:
        ours = "compatible"
    if ours == "ollama" and "base_url" in entry:
        entry["base_url"] = entry["base_url"].rstrip("/").removesuffix("/v1") + "/v1"
    entry = {"model": f"{ours}:{name}" if ours else name} | entry
    if not VARIABLE.search(entry["model"] + entry.get("base_url", "")):
        choose("tried", {"tried": validated(ModelEntry, entry, "the model")})
    return entry


def _toolsets(rest: dict[str, Any], done: Conversion) -> None:
    cluster = None
    for section in ("toolsets", "mcp_servers"):
        if not isinstance(entries := rest.pop(section, {}), Mapping):
            done.leave(section, "it must map names to settings")
            continue
        for name, entry in entries.items():
            key = f"{section}.{name}"
            if not isinstance(entry, Mapping) or not isinstance(entry.get("config", {}), Mapping):
                done.leave(key, "it, and its 'config', must map keys to values")
            elif section == "toolsets" and (entry.get("tools") or entry.get("type") == "http"):
                done.toolsets[name] = entry
                done.carried.append(f"{key} in a file under plugins")
            elif name.startswith("kubernetes/") and name.partition("/")[2] in ("core", "logs"):
                cluster = cluster or enabled(changed(entry, _with_variables))
            elif not enabled(changed(entry, _with_variables)):
                done.leave(key, "it is not enabled")
            elif section == "mcp_servers" or entry.get("type") == "mcp":
                with done.carrying(key, "an instance of packs.mcp, whose tools need approval until 'read_only' is set"):
                    instance, settings = server_settings(name, entry)
                    done.add_pack(f"mcp/{instance}", settings)
            elif name in _TOOLSETS:
                config = dict(entry.get("config", {}))
                with done.carrying(key, f"packs.{_TOOLSETS[name]}"):
                    done.add_pack(_TOOLSETS[name], _connection(name, config, done))
                    for unused in config:
                        done.leave(f"{key}.config.{unused}")
            else:
                done.leave(key)
    if cluster is not False:
        why = "HolmesGPT uses kubectl's current cluster, and rootcall only one that is named"
        done.leave("toolsets.kubernetes/core", f"{why}; set packs.kubernetes.kubeconfig, or KUBECONFIG")


def _connection(name: str, config: dict[str, Any], done: Conversion) -> dict[str, Any]:
    """Return a toolset's connection settings, removing from `config` the keys that were used."""

    def take(*keys: str) -> Any:
        return next(filter(lambda value: value is not None, [config.pop(key, None) for key in keys]), None)

    url = take("prometheus_url", "api_url", "url", "site_api_url")
    settings = {
        "url": url,
        "username": take("username"),
        "password": take("password"),
        "headers": fixed_headers(take("headers"), take("additional_headers")),
        "insecure_skip_verify": take("verify_ssl", "prometheus_ssl_enabled") is False or None,
        "timeout": take("timeout_seconds", "request_timeout", "timeout"),
    }
    key = take("api_key", "dd_api_key")
    if _TOOLSETS[name] == "datadog":
        uses = [*done.config.get("packs", {}).get("datadog", {}).get("use", ()), _DATADOG_USES[name.partition("/")[2]]]
        site = re.fullmatch(r"https://api\.([\w.]+)/?", str(url))
        place = {"url": None, "site": site[1]} if site else {}
        return settings | place | {"api_key": key, "app_key": take("app_key", "dd_app_key"), "use": uses}
    if not url:
        raise InputError("it has no URL, and rootcall does not search a cluster for servers")
    if name != "grafana/dashboards" and (uid := take("grafana_datasource_uid")):
        part = uid if VARIABLE.fullmatch(str(uid)) else quote(str(uid), safe="")
        settings["url"] = f"{str(url).rstrip('/')}/api/datasources/proxy/uid/{part}"
    return settings | ({"auth_header": key and f"ApiKey {key}"} if name.startswith("elastic") else {"token": key})


def _paths(rest: dict[str, Any], key: str, place: str, folder: Path, done: Conversion) -> list[str]:
    given, found = rest.pop(key, []), []
    for item in given if isinstance(given, list) else [given]:
        written = Path(_with_variables(str(item))).expanduser()
        with done.carrying(f"{key} {item}", place):
            if not (path := next((path for path in (folder / written, written) if os.access(path, os.F_OK)), None)):
                raise InputError(f"it is not on this machine; add it under {place} where it is")
            found.append(str(path.absolute()))
    return found
