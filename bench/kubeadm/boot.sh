#!/bin/bash
# The first process of a node: boot.sh ROOT STORE LOGS COMPILER-LOCK. It starts in new namespaces.
set -euo pipefail
root=$1 store=$2 logs=$3 lock=$4
cgroups=$(grep -E ' /sys/fs/cgroup[^ ]* cgroup2? ' /proc/mounts)
mount --bind "$root" "$root"
cd "$root"

read_only() {
    mount --bind "$1" "$2"
    mount -o remount,bind,ro "$2"
}
mkdir -p dev images proc run sys var/log
read_only "$store" images
read_only "$store/root/usr" usr
mount --bind "$logs" var/log
mount -t tmpfs -o mode=755 tmpfs run

# Cilium's agent sees this folder, and the compiler in its image uses it.
mkdir -p run/cilium/bench
touch run/cilium/bench/compiler.lock
mount --bind "$lock" run/cilium/bench/compiler.lock

mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do
    cp -a "/dev/$device" dev/
done
ln -s null dev/kmsg
mkdir dev/shm dev/pts
mount -t devpts -o newinstance,ptmxmode=0666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd

# The whole machine shares every sysctl but the network's. The kubelet finds the values that it wants in plain files.
mount -t proc proc proc
read_only proc/sys proc/sys
mount --bind proc/sys/net proc/sys/net
mount -o remount,bind,rw proc/sys/net
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000 \
    kernel/unprivileged_bpf_disabled=1 kernel/timer_migration=0; do
    name=${setting%=*}
    echo "${setting#*=}" > "run/${name//\//.}"
    if [ -e "proc/sys/$name" ]; then mount --bind "run/${name//\//.}" "proc/sys/$name"; fi
done

mount -t sysfs -o ro sysfs sys
mount -t bpf bpf sys/fs/bpf
mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
while read -r _ place type options _; do
    mkdir -p ".$place"
    mount -t "$type" -o "$options" "$type" ".$place"
done <<< "$cgroups"
if [ -f sys/fs/cgroup/cgroup.controllers ]; then
    # With cgroup v2 alone, a cgroup that hands its controllers down can hold no process itself.
    mkdir sys/fs/cgroup/init
    for process in $(< sys/fs/cgroup/cgroup.procs); do echo "$process" > sys/fs/cgroup/init/cgroup.procs; done
fi

mkdir -p old
pivot_root . old
exec /usr/bin/env -i PATH=/etc/bench:/usr/sbin:/usr/bin /etc/bench/init.sh
