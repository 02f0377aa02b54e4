"""A small application on the lab's control plane, in a namespace and on nodes of its own."""

import secrets

from lab.manifests import deployment, inside, service
from lab.servers import wait_for

PATIENCE = 120  # seconds for controllers to act, on a machine that is busy


class Site:
    """`kiosk` calls `tickets`, and `reports` has nothing to do with either."""

    def __init__(self, plane, *extra, replicas=3, **tickets):
        self.plane, self.namespace = plane, f"site-{secrets.token_hex(3)}"
        self.nodes = [f"{self.namespace}-{letter}" for letter in "ab"]
        for name in self.nodes:
            plane.add_node(name, {"pool": self.namespace})
        pod = {"nodeSelector": {"pool": self.namespace}}
        workloads = [
            deployment("kiosk", pod=pod, env={"TICKETS_URL": "http://tickets"}),
            deployment("tickets", replicas, pod, **tickets),
            deployment("reports", pod=pod),
        ]
        self.add(*extra, service("kiosk"), service("tickets"), *workloads)
        self.until(self.healthy)

    def add(self, *objects):
        self.plane.apply(*inside(self.namespace, list(objects)))

    def kubectl(self, *arguments):
        return self.plane.kubectl("-n", self.namespace, *arguments)

    def deployments(self):
        return {one["metadata"]["name"]: one for one in self.plane.items(self.namespace, "deployments", "apis/apps/v1")}

    def edit(self, name, patch):
        """Applies a merge patch to a Deployment."""
        self.plane.patch(f"/apis/apps/v1/namespaces/{self.namespace}/deployments/{name}", patch)

    def roll_out(self, name, **container):
        """Changes a workload's container, and waits until the controller has acted on that."""
        (current,) = self.deployments()[name]["spec"]["template"]["spec"]["containers"]
        self.edit(name, {"spec": {"template": {"spec": {"containers": [current | container]}}}})
        self.until(lambda: _observed(self.deployments()[name]))

    def scale(self, name, replicas):
        self.edit(name, {"spec": {"replicas": replicas}})
        self.until(lambda: len(self.pods(name)) == replicas and self.says(f"to {replicas}"))

    def cordon(self, *nodes):
        for name in nodes:
            self.plane.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})

    def cordoned(self):
        return [name for name in self.nodes if self.plane.get(f"/api/v1/nodes/{name}")["spec"].get("unschedulable")]

    def pods(self, name):
        return [one for one in self.plane.items(self.namespace, "pods") if one["metadata"]["labels"]["app"] == name]

    def says(self, words):
        """Whether an event, or the status of a pod, holds these words."""
        events, pods = (self.plane.items(self.namespace, plural) for plural in ("events", "pods"))
        return words in str([*(one["message"] for one in events), *(one["status"] for one in pods)])

    def healthy(self):
        """Whether every workload has pods, and all of them are up to date and ready."""
        return all(
            _observed(one)
            and {one["status"].get(key) for key in ("replicas", "updatedReplicas", "availableReplicas")}
            == {one["spec"]["replicas"]}
            for one in self.deployments().values()
        )

    def state(self):
        """For each thing that an action could change, a value that would change with it."""
        generations = {name: one["metadata"]["generation"] for name, one in self.deployments().items()}
        return generations | {name: name in self.cordoned() for name in self.nodes}

    def until(self, condition):
        return wait_for(condition, f"the controllers, in {self.namespace}", PATIENCE)

    def close(self):
        self.plane.delete(f"/api/v1/namespaces/{self.namespace}")
        for name in self.nodes:
            self.plane.delete(f"/api/v1/nodes/{name}")


def _observed(workload):
    return workload["status"].get("observedGeneration") == workload["metadata"]["generation"]
