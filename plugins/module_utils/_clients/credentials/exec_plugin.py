"""A kubeconfig user's `exec` credential plugin, called as client-go calls it when it has no terminal."""

from __future__ import annotations

import base64
import contextlib
import fcntl
import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._clock import Deadline, parse_time
from ..._secrets import Secrets, secrets_in
from ..access import Access, LoginFailed, Origin, bearer
from . import plugin_process
from .kubeconfig_files import KubeconfigEntry
from .kubeconfig_yaml import parse

#: The cluster's extension that is meant for its plugins.
_EXTENSION = "client.authentication.k8s.io/exec"


def log_in(user: KubeconfigEntry, cluster: KubeconfigEntry, access: Access) -> Access:
    plugin = user.inner("exec")
    if not plugin.has("command"):
        raise plugin.origin("command").error("is missing. Name the credential plugin.")
    if plugin.text("interactiveMode") == "Always":
        raise plugin.origin("interactiveMode").error(
            "is Always, and Ansible gives a task no terminal. Log in with kubectl first, and set it to IfAvailable."
        )
    # Only a command with a directory in it is a path. Any other is looked for on our PATH, not on the plugin's.
    command = str(plugin.path("command")) if os.sep in plugin.text("command") else plugin.text("command")
    argv = [shutil.which(command) or command, *plugin.texts("args")]
    variables = {item.text("name"): item.text("value") for item in plugin.items("env")}
    environment = {**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(_request(plugin, cluster, access))}
    secrets = Secrets(*secrets_in([argv, environment]))
    # All of a map's values are hidden from the task's output, so they are hidden here too.
    secrets.add(*(variables.values() if user.file is None else ()))

    def failure(problem: str) -> LoginFailed:
        return LoginFailed(f"The kubeconfig's credential plugin '{command}' {problem}")

    try:
        with _after_the_first(argv):
            ended = plugin_process.run(argv, environment, secrets)
    except FileNotFoundError:
        hint = (
            plugin_process.printable(plugin.text("installHint")) or "Install it, or correct the kubeconfig's command."
        )
        raise failure(f"was not found. {hint}") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise failure(f"cannot be started: {cause}. Make it executable, or correct the kubeconfig.") from None
    status = _status(ended.stdout)
    secrets.add(status.get("token"), status.get("clientKeyData"))
    said = plugin_process.printable(secrets.scrub(ended.stderr))[-600:].rstrip(".")
    if ended.code != 0:
        how = f"gave no answer in {ended.allowed:.0f} s" if ended.code is None else f"exited with {ended.code}"
        raise failure(f"{how}{': ' + said if said else ''}. Log in, check that kubectl works, then run again.")
    plugin_process.show(secrets.scrub(ended.stderr[ended.shown :]))
    try:
        return _with_credentials(access, status, Origin(user.option, f"what the credential plugin '{command}' printed"))
    except ValueError as error:
        raise failure(f"{error}. Log in, check that kubectl works, then run again.") from None


def _request(plugin: KubeconfigEntry, cluster: KubeconfigEntry, access: Access) -> dict[str, Any]:
    spec: dict[str, Any] = {"interactive": False}
    if plugin.flag("provideClusterInfo"):
        written = cluster.text("server")
        optional = {
            "tls-server-name": access.tls_server_name,
            "insecure-skip-tls-verify": not access.verify,
            "certificate-authority-data": base64.b64encode((access.ca or "").encode()).decode(),
            "proxy-url": access.proxy,
            "disable-compression": cluster.flag("disable-compression"),
        }
        extensions = {item.text("name"): item.fields.get("extension") for item in cluster.items("extensions")}
        spec["cluster"] = {
            # Plugins keep their logins under the address as kubectl spells it.
            "server": written if written.rstrip("/") == access.server else access.server,
            **{key: value for key, value in optional.items() if value},
            "config": extensions.get(_EXTENSION),
        }
    return {"kind": "ExecCredential", "apiVersion": plugin.text("apiVersion"), "spec": spec}


def _status(printed: bytes) -> dict[str, str]:
    try:
        return {key: value for key, value in parse(printed)["status"].items() if value and isinstance(value, str)}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def _with_credentials(access: Access, status: dict[str, str], origin: Origin) -> Access:
    token, cert, key = (status.get(name) for name in ("token", "clientCertificateData", "clientKeyData"))
    if not token and not (cert and key):
        raise ValueError("printed no credential, as an ExecCredential with a token or with a certificate and its key")
    try:
        renew_at = parse_time(status["expirationTimestamp"]) if "expirationTimestamp" in status else math.inf
    except ValueError:
        raise ValueError("printed an expirationTimestamp that is not an RFC 3339 time") from None
    return replace(
        access,
        authorization=bearer(token, origin) if token else None,
        cert=cert if key else None,
        key=key,
        origins={**access.origins, "cert": origin, "key": origin},
        renew_at=renew_at,
    )


@contextlib.contextmanager
def _after_the_first(argv: list[str]) -> Iterator[None]:
    """Of the tasks that need a plugin at one moment, one runs it alone, and then the others together.

    So there is one login, or one refresh of a single-use token, and the others find it in the plugin's own cache.
    """
    cache = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")) / "muster"
    with contextlib.ExitStack() as stack:
        # Without a home to write in, a plugin has no cache either.
        with contextlib.suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
            name = hashlib.sha256(json.dumps(argv).encode()).hexdigest()[:16]
            lock = stack.enter_context((cache / f"plugin-{name}.lock").open("a+"))
            for attempt in Deadline(plugin_process.LOGIN_TIMEOUT).attempts(first=0.01, longest=0.1):
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, (fcntl.LOCK_SH if attempt else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                    break
        yield
