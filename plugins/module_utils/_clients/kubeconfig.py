"""Finds the API server and the credentials for it, from options, kubeconfigs or the pod's service account."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from ansible.module_utils.basic import env_fallback

from .. import _values as values
from .._errors import InputError, MusterError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PLUGIN_TIMEOUT = 60
#: Among the connection options, this marks those that came from muster_kubeconfig and muster_context.
FROM_VARIABLES = "from_variables"


def _option(variable: str, kind: str, **more: Any) -> dict[str, Any]:
    return {"type": kind, "fallback": (env_fallback, [f"K8S_AUTH_{variable}"]), **more}


CONNECTION_OPTIONS = {
    "kubeconfig": _option("KUBECONFIG", "raw"),
    "context": _option("CONTEXT", "str"),
    "host": _option("HOST", "str"),
    "api_key": _option("API_KEY", "str", no_log=True),
    "ca_cert": _option("SSL_CA_CERT", "path", aliases=["ssl_ca_cert"]),
    "client_cert": _option("CERT_FILE", "path", aliases=["cert_file"]),
    "client_key": _option("KEY_FILE", "path", aliases=["key_file"], no_log=False),
    "validate_certs": _option("VERIFY_SSL", "bool", aliases=["verify_ssl"]),
}


@dataclass(frozen=True)
class Access:
    """Everything needed to call one API server. Certificates are PEM text, so no key is left in a temporary file."""

    server: str = ""
    ca: str | None = None
    cert: str | None = None
    key: str | None = field(default=None, repr=False)
    authorization: str | None = field(default=None, repr=False)
    verify: bool = True
    tls_server_name: str | None = None
    proxy: str | None = None
    #: The context's namespace, else the service account's.
    namespace: str | None = None


class NoCredentials(InputError):
    """Nothing names a cluster. A caller that can work without one catches this."""


def inline_secrets(params: Mapping[str, Any]) -> list[str]:
    """The credentials inside a kubeconfig that was given as a map."""

    def below(value: object, key: str) -> list[str]:
        if isinstance(value, Mapping):
            return [secret for name, item in value.items() for secret in below(item, name)]
        if isinstance(value, list):
            return [secret for item in value for secret in below(item, key)]
        return [str(value)] if key.endswith(("token", "password", "secret", "key-data", "value")) else []

    return below(params.get("kubeconfig"), "")


def resolve_access(params: Mapping[str, Any]) -> Access:
    """Options win over the kubeconfig, which is the named one, else KUBECONFIG, else ~/.kube/config, else the pod's."""
    try:
        return _resolve(params)
    except InputError as error:
        if params.get(FROM_VARIABLES) and error.option in ("kubeconfig", "context"):
            raise type(error)(f"muster_{error.option}", error.problem) from None
        raise


def _resolve(params: Mapping[str, Any]) -> Access:
    given = {name: params[name] for name in CONNECTION_OPTIONS if params.get(name) not in (None, "")}
    self_contained = "host" in given and ("api_key" in given or "client_cert" in given)
    if "kubeconfig" in given:
        access = _from_kubeconfig(given["kubeconfig"], "kubeconfig", given.get("context"))
    elif self_contained and "context" not in given:
        access = Access()
    else:
        access = _from_surroundings(given.get("context"), "host" in given)

    changes: dict[str, Any] = {
        name: _read(given[option], option)
        for name, option in (("ca", "ca_cert"), ("cert", "client_cert"), ("key", "client_key"))
        if option in given
    }
    if "api_key" in given:
        # The server prefers a client certificate to a token, so the kubeconfig's must not go along.
        changes = {"cert": None, "key": None, **changes, "authorization": f"Bearer {given['api_key'].strip()}"}
    if "validate_certs" in given:
        changes["verify"] = values.boolean(given["validate_certs"], "validate_certs")
    server = _server_url(str(given.get("host", access.server)), "host" if "host" in given else "kubeconfig")
    access = replace(access, server=server, **changes)
    if access.authorization and not (access.authorization.isascii() and access.authorization.isprintable()):
        raise InputError("api_key", "the token holds a line break or a character outside ASCII. Copy it again.")
    return access


