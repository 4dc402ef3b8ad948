"""The kinds that are read from a cluster."""

from .objects import GATEWAY_GROUP, Kind

CONFIG_MAP = Kind("v1", "ConfigMap")
EVENT = Kind("v1", "Event")
NAMESPACE = Kind("v1", "Namespace")
NODE = Kind("v1", "Node")
POD = Kind("v1", "Pod")
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")
DAEMON_SET = Kind("apps/v1", "DaemonSet")
DEPLOYMENT = Kind("apps/v1", "Deployment")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")
ROLLING = (DEPLOYMENT, DAEMON_SET, STATEFUL_SET)
JOB = Kind("batch/v1", "Job")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota")
ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice")
LEASE = Kind("coordination.k8s.io/v1", "Lease")
SERVICE_CIDR = Kind("networking.k8s.io/v1", "ServiceCIDR")
INGRESS = Kind("networking.k8s.io/v1", "Ingress")
INGRESS_CLASS = Kind("networking.k8s.io/v1", "IngressClass")
ROLE, ROLE_BINDING, CLUSTER_ROLE, CLUSTER_ROLE_BINDING = (
    Kind("rbac.authorization.k8s.io/v1", name) for name in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
)
ADMISSION_POLICY = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
GATEWAY_CLASS = Kind(f"{GATEWAY_GROUP}/v1", "GatewayClass")
GATEWAY = Kind(f"{GATEWAY_GROUP}/v1", "Gateway")
LISTENER_SET = Kind(f"{GATEWAY_GROUP}/v1", "ListenerSet")
HTTP_ROUTE = Kind(f"{GATEWAY_GROUP}/v1", "HTTPRoute")
REFERENCE_GRANT = Kind(f"{GATEWAY_GROUP}/v1beta1", "ReferenceGrant")
BACKEND_TLS_POLICY = Kind(f"{GATEWAY_GROUP}/v1", "BackendTLSPolicy")
CILIUM_NODE = Kind("cilium.io/v2", "CiliumNode")
POOL = Kind("cilium.io/v2", "CiliumLoadBalancerIPPool")
L2_POLICY = Kind("cilium.io/v2alpha1", "CiliumL2AnnouncementPolicy")
BGP_CLUSTER, BGP_PEER, BGP_ADVERTISEMENT, BGP_NODE = (
    Kind("cilium.io/v2", f"CiliumBGP{name}") for name in ("ClusterConfig", "PeerConfig", "Advertisement", "NodeConfig")
)
CLASS_CONFIG = Kind("cilium.io/v2alpha1", "CiliumGatewayClassConfig")
ENVOY_CONFIG = Kind("cilium.io/v2", "CiliumEnvoyConfig")
CERTIFICATE = Kind("cert-manager.io/v1", "Certificate")
ISSUER = Kind("cert-manager.io/v1", "Issuer")
CLUSTER_ISSUER = Kind("cert-manager.io/v1", "ClusterIssuer")
ORDER = Kind("acme.cert-manager.io/v1", "Order")
CHALLENGE = Kind("acme.cert-manager.io/v1", "Challenge")
POD_MONITOR = Kind("monitoring.coreos.com/v1", "PodMonitor")
PROMETHEUS_RULE = Kind("monitoring.coreos.com/v1", "PrometheusRule")

NETWORK_POLICIES = (
    Kind("networking.k8s.io/v1", "NetworkPolicy"),
    *(Kind("cilium.io/v2", name) for name in ("CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy")),
)
SERVICE_LABEL = "kubernetes.io/service-name"
"""The label by which an EndpointSlice names its Service."""
