#!/bin/bash
# seal.sh SCRATCH COMMAND...
# Runs COMMAND as the first process of new namespaces, with no route out and no way to change the machine's settings.
# When it ends, the kernel ends every pod and removes their mounts and links.
set -euo pipefail

# cgroup v1 has a tree per controller, each a line of ID:CONTROLLER:PATH.
trees() { grep -v '^0::' /proc/self/cgroup | cut -d: -f2-; }

outside() {
  [ -d /sys/fs/cgroup/memory ] || { echo "the pod tests need cgroup v1" >&2; exit 1; }
  groups=()
  trap 'for _ in {1..50}; do find "${groups[@]}" -depth -type d -delete 2>/dev/null; ls -d "${groups[@]}" 2>/dev/null | grep -q . || break; sleep 0.2; done' EXIT
  # Pods go below our own cgroups, so that our limits hold for them too.
  while IFS=: read -r controller path; do
    parent=/sys/fs/cgroup/${controller#name=}$path
    mkdir "$parent/lanyard-$$"
    groups+=("$parent/lanyard-$$")
    if [ "$controller" = cpuset ]; then
      for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$parent/lanyard-$$/$file"; done
    fi
  done < <(trees)
  set +e
  (
    for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs" || exit; done
    exec unshare --mount --net --pid --ipc --uts --cgroup --mount-proc --kill-child bash "$0" "$@"
  )
}

inside() {
  local scratch=$1 controller setting
  shift
  # The container tools have fixed paths in these.
  for folder in run var/lib var/log var/tmp var/cache; do
    mkdir -p "$scratch/$folder"
    mount -n --bind "$scratch/$folder" "/$folder"
  done
  mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r controller _; do
    mount --mkdir -t cgroup -o "${controller/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controller#name=}"
  done < <(trees)
  # Only the network's settings belong to a namespace. A kubelet insists on these others, so it is shown plain files.
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  for setting in vm/overcommit_memory:1 vm/panic_on_oom:0 kernel/panic:10 kernel/panic_on_oops:1 \
    kernel/keys/root_maxkeys:1000000 kernel/keys/root_maxbytes:25000000; do
    echo "${setting#*:}" >"$scratch/${setting//\//.}"
    mount --bind "$scratch/${setting//\//.}" "/proc/sys/${setting%:*}"
  done
  ip link set lo up
  # This shell stays, to collect the processes that containerd leaves to it.
  timeout 1h "$@" &
  wait $!
}

if [ $$ = 1 ]; then inside "$@"; else outside "$@"; fi