def _server_url(written: str, option: str) -> str:
    url = written.strip().rstrip("/")
    url = url if "://" in url else f"https://{url}"
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise InputError(option, f"{values.quoted(written)} is not an API server's address. Write https://HOST:PORT.")


def _read(path: str | Path, option: str) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not text"
        raise InputError(option, f"cannot read {path}: {cause}. Correct the path or its permissions.") from None


def _from_surroundings(context: str | None, has_host: bool) -> Access:
    if os.environ.get("KUBECONFIG"):
        return _from_kubeconfig(os.environ["KUBECONFIG"], "KUBECONFIG", context)
    if Path("~/.kube/config").expanduser().exists():
        return _from_kubeconfig("~/.kube/config", "kubeconfig", context)
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if host and (SERVICE_ACCOUNT / "token").exists():
        token, ca, namespace = (
            _read(SERVICE_ACCOUNT / name, "service account") for name in ("token", "ca.crt", "namespace")
        )
        address = f"{f'[{host}]' if ':' in host else host}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}"
        return Access(address, ca, authorization=f"Bearer {token.strip()}", namespace=namespace.strip())
    if has_host:
        return Access()
    raise NoCredentials(
        "kubeconfig",
        "none was given, KUBECONFIG is not set and ~/.kube/config does not exist. Set it to the cluster's kubeconfig "
        "file. Playbooks and roles read the variable muster_kubeconfig, and modules their option kubeconfig.",
    )


def _documents(source: object, option: str) -> list[tuple[Path, dict[str, Any]]]:
    """Each kubeconfig named, with the directory that its relative paths start from."""
    import yaml

    if isinstance(source, Mapping):
        return [(Path.cwd(), json.loads(json.dumps(source)))]
    written = values.text(source, option).strip()
    if "\n" in written:
        raise InputError(option, "holds a kubeconfig's text. Give its path, or pass it through the from_yaml filter.")
    paths = [Path(os.path.expandvars(part)).expanduser() for part in written.split(os.pathsep) if part]
    documents = []
    for path in filter(os.path.exists, paths):
        try:
            # As bytes, so that YAML honours a byte-order mark, PowerShell's UTF-16 included.
            document = yaml.safe_load(path.read_bytes()) or {}
        except OSError as error:
            raise InputError(option, f"cannot read {path}: {error.strerror}. Name a readable file.") from None
        except yaml.YAMLError as error:
            # The parser's own message quotes the line, which may hold a key.
            mark = getattr(error, "problem_mark", None)
            where = f" near line {mark.line + 1}" if mark else ""
            raise InputError(option, f"{path} is not valid YAML{where}. Repair it, or fetch it again.") from None
        if not isinstance(document, dict):
            raise InputError(option, f"{path} is not a kubeconfig. Name the file that kubectl uses.")
        documents.append((path.absolute().parent, document))
    if not documents:
        raise InputError(option, f"{written} does not exist. Name the cluster's kubeconfig file.")
    return documents


