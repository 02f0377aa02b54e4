#!/usr/bin/env bash
# Runs containerd and a kubelet where they can change nothing outside. lab/node.py starts this.
#
# Left alone, a kubelet takes over the machine's cgroups and rewrites kernel settings for everyone.
set -euo pipefail
stage=$1 folder=$2 kubeconfig=$3
shift 3

if [ "$stage" = enter ]; then
  for group in "$@"; do echo $$ >"$group/cgroup.procs"; done
  exec unshare --mount --pid --cgroup --uts --ipc --fork --kill-child --mount-proc --propagation private \
    bash "$0" inside "$folder" "$kubeconfig" "$@"
fi
[ $$ = 1 ] || { echo "node.sh: not in a namespace of its own" >&2; exit 1; }

# Mounted afresh in a cgroup namespace, each hierarchy has our child group as its root.
mount -t tmpfs none /sys/fs/cgroup
for group in "$@"; do
  controller=$(cut -d/ -f5 <<<"$group")
  mkdir "/sys/fs/cgroup/$controller"
  mount -t cgroup -o "${controller/systemd/none,name=systemd}" none "/sys/fs/cgroup/$controller"
done

for fixed in /run /var/lib /var/log; do
  mkdir -p "$folder/private$fixed"
  mount --bind "$folder/private$fixed" "$fixed"
done

# The kubelet finds the values that it wants already there, in files that are not the kernel's.
mount --bind -o ro /proc/sys /proc/sys
pretend() {
  echo "$2" >"$folder/private/${1##*/}"
  mount --bind "$folder/private/${1##*/}" "/proc/sys/$1"
}
pretend kernel/panic 10
pretend kernel/panic_on_oops 1
pretend vm/overcommit_memory 1

containerd --config "$folder/containerd.toml" >"$folder/containerd.log" 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do
  kill -0 $!
  sleep 0.1
done
ctr --namespace k8s.io images import "$folder/image.tar"
kubelet --config "$folder/kubelet.yaml" --kubeconfig "$kubeconfig" --hostname-override 127.0.0.1 &
wait -n
