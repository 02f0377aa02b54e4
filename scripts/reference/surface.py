"""The public surface, as one line for each thing that a user's program or configuration can rely on."""

import dataclasses
import inspect
import re
from enum import Enum
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

import rootcall
from rootcall.core.diagnosis import CAUSES
from scripts.reference import product, sdk

SNAPSHOTS = product.ROOT / "tests/release/surface"
PROMISED = SNAPSHOTS / "promised.txt"
OPTIONAL = ", optional"
# What rootcall itself uses of the types that it exports. docs/plugins.md lists the same.
INTERNAL = re.compile(
    r"python rootcall\.plugin\.(Action\.bind|AccessRole\.covers|Caller\.require|Gauge\.(crossed|describe)"
    r"|Reading\.(plain|restored)|Skill\.gauge|Pack\(tracker|Tool\((pack|summary))\b"
)


def current():
    parts = (commands, exports, reports, configuration, packs, routes)
    return {line for part in parts for line in part() if not INTERNAL.match(line)}


def read(path):
    return set(path.read_text().splitlines())


def broken(promised, now):
    """What was required may become optional, but not the other way round."""
    return sorted(line for line in promised if line not in now and line + OPTIONAL not in now)


def promise(lines):
    """Only ever adds, so that regenerating cannot hide a removal."""
    earlier = read(PROMISED) if PROMISED.exists() else set()
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(earlier | lines)))


def _either(line, *, required):
    return line if required else line + OPTIONAL


def commands():
    for path, command in product.commands():
        yield f"command {path}"
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        for place, one in enumerate(arguments, 1):
            yield _either(f"command {path} argument {place}", required=one.required)
        for one in command.params:
            for flag in () if one in arguments else (*one.opts, *one.secondary_opts):
                yield _either(f"command {path} {flag}{'' if one.is_flag else ' VALUE'}", required=one.required)


def exports():
    for module in (*map(import_module, ("rootcall", "rootcall.plugin")), *sdk.modules()):
        for name in module.__all__:
            where, value = f"python {module.__name__}.{name}", getattr(module, name)
            yield where
            if inspect.isclass(value):
                yield from _members(where, value)
            elif inspect.isfunction(value):
                yield from _parameters(where, value)


def _members(where, kind):
    if issubclass(kind, Enum):
        yield from (f"{where}.{one.name} = {one.value!r}" for one in kind)
    elif issubclass(kind, BaseModel):
        yield from (_either(f"{where}.{name}", required=one.is_required()) for name, one in kind.model_fields.items())
    elif dataclasses.is_dataclass(kind):
        yield from _parameters(where, kind)
    for base in kind.__mro__:
        for name, member in list(vars(base).items()) if base.__module__.startswith("rootcall") else ():
            function = getattr(member, "__func__", member)
            if not name.startswith(("_", "model_")) and inspect.isfunction(function):
                yield f"{where}.{name}"
                yield from _parameters(f"{where}.{name}", function)
            elif not name.startswith("_") and "property" in type(member).__name__:
                yield f"{where}.{name}"


def _parameters(where, function):
    named = (one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "cls"))
    for place, one in enumerate(named, 1):
        position = f" at {place}" if one.kind <= one.POSITIONAL_OR_KEYWORD else ""
        yield _either(f"{where}({one.name}{position})", required=one.default is one.empty)


def reports():
    for name, model in (("report", rootcall.Report), ("answer", rootcall.Answer)):
        yield from (f"json {key}" for key, _, _ in product.keys_of(model, f"{name}."))


def configuration():
    for key, owner, name in product.configuration_keys():
        yield _either(f"configuration {key}", required=owner.model_fields[name].is_required())
    for path in Path(rootcall.__file__).parent.rglob("*.py"):
        yield from (f"variable {name}" for name in re.findall(r'"(ROOTCALL_[A-Z_]+[A-Z])"', path.read_text()))


def packs():
    yield from (f"cause {label}" for label in CAUSES)
    for name, pack in product.packs().items():
        yield f"pack {name}"
        yield from (f"cause {label}" for label in pack.causes)
        for tool in (tool for tool in pack.tools if tool.for_model):
            yield from _fields(f"tool {tool.name}", tool.schema)
        for action in pack.actions:
            yield from _fields(f"action {action.name}", getattr(action, "schema", action).parameters)
        for skill in getattr(pack, "skills", ()):
            yield from (f"skill {skill.name} {gauge.name}" for gauge in skill.gauges)


def _fields(where, schema):
    yield where
    for name in schema.get("properties", ()):
        yield _either(f"{where}({name})", required=name in schema.get("required", ()))


def routes():
    document = product.openapi()

    def fields(content):
        """Those of the outermost object, or of a listing's items. A report's own are among the lines for JSON."""
        schema = resolved(content.get("application/json", {}).get("schema", {}))
        items = resolved(schema.get("properties", {}).get("items", {}).get("items", {}))
        return schema, [*schema.get("properties", ()), *(f"items[].{name}" for name in items.get("properties", ()))]

    def resolved(schema):
        schema = schema.get("anyOf", [schema])[0]
        return document["components"]["schemas"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            where = f"route {method.upper()} {re.sub('{[^}]*}', '{}', path)}"
            yield from _fields(where, fields(operation.get("requestBody", {}).get("content", {}))[0])
            for one in operation.get("parameters", ()):
                if one["in"] == "query":
                    yield _either(f"{where}?{one['name']}", required=one.get("required"))
            for status, reply in operation["responses"].items():
                if status.startswith("2"):
                    yield from (f"{where} gives {name}" for name in fields(reply.get("content", {}))[1])
