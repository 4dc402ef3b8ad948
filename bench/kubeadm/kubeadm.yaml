# The bench fills in the words that begin with a dollar sign.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $token}]
localAPIEndpoint: {advertiseAddress: $first}
# Without the control plane's taint, two nodes are enough for a test.
nodeRegistration: {imagePullPolicy: Never, taints: [], kubeletExtraArgs: [{name: node-ip, value: $address}]}
patches: {directory: /etc/bench/patches}
skipPhases: [addon/kube-proxy]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken: {apiServerEndpoint: "$first:6443", token: $token, unsafeSkipCAVerification: true}
nodeRegistration: {imagePullPolicy: Never, kubeletExtraArgs: [{name: node-ip, value: $address}]}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $version
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: $services}
dns: {imageTag: v1.8.4}
etcd:
  local: {imageTag: 3.4.16, extraArgs: [{name: unsafe-no-fsync, value: "true"}]}
apiServer:
  extraArgs:
    - {name: audit-policy-file, value: /etc/bench/audit.json}
    - {name: audit-log-path, value: /var/log/audit.log}
    - {name: audit-log-maxsize, value: "10000"}
  extraVolumes:
    - {name: bench, hostPath: /etc/bench, mountPath: /etc/bench, readOnly: true}
    - {name: logs, hostPath: /var/log, mountPath: /var/log}
# On a busy machine a leader would lose its lease.
controllerManager:
  extraArgs: [{name: leader-elect, value: "false"}]
scheduler:
  extraArgs: [{name: leader-elect, value: "false"}]
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
cpuCFSQuota: false
failSwapOn: false
# Neither can go further without CAP_SYS_RESOURCE.
oomScoreAdj: 0
maxOpenFiles: 4096
# An image that is collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
localStorageCapacityIsolation: false
# A test does not wait minutes for a container that it has mended.
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 10s}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
oomScoreAdj: 0
# The whole machine shares the size of this table.
conntrack: {maxPerCore: 0}
