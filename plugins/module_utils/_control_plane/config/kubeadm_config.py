"""kubeadm's configuration for a control-plane host, and the files that its flags name."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..._addon.objects import dig
from ..._agent import layout
from ..._host.parts import digest_of
from ..._labels import USERS_NAMESPACE
from ..._values import Version
from .overrides import API_VERSIONS, Document, patched
from .spec import ClusterSpec

#: Encryption is turned on in this order, so that no API server ever meets a Secret that it cannot read.
Encryption = Literal["off", "read", "write"]
PROXY_ENDPOINT = f"127.0.0.1:{layout.API_PROXY_PORT}"
#: The names under which a node reaches an API server through its proxy.
LOOPBACK = ("127.0.0.1", "localhost")
_ENCRYPTION_FLAG = "encryption-provider-config"
AUDIT_LOG = "/var/log/kubernetes/audit/audit.log"
#: It never logs a request's body, which may be a Secret.
DEFAULT_AUDIT_POLICY: Document = {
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
_OF_THE_USERS = {"level": "Metadata", "userGroups": [f"system:serviceaccounts:{USERS_NAMESPACE}"]}
_OUR_DEFAULTS = {
    "kubelet-certificate-authority": layout.CA,
    "service-account-extend-token-expiration": "false",
    # Or open watches keep a server that is to stop for another minute.
    "shutdown-watch-termination-grace-period": "5s",
}


@dataclass(frozen=True)
class KubeadmConfig:
    spec: ClusterSpec
    release: Version
    #: The texts of the files that muster_cluster names.
    audit_policy: str | None = None
    oidc_ca: str | None = None
    #: None means all that the declaration asks for.
    encryption: Encryption | None = None
    #: An adopted cluster's own documents, by kind. They stand in for our defaults.
    base: Mapping[str, Document] = field(default_factory=dict, repr=False)

    @property
    def _texts(self) -> dict[str, str]:
        """By the API server's flag."""
        rules = list(DEFAULT_AUDIT_POLICY["rules"])
        # Before the rule that leaves out what service accounts read.
        rules[3:3] = [_OF_THE_USERS] if self.spec.users else []
        usual = json.dumps({**DEFAULT_AUDIT_POLICY, "rules": rules}, indent=2)
        policy = (self.audit_policy or usual) if self.spec.audit else None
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
        init = init_configuration(address, node_name, runtime_endpoint)
        return {"InitConfiguration": self._document("InitConfiguration", init), **self.shared}

    @property
    def shared(self) -> dict[str, Document]:
        """The documents that are the same on every host."""
        spec = self.spec
        kubelet = {"clusterDNS": [spec.network.dns_address], "clusterDomain": spec.dns.domain}
        generated: dict[str, Document] = {"ClusterConfiguration": self._cluster(), "KubeletConfiguration": kubelet}
        if self.base:
            generated["KubeletConfiguration"] = self.base["KubeletConfiguration"]
        elif spec.network.kube_proxy:
            generated["KubeProxyConfiguration"] = {}
        return {kind: self._document(kind, fields) for kind, fields in generated.items()}

    def uploaded(self, documents: dict[str, Document]) -> dict[str, Document]:
        """For the cluster's own copy. `kubeadm upgrade` would put its stock add-ons over those that were changed."""
        changed = {"proxy": self.spec.network.kube_proxy_patch, "dns": self.spec.dns.corefile}
        off = {addon: {"disabled": True} for addon, change in changed.items() if change}
        return {**documents, "ClusterConfiguration": patched(documents["ClusterConfiguration"], off)}

    def _document(self, kind: str, generated: Document) -> Document:
        fields = patched(generated, self.spec.kubeadm_config.get(kind, {}))
        return {"apiVersion": API_VERSIONS[kind], "kind": kind, **fields}

    def _cluster(self) -> Document:
        spec, network = self.spec, self.spec.network
        names = [*LOOPBACK, spec.endpoint.host if spec.endpoint else None, spec.virtual_ip, *spec.extra_sans]
        if self.base:
            return self._adopted_cluster(names)
        unprofiled = [("profiling", "false")]
        # The built-in networks give a node its pod range themselves.
        unallocated = [("allocate-node-cidrs", "false")] if network.provider != "addon" else []
        return {
            "clusterName": spec.name,
            "kubernetesVersion": f"v{self.release}",
            "controlPlaneEndpoint": PROXY_ENDPOINT,
            "imageRepository": spec.image_repository,
            "networking": {
                "podSubnet": network.pod_subnet,
                "serviceSubnet": network.service_subnet,
                "dnsDomain": spec.dns.domain,
            },
            "apiServer": {
                "certSANs": sorted({name for name in names if name}),
                "extraArgs": _as_arguments([*unprofiled, *_OUR_DEFAULTS.items(), *self._api_server_flags()]),
                "extraVolumes": self._api_server_volumes(),
            },
            "controllerManager": {"extraArgs": _as_arguments([*unprofiled, *unallocated])},
            "scheduler": {"extraArgs": _as_arguments(unprofiled)},
            **({} if network.kube_proxy else {"proxy": {"disabled": True}}),
        }

    def _adopted_cluster(self, names: list[str | None]) -> Document:
        spec, base = self.spec, self.base["ClusterConfiguration"]
        unaudited = "audit" in spec.written and not spec.audit
        dropped = [{"name": name, "value": None} for name, _ in flags_of(self.base) if name.startswith("audit-")]
        api_server = {
            "certSANs": sorted({*base["apiServer"].get("certSANs", []), *filter(None, names)}),
            "extraArgs": [*(dropped if unaudited else ()), *_as_arguments(self._api_server_flags())],
            "extraVolumes": self._api_server_volumes(),
        }
        ours = {"kubernetesVersion": f"v{self.release}", "imageRepository": spec.image_repository}
        return patched(base, {**ours, "apiServer": api_server})

    def _api_server_flags(self) -> list[tuple[str, str]]:
        spec, flags = self.spec, {flag: self._path(flag) for flag in self._texts}
        encryption = self.encryption or ("write" if spec.encrypt_secrets else "off")
        if encryption != "off" and encryption_of(self.base) == "off":
            flags[_ENCRYPTION_FLAG] = layout.DECRYPTION if encryption == "read" else layout.ENCRYPTION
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


