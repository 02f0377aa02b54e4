"""Checks requests, and the replies of fakes, against a vendor's own OpenAPI specification."""

import json
import os
import re
from functools import cache
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from jsonschema import Draft4Validator, Draft202012Validator
from jsonschema.exceptions import best_match

from lab.servers import ROOT


@cache
def document(name):
    """What scripts/fetch-specs saved. A test that needs it is marked `servers`."""
    path = ROOT / "specs" / f"{name}.json"
    if not path.exists():
        missing = f"there is no specification of {name}; scripts/fetch-specs fetches it"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(missing)
    return json.loads(path.read_bytes(), object_hook=_with_null)


def _with_null(node):
    """OpenAPI 3.0 has a word of its own for what may be null."""
    return {"anyOf": [{"type": "null"}, node]} if node.get("nullable") is True else node


class Spec:
    def __init__(self, name):
        self._document = document(name)
        old = self._document["openapi"].startswith("3.0")
        self._root = (Draft4Validator if old else Draft202012Validator)(self._document)

    def guarding(self, answer, problems):
        """Wraps a fake's `answer`, and adds to `problems` whatever either side does that the vendor would not."""

        def guarded(request):
            status, body, *rest = answer(request)
            problems.extend([*self.request_problems(request), *self.reply_problems(request, status, body)])
            return status, body, *rest

        return guarded

    def request_problems(self, request):
        where = f"{request.method} {request.path}"
        operation, declared, in_path = self._operation(request)
        if operation is None:
            return [f"{where}: no such operation"]
        query = dict(parse_qsl(urlsplit(request.path).query))
        problems = [f"{where}: no such parameter: {name}" for name in query if ("query", name) not in declared]
        for (place, name), parameter in declared.items():
            value = {"path": in_path, "query": query, "header": request.headers}.get(place, {}).get(name)
            if value is not None:
                schema = self._resolved(parameter.get("schema", {}))
                problems += self.problems(_typed(value, schema), schema, f"{where}: {name}")
            elif parameter.get("required"):
                problems.append(f"{where}: {name} is missing")
        body = self._resolved(operation.get("requestBody", {}))
        if request.body and not body:
            problems.append(f"{where}: it takes no body")
        elif request.body or body.get("required"):
            problems += self.problems(json.loads(request.body or "null"), _schema_of(body), f"{where}: the body")
        return problems

    def reply_problems(self, request, status, body):
        """Specifications list few of the failures that can happen, so only a success has to be listed."""
        where = f"the {status} to {request.method} {request.path}"
        reply = (self._operation(request)[0] or {}).get("responses", {}).get(str(status))
        if reply is None:
            return [f"{where}: no such reply"] if status < 300 else []
        return self.problems(body, _schema_of(self._resolved(reply)), where)

    def problems(self, value, schema, where):
        error = best_match(self._root.evolve(schema=schema).iter_errors(value))
        return [f"{where}, at {error.json_path}: {error.message[:300]}"] if error else []

    def example(self, name):
        return json.loads(json.dumps(self._document["components"]["examples"][name]["value"]))

    def _operation(self, request):
        """The operation, its parameters by place and name, and the values in the path. A literal path wins."""
        parts, method = urlsplit(request.path).path.split("/"), request.method.lower()
        for template in sorted(self._document["paths"], key=lambda template: template.count("{")):
            item, wanted = self._document["paths"][template], template.split("/")
            if len(wanted) != len(parts) or method not in item:
                continue
            pairs = list(zip(wanted, parts, strict=True))
            if all(one == part or (one.startswith("{") and part) for one, part in pairs):
                listed = map(self._resolved, [*item.get("parameters", ()), *item[method].get("parameters", ())])
                in_path = {one[1:-1]: unquote(part) for one, part in pairs if one.startswith("{")}
                return item[method], {(one["in"], one["name"]): one for one in listed}, in_path
        return None, {}, {}

    def _resolved(self, node):
        while "$ref" in node:
            keys, node = node["$ref"].split("/")[1:], self._document
            for key in keys:
                node = node[key]
        return node


def _schema_of(message):
    return message.get("content", {}).get("application/json", {}).get("schema", {})


def _typed(text, schema):
    kind = schema.get("type")
    if kind == "array":
        return text.split(",")
    is_literal = kind in ("integer", "number", "boolean") and re.fullmatch(r"-?\d+(\.\d+)?|true|false", text)
    return json.loads(text) if is_literal else text
