"""The pages under docs/reference/."""

import ast
import asyncio
import inspect
import json
import re
import textwrap
from enum import Enum
from functools import cache
from itertools import pairwise
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin
from unittest.mock import MagicMock

from pydantic import BaseModel, ByteSize
from pydantic_core import to_jsonable_python

from rootcall.app.config import Config
from rootcall.cases.builtin_tools import with_builtin_tools
from rootcall.core.changes import STORE_TOOL
from rootcall.core.diagnosis import CAUSES
from rootcall.core.times import Duration, span
from rootcall.core.units import Unit, quantity
from rootcall.sdk.changes import changes_tool
from rootcall.sdk.http import Connection
from rootcall.sdk.tickets.tracker import TrackerSettings
from scripts.reference import product, sdk

FOLDER = product.ROOT / "docs/reference"
NOTICE = "<!-- Generated from the code by `make reference`. -->"

_WORDS = {
    "str": "text",
    "int": "integer",
    "float": "number",
    "bool": "true or false",
    "dict": "mapping",
    "Any": "anything",
}
# Where keys are explained, for those that are not on the page of their own name.
_PAGES = {
    "bundles": "bundle",
    "configuration": "packs topology notes causes agent prompts triage tools alertmanager",
    "fixes": "actions remedy",
    "integrations": "cloudwatch datadog elasticsearch files grafana jaeger loki opensearch tempo",
    "knowledge": "confluence notion",
    "models": "model fallback_models summary_model",
    "operating": "server",
    "plugins": "mcp",
    "safety": "redaction",
    "server": "routes webhook",
    "tickets": "github jira linear pagerduty",
    "watching": "watch watchers schedules",
}
# Groups of keys that several packs share, each described once: what one is called, and its introduction.
_SHARED = {
    Connection: ("connection", "The keys for reaching a server over HTTP. Redirects are never followed."),
    TrackerSettings: ("tracker", "The keys that GitHub, Jira, Linear and PagerDuty share, beside a connection's."),
}


def generated():
    pages = {"commands": commands, "tools": tools, "checks": checks, "configuration": configuration, "sdk": sdk_names}
    return {FOLDER / f"{name}.md": "\n\n".join([NOTICE, *filter(None, page())]) + "\n" for name, page in pages.items()}


def _explained(name):
    page = product.ROOT / "docs" / f"{next((page for page, names in _PAGES.items() if name in names.split()), name)}.md"
    title = page.read_text().partition("\n")[0].removeprefix("# ")
    return f"See [{title}](../{page.name})."


def _prose(text):
    """On one line, with what Markdown would take for a tag kept as text."""
    return re.sub(r"(`[^`]*`)|<", lambda match: match[1] or "&lt;", " ".join((text or "").split()))


