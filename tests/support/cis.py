"""The scored control-plane checks of the CIS Kubernetes Benchmark 1.12, by number, against a host's real processes.

1.1.12 wants etcd's data to belong to a user etcd, and kubeadm runs etcd as root, so it does not apply.
"""

_MANIFESTS = [
    f"/etc/kubernetes/manifests/{name}.yaml"
    for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd")
]
_KUBECONFIGS = [f"/etc/kubernetes/{name}.conf" for name in ("admin", "scheduler", "controller-manager")]
API, MANAGER, SCHEDULER, ETCD = "kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"


class Host:
    def __init__(self, lab, name):
        self.name = name
        listed = lab.sh(name, "find /etc/kubernetes /var/lib/etcd -printf '%p %m %u:%g\\n'")
        self.files = {path: (int(mode, 8), owner) for path, mode, owner in map(str.split, listed.splitlines())}
        processes = [line.split() for line in lab.sh(name, "ps -ww -eo args=").splitlines()]
        self.flags = {
            words[0]: dict(word.lstrip("-").partition("=")[::2] for word in words[1:])
            for words in processes
            if words[0] in (API, MANAGER, SCHEDULER, ETCD)
        }


def _at_most(mode, path):
    return lambda host: not host.files[path][0] & ~mode


def _roots(path):
    return lambda host: all(owner == "root:root" for name, (_, owner) in host.files.items() if name.startswith(path))


def _has(program, *names):
    return lambda host: all(host.flags[program].get(name) for name in names)


def _is(program, name, wanted, default=None):
    return lambda host: host.flags[program].get(name, default) == wanted


def _lists(name, item, *, wanted=True):
    return lambda host: (item in host.flags[API].get(name, "").split(",")) == wanted


def _at_least(name, least):
    return lambda host: int(host.flags[API].get(name, 0)) >= least


def _files(first, paths):
    checks = [check for path in paths for check in (_at_most(0o600, path), _roots(path))]
    return {f"1.1.{number}": check for number, check in enumerate(checks, first)}


CHECKS = {
    **_files(1, _MANIFESTS),
    "1.1.11": _at_most(0o700, "/var/lib/etcd"),
    **_files(13, _KUBECONFIGS),
    "1.1.19": _roots("/etc/kubernetes/pki"),
    "1.2.2": _is(API, "token-auth-file", None),
    "1.2.4": _has(API, "kubelet-client-certificate", "kubelet-client-key"),
    "1.2.5": _has(API, "kubelet-certificate-authority"),
    "1.2.6": _lists("authorization-mode", "AlwaysAllow", wanted=False),
    "1.2.7": _lists("authorization-mode", "Node"),
    "1.2.8": _lists("authorization-mode", "RBAC"),
    "1.2.10": _lists("enable-admission-plugins", "AlwaysAdmit", wanted=False),
    "1.2.12": _lists("disable-admission-plugins", "ServiceAccount", wanted=False),
    "1.2.13": _lists("disable-admission-plugins", "NamespaceLifecycle", wanted=False),
    "1.2.14": _lists("enable-admission-plugins", "NodeRestriction"),
    "1.2.15": _is(API, "profiling", "false"),
    "1.2.16": _has(API, "audit-log-path"),
    "1.2.17": _at_least("audit-log-maxage", 30),
    "1.2.18": _at_least("audit-log-maxbackup", 10),
    "1.2.19": _at_least("audit-log-maxsize", 100),
    "1.2.21": _is(API, "service-account-lookup", "true", default="true"),
    "1.2.22": _has(API, "service-account-key-file"),
    "1.2.23": _has(API, "etcd-certfile", "etcd-keyfile"),
    "1.2.24": _has(API, "tls-cert-file", "tls-private-key-file"),
    "1.2.25": _has(API, "client-ca-file"),
    "1.2.26": _has(API, "etcd-cafile"),
    "1.2.30": _is(API, "service-account-extend-token-expiration", "false"),
    "1.3.2": _is(MANAGER, "profiling", "false"),
    "1.3.3": _is(MANAGER, "use-service-account-credentials", "true"),
    "1.3.4": _has(MANAGER, "service-account-private-key-file"),
    "1.3.5": _has(MANAGER, "root-ca-file"),
    "1.3.6": lambda host: "RotateKubeletServerCertificate=false" not in host.flags[MANAGER].get("feature-gates", ""),
    "1.3.7": _is(MANAGER, "bind-address", "127.0.0.1"),
    "1.4.1": _is(SCHEDULER, "profiling", "false"),
    "1.4.2": _is(SCHEDULER, "bind-address", "127.0.0.1"),
    "2.1": _has(ETCD, "cert-file", "key-file"),
    "2.2": _is(ETCD, "client-cert-auth", "true"),
    "2.3": _is(ETCD, "auto-tls", "false", default="false"),
    "2.4": _has(ETCD, "peer-cert-file", "peer-key-file"),
    "2.5": _is(ETCD, "peer-client-cert-auth", "true"),
    "2.6": _is(ETCD, "peer-auto-tls", "false", default="false"),
}
