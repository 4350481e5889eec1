"""The command lines of a control plane's four servers, over certificates laid out as kubeadm does."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import PurePath


@dataclass(frozen=True)
class Servers:
    binaries: PurePath
    #: Holds pki/, controller-manager.conf and scheduler.conf.
    config: PurePath
    data: PurePath
    address: str
    service_subnet: str
    port: int = 6443
    etcd_port: int = 2379
    etcd_peer_port: int = 2380

    def commands(self) -> dict[str, list[str]]:
        """By program name, in starting order."""
        pki = self.config / "pki"
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, self.etcd_peer_port))
        alone = {"leader-elect": "false", "secure-port": 0}
        flags: dict[str, dict[str, object]] = {
            "etcd": {
                "data-dir": self.data,
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": f"default={peer}",
                "unsafe-no-fsync": "true",
            },
            "kube-apiserver": {
                "etcd-servers": etcd,
                "bind-address": self.address,
                "advertise-address": self.address,
                "secure-port": self.port,
                "service-cluster-ip-range": self.service_subnet,
                "authorization-mode": "Node,RBAC",
                "enable-admission-plugins": "NodeRestriction",
                "enable-bootstrap-token-auth": "true",
                "client-ca-file": pki / "ca.crt",
                "tls-cert-file": pki / "apiserver.crt",
                "tls-private-key-file": pki / "apiserver.key",
                "kubelet-client-certificate": pki / "apiserver-kubelet-client.crt",
                "kubelet-client-key": pki / "apiserver-kubelet-client.key",
                "kubelet-preferred-address-types": "InternalIP",
                "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
                "service-account-key-file": pki / "sa.pub",
                "service-account-signing-key-file": pki / "sa.key",
            },
            "kube-controller-manager": {
                **alone,
                "kubeconfig": self.config / "controller-manager.conf",
                "controllers": "*,bootstrapsigner,tokencleaner",
                "use-service-account-credentials": "true",
                "root-ca-file": pki / "ca.crt",
                "cluster-signing-cert-file": pki / "ca.crt",
                "cluster-signing-key-file": pki / "ca.key",
                "service-account-private-key-file": pki / "sa.key",
                "flex-volume-plugin-dir": self.data.parent / "volume-plugins",
                # Half the default, so that a test of a dead node waits less. Kubelets report every 10 s.
                "node-monitor-grace-period": "25s",
                "node-monitor-period": "2s",
            },
            "kube-scheduler": {**alone, "kubeconfig": self.config / "scheduler.conf"},
        }
        return {
            program: [str(self.binaries / program), *(f"--{name}={value}" for name, value in options.items())]
            for program, options in flags.items()
        }
