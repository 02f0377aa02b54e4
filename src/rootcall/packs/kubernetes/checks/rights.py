"""Whether service accounts may do what their workloads try, or what a person asks about."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rootcall.packs.kubernetes.checks.context import FAILING_SECONDS, Cleared, Context, Fault, Verdicts, sentences
from rootcall.packs.kubernetes.checks.deletion import stuck_objects
from rootcall.packs.kubernetes.cluster import Cluster
from rootcall.packs.kubernetes.kinds import BUILT_IN, RIGHTS, find_kind, plural_of
from rootcall.packs.kubernetes.objects import Fields, Resource, named
from rootcall.packs.kubernetes.pod_logs import PodLogLine
from rootcall.sdk.text import listed
from rootcall.sdk.times import DAY

MOST_RULES = 4
_QUOTE = r"\\{0,3}\""  # a log may hold the API server's answer as JSON inside JSON
_DENIAL = re.compile(
    rf"system:serviceaccount:(?P<home>[\w-]+):(?P<account>[\w.-]+){_QUOTE} cannot (?P<verb>\w+) resource "
    rf"{_QUOTE}(?P<resource>[\w./-]+){_QUOTE} in API group {_QUOTE}(?P<group>[\w.-]*){_QUOTE}"
    rf"(?: in the namespace {_QUOTE}(?P<namespace>[\w-]+))?"
)
_FORBIDDEN = re.compile(r"(?i)\bforbidden\b|\b403\b")
_ATTEMPT = re.compile(r"\b(get|list|watch|create|update|patch|delete)(?:ing)? (?:the |any |an? )?([a-z]+)")


@dataclass(frozen=True)
class Request:
    verb: str
    resource: str
    group: str
    namespace: str
    """Empty across the whole cluster."""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} " + (f"in {self.namespace}" if self.namespace else "across the cluster")


@dataclass(frozen=True)
class Grant:
    binding: Resource
    role: Resource | None


def check_rights(context: Context) -> Verdicts:
    for workload, lines in context.logs.items():
        refusals = [
            entry for entry in lines if _FORBIDDEN.search(entry.line.message) or "serviceaccount:" in entry.line.message
        ]
        if refusals and _is_ongoing(context, workload, refusals[-1]):
            yield from _refused(context, workload, refusals)
    yield from _asked_about(context)


def _is_ongoing(context: Context, workload: Resource, entry: PodLogLine) -> bool:
    cluster = context.cluster
    return (
        not cluster.ready_pods(workload)
        or bool(context.troubled_pods(workload))
        or cluster.is_recent(entry.line.time or cluster.now, FAILING_SECONDS)
    )


def account_of(cluster: Cluster, workload: Resource) -> Resource:
    name = cluster.sample_pod(workload).template.text("spec.serviceAccountName") or "default"
    return _account(cluster, workload.namespace, name)


def _account(cluster: Cluster, namespace: str, name: str) -> Resource:
    return cluster.find("ServiceAccount", namespace, name) or named("ServiceAccount", namespace, name)


def _refused(context: Context, workload: Resource, refusals: list[PodLogLine]) -> Verdicts:
    """Yield the fault for the API server's refusals in a log.

    A bare 403 counts only if it explains a stuck finalizer.
    """
    cluster = context.cluster
    denials = ((_DENIAL.search(entry.line.message), entry) for entry in reversed(refusals))
    match, entry = next((pair for pair in denials if pair[0]), (None, refusals[-1]))
    account = _account(cluster, match["home"], match["account"]) if match else account_of(cluster, workload)
    blocked = list(_blocked_finalizers(context, workload, account))
    if match:
        request = Request(match["verb"], match["resource"], match["group"], match["namespace"] or "")
    elif blocked:
        request = blocked[0][1]
    else:
        return
    if _allows(cluster, account, request):
        yield Cleared(workload, f"{workload.name} was refused, but {account} may {request} now.", over=True)
        return
    held, quotes, roles = _granted_instead(cluster, account, request)
    stuck = [resource for resource, needed in blocked if needed.resource == request.resource]
    text = sentences(
        f"{workload.name} runs as {account}, which may not {request}.",
        held,
        f"So it cannot take the finalizer off {stuck[0]}, which stays Terminating." if stuck else "",
        f"Its log says: {entry.words}",
    )
    changed = max(part.changed for part in (workload, cluster.sample_pod(workload), *roles))
    # Many controllers ask for more than they need, and log the refusal for years.
    matters = (
        stuck or context.troubled_pods(workload) or workload.name in context.asked or cluster.is_recent(changed, DAY)
    )
    since = next((entry.line.time for entry in refusals if entry.line.time), None)
    yield Fault(
        workload,
        "missing_permission",
        text,
        (entry.citation, *quotes),
        since,
        (account, *roles),
        stuck,
        minor=not matters,
    )


def _blocked_finalizers(context: Context, workload: Resource, account: Resource) -> Iterator[tuple[Resource, Request]]:
    """Yield the objects that wait for a finalizer, and that this workload watches but may not edit."""
    cluster = context.cluster
    for resource, _ in stuck_objects(context):
        group = resource.text("apiVersion").rpartition("/")[0]
        watch, patch, update = (
            Request(verb, plural_of(resource.kind), group, resource.namespace) for verb in ("list", "patch", "update")
        )
        mentions = any(resource.name in entry.line.message for entry in context.logs[workload])
        cares = resource.get("metadata.finalizers") and (mentions or _allows(cluster, account, watch))
        if (
            cares
            and _knows_roles(cluster, account)
            and not (_allows(cluster, account, patch) or _allows(cluster, account, update))
        ):
            yield resource, patch


def _asked_about(context: Context) -> Iterator[Fault]:
    """Answer a question such as "why can't the account builder list pods?"."""
    cluster = context.cluster
    attempts = [
        (verb, kind)
        for verb, word in _ATTEMPT.findall(context.question)
        if (kind := find_kind(word, BUILT_IN.values()))
    ]
    for account in cluster.all("ServiceAccount") if attempts else ():
        if account.name not in context.asked or account.name == "default" or not _knows_roles(cluster, account):
            continue
        for verb, kind in attempts:
            request = Request(verb, kind.plural, kind.group, account.namespace if kind.namespaced else "")
            if not _allows(cluster, account, request):
                held, quotes, roles = _granted_instead(cluster, account, request)
                since = max(part.changed for part in (account, *roles))
                yield Fault(account, "missing_permission", f"{account} may not {request}. {held}", quotes, since, roles)


def _knows_roles(cluster: Cluster, account: Resource) -> bool:
    return all(cluster.knows(kind, account.namespace) for kind in RIGHTS)


def _grants(cluster: Cluster, account: Resource) -> Iterator[Grant]:
    groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{account.namespace}")
    for binding in cluster.anywhere("RoleBinding", "ClusterRoleBinding"):
        if any(
            subject.text("name") in groups or _is(subject, binding, account) for subject in binding.each("subjects")
        ):
            yield Grant(binding, cluster.find(*_role_key(binding)))


def _is(subject: Fields, binding: Resource, account: Resource) -> bool:
    return (subject.text("kind"), subject.text("namespace") or binding.namespace, subject.text("name")) == account.key


def _role_key(binding: Resource) -> tuple[str, str, str]:
    kind = binding.text("roleRef.kind")
    return kind, binding.namespace if kind == "Role" else "", binding.text("roleRef.name")


def _allows(cluster: Cluster, account: Resource, request: Request) -> bool:
    return any(
        grant.role and grant.binding.namespace in ("", request.namespace) and _covers(grant.role, request)
        for grant in _grants(cluster, account)
    )


def _covers(role: Resource, request: Request) -> bool:
    asked = {"verbs": request.verb, "resources": request.resource, "apiGroups": request.group}
    rules = (rule for rule in role.each("rules") if not rule.get("resourceNames"))
    return any(all({"*", value} & set(rule.texts(key)) for key, value in asked.items()) for rule in rules)


def _granted_instead(cluster: Cluster, account: Resource, request: Request) -> tuple[str, list[str], list[Resource]]:
    """Return what the account's own roles allow instead: a description, its quotes, and the roles."""
    grants = [
        grant
        for grant in _grants(cluster, account)
        if any(_is(subject, grant.binding, account) for subject in grant.binding.each("subjects"))
    ]
    if not grants:
        return _unbound(cluster, account), [], []
    texts = []
    for grant in grants[:MOST_RULES]:
        kind, namespace, name = _role_key(grant.binding)
        if grant.role is None:
            absent = ", which does not exist" if cluster.lacks(kind, namespace, name) else ""
            texts.append(f"{grant.binding} gives it {kind} {name}{absent}.")
        elif _covers(grant.role, request):
            texts.append(f"{grant.binding} gives it {grant.role} only in {grant.binding.namespace}.")
        else:
            rules = sorted(grant.role.each("rules"), key=lambda rule: request.resource not in rule.texts("resources"))
            allowed = "; ".join(_rule_text(rule, request) for rule in rules[:MOST_RULES]) or "nothing"
            texts.append(f"Its {grant.role} lacks the verb {request.verb} on {request.resource}, and allows {allowed}.")
    roles = [grant.role for grant in grants[:MOST_RULES] if grant.role]
    quotes = [grants[0].binding.quote("roleRef"), *(role.quote("rules") for role in roles[:1])]
    return " ".join(texts), quotes, roles


def _unbound(cluster: Cluster, account: Resource) -> str:
    if not _knows_roles(cluster, account):
        return "Its roles could not be read."
    for binding in cluster.within(account.namespace, "RoleBinding"):
        for subject in binding.each("subjects"):
            key = (subject.text("kind"), subject.text("namespace") or binding.namespace, subject.text("name"))
            if key[0] == "ServiceAccount" and (key[2] == account.name or cluster.lacks(*key)):
                return f"No role is bound to it; {binding} names {key[1]}/{key[2]} instead."
    return "No role is bound to it."


def _rule_text(rule: Fields, request: Request) -> str:
    text = f"{listed(rule.texts('verbs'), 8)} on {listed(rule.texts('resources') or rule.texts('nonResourceURLs'))}"
    if request.resource in rule.texts("resources") and request.group not in rule.texts("apiGroups"):
        text += f" in the API group {listed([group or 'core' for group in rule.texts('apiGroups')])}"
    return text + (f" named {listed(names)}" if (names := rule.texts("resourceNames")) else "")