def _table(headings, rows):
    lines = ["| " + " | ".join(_prose(cell).replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|" + "---|" * len(headings), *lines]) if lines else ""


def commands():
    yield "# Command reference"
    yield "[Commands](../commands.md) explains how they are used. Each also takes `--help`."
    for path, command in product.commands():
        yield f"## `{path}`"
        yield "\n\n".join(map(_prose, inspect.cleandoc(command.help or "").split("\n\n")))
        yield _table(("Argument or flag", "Default", "Meaning"), map(_flag, command.params))


def _flag(one):
    if one.param_type_name == "argument":
        name = (one.metavar or one.name.upper()).strip("[].") + "…" * (one.nargs < 0)
    else:
        name = ", ".join((*one.opts, *one.secondary_opts)) + ("" if one.is_flag else f" {one.metavar or 'VALUE'}")
    usual = "" if one.default is None or one.default is False or one.default == "" else f"`{one.default}`"
    return f"`{name}`", "required" if one.required else usual, one.help


def tools():
    yield "# Tool and action reference"
    yield (
        "A tool only reads. A model is given those of the configured packs, and `rootcall tools` lists and calls them. "
        "An action writes, and [needs approval](../fixes.md). A parameter that ends in `?` is optional."
    )
    yield "## In every case"
    yield "Each is offered once there is something for it to read; `evidence_summary` needs `summary_model`."
    yield _table(("Tool", "What it does", "Parameters"), map(_tool, _own_tools()))
    for name, pack in product.packs().items():
        offered = [one for one in pack.tools if one.for_model]
        actions = [getattr(one, "schema", one) for one in pack.actions]
        yield f"## {name}" if offered or actions else ""
        yield _table(("Tool", "What it does", "Parameters"), map(_tool, offered))
        rows = ((f"`{one.name}`", one.description, _parameters(one.parameters)) for one in actions)
        yield _table(("Action", "What it does", "Parameters"), rows)


def _own_tools():
    """They are made for a case, so here is a stand-in for one that has something for each to read."""
    case, inputs = MagicMock(), MagicMock()
    case.gateway.extended = lambda tools: made.extend(tools) or case.gateway
    made = []
    asyncio.run(with_builtin_tools(case, inputs))
    return [*made, changes_tool(STORE_TOOL, case.runtime.store.changes.between)]


def _tool(one):
    return f"`{one.name}`", one.description, _parameters(one.schema)


def _parameters(schema):
    described = []
    for name, one in schema.get("properties", {}).items():
        notes = [one.get("description"), " or ".join(map(str, one.get("enum", ())))]
        note = "; ".join(filter(None, notes))
        described.append(f"`{name}{'?' * (name not in schema.get('required', ()))}`" + (f" ({note})" if note else ""))
    return ", ".join(described)


def checks():
    yield "# Check reference"
    yield "What rootcall judges with no model: the causes that it can name, and the thresholds of each skill."
    yield "## Metrics, logs and traces"
    yield "[How it works](../triage.md) explains the ranking."
    yield _causes(CAUSES)
    for name, pack in product.packs().items():
        own = {label: meaning for label, meaning in pack.causes.items() if name != "bundle" and label not in CAUSES}
        yield f"## {name}" if own or pack.skills else ""
        yield _causes(own)
        for skill in pack.skills:
            yield f"The skill `{skill.name}`. Where a reading has a limit, a threshold is a multiple of that."
            yield _table(("Gauge", "Warning", "Critical", "Also", "Cause"), map(_gauge, skill.gauges))


def _causes(causes):
    return _table(("Cause", "Meaning"), ((f"`{label}`", meaning) for label, meaning in causes.items()))


def _gauge(one):
    side = "under" if one.below else "over"
    marks = ("" if mark is None else f"{side} {mark:,.12g}" for mark in (one.warning, one.critical))
    also = {
        "judged by its rise": one.counter,
        "a watcher forecasts when it fills": one.fills,
        f"a watcher reports a departure of {quantity(one.floor or 0, one.unit)}": one.floor is not None,
    }
    unit = "" if one.unit is Unit.NONE else f" ({one.unit.name.lower().replace('_', ' ')})"
    return f"`{one.name}`{unit}", *marks, "; ".join(filter(also.get, also)), one.cause and f"`{one.cause}`"


def sdk_names():
    yield "# SDK reference"
    yield "What a pack may import beside `rootcall.plugin`. See [The SDK](../plugins.md#the-sdk)."
    for module in sdk.modules():
        yield f"## {module.__name__}"
        yield _prose(sdk.first_paragraph(module.__doc__))
        yield _table(
            ("Name", "Summary"), ((f"`{name}`", sdk.summary(module.__name__, name)) for name in module.__all__)
        )


def configuration():
    yield "# Configuration reference"
    yield (
        "Every key of `rootcall.yaml`; [Configuration](../configuration.md) explains the file. "
        "`NAME` is a name of yours, and `[]` an item of a list. "
        "A duration is seconds, or like `90s` and `2h`; a size is bytes, or like `8MiB`."
    )
    sections = {}
    for key, *rest in product.keys_of(Config):
        sections.setdefault(re.match(r"\w+", key)[0], []).append((key, *rest))
    yield _keys([keys[0] for keys in sections.values() if len(keys) == 1], _explained)
    for name, (section, *keys) in sections.items():
        yield f"## {name}\n\n{_prose(meaning(*section[1:]))} {_explained(name)}\n\n{_keys(keys)}" if keys else ""
    for model, (word, introduction) in _SHARED.items():
        yield f"## {word.capitalize()}s\n\n{introduction}"
        yield _keys(_unshared(model, [group for group in _SHARED if group is not model]))
    yield from _packs()


def _packs():
    first_with = {}
    for name, models in product.settings_of_packs().items():
        yield f"## packs.{name}\n\n{_explained(name)}"
        if (first := first_with.setdefault(tuple(models), name)) != name:
            yield f"It has the same keys as [`packs.{first}`](#packs{first})."
            continue
        for model in models:
            if shared := _shared_by(model):
                yield f"{'It takes' if model is models[0] else 'Or it takes'} the keys of {shared}, and these:"
            yield _keys(_unshared(model, _SHARED))


def _shared_by(model):
    """Links to the groups of keys that a model inherits, or nothing."""
    return " and ".join(f"a [{word}](#{word}s)" for group, (word, _) in _SHARED.items() if issubclass(model, group))


def _unshared(model, groups):
    """A model's keys, less those that it inherits unchanged from one of the groups, and all that is under those."""
    keys = list(product.keys_of(model))
    shared = [key for key, owner, name in keys if _declarer(owner, name) in groups]
    return [row for row in keys if not any(f"{row[0]}.".startswith(f"{key}.") for key in shared)]


def _keys(keys, more=lambda key: ""):
    """A table of keys. Where several hold the same kind of mapping, its keys are listed under the first alone."""
    rows, first_with, repeats = [], {}, ()
    for key, owner, name in keys:
        if key.startswith(repeats):
            continue
        field, notes = owner.model_fields[name], [meaning(owner, name), more(key)]
        kind = _kind(Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation)
        for step, inner in product.models_in(field.annotation):
            subject = "Each" if step else "It"
            if (first := first_with.setdefault(inner, key + step)) != key + step:
                notes.append(f"{subject} has the same keys as `{first}`.")
                repeats += (f"{key}{step}.",)
            elif shared := _shared_by(inner):
                notes.append(f"{subject} takes the keys of {shared}.")
        rows.append((f"`{key}`", kind, _default(field, kind), " ".join(notes)))
    return _table(("Key", "Type", "Default", "Meaning"), rows)


def _kind(hint):
    origin, arguments = get_origin(hint), [one for one in get_args(hint) if one not in (type(None), ...)]
    if origin is Annotated:
        return "duration" if get_args(Duration)[1] in arguments else _kind(arguments[0])
    if origin is Literal or (isinstance(hint, type) and issubclass(hint, Enum)):
        return ", ".join(f"`{getattr(one, 'value', one)}`" for one in arguments or hint)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(_kind, arguments)))
    if origin in (tuple, list, frozenset):
        return f"list: {_kind(arguments[0])}"
    if origin is None and isinstance(hint, type) and issubclass(hint, BaseModel):
        return "connection" if issubclass(hint, Connection) else "mapping"
    name = (origin or hint).__name__
    return "size" if hint is ByteSize else "network" if name.endswith("Network") else _WORDS.get(name, name.lower())


def _default(field, kind):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or isinstance(value, BaseModel) or value in ("", (), [], {}):
        return ""
    if kind in ("duration", "size"):
        return span(value) if kind == "duration" else quantity(value, Unit.BYTES)
    plain = sorted(value) if isinstance(value, frozenset) else to_jsonable_python(value)
    return f"`{plain if isinstance(plain, str) else json.dumps(plain).removesuffix('.0')}`"


def meaning(model, name):
    """What a key means: the string below its declaration, which is read here so that no command pays for it."""
    return model.model_fields[name].description or _docstrings(_declarer(model, name)).get(name, "")


def _declarer(model, name):
    return next(base for base in model.__mro__ if name in inspect.get_annotations(base))


@cache
def _docstrings(model):
    """The string that follows each field in the class that declares it."""
    body = ast.parse(textwrap.dedent(inspect.getsource(model))).body[0].body
    pairs = (pair for pair in pairwise(body) if isinstance(pair[0], ast.AnnAssign) and isinstance(pair[1], ast.Expr))
    return {field.target.id: after.value.value for field, after in pairs}