def init_configuration(address: str, node_name: str, runtime_endpoint: str) -> Document:
    return {
        "apiVersion": API_VERSIONS["InitConfiguration"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": address, "bindPort": layout.API_PORT},
        "nodeRegistration": {"name": node_name, "criSocket": runtime_endpoint},
        # kubeadm makes a token along with the roles that joining needs. Nobody is to use it.
        "bootstrapTokens": [{"ttl": "1s"}],
    }


def rehosted(documents: Mapping[str, Document], address: str, node_name: str, runtime: str) -> dict[str, Document]:
    """Another host's documents, or an adopted cluster's, for this host."""
    init = {**documents.get("InitConfiguration", {}), **init_configuration(address, node_name, runtime)}
    return {
        "InitConfiguration": init,
        **{kind: each for kind, each in documents.items() if kind != "InitConfiguration"},
    }


def flags_of(documents: Mapping[str, Document], component: str = "apiServer") -> list[tuple[str, str]]:
    listed = dig(documents, "ClusterConfiguration", *component.split("."), "extraArgs") or []
    return [(flag["name"], flag.get("value", "")) for flag in listed]


def etcd_tag_of(documents: Mapping[str, Document]) -> str:
    """Empty if that is left to kubeadm."""
    return str(dig(documents, "ClusterConfiguration", "etcd", "local", "imageTag") or "")


def encryption_file(documents: Mapping[str, Document]) -> str | None:
    return dict(flags_of(documents)).get(_ENCRYPTION_FLAG)


def encryption_of(documents: Mapping[str, Document]) -> Encryption:
    file = encryption_file(documents)
    return "off" if not file else "read" if file == layout.DECRYPTION else "write"


def _as_arguments(flags: Iterable[tuple[str, str]]) -> list[Document]:
    return [{"name": name, "value": value} for name, value in flags]
