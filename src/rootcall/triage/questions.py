"""Reads what a question or a ticket is about from its words."""

import re

from rootcall.core.regex import regex
from rootcall.triage.system_map import SystemMap

LONGEST_TEXT = 4000  # characters; what is being asked about comes early
LEAST_STEM = 3  # letters; a shorter word is part of too many names

_WORD = regex(r"[a-z0-9](?:[\w.:/-]*[a-z0-9])?")
_PLACES = (
    regex(r"\b(?:namespace|ns|cluster)\b[ :=]*['\"`]?([\w.-]+)"),
    regex(r"(?<![\w.-])([\w.-]+)['\"`]? (?:namespace|cluster)\b"),
)
_SUBJECT = regex(
    r"(?:\bwhy (?:is|are|does|do|did|was|were|has|have|ca|wo|can|will)(?:n'?t|not| not)?"
    r"|\b(?:wrong|up|issues?|problems?|going on|happening|matter) with|\bwhat happened to|\bwhy|^is)"
    r" (?:(?P<article>my|our|the|this|that|these|those|an?|all|some) )?(?P<words>[\w.'\"`/:-]+(?: [\w.-]+){0,3})"
)
_KINDS = frozenset(
    [
        "pod",
        "pods",
        "deployment",
        "statefulset",
        "daemonset",
        "cronjob",
        "job",
        "service",
        "workload",
        "container",
        "app",
        "application",
        "server",
    ]
)
# Things that live outside any cluster, so that a question about one is not answered with a broken pod.
_MACHINES = frozenset(["droplet", "vm", "lambda", "bucket", "laptop", "ec2", "rds", "vps"])
_GENERAL = _KINDS | frozenset(
    [
        "i",
        "we",
        "you",
        "it",
        "its",
        "they",
        "there",
        "everything",
        "anything",
        "something",
        "nothing",
        "nobody",
        "everyone",
        "so",
        "no",
        "not",
        "one",
        "none",
        "site",
        "website",
        "web",
        "api",
        "backend",
        "frontend",
        "system",
        "platform",
        "stack",
        "environment",
        "production",
        "prod",
        "staging",
        "dev",
        "cluster",
        "namespace",
        "node",
        "nodes",
        "host",
        "machine",
        "database",
        "db",
        "cache",
        "queue",
        "disk",
        "volume",
        "network",
        "dns",
        "ingress",
        "kubernetes",
        "k8s",
        "latency",
        "cpu",
        "memory",
        "load",
        "traffic",
        "throughput",
        "performance",
        "error",
        "errors",
        "response",
        "request",
        "requests",
        "alert",
        "alerts",
        "p50",
        "p90",
        "p95",
        "p99",
        "4xx",
        "5xx",
        "http",
        "https",
        "tls",
        "ssl",
        "rollout",
        "release",
        "deploy",
        "build",
        "new",
        "latest",
        "last",
        "first",
        "main",
        "whole",
        "slow",
        "high",
        "low",
        "down",
        "broken",
        "failing",
        "crashing",
        "my",
        "our",
        "the",
        "in",
        "on",
        "at",
        "of",
        "to",
        "for",
        "with",
    ]
)
_NAME_SUFFIXES = ("service", "svc", "server", "deployment", "app", "api")


def names_in(text: str, system: SystemMap) -> list[str]:
    """Return the entities that the text names, in its order. The name of a namespace is a place, not a subject."""
    text = text[:LONGEST_TEXT].lower().replace("’", "'")
    unplaced = text
    for pattern in _PLACES:
        unplaced = pattern.sub(lambda place: _unless_place(place, system), unplaced)
    found = [
        key
        for word in dict.fromkeys(_WORD.findall(unplaced))
        for key in system.named(word)
        if system.nodes[key].subject.kind != "Namespace"
    ]
    if not found and (subject := _subject_words(text)):
        found = [key for word in subject[1] if word not in _GENERAL for key in _resembling(word, system)]
    return list(dict.fromkeys(found))


def absent_subject(text: str, system: SystemMap) -> str | None:
    """Return the particular thing that a question asks about, if the map has nothing like it.

    "Why is the site slow?" asks about everything. "Why is billing down?" and "my VM" each name one thing.
    """
    if not (subject := _subject_words(text[:LONGEST_TEXT].lower().replace("’", "'"))):
        return None
    article, words, plural = subject
    if machine := next((place for place, word in enumerate(words) if word in _MACHINES), None):
        return " ".join(words[: machine + 1])
    if words[0] in _MACHINES:
        return words[0]
    name, *rest = words[1:] if words[0] in _KINDS and len(words) > 1 else words
    places = {place for node in system.nodes.values() for place in (node.subject.namespace, node.subject.cluster)}
    if name in _GENERAL or name in places or name.isdigit() or system.named(name) or _resembling(name, system):
        return None
    if rest[:1] in (["namespace"], ["cluster"]):
        return None
    is_identifier, has_kind = bool(re.search(r"[a-z][-_][a-z0-9]", name)), bool(rest) and rest[0] in _KINDS
    is_proper_noun = article is None and not plural
    return name if is_identifier or has_kind or is_proper_noun or words[0] in _KINDS - {"pods"} else None


def _subject_words(text: str) -> tuple[str | None, list[str], bool] | None:
    """Return the article before a question's subject, the words from there on, and whether its verb is plural."""
    if not (match := _SUBJECT.search(text)) or not (words := _WORD.findall(match["words"])):
        return None
    return match["article"], words, bool(re.match(r"why (?:are|do|were|have|ca|wo)(?:n'?t|not)?\b", match[0]))


def _unless_place(match: re.Match[str], system: SystemMap) -> str:
    name = match[1].strip(".")
    is_place = any(name in (node.subject.namespace, node.subject.cluster) for node in system.nodes.values())
    return "" if is_place else match[0]


def _resembling(word: str, system: SystemMap) -> list[str]:
    """Return the entities with similar names: `mail-api` or `mailservice` for `mail`, `payment` for `payments`."""
    stem = word.removesuffix("s")
    if len(stem) < LEAST_STEM:
        return []
    forms = {stem, f"{stem}s"}
    forms |= {f"{form}{suffix}" for form in forms for suffix in _NAME_SUFFIXES}
    return [
        key
        for key, node in system.nodes.items()
        if node.subject.kind != "Namespace" and _has_part(node.subject.name.lower(), forms)
    ] or system.running(word)


def _has_part(name: str, forms: set[str]) -> bool:
    return any(f"-{form}-" in f"-{name.replace('_', '-')}-" for form in forms)
