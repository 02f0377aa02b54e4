"""Asks the installed product what it has. Nothing is contacted."""

import asyncio
import json
import os
import tempfile
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from importlib.resources import as_file, files
from pathlib import Path
from typing import get_args, get_origin
from unittest.mock import patch

import typer
from pydantic import BaseModel

from rootcall.app.config import Config
from rootcall.cli import app

ROOT = Path(__file__).parents[2]
NOWHERE = "http://127.0.0.1:9"

# The least with which a pack loads with all of its parts. For any other, that is a URL.
_SETTINGS = {
    "beam": {"node": "NODE@127.0.0.1", "cookie": "dummy"},
    "cloudwatch": {"url": NOWHERE, "region": "us-east-1"},
    "confluence": {"url": NOWHERE, "spaces": ["OPS"]},
    "datadog": {"url": NOWHERE, "api_key": "dummy", "app_key": "dummy"},
    "files": {"logs": ["none.jsonl"], "traces": ["none.csv"]},
    "gce": {"url": NOWHERE, "project": "project", "token": "dummy"},
    "git": {"repositories": {"COMPONENT": "none"}},
    "host": {"name": "HOST"},
    "notion": {"url": NOWHERE, "token": "dummy"},
    "postgres": {"url": "postgresql://rootcall@127.0.0.1:9/none", "name": "SERVER"},
    "slack": {"url": NOWHERE, "token": "dummy", "signing_secret": "dummy", "channel": "C0"},
    "webhook": {},
}
_MODELS = {"bundle": ["pack:Settings"], "mcp": ["settings:Local", "settings:Remote"]}
_ENVIRONMENT = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}


def commands(command=None, context=None, path="rootcall"):
    """Pairs of a command as it is typed and what typer made of it."""
    command = command or typer.main.get_command(app)
    context = typer.Context(command, parent=context, resilient_parsing=True)
    yield path, command
    for name in getattr(command, "commands", ()):
        yield from commands(command.resolve_command(context, [name])[1], context, f"{path} {name}")


def _built_in():
    found = (one for one in entry_points(group="rootcall.packs") if one.module.startswith("rootcall."))
    return {one.name: one for one in sorted(found, key=lambda one: one.name)}


@cache
def packs():
    with tempfile.TemporaryDirectory() as folder, as_file(files("rootcall.app") / "demo.zip") as demo:
        kubeconfig = Path(folder, "kubeconfig")
        contexts, clusters = (
            [{"name": "c", "context": {"cluster": "c"}}],
            [{"name": "c", "cluster": {"server": NOWHERE}}],
        )
        kubeconfig.write_text(json.dumps({"contexts": contexts, "clusters": clusters}))
        settings = _SETTINGS | {"bundle": {"path": str(demo)}, "kubernetes": {"kubeconfig": str(kubeconfig)}}
        with patch.dict(os.environ, _ENVIRONMENT):
            return {name: one.load()(settings.get(name, {"url": NOWHERE})) for name, one in _built_in().items()}


def settings_of_packs():
    """The models of each pack's settings. A pack with two takes either."""
    found = {}
    for name, entry in _built_in().items():
        places = (place.partition(":") for place in _MODELS.get(name, [":Settings"]))
        found[name] = [
            getattr(import_module(f"{entry.module}.{inner}".rstrip(".")), model) for inner, _, model in places
        ]
    return found


def configuration_keys():
    """Every key of the file, the packs' included, as `keys_of` gives them."""
    yield from keys_of(Config)
    for name, models in settings_of_packs().items():
        for model in models:
            yield from keys_of(model, f"packs.{name}.")


def keys_of(model, prefix="", within=()):
    """Triples of a dotted key, the model that has it and its name there. `NAME` stands for a key of the user's."""
    model.model_rebuild()
    for name, field in model.model_fields.items():
        key = f"{prefix}{field.alias or name}"
        yield key, model, name
        for step, inner in models_in(field.annotation):
            if inner not in (*within, model):
                yield from keys_of(inner, f"{key}{step}.", (*within, model))


def models_in(hint, step=""):
    """Pairs of the step from a key to a model in its type, such as `.NAME` or `[]`, and that model."""
    if isinstance(hint, type) and not get_origin(hint) and issubclass(hint, BaseModel):
        yield step, hint
    for argument in get_args(hint):
        yield from models_in(argument, step + {dict: ".NAME", tuple: "[]", list: "[]"}.get(get_origin(hint), ""))


@cache
def openapi():
    from rootcall.app.metrics import Metrics
    from rootcall.app.service import open_service
    from rootcall.app.wiring import Options
    from rootcall.server.application import application
    from rootcall.server.dependencies import AppState

    async def described():
        trackers = {
            name: {"url": NOWHERE, "webhook_secret": "dummy"} for name in ("github", "jira", "linear", "pagerduty")
        }
        config = {"packs": trackers | {"slack": _SETTINGS["slack"]}}
        async with open_service(Options(config=config, keep=False, use_model=False)) as service:
            return application(AppState(service), Metrics(service.store)).openapi()

    with patch.dict(os.environ, clear=True):
        return asyncio.run(described())
