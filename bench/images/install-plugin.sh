#!/bin/sh
# The chart's init container runs this. The rename keeps the node from starting half a file.
set -e
cp /usr/bin/cilium-cni /host/opt/cni/bin/.cilium-cni
mv /host/opt/cni/bin/.cilium-cni /host/opt/cni/bin/cilium-cni
