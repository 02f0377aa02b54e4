"""Which component each series belongs to, under one name whatever label gave it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.queries import Plan
from rootcall.plugin import Subject
from rootcall.sdk.signals import EXPORTER, PARTY_LABELS, name_of, subject_of, workload_of

_ADDRESSES = ("instance", "target")
_IN_CLUSTER = re.compile(r"([^.]+)(?:\.([^.]+))?(?:\.svc(?:\..*)?)?")


def _first(labels: Mapping[str, str], names: Sequence[str]) -> tuple[str, str] | None:
    return next(((name, labels[name]) for name in names if labels.get(name, "unknown") != "unknown"), None)


def subject_in(labels: Mapping[str, str], plan: Plan) -> Subject | None:
    scope = {"cluster": labels.get("cluster"), "namespace": labels.get(plan.namespace)}
    if plan.fixed:
        return Subject(kind="Service", cluster=scope["cluster"], name=plan.fixed)
    if not plan.component:
        return subject_of(labels)
    if not (found := _first(labels, plan.component)):
        return None
    label, name = found
    if label in _ADDRESSES:
        name = name_of(name)
    elif label.endswith("job"):
        name = name.rpartition("/")[2] or name  # OpenTelemetry and pod monitors put a namespace in front
    elif label.endswith("pod"):
        name = workload_of(name)
    if plan.subject in ("Node", "Host"):
        scope["namespace"] = None
    return Subject(kind=plan.subject or ("Workload" if label == "workload" else "Service"), name=name, **scope)


class Components:
    """Gives each component one name.

    It is built from all series at once, as one exporter's labels explain another's.
    """

    def __init__(
        self, series: Iterable[tuple[Mapping[str, str], Plan]], aliases: Mapping[str, str] | None = None
    ) -> None:
        self._aliases = dict(aliases or {})
        self.observers: dict[str, Plan] = {}
        """The jobs that report on other things, such as probed addresses, each with a plan that can name those."""
        self._namespaces: dict[str, set[str]] = defaultdict(set)
        self.subjects: dict[str, Subject] = {}
        services: dict[str, set[str]] = defaultdict(set)
        workloads: dict[str, set[str]] = defaultdict(set)
        found = [(labels, subject) for labels, plan in series if (subject := subject_in(labels, plan))]
        for labels, subject in found:
            if labels.get("host_ip") and labels.get("node"):
                self._aliases[labels["host_ip"]] = labels["node"]
            if subject.kind == "Service" and (workload := labels.get("workload")) and not EXPORTER.search(workload):
                services[workload].add(subject.name)
                workloads[subject.name].add(workload)
        for workload, names in services.items():
            if len(names) == 1 and workloads[min(names)] == {workload}:
                self._aliases[workload] = min(names)
        named = {subject.name for _, subject in found if subject.kind != "Workload"}
        for name in {subject.name for _, subject in found} - named - set(self._aliases):
            # A pod with a suffix that Kubernetes would not generate still belongs to the service it is named for.
            parts = name.split("-")
            for kept in (len(parts) - 1, len(parts) - 2):
                if "-".join(parts[:kept]) in named and any(map(str.isdigit, parts[kept])):
                    self._aliases.setdefault(name, "-".join(parts[:kept]))
        for _, subject in found:
            self._namespaces[self._aliases.get(subject.name, subject.name)] |= (
                {subject.namespace} if subject.namespace else set()
            )

    def name(self, subject: Subject) -> str:
        """Return the bare name, with its namespace only where two namespaces share it."""
        bare = self._aliases.get(subject.name, subject.name)
        shared = len(self._namespaces.get(bare, ())) > 1 and subject.namespace
        name = f"{bare}.{subject.namespace}" if shared else bare
        known = self.subjects.get(name)
        if known is None or (
            known.kind in ("Service", "Workload", "Host") and subject.kind not in ("Service", "Workload", "Host")
        ):
            self.subjects[name] = subject.model_copy(update={"name": bare})
        return name

    def known(self, subject: Subject) -> Subject | None:
        """Return the subject as it is named, if any series that was read is about it."""
        bare = self._aliases.get(subject.name, subject.name)
        return self.subjects[self.name(subject)] if bare in self._namespaces else None

    def machine(self, address: str) -> Subject:
        """Return the machine whose node-exporter is scraped at an address."""
        return self.subjects[self.name(Subject(kind="Node", name=name_of(address)))]

    def at(self, labels: Mapping[str, str], names: Sequence[str], namespace: str | None) -> str | None:
        """Return the component at the other end of a call, such as `cart.shop.svc.cluster.local:8080`."""
        found = _first(labels, names)
        if found is None or found[1].startswith("/"):
            return None
        host = name_of(found[1])
        match = _IN_CLUSTER.fullmatch(host)
        if match and (".svc" in host or self._aliases.get(match[1], match[1]) in self._namespaces):
            host, namespace = match[1], match[2] or namespace
        return self.name(Subject(kind="Service", namespace=None if "." in host else namespace, name=host))

    def of_alert(self, labels: Mapping[str, str]) -> str | None:
        """Return an alert's subject, by the name that its other metrics go by if it has any."""
        parties = (Subject(kind="Service", name=labels[label]) for label in PARTY_LABELS if labels.get(label))
        subject = subject_of(labels) or next(filter(None, map(self.known, parties)), None)
        if subject and (plan := self.observers.get(subject.name)) and (observed := subject_in(labels, plan)):
            return self.name(observed)
        if subject and subject.kind in ("Service", "Workload"):
            for label in conventions().labels.component:
                name = labels.get(label, "").rpartition("/")[2]
                if subject.name not in self._namespaces and name in self._namespaces and not EXPORTER.search(name):
                    subject = subject.model_copy(update={"name": name})
        return self.name(subject) if subject else None
