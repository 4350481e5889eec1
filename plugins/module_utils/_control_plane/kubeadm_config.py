"""kubeadm's configuration for a control-plane host, and the files that its flags name."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from .._agent import layout
from .._host.parts import digest_of
from .._values import Version
from .overrides import API_VERSIONS, Document, merged
from .spec import ClusterSpec

AUDIT_LOG = "/var/log/kubernetes/audit/audit.log"
#: It never logs a request's body, which may be a Secret.
DEFAULT_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "nonResourceURLs": ["/healthz*", "/livez*", "/readyz*", "/version"]},
        {
            "level": "None",
            "resources": [
                {"group": "coordination.k8s.io", "resources": ["leases"]},
                {"group": "events.k8s.io"},
                {"group": "", "resources": ["events", "nodes/status"]},
            ],
        },
        {"level": "Metadata", "resources": [{"group": "", "resources": ["secrets"]}]},
        {"level": "None", "verbs": ["get", "list", "watch"], "userGroups": ["system:nodes", "system:serviceaccounts"]},
        {
            "level": "None",
            "verbs": ["get", "list", "watch"],
            "users": ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"],
        },
        {"level": "Metadata"},
    ],
}


@dataclass(frozen=True)
class KubeadmConfig:
    spec: ClusterSpec
    release: Version
    #: The texts of the files that muster_cluster names.
    audit_policy: str | None = None
    oidc_ca: str | None = None

    @property
    def _texts(self) -> dict[str, str]:
        """By the API server's flag."""
        policy = (self.audit_policy or json.dumps(DEFAULT_AUDIT_POLICY, indent=2)) if self.spec.audit else None
        texts = {"audit-policy-file": policy, "oidc-ca-file": self.oidc_ca}
        return {flag: text for flag, text in texts.items() if text}

    def _path(self, flag: str) -> str:
        """By its content, so that a change restarts the API server, and the last good manifest keeps its own file."""
        return f"{layout.API_SERVER_FILES}/{flag.removesuffix('-file')}-{digest_of(self._texts[flag])[:12]}"

    @property
    def files(self) -> dict[str, str]:
        return {self._path(flag): text for flag, text in self._texts.items()}

    def for_host(self, address: str, node_name: str, runtime_endpoint: str) -> dict[str, Document]:
        """By kind."""
        init = {
            "localAPIEndpoint": {"advertiseAddress": address, "bindPort": layout.API_PORT},
            "nodeRegistration": {"name": node_name, "criSocket": runtime_endpoint},
            # kubeadm makes a token along with the roles that joining needs. Nobody is to use it.
            "bootstrapTokens": [{"ttl": "1s"}],
        }
        return {"InitConfiguration": self._document("InitConfiguration", init), **self.shared}

    @property
    def shared(self) -> dict[str, Document]:
        """The documents that are the same on every host."""
        spec = self.spec
        kubelet = {"clusterDNS": [spec.network.dns_address], "clusterDomain": spec.dns.domain}
        generated: dict[str, Document] = {"ClusterConfiguration": self._cluster(), "KubeletConfiguration": kubelet}
        if spec.network.kube_proxy:
            generated["KubeProxyConfiguration"] = {}
        return {kind: self._document(kind, fields) for kind, fields in generated.items()}

    def uploaded(self, documents: dict[str, Document]) -> dict[str, Document]:
        """For the cluster's own copy. `kubeadm upgrade` would put its stock add-ons over those that were changed."""
        changed = {"proxy": self.spec.network.kube_proxy_patch, "dns": self.spec.dns.corefile}
        off = {addon: {"disabled": True} for addon, change in changed.items() if change}
        return {**documents, "ClusterConfiguration": merged(documents["ClusterConfiguration"], off)}

    def _document(self, kind: str, generated: Document) -> Document:
        fields = merged(generated, self.spec.kubeadm_config.get(kind, {}))
        return {"apiVersion": API_VERSIONS[kind], "kind": kind, **fields}

    def _cluster(self) -> Document:
        spec, network = self.spec, self.spec.network
        unprofiled = [("profiling", "false")]
        # The routed network gives a node its pods' subnet by its address.
        unallocated = [("allocate-node-cidrs", "false")] if network.provider == "routed" else []
        names = ["127.0.0.1", "localhost", spec.endpoint and spec.endpoint.host, spec.virtual_ip, *spec.extra_sans]
        return {
            "clusterName": spec.name,
            "kubernetesVersion": f"v{self.release}",
            "controlPlaneEndpoint": f"127.0.0.1:{layout.API_PROXY_PORT}",
            "imageRepository": spec.image_repository,
            "networking": {
                "podSubnet": network.pod_subnet,
                "serviceSubnet": network.service_subnet,
                "dnsDomain": spec.dns.domain,
            },
            "apiServer": {
                "certSANs": sorted({name for name in names if name}),
                "extraArgs": _as_arguments([*unprofiled, *self._api_server_flags()]),
                "extraVolumes": self._api_server_volumes(),
            },
            "controllerManager": {"extraArgs": _as_arguments([*unprofiled, *unallocated])},
            "scheduler": {"extraArgs": _as_arguments(unprofiled)},
            **({} if network.kube_proxy else {"proxy": {"disabled": True}}),
        }

    def _api_server_flags(self) -> list[tuple[str, str]]:
        spec = self.spec
        flags = {
            "kubelet-certificate-authority": layout.CA,
            "service-account-extend-token-expiration": "false",
            # Or open watches keep a server that is to stop for another minute.
            "shutdown-watch-termination-grace-period": "5s",
            **{flag: self._path(flag) for flag in self._texts},
        }
        if spec.encrypt_secrets:
            flags["encryption-provider-config"] = layout.ENCRYPTION
        if spec.audit:
            log = {"path": AUDIT_LOG, "maxage": "30", "maxbackup": "10", "maxsize": "100"}
            flags.update({f"audit-log-{name}": value for name, value in log.items()})
        return [*flags.items(), *(spec.oidc.flags if spec.oidc else ())]

    def _api_server_volumes(self) -> list[Document]:
        folders = [("muster-files", layout.API_SERVER_FILES, True)] if self._texts else []
        folders += [("audit-log", posixpath.dirname(AUDIT_LOG), False)] if self.spec.audit else []
        return [
            {"name": name, "hostPath": path, "mountPath": path, "readOnly": fixed, "pathType": "DirectoryOrCreate"}
            for name, path, fixed in folders
        ]


def _as_arguments(flags: Iterable[tuple[str, str]]) -> list[Document]:
    return [{"name": name, "value": value} for name, value in flags]
