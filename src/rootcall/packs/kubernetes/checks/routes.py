"""Routes into the cluster: Ingresses, Gateway API routes, and proxies that a ConfigMap configures."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rootcall.packs.kubernetes.addresses import expanded, files_of, resolved, variables_of
from rootcall.packs.kubernetes.checks.context import Context, Fault, Message, Verdicts, sentences, squashed
from rootcall.packs.kubernetes.documents import documents
from rootcall.packs.kubernetes.objects import Fields, Resource
from rootcall.packs.kubernetes.trimming import DRIFT
from rootcall.plugin import InputError
from rootcall.sdk.text import listed

FEWEST_ROUTES = 3  # that follow a naming habit, for one that breaks it to stand out
FEWEST_MISSES = 3  # requests; any server is asked for a page or two that it lacks
NOT_FOUND = 404
ROUTES = ("Ingress", "HTTPRoute", "GRPCRoute")
_CLASS, _DEFAULT_CLASS = "kubernetes.io/ingress.class", "ingressclass.kubernetes.io/is-default-class"
_NGINX = re.compile(r"location\s+(?:[=~^*]+\s+)?(\S+)\s*\{[^{}]*?proxy_pass\s+([^\s;]+)")
_HOST = re.compile(r"://([\w.-]+)")
_TARGET_KEYS = ("uri", "url", "upstream", "target")


@dataclass(frozen=True)
class _Route:
    path: str
    service: Resource | None
    quote: str
    label: str = ""


def check_routes(context: Context) -> Verdicts:
    for holder in context.cluster.all(*ROUTES):
        faults = _ingress(context, holder) if holder.kind == "Ingress" else _gateway_route(context, holder)
        yield from map(context.unless_standing, faults)
    for workload in context.cluster.workloads:
        for config, key, text in files_of(context.cluster, workload):
            values = {name: value for name, (value, _, _) in variables_of(context.cluster, workload).items()}
            routes = [
                _Route(
                    path, resolved(context.cluster, host[1], workload.namespace)[0], config.quote("data", target), label
                )
                for label, path, target in _proxied(key, text)
                if (host := _HOST.search(expanded(target, values)))
            ]
            yield from map(context.unless_standing, _misrouted(context, routes, config, workload))


def routes_of(context: Context, holder: Resource) -> list[Resource]:
    """Return the Services that an Ingress or a Gateway route sends to."""
    if holder.kind == "Ingress":
        backends = [backend for _, backend in _paths(holder)]
    else:
        backends = [backend for rule in holder.each("spec.rules") for backend in rule.each("backendRefs")]
    keys = (("Service", backend.text("namespace") or holder.namespace, backend.text("name")) for backend in backends)
    return list(dict.fromkeys(service for key in keys if (service := context.cluster.find(*key))))


def routed_services(context: Context) -> set[tuple[str, str, str]]:
    return {service.key for holder in context.cluster.all(*ROUTES) for service in routes_of(context, holder)}


def _paths(ingress: Resource) -> list[tuple[str, Fields]]:
    paths = [path for rule in ingress.each("spec.rules") for path in rule.each("http.paths")]
    backends = [(path.text("path") or "/", path.at("backend.service")) for path in paths]
    return [*backends, ("everything else", ingress.at("spec.defaultBackend.service"))]


def _ingress(context: Context, ingress: Resource) -> Iterator[Fault]:
    routes = []
    for path, backend in _paths(ingress):
        if backend:
            port = backend.text("port.number") or backend.text("port.name")
            yield from _backend(context, ingress, path, backend, ingress.namespace, port)
            routes.append(
                _Route(
                    path,
                    context.cluster.find("Service", ingress.namespace, backend.text("name")),
                    backend.quote("name"),
                )
            )
    yield from _misrouted(context, routes, ingress)
    yield from _unclaimed(context, ingress)
    yield from _redirected(context, ingress, routes)
    for tls in ingress.each("spec.tls"):
        if (name := tls.text("secretName")) and context.cluster.lacks("Secret", ingress.namespace, name):
            text = f"{ingress} names the TLS Secret {name}, which does not exist."
            yield Fault(ingress, "missing_secret", text, (tls.quote("secretName"),), ingress.changed)


def _redirected(context: Context, ingress: Resource, routes: Sequence[_Route]) -> Iterator[Fault]:
    """Find a path that was just pointed at another Service, which answers 404 or leaves the old one with no route."""
    cluster, drift = context.cluster, ingress.annotation(DRIFT)
    if not (cluster.is_recent(ingress.changed) and (drift or ingress.count("metadata.generation") > 1)):
        return
    for route in routes:
        if route.service is None:
            continue
        was = re.search(rf"service\.name: (\S+) -> {re.escape(route.service.name)}(?:;|$)", drift)
        former = cluster.find("Service", ingress.namespace, was[1]) if was else None
        stranded = (
            former
            and former.key not in routed_services(context)
            and any(map(cluster.ready_pods, cluster.backends(former)))
        )
        lines = (entry for backend in cluster.backends(route.service) for entry in context.logs.get(backend, ()))
        asked = [
            (entry, access) for entry in lines if (access := entry.record.access) and route.path in entry.record.text
        ]
        missed = [entry for entry, access in asked if access.status == NOT_FOUND]
        lost = missed if len(missed) >= FEWEST_MISSES and 2 * len(missed) > len(asked) else []
        if lost or stranded:
            text = sentences(
                f"Since it was edited, {ingress} sends {route.path} to {route.service}.",
                f"It was applied with {former}, to which no route leads now." if stranded else "",
                f"That answers with 404: {lost[-1].words}" if lost else "",
            )
            quotes = (route.quote, lost[-1].citation if lost else "")
            involved = [former, route.service] if former else [route.service]
            # A switch from blue to green looks the same, until something fails or someone asks.
            doubted = lost or context.asked & {part.name for part in (ingress, *involved)}
            yield Fault(
                ingress, "wrong_route", text, quotes, ingress.changed, involved, inferred=True, minor=not doubted
            )


def _unclaimed(context: Context, ingress: Resource) -> Iterator[Fault]:
    """Find an Ingress that no controller serves. One that has an address is served, whatever its class."""
    cluster, wanted = context.cluster, ingress.text("spec.ingressClassName")
    if ingress.get("status.loadBalancer.ingress") or not cluster.knows("IngressClass"):
        return
    classes = cluster.all("IngressClass")
    others = f"there is {listed([offered.name for offered in classes])}" if classes else "the cluster has none"
    if wanted and cluster.lacks("IngressClass", "", wanted):
        text = f"{ingress} names IngressClass {wanted}, which does not exist ({others}), so no controller serves it."
        yield Fault(ingress, "missing_class", text, (ingress.quote("spec.ingressClassName"),), ingress.changed)
    elif classes and not (
        wanted or ingress.annotation(_CLASS) or any(offered.annotation(_DEFAULT_CLASS) == "true" for offered in classes)
    ):
        text = f"{ingress} names no IngressClass, none is the default ({others}), and it has been given no address."
        yield Fault(ingress, "missing_class", text, (ingress.quote("metadata.name"),), ingress.changed, inferred=True)


def _gateway_route(context: Context, route: Resource) -> Iterator[Fault]:
    routes = []
    for rule in route.each("spec.rules"):
        path = next((fields.text("path.value") for fields in rule.each("matches")), "") or "/"
        for backend in rule.each("backendRefs"):
            if backend.text("kind") in ("", "Service") and backend.count("weight", 1):
                namespace = backend.text("namespace") or route.namespace
                yield from _backend(context, route, path, backend, namespace, backend.text("port"))
                routes.append(
                    _Route(
                        path, context.cluster.find("Service", namespace, backend.text("name")), backend.quote("name")
                    )
                )
    yield from _misrouted(context, routes, route)
    for parent in route.each("spec.parentRefs"):
        namespace = parent.text("namespace") or route.namespace
        if parent.text("kind") in ("", "Gateway") and context.cluster.lacks("Gateway", namespace, parent.text("name")):
            text = f"{route} attaches to Gateway {parent.text('name')}, which does not exist in {namespace}."
            yield Fault(route, "wrong_route", text, (parent.quote("name"),), route.changed)
    for condition in (condition for parent in route.each("status.parents") for condition in parent.each("conditions")):
        if condition.text("type") in ("Accepted", "ResolvedRefs") and condition.text("status") == "False":
            message = Message.of(condition)
            text = f"{route} is not in effect ({condition.text('reason')}): {message}."
            yield Fault(route, "wrong_route", text, (condition.quote("reason"), message.quote), message.time)


def _backend(
    context: Context, holder: Resource, path: str, backend: Fields, namespace: str, port: str
) -> Iterator[Fault]:
    name = backend.text("name")
    service = context.cluster.find("Service", namespace, name)
    ports = service.each("spec.ports") if service else []
    text = f"{holder} sends {path} to Service {name}"
    if context.cluster.lacks("Service", namespace, name) and port != "use-annotation":
        yield Fault(holder, "wrong_route", f"{text}, which does not exist.", (backend.quote("name"),), holder.changed)
    elif (
        service
        and ports
        and port
        and all(port not in (exposed.text("port"), exposed.text("name")) for exposed in ports)
    ):
        text += f" at port {port}, but it listens on {listed([exposed.text('port') for exposed in ports])}."
        yield Fault(holder, "wrong_route", text, (backend.quote("port"),), holder.changed, (service,))


def _proxied(key: str, text: str) -> Iterator[tuple[str, str, str]]:
    """Yield the label, path and target of each route in an nginx file, or in a YAML or JSON table of routes."""
    if "proxy_pass" in text:
        yield from (("", path, target) for path, target in _NGINX.findall(text))
    elif key.endswith((".yml", ".yaml", ".json")) and "://" in text:
        try:
            yield from _table(documents(text, key))
        except InputError:
            return


def _table(node: Any) -> Iterator[tuple[str, str, str]]:
    entry = Fields(node)
    target = next(filter(None, map(entry.text, _TARGET_KEYS)), "")
    rules = [*entry.texts("predicates"), *entry.texts("paths"), entry.text("path"), entry.text("prefix")]
    if target and (path := re.search(r"/[^\s,]*", " ".join(rules))):
        yield entry.text("id") or entry.text("name"), path[0], target
    elif isinstance(node, list | dict):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _table(child)


def _misrouted(context: Context, routes: Sequence[_Route], *holders: Resource) -> Iterator[Fault]:
    """Find a route that is named after one Service and leads to another, in a table whose other routes match.

    Naming is only a convention, so the table must have changed in the last hour, and the cause is inferred.
    """
    if len(routes) <= FEWEST_ROUTES or not context.cluster.is_recent(holders[0].changed or context.cluster.now):
        return
    services = context.cluster.within(holders[0].namespace, "Service")
    words = Counter(word for service in services for word in set(service.name.split("-")))
    common = "|".join(
        ["service", "svc", *(re.escape(word) for word, count in words.items() if count * 2 > len(services))]
    )

    def core(name: str) -> str:
        return re.sub(f"^(?:{common})|(?:{common})$", "", squashed(name))

    def names(route: _Route) -> set[str]:
        return {core(part) for part in (route.label, *route.path.split("/"))} - {""}

    known = [route for route in routes if route.service]
    odd = [route for route in known if route.service and core(route.service.name) not in names(route)]
    if len(known) - len(odd) < max(FEWEST_ROUTES, 2 * len(odd)):
        return
    routed = {route.service for route in routes}
    for route in odd:
        meant = next(
            (service for service in services if service not in routed and core(service.name) in names(route)), None
        )
        if meant and route.service:
            text = (
                f"{holders[0]} sends {route.path} to {route.service.name}, and nothing to {meant.name}; "
                f"{len(known) - len(odd)} other routes go to the Service that they are named after."
            )
            yield Fault(
                meant,
                "wrong_route",
                text,
                (route.quote,),
                holders[0].changed,
                (*holders, route.service),
                holders[1:],
                inferred=True,
            )
