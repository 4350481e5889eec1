"""Whom a node trusts, and the certificates that it presents."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ... import _certificates as certificates
from ..._agent import layout
from ..._agent.model import Facts, Probe
from ..._clock import format_time
from ..._errors import InputError
from ..parts import File
from ..supplies import Supplies
from .spec import KubeletSpec

_CLIENT = ("kubelet_kubeconfig.cert_file", "kubelet_kubeconfig.key_file")
_SERVING = ("kubelet_tls_cert_file", "kubelet_tls_key_file")


def on_host(written: str | None, supplies: Supplies) -> bool:
    """An absolute path that the controller lacks names a file that the site's PKI keeps on the host."""
    return bool(written and written.startswith("/") and not supplies.exists(written))


def host_files(spec: KubeletSpec, supplies: Supplies) -> list[str]:
    named = (spec.ca_cert, spec.client_ca_file, *(spec.client_files or ()), *(spec.tls_files or ()))
    return [path for path in named if path and on_host(path, supplies)]


def authority(written: str, option: str, supplies: Supplies) -> str:
    found = certificates.blocks(supplies.text(written, option))
    if not found or not all(map(certificates.certificate, found)):
        raise InputError(option, "holds no readable PEM certificate. Give the CA's certificate.")
    return "".join(found)


def client_paths(spec: KubeletSpec, supplies: Supplies) -> tuple[str, str]:
    if spec.client_files is None:
        return (layout.CLIENT_PEM, layout.CLIENT_PEM)
    return spec.client_files if on_host(spec.client_files[0], supplies) else _pair_paths("client")


def _pair_paths(use: str) -> tuple[str, str]:
    return (f"{layout.PKI}/kubelet-{use}.crt", f"{layout.PKI}/kubelet-{use}.key")


@dataclass
class Credentials:
    files: list[File] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    #: The digests of the files that the site keeps on the host.
    watched: dict[str, str | None] = field(default_factory=dict)
    probe: Probe | None = None
    #: The kubelet has no client certificate that works.
    needs_bootstrap: bool = False


def build(
    spec: KubeletSpec, facts: Facts, server: str | None, ca: str | None, supplies: Supplies, now: float
) -> Credentials:
    """`ca` is the PEM text of the cluster's CA, unless the variables name a file on the host."""
    result = Credentials()

    def watch(path: str, option: str) -> str:
        if path not in facts.files:
            raise InputError(option, f"{path} is on neither the controller nor the host. Correct the path.")
        result.watched[path] = facts.files[path]["digest"]
        return path

    def pair(written: tuple[str, str], options: tuple[str, str], use: str) -> tuple[str, str]:
        if on_host(written[0], supplies):
            paths = (watch(written[0], options[0]), watch(written[1], options[1]))
            pem = facts.certificates.get(written[0], "")
            _check(pem, options[0], facts.node_name if use == "client" else None, now)
            return paths
        paths, pem = _pair_paths(use), "".join(certificates.blocks(supplies.text(written[0], options[0])))
        _check(pem, options[0], facts.node_name if use == "client" else None, now)
        key = certificates.key_of(pem, supplies.text(written[1], options[1]), options[1])
        result.files += [File(paths[0], pem, restarts=True), File(paths[1], key, 0o600, restarts=True, secret=True)]
        return paths

    def trusted(written: str | None, pem: str | None, option: str, path: str) -> str | None:
        if written and on_host(written, supplies):
            return watch(written, option)
        text = pem or (written and authority(written, option, supplies))
        result.files += [File(path, text, restarts=True)] if text else []
        return path if text else None

    ca_path = trusted(spec.ca_cert, ca, "kubelet_ca_cert", layout.CA)
    client_ca = trusted(spec.client_ca_file, None, "kubelet_client_ca_file", f"{layout.PKI}/kubelet-client-ca.crt")
    if client_ca or ca_path:
        result.config["authentication"] = {"x509": {"clientCAFile": client_ca or ca_path}}
    if spec.tls_files:
        cert, key = pair(spec.tls_files, _SERVING, "server")
        result.config.update(tlsCertFile=cert, tlsPrivateKeyFile=key, serverTLSBootstrap=False)
    if server and ca_path:
        cert, key = pair(spec.client_files, _CLIENT, "client") if spec.client_files else client_paths(spec, supplies)
        result.probe = Probe(server=server, ca_file=ca_path, cert_file=cert, key_file=key)
        if spec.client_files:
            result.config["rotateCertificates"] = False
        else:
            result.needs_bootstrap = not has_current_certificate(facts, now) or facts.api.get("refused", True)
    return result


def has_current_certificate(facts: Facts, now: float) -> bool:
    held = certificates.certificate(facts.certificates.get(layout.CLIENT_PEM, ""))
    return held is not None and held.expires > now and held.names == [f"system:node:{facts.node_name}"]


def _check(pem: str, option: str, node_name: str | None, now: float) -> None:
    found = certificates.certificate(pem)
    if found is None:
        raise InputError(option, "holds no readable PEM certificate. Give the node's certificate.")
    if found.expires < now:
        raise InputError(option, f"expired at {format_time(found.expires)}. Renew it.")
    if found.is_ca and (node_name or not found.sans):
        raise InputError(
            option, "is a CA's certificate, and a CA's key must never reach a node. Issue one for the node."
        )
    if node_name and (found.names, found.organizations) != ([f"system:node:{node_name}"], ["system:nodes"]):
        raise InputError(
            option,
            f"is for CN={','.join(found.names)}, O={','.join(found.organizations)}, and a node may hold only its own "
            f"identity. Issue one for CN=system:node:{node_name}, O=system:nodes.",
        )
