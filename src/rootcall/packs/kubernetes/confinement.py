"""Tests of whether a tool call provably reads nothing outside the allowed namespaces."""

from collections.abc import Collection, Mapping
from typing import Any

from rootcall.packs.kubernetes.kinds import BUILT_IN, find_kind


def in_namespace(given: Mapping[str, Any], allowed: Collection[str]) -> bool:
    return given["namespace"] in allowed


def of_get(given: Mapping[str, Any], allowed: Collection[str]) -> bool:
    """Allow only built-in namespaced kinds, since only the cluster knows whether a custom kind is namespaced."""
    kind = find_kind(given["kind"], BUILT_IN.values())
    return in_namespace(given, allowed) and kind is not None and kind.namespaced


def of_snapshot(given: Mapping[str, Any], allowed: Collection[str]) -> bool:
    return in_namespace(given, allowed) and bool(given["alone"])


def of_logs(given: Mapping[str, Any], allowed: Collection[str]) -> bool:
    return all(log.partition("/")[0] in allowed for log in given["logs"])
