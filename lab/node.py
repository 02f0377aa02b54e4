"""A real node for lab/kubernetes.py: a kubelet and containerd that run pods of one image, on the host's network.

It needs root and cgroup v1. lab/node.sh keeps it from changing anything on the machine.
"""

import contextlib
import hashlib
import io
import json
import os
import platform
import subprocess
import tarfile
from pathlib import Path

from lab.servers import Process, free_port, program, wait_for

NAME = "127.0.0.1"  # a node with no network of its own takes its name as its address
IMAGE = "localhost/busybox:1"
PROGRAMS = ("kubelet", "containerd", "ctr", "runc", "busybox-static", "unshare")
CGROUPS = Path("/sys/fs/cgroup")
CONTROLLERS = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids", "systemd")
START_SECONDS = 90


class UnfitMachineError(RuntimeError):
    pass


class Node:
    def __init__(self, plane):
        self._folder, self._groups, self._process = plane.folder / "node", [], None
        try:
            self._start(plane)
        except BaseException:
            self.close()
            raise

    def _start(self, plane):
        self._make_groups()
        folder = self._folder
        (folder / "cni").mkdir(parents=True)
        _write_image(folder / "image.tar")
        # Never used, since pods share the host's network, but a node without one is not ready.
        network = {"cniVersion": "0.4.0", "name": "unused", "plugins": [{"type": "loopback"}]}
        (folder / "cni/unused.conflist").write_text(json.dumps(network))
        (folder / "containerd.toml").write_text(_containerd_settings(folder))
        (folder / "kubelet.yaml").write_text(
            "# YAML, in flow style\n" + json.dumps(_kubelet_settings(folder, plane.ca))
        )
        path = os.pathsep.join([*(str(Path(program(name)).parent) for name in PROGRAMS), os.environ["PATH"]])
        command = [Path(__file__).with_suffix(".sh"), "enter", folder, plane.kubeconfig, *self._groups]
        self._process = Process(["bash", *command], folder / "node.log", env=os.environ | {"PATH": path})

        def ready():
            if self._process.child.poll() is not None:
                raise UnfitMachineError(f"the node could not run here: {self._process.log.read_text()[-500:]}")
            nodes = (node for node in plane.get("/api/v1/nodes")["items"] if node["metadata"]["name"] == NAME)
            states = (one for node in nodes for one in node["status"].get("conditions", ()))
            return any((one["type"], one["status"]) == ("Ready", "True") for one in states)

        try:
            wait_for(ready, "the node", START_SECONDS)
        except TimeoutError:
            raise UnfitMachineError(f"the node never became ready: {self._process.log.read_text()[-500:]}") from None

    def _make_groups(self):
        """Children of our own cgroups, so that every limit on this process holds for the node too."""
        try:
            rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
            own = {names.removeprefix("name="): path.lstrip("/") for _, names, path in rows}
            for controller in CONTROLLERS:
                group = CGROUPS / controller / own[controller] / f"rootcall-node-{os.getpid()}"
                group.mkdir()
                self._groups.append(group)
                for name in ("cpuset.cpus", "cpuset.mems") if controller == "cpuset" else ():
                    (group / name).write_text((group.parent / name).read_text())
        except (OSError, KeyError) as error:
            raise UnfitMachineError(f"a real node needs root and separate cgroup v1 controllers ({error!r})") from None

    def close(self):
        if self._process:
            self._process.stop()

        def removed():
            for group in self._groups:
                for folder, _, _ in os.walk(group, topdown=False):
                    Path(folder).rmdir()
            return True

        with contextlib.suppress(TimeoutError):
            wait_for(removed, "the node's processes to end", 30)


def _containerd_settings(folder):
    unused = ["internal.v1.opt", *(f"snapshotter.v1.{name}" for name in ("aufs", "zfs", "btrfs", "devmapper"))]
    return f"""\
version = 2
disabled_plugins = {json.dumps([f"io.containerd.{name}" for name in unused])}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
stream_server_address = "127.0.0.1"
stream_server_port = "{free_port()}"
cni = {{ bin_dir = "{folder}/cni", conf_dir = "{folder}/cni" }}
"""


def _kubelet_settings(folder, ca):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": "127.0.0.1",
        "port": free_port(),
        "healthzPort": 0,
        "readOnlyPort": 0,
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"enabled": False},
            "x509": {"clientCAFile": str(ca)},
        },
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "volumePluginDir": str(folder / "flex"),
        "resolvConf": "",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "10Mi"},
    }


def _write_image(path):
    """BusyBox, in the form that `docker save` writes."""
    busybox = Path(program("busybox-static")).resolve()
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.add(busybox, "bin/busybox")
        for name in sorted(set(applets) - {"busybox"}):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine()),
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    files = {
        "layer.tar": layer.getvalue(),
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    with tarfile.open(path, "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
