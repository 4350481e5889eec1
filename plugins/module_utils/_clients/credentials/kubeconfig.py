"""Finds the API server and the credentials for it, from options, kubeconfigs or the pod's service account."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from ansible.module_utils.basic import env_fallback

from ... import _values as values
from ..._errors import InputError
from ..._reference import argument_spec
from ..._schema import ANYTHING, BOOLEAN, TEXT, Option, Table
from ..access import Access, Origin, Way, basic, bearer
from . import kubeconfig_user
from .kubeconfig_files import Kubeconfig, KubeconfigEntry

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
#: Among the connection options, this marks those that came from muster_kubeconfig and muster_context.
FROM_VARIABLES = "from_variables"
#: The extension of a kubeconfig's cluster that lists its API servers.
OTHER_SERVERS = "muster.kube/servers"

_FILE = replace(TEXT, ansible="path")
#: With the environment variable that stands in for each.
_OPTIONS = {
    ("kubeconfig", "KUBECONFIG"): Option(
        replace(ANYTHING, name="a path, several paths joined by colons, or a map"),
        "The kubeconfig. Without one, `KUBECONFIG` is used, then `~/.kube/config` and the pod's service account. "
        "Credential plugins, impersonation and proxies work as for kubectl. Like kubectl, a task that refreshes an "
        "OIDC token saves it in the kubeconfig's file, also in check mode.",
    ),
    ("context", "CONTEXT"): Option(TEXT, "The kubeconfig's context, if not the current one."),
    ("host", "HOST"): Option(TEXT, "The API server's URL."),
    ("api_key", "API_KEY"): Option(TEXT, "A bearer token.", secret=True),
    ("ca_cert", "SSL_CA_CERT"): Option(_FILE, "The CA that signed the API server's certificate.", alias="ssl_ca_cert"),
    ("client_cert", "CERT_FILE"): Option(_FILE, "A client certificate.", alias="cert_file"),
    ("client_key", "KEY_FILE"): Option(_FILE, "That certificate's key.", alias="key_file"),
    ("validate_certs", "VERIFY_SSL"): Option(BOOLEAN, "Verifies the API server's certificate.", alias="verify_ssl"),
}
VARIABLES = {key: f"K8S_AUTH_{suffix}" for key, suffix in _OPTIONS}
CONNECTION = Table(
    {key: replace(each, about=f"{each.about} Defaults to `{VARIABLES[key]}`.") for (key, _), each in _OPTIONS.items()}
)
CONNECTION_OPTIONS = {
    key: {**spec, "fallback": (env_fallback, [VARIABLES[key]])} for key, spec in argument_spec(CONNECTION).items()
}


class NoCredentials(InputError):
    """Nothing names a cluster. A caller that can work without one catches this."""


def resolve_access(params: Mapping[str, Any]) -> Access:
    """Options win over the kubeconfig, which is the named one, else KUBECONFIG, else ~/.kube/config, else the pod's.

    It only reads files. What a plugin or an issuer must be asked for is left to the result's `login`.
    """
    given = {name: params[name] for name in CONNECTION_OPTIONS if params.get(name) not in (None, "")}
    prefix = "muster_" if params.get(FROM_VARIABLES) else ""
    access = _from_options(given)
    kubeconfig = _chosen_kubeconfig(given, f"{prefix}kubeconfig")
    ambient_and_empty = kubeconfig and not kubeconfig.current_context and not given.keys() & {"kubeconfig", "context"}
    if kubeconfig and not (ambient_and_empty and _in_a_pod() and not kubeconfig.entries("context")):
        access = _with_kubeconfig(access, kubeconfig, given.get("context"), f"{prefix}context")
    elif _in_a_pod() and not _self_contained(given):
        access = _with_service_account(access)
    elif not access.server:
        raise NoCredentials(
            f"{prefix}kubeconfig",
            "none was given, KUBECONFIG is not set and ~/.kube/config does not exist. Set it to the cluster's "
            "kubeconfig file. Playbooks and roles read the variable muster_kubeconfig, and modules their option "
            "kubeconfig.",
        )
    if "validate_certs" in given:
        access = replace(access, verify=values.boolean(given["validate_certs"], "validate_certs"))
    return _without_login_in_address(access)


def _from_options(given: Mapping[str, Any]) -> Access:
    files = {"ca": "ca_cert", "cert": "client_cert", "key": "client_key"}
    origins = {name: Origin(option) for name, option in files.items() if option in given}
    pems: dict[str, Any] = {
        name: origin.read(os.path.expanduser(given[origin.option])) for name, origin in origins.items()
    }
    return Access(
        server=_server_url(str(given["host"]), Origin("host")) if "host" in given else "",
        authorization=bearer(given["api_key"], Origin("api_key")) if "api_key" in given else None,
        origins=origins,
        **pems,
    )


def _self_contained(given: Mapping[str, Any]) -> bool:
    return "host" in given and ("api_key" in given or "client_cert" in given) and "context" not in given


def _chosen_kubeconfig(given: Mapping[str, Any], option: str) -> Kubeconfig | None:
    if "kubeconfig" in given:
        return Kubeconfig.load(given["kubeconfig"], option)
    if _self_contained(given):
        return None
    if os.environ.get("KUBECONFIG"):
        return Kubeconfig.load(os.environ["KUBECONFIG"], "KUBECONFIG")
    return Kubeconfig.load("~/.kube/config", option) if os.path.exists(os.path.expanduser("~/.kube/config")) else None


def _with_kubeconfig(access: Access, kubeconfig: Kubeconfig, named: str | None, context_option: str) -> Access:
    """Fills in what the options left open."""
    if not named and not kubeconfig.current_context:
        raise InputError(kubeconfig.option, "it has no current context. Set muster_context (in a module, context).")
    context = kubeconfig.entry("context", str(named or kubeconfig.current_context), context_option if named else None)
    cluster = kubeconfig.entry("cluster", context.text("cluster"))
    user = kubeconfig.entries("user").get(context.text("user")) or KubeconfigEntry("user", "", {}, kubeconfig.option)
    # kubectl takes an address without a scheme for plain HTTP. With a CA or credentials, that cannot be meant.
    secured = user.fields or cluster.has(
        "certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify"
    )
    is_its_own = not access.server
    access = replace(
        access,
        server=access.server or _server_url(cluster.text("server"), cluster.origin("server"), secure=bool(secured)),
        verify=not cluster.flag("insecure-skip-tls-verify"),
        tls_server_name=cluster.text("tls-server-name") or None,
        proxy=cluster.text("proxy-url") or None,
        impersonation=kubeconfig_user.impersonation(user),
        namespace=context.text("namespace") or None,
        context=context.name,
        origins={**access.origins, "proxy": cluster.origin("proxy-url")},
    )
    if access.server.startswith("http:"):
        # Like kubectl, never send a kubeconfig's credentials unencrypted.
        return access
    if is_its_own:
        access = access.by(*_ways(cluster, access.way))
    if not access.ca:
        ca, origin = cluster.pem("certificate-authority")
        access = replace(access, ca=ca, origins={**access.origins, "ca": origin})
    if access.authorization:
        # The server prefers a client certificate to a token, so the kubeconfig's must not go along.
        return access
    if context.has("user") and not access.cert:
        # Calling anonymously would only hide a mistyped name behind a 403.
        user = kubeconfig.entry("user", context.text("user"))
    return kubeconfig_user.with_token(kubeconfig_user.with_certificate(access, user), user, cluster)


def _ways(cluster: KubeconfigEntry, own: Way) -> list[Way]:
    """In the order to try them. ssh is listed only where no server answered directly, so it comes first."""
    extensions = cluster.fields.get("extensions")
    for extension in extensions if isinstance(extensions, list) else ():
        if isinstance(extension, Mapping) and extension.get("name") == OTHER_SERVERS:
            listed, origin = replace(cluster, fields=extension).inner("extension"), cluster.origin("extensions")
            name = listed.text("tls-server-name") or own.tls_server_name
            direct = [Way(_server_url(each, origin), name) for each in listed.texts("servers")]
            through_ssh = [
                Way(_server_url(each.text("server"), origin), ssh=tuple(each.texts("command")))
                for each in listed.items("ssh")
            ]
            return [way for way in (*through_ssh, own, *direct) if way.server.startswith("https:")]
    return [own]


def _in_a_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) and (SERVICE_ACCOUNT / "token").exists()


def _with_service_account(access: Access) -> Access:
    origin = Origin("service account")
    ca, namespace = (
        origin.read(file) if file.exists() else ""
        for file in (SERVICE_ACCOUNT / "ca.crt", SERVICE_ACCOUNT / "namespace")
    )
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    login = partial(kubeconfig_user.from_token_file, SERVICE_ACCOUNT / "token", origin)
    return replace(
        access,
        server=access.server or _server_url(address, Origin("KUBERNETES_SERVICE_HOST")),
        ca=access.ca or ca,
        namespace=os.environ.get("POD_NAMESPACE") or namespace.strip() or None,
        login=None if access.authorization else login,
        origins={"ca": origin, **access.origins},
    )


def _server_url(written: str, origin: Origin, *, secure: bool = True) -> str:
    """A path stays, since a gateway such as Rancher tells its clusters apart by it."""
    url = written.strip()
    try:
        parts = urlsplit(url if "://" in url else f"{'https' if secure else 'http'}://{url}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    shown = values.quoted(re.sub(r"(?<=://).*@|^[^/]*@", "", written))
    subject = f"is {shown}, which" if origin.place else shown
    raise origin.error(f"{subject} is not an API server's address. Write https://HOST:PORT.")


def _without_login_in_address(access: Access) -> Access:
    """Messages show the address, so a user and password in it become a header."""
    parts = urlsplit(access.server)
    login, at, address = parts.netloc.rpartition("@")
    if not at:
        return access
    authorization = access.authorization or basic(unquote_to_bytes(login if ":" in login else f"{login}:"))
    return replace(access, server=f"{parts.scheme}://{address}{parts.path}", authorization=authorization)
