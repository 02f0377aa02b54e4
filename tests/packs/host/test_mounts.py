"""Which file systems the host pack looks at."""

from types import SimpleNamespace

import psutil

from rootcall.packs.host import disks


def test_a_deep_tmpfs_is_seen_unless_it_is_a_containers(tmp_path, monkeypatch):
    own, containers = tmp_path / "app/uploads", tmp_path / "kubelet/pods/1/token"
    for mount in (own, containers):
        mount.mkdir(parents=True)
    seen = []
    for mount in (own, containers):
        partition = SimpleNamespace(fstype="tmpfs", mountpoint=str(mount), opts="rw")
        monkeypatch.setattr(psutil, "disk_partitions", lambda found=partition, **_: [found])
        seen += [disk.mount for disk in disks.usage(())]
    assert seen == [str(own)]
