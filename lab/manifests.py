"""Short ways to write the Kubernetes objects that tests and benchmarks stage."""

from rootcall.packs.kubernetes.kinds import ADD_ONS, BUILT_IN


def manifest(kind, name, metadata=None, **fields):
    api = (BUILT_IN | ADD_ONS)[kind].api
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name} | (metadata or {})} | fields


def deployment(name, replicas=1, pod=None, env=None, **container):
    """A server on port 8080. `pod` is laid over the pod's spec, and other arguments over its container."""
    variables = [{"name": key, "value": value} for key, value in (env or {}).items()]
    usual = {"name": "main", "image": f"example.test/{name}:1", "ports": [{"containerPort": 8080}], "env": variables}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [usual | container]} | (pod or {})}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return manifest("Deployment", name, spec=spec)


def service(name, selector=None, **port):
    ports = [{"port": 80, "targetPort": 8080} | port]
    return manifest("Service", name, spec={"selector": selector or {"app": name}, "ports": ports})


def claim(name, size="1Gi", **spec):
    usual = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return manifest("PersistentVolumeClaim", name, spec=usual | spec)


def volume(name, size="1Gi", **spec):
    usual = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "hostPath": {"path": "/data"}}
    return manifest("PersistentVolume", name, spec=usual | spec)


def mounting(name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}


def ingress(name, paths):
    """`paths` maps each to a Service and a port."""
    rules = [
        {"path": path, "pathType": "Prefix", "backend": {"service": {"name": to, "port": {"number": port}}}}
        for path, (to, port) in paths.items()
    ]
    return manifest("Ingress", name, spec={"rules": [{"http": {"paths": rules}}]})


def inside(namespace, objects):
    """The namespace, and then the objects placed in it."""
    for one in objects:
        kind = (BUILT_IN | ADD_ONS).get(one["kind"])
        if kind is None or kind.namespaced:
            one["metadata"].setdefault("namespace", namespace)
    return [manifest("Namespace", namespace), *objects]