def _from_kubeconfig(source: object, option: str, context_name: str | None) -> Access:
    from kubernetes.config.config_exception import ConfigException

    documents = _documents(source, option)

    def entry(kind: str, name: str) -> tuple[Path, dict[str, Any]]:
        # The first file to define a name wins, as with kubectl.
        known = {
            str(item["name"]): (base, dict(item[kind] or {}))
            for base, document in reversed(documents)
            for item in document.get(f"{kind}s") or []
        }
        if name not in known:
            remedy = values.suggestion(name, known) if known else "Name the file that kubectl uses."
            blamed = "context" if kind == "context" and context_name else option
            raise InputError(blamed, f"the kubeconfig has no {kind} {values.quoted(name)}. {remedy}")
        return known[name]

    current = context_name or next(filter(None, (document.get("current-context") for _base, document in documents)), "")
    if not current:
        raise InputError(option, "it has no current context. Set muster_context (in a module, context).")
    try:
        context = entry("context", str(current))[1]
        cluster = _anchored(*entry("cluster", str(context["cluster"])))
        user_base, user = entry("user", str(context["user"])) if context.get("user") else (Path.cwd(), {})
        access = _load(cluster, _anchored(user_base, user))
        if user.get("exec"):
            access = replace(access, **_run_plugin(user["exec"], user_base, cluster))
    except ConfigException as error:
        raise InputError(option, f"context '{current}' is unusable ({error}). Correct the kubeconfig.") from None
    except (AttributeError, KeyError, TypeError, ValueError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else "a field is missing or damaged"
        raise InputError(option, f"context '{current}' is unusable ({cause}). Fetch the kubeconfig again.") from None
    return replace(access, namespace=str(context["namespace"]) if context.get("namespace") else None)


def _anchored(base: Path, entry: dict[str, Any]) -> dict[str, Any]:
    files = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
    return {
        key: str(base / Path(value).expanduser()) if key in files else value
        for key, value in entry.items()
        if value not in (None, "")
    }


def _load(cluster: dict[str, Any], user: dict[str, Any]) -> Access:
    from kubernetes.config.kube_config import KubeConfigLoader

    if "as" in user:
        raise InputError(
            "kubeconfig", "its user impersonates another ('as'), which is not supported. Use a plain user."
        )
    document = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        # The library only logs a plugin's failure, and then calls anonymously.
        "users": [{"name": "it", "user": {key: value for key, value in user.items() if key != "exec"}}],
    }
    found = SimpleNamespace(api_key={})
    with tempfile.TemporaryDirectory() as scratch:
        KubeConfigLoader(document, "it", temp_file_path=scratch).load_and_set(found)
        ca, cert, key = (
            _read(path, "kubeconfig") if path else None
            for path in (getattr(found, name, None) for name in ("ssl_ca_cert", "cert_file", "key_file"))
        )
    return Access(
        server=cluster["server"],
        ca=ca,
        cert=cert,
        key=key,
        authorization=next((header.strip() for header in found.api_key.values()), None),
        verify=not cluster.get("insecure-skip-tls-verify"),
        tls_server_name=cluster.get("tls-server-name"),
        proxy=cluster.get("proxy-url"),
    )


def _run_plugin(plugin: Mapping[str, Any], base: Path, cluster: Mapping[str, Any]) -> dict[str, Any]:
    """The Access fields that an exec credential plugin supplies."""
    command = str(base / plugin["command"]) if os.sep in plugin["command"] else plugin["command"]
    spec = {"interactive": False, **({"cluster": cluster} if plugin.get("provideClusterInfo") else {})}
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    environment = {item["name"]: str(item["value"]) for item in plugin.get("env") or []}
    try:
        done = subprocess.run(
            [command, *map(str, plugin.get("args") or [])],
            env={**os.environ, **environment, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PLUGIN_TIMEOUT,
            check=True,
        )
        status = json.loads(done.stdout)["status"]
        if status.get("token"):
            return {"authorization": f"Bearer {status['token']}"}
        return {"cert": status["clientCertificateData"], "key": status["clientKeyData"]}
    except OSError as error:
        cause = f"cannot be started: {error.strerror}"
    except subprocess.TimeoutExpired:
        cause = f"gave no answer in {PLUGIN_TIMEOUT} s"
    except subprocess.CalledProcessError as error:
        cause = f"exited with {error.returncode}: {error.stderr.decode(errors='replace').strip()[-300:]}"
    except (AttributeError, KeyError, TypeError, ValueError):
        cause = "printed no credential"
    raise MusterError(f"The kubeconfig's credential plugin '{command}' {cause}. Install it or log in, then run again.")
