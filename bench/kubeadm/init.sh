#!/bin/bash
# In place of systemd, inside the node's own root: keeps containerd and the kubelet running.
set -euo pipefail
umount --lazy /old
mount --make-rshared /
hostname -F /etc/hostname
echo 1 > /proc/sys/net/ipv4/ip_forward
touch /run/booted

while true; do containerd --config /etc/bench/containerd.toml || sleep 1; done &>> /var/log/containerd.log &

# kubeadm writes both files, and then waits for the kubelet.
until [ -f /var/lib/kubelet/kubeadm-flags.env ] && [ -f /var/lib/kubelet/config.yaml ]; do sleep 0.1; done
while true; do
    source /var/lib/kubelet/kubeadm-flags.env
    # shellcheck disable=SC2086
    kubelet --config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf \
        --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS || sleep 0.5
done &>> /var/log/kubelet.log
