"""Where things live on a node. Nodes already in service depend on every one of these paths."""

from __future__ import annotations

STATE_DIR = "/var/lib/muster"
RECORD = f"{STATE_DIR}/node.json"
LAST_GOOD = f"{STATE_DIR}/last-good"
STAGED = f"{STATE_DIR}/staged"
ORIGINALS = f"{STATE_DIR}/originals"
MEMBER_RECORD = f"{STATE_DIR}/control-plane.json"
#: A control-plane host's own backups.
SNAPSHOTS = "/var/lib/muster-snapshots"
RUN_LOCK = "/run/muster-control-plane.lock"

UNITS = "/etc/systemd/system"
KUBELET = "kubelet.service"
CONTAINERD = "containerd.service"
TARGET = "kubernetes.target"
#: The services that a node may have beside its kubelet and runtime, by the names of their parts in the record.
CLUSTER_SERVICES = (
    *("muster-firewall", "muster-api-proxy", "muster-routes", "muster-pod-network", "muster-network-policy"),
    *("muster-recovery", "muster-virtual-ip"),
)
FIREWALL, API_PROXY, ROUTES, POD_NETWORK, NETWORK_POLICY, RECOVERY, VIRTUAL_IP = CLUSTER_SERVICES
CLUSTER_SERVICE_FILES = "/etc/muster"
KEEP_ROUTES = f"{CLUSTER_SERVICE_FILES}/keep-routes"
KEEP_PEERS = f"{CLUSTER_SERVICE_FILES}/keep-peers"
KEEP_FILTERING = f"{CLUSTER_SERVICE_FILES}/keep-filtering"
RECOVER = f"{CLUSTER_SERVICE_FILES}/recover"
KEEP_OPEN = f"{CLUSTER_SERVICE_FILES}/keep-open"
UFW_RULES = f"{CLUSTER_SERVICE_FILES}/ufw-rules"
API_PORT = 6443
API_PROXY_PORT = 7445

BIN_DIR = "/usr/local/bin"
BINARY = f"{BIN_DIR}/kubelet"
KUBEADM = f"{BIN_DIR}/kubeadm"
KUBELET_HOME = "/var/lib/kubelet"
CONFIG = f"{KUBELET_HOME}/config.yaml"
CERT_DIR = f"{KUBELET_HOME}/pki"
CLIENT_PEM = f"{CERT_DIR}/kubelet-client-current.pem"
SERVING_PEM = f"{CERT_DIR}/kubelet-server-current.pem"
KUBECONFIG = "/etc/kubernetes/kubelet.conf"
BOOTSTRAP_KUBECONFIG = "/etc/kubernetes/bootstrap-kubelet.conf"
KUBELET_ENVIRONMENT = "/etc/kubernetes/kubelet-proxy.env"
PKI = "/etc/kubernetes/pki"
CA = f"{PKI}/ca.crt"
ENCRYPTION = f"{PKI}/encryption.yaml"
#: While encryption is being turned on: the same key, for reading only.
DECRYPTION = f"{PKI}/encryption-read-only.yaml"
#: The cluster's last rotation. While that is under way, also the one CA that the controller manager signs with, and
#: the CA of the API server's own certificate if that is another.
ROTATION, SIGNING_CA, SERVING_CA = f"{PKI}/rotation.json", f"{PKI}/ca-signing.crt", f"{PKI}/ca-serving.crt"
#: The audit policy and the OIDC issuer's CA.
API_SERVER_FILES = "/etc/kubernetes/apiserver"
ETCD_DATA = "/var/lib/etcd"
MANIFESTS = "/etc/kubernetes/manifests"
CNI_BIN = "/opt/cni/bin"
CNI_CONFIG = "/etc/cni/net.d"
#: Other tools keep their files in these too.
SHARED_DIRECTORIES = (CNI_BIN, CNI_CONFIG, MANIFESTS)

CONTAINERD_CONFIG = "/etc/containerd/config.toml"
CONTAINERD_DROP_INS = "/etc/containerd/conf.d/*.toml"
CONTAINERD_ENVIRONMENT = "/etc/containerd/proxy.env"
CONTAINERD_ENDPOINT = "unix:///run/containerd/containerd.sock"
REGISTRIES = "/etc/containerd/certs.d"

RESOLV_CONF = "/etc/resolv.conf"
RESOLVED = "/run/systemd/resolve/resolv.conf"
#: The host's own, then those in which a resolver on loopback lists the servers that it asks.
RESOLV_CONFS = (RESOLV_CONF, RESOLVED, "/run/NetworkManager/no-stub-resolv.conf", "/run/dnsmasq/resolv.conf")
POD_RESOLV_CONF = "/etc/kubernetes/resolv.conf"

#: How the names of the checks' pods begin, and the label by which a NetworkPolicy can let them out.
TEST_PODS, TEST_LABEL = "muster-check", "muster.kube/check"

#: Of the built-in pod networks. With a tunnel, the CNI config is another, which the node writes itself.
BRIDGE, ROUTED_CONFIG = "cni0", "10-muster.conflist"
SYSCTLS = ("net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables")
MODULES = ("br_netfilter", "overlay")
TOOLS = ("iptables", "ip", "nsenter", "mount", "ethtool", "socat", "conntrack")
