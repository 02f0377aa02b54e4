"""A real Kubernetes control plane on loopback: etcd, the API server, the controller manager and the scheduler.

Its nodes are only objects. That is enough for the scheduler to place pods or to say why not, but nothing
runs them, so `start_pods` reports their status as a kubelet would. lab/node.py adds a node that is real.
"""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime

import httpx2
import trustme

from lab.servers import Process, free_port, program, wait_for

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
START_SECONDS = 180  # it takes five on an idle machine


class ControlPlane:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.authority = folder, trustme.CA()
        self.token = secrets.token_hex(16)
        self._running = ExitStack()
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def _start(self):
        folder = self.folder
        self.ca, pair, signing = folder / "ca.pem", folder / "server.pem", folder / "signing.pem"
        self.authority.cert_pem.write_to_path(self.ca)
        self.authority.issue_cert("127.0.0.1", common_name="api").private_key_and_cert_chain_pem.write_to_path(pair)
        trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.write_to_path(signing)
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._run(
            "etcd",
            f"--data-dir={folder / 'etcd'} --unsafe-no-fsync --initial-cluster=default={peer}",
            f"--listen-client-urls={store} --advertise-client-urls={store}",
            f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer}",
        ).wait_until_up(f"{store}/health")
        port = free_port()
        self.url = f"https://127.0.0.1:{port}"
        server = self._run(
            "kube-apiserver",
            f"--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}",
            f"--tls-cert-file={pair} --tls-private-key-file={pair} --client-ca-file={self.ca}",
            f"--token-auth-file={folder / 'tokens.csv'} --authorization-mode=RBAC",
            f"--service-account-key-file={signing} --service-account-signing-key-file={signing}",
            f"--service-account-issuer={self.url} --service-cluster-ip-range=10.96.0.0/20",
            f"--kubelet-client-certificate={pair} --kubelet-client-key={pair}",
            "--kubelet-preferred-address-types=InternalIP --endpoint-reconciler-type=none",
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        self._client = self._running.enter_context(
            httpx2.Client(
                base_url=self.url,
                verify=ssl.create_default_context(cafile=self.ca),
                headers={"Authorization": f"Bearer {self.token}"},
                trust_env=False,
                timeout=60,
            )
        )
        wait_for(lambda: self._answers("/readyz", server), "the API server", START_SECONDS)

        self.kubeconfig = self.kubeconfig_for("admin", {"token": self.token})
        controllers = self._run(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig} --secure-port=0 --leader-elect=false --kube-api-qps=200",
            f"--service-account-private-key-file={signing} --root-ca-file={self.ca} --kube-api-burst=400",
            # It would mark nodes that send no heartbeat as gone.
            f"--flex-volume-plugin-dir={folder / 'flex'} --controllers=*,-node-lifecycle-controller",
            # A quota misses an object that is created along with it, until a recount that usually takes five minutes.
            "--resource-quota-sync-period=5s",
        )
        self.start_scheduler()
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        wait_for(lambda: self._answers(account, controllers), "the controllers", START_SECONDS)

    def _run(self, name, *flags):
        process = Process([program(name), *" ".join(flags).split()], self.folder / f"{name}.log")
        self._running.callback(process.stop)
        return process

    def _answers(self, path, process):
        if process.child.poll() is not None:
            raise RuntimeError(f"{process.child.args[0]} exited: {process.log.read_text()[-2000:]}")
        try:
            return self._client.get(path).is_success
        except httpx2.TransportError:
            return False

    def start_scheduler(self):
        flags = f"--kubeconfig={self.kubeconfig} --secure-port=0 --leader-elect=false"
        self.scheduler = self._run("kube-scheduler", flags)

    def close(self):
        self._running.close()

    def kubeconfig_for(self, name, user, namespace=None):
        path = self.folder / f"{name}.kubeconfig"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": "lab", "user": name, "namespace": namespace}}],
            "clusters": [{"name": "lab", "cluster": {"server": self.url, "certificate-authority": str(self.ca)}}],
            "users": [{"name": name, "user": user}],
        }
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *arguments, stdin=None):
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}"]
        command = [program("kubectl"), *options, *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def apply(self, *objects):
        self.kubectl(
            "apply", "--validate=false", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def get(self, path):
        return self._client.get(path).raise_for_status().json()

    def items(self, namespace, plural, api="api/v1"):
        return self.get(f"/{api}/namespaces/{namespace}/{plural}")["items"]

    def patch(self, path, body):
        headers = {"Content-Type": "application/merge-patch+json"}
        self._client.patch(path, content=json.dumps(body), headers=headers).raise_for_status()

    def delete(self, path):
        self._client.delete(path).raise_for_status()

    def add_node(self, name, labels=None, **spec):
        room = {"cpu": "64", "memory": "64Gi", "pods": "500"}
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name} | (labels or {})}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}
        self._client.post("/api/v1/nodes", json=node).raise_for_status()

    def start_pods(self, namespace, prefix=""):
        """Reports every pod that has a node as running and ready, and returns how many those are."""
        named = (pod for pod in self.items(namespace, "pods") if pod["metadata"]["name"].startswith(prefix))
        placed = [pod for pod in named if pod["spec"].get("nodeName")]
        running = {"running": {"startedAt": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}}
        for pod in placed:
            if pod["status"]["phase"] == "Pending":
                containers = [
                    {
                        "name": one["name"],
                        "image": one["image"],
                        "imageID": "",
                        "ready": True,
                        "restartCount": 0,
                        "state": running,
                    }
                    for one in pod["spec"]["containers"]
                ]
                conditions = [{"type": name, "status": "True"} for name in ("PodScheduled", "Ready")]
                status = {"phase": "Running", "conditions": conditions, "containerStatuses": containers}
                self.patch(f"/api/v1/namespaces/{namespace}/pods/{pod['metadata']['name']}/status", {"status": status})
        return len(placed)
