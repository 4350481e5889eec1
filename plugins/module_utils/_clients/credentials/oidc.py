"""A kubeconfig user's `auth-provider: oidc`.

Many issuers take a refresh token only once, and end the user's session when it comes twice. So a token is spent only
by one process at a time, and only when its successor can be saved where kubectl will find it.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote_plus, urlencode, urljoin

from ..._clock import format_time
from ..._secrets import Secrets
from ..access import Access, LoginFailed, basic, bearer, token_expiry
from ..connections import Connections
from . import kubeconfig_saving as saving
from .kubeconfig_files import Kubeconfig, KubeconfigEntry, read_document

ISSUER_TIMEOUT = 20
#: How long a process waits for others to refresh the token.
LOCK_TIMEOUT = 120
#: A token this close to its end is refreshed, as by client-go.
MARGIN = 10
_REDIRECTS = 5


def log_in(user: KubeconfigEntry, access: Access) -> Access:
    config = _config(user)
    if not _is_fresh(config):
        config = _refreshed(user)
    token = config.text("id-token")
    renew_at = (token_expiry(token) or math.inf) - MARGIN
    return replace(access, authorization=bearer(token, config.origin("id-token")), renew_at=renew_at)


def _config(user: KubeconfigEntry) -> KubeconfigEntry:
    return user.inner("auth-provider").inner("config")


def _is_fresh(config: KubeconfigEntry) -> bool:
    expiry = token_expiry(config.text("id-token"))
    if expiry is None:
        # With nothing to refresh it by, the API server may as well judge it.
        return config.has("id-token") and not config.has("refresh-token")
    return expiry - MARGIN > time.time()


def _failure(config: KubeconfigEntry, problem: str) -> LoginFailed:
    expiry = token_expiry(config.text("id-token"))
    state = "has no valid id-token" if expiry is None else f"has an id-token that expired at {format_time(expiry)}"
    secrets = Secrets()
    secrets.add(*(config.text(key) for key in ("id-token", "refresh-token", "client-secret")))
    return LoginFailed(secrets.scrub(f"{config.option}: user '{config.name}' {state}, and {problem}"))


def _refreshed(user: KubeconfigEntry) -> KubeconfigEntry:
    unsavable = (
        "it was not refreshed, because a new refresh token could not be saved: {}. "
        "Name a kubeconfig file that can be written, or refresh the token with kubectl first."
    )
    file = user.file
    if file is None or not file.is_file():
        raise _failure(_config(user), unsavable.format("the kubeconfig is not a file"))
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(saving.exclusively(file, LOCK_TIMEOUT))
        except OSError as error:
            raise _failure(_config(user), unsavable.format(f"{file} cannot be locked ({error})")) from None
        # Another task, or kubectl, may have refreshed it since the file was read.
        config = _config(_read_again(user, file)[1])
        if _is_fresh(config):
            return config
        if not config.has("refresh-token"):
            raise _failure(config, "it has no refresh-token. Log in again.")
        if not saving.is_writable(file):
            raise _failure(config, unsavable.format(f"{file} is read-only, or its disk is full"))
        endpoint = _token_endpoint(config)
        with saving.uninterrupted():
            tokens = _exchange(config, endpoint)
            _save(user, file, tokens)
    if "id-token" not in tokens:
        raise _failure(config, "the issuer sent no new one. Log in again, with the scope openid.")
    return replace(config, fields={**config.fields, **tokens})


def _read_again(user: KubeconfigEntry, file: Path) -> tuple[dict[str, Any], KubeconfigEntry]:
    document = read_document(file, user.option)
    return document, Kubeconfig(user.option, [(file, document)]).entry("user", user.name)


def _save(user: KubeconfigEntry, file: Path, tokens: dict[str, str]) -> None:
    try:
        with saving.kubectl_lock(file):
            document, latest = _read_again(user, file)
            # A user who has moved to another way of logging in meanwhile has no use for these.
            if tokens and _config(latest).fields:
                latest.fields["auth-provider"]["config"].update(tokens)
                saving.write_document(file, document)
    except OSError as error:
        raise _failure(
            _config(user), f"the new one cannot be saved in {file}: {error.strerror}. Log in again."
        ) from None


def _token_endpoint(config: KubeconfigEntry) -> str:
    for key in ("idp-issuer-url", "client-id"):
        if not config.has(key):
            raise config.origin(key).error("is missing, so the token cannot be refreshed. Fetch the kubeconfig again.")
    url = config.text("idp-issuer-url").removesuffix("/") + "/.well-known/openid-configuration"
    for _hop in range(_REDIRECTS):
        status, reply, location = _ask(config, url)
        if status // 100 != 3 or not location:
            break
        url = urljoin(url, location)
    if status != 200 or not reply.get("token_endpoint"):
        raise _failure(config, f"{url} names no token_endpoint (HTTP {status}). Check idp-issuer-url.")
    return str(reply["token_endpoint"])


def _exchange(config: KubeconfigEntry, endpoint: str) -> dict[str, str]:
    """The new tokens, by the kubeconfig's names. Issuers differ in where they want the client's id and secret."""
    form = {"grant_type": "refresh_token", "refresh_token": config.text("refresh-token")}
    client = {"client_id": config.text("client-id"), "client_secret": config.text("client-secret")}
    status, reply, _ = _ask(config, endpoint, form, basic(":".join(map(quote_plus, client.values())).encode()))
    if status >= 300 or reply.get("error"):
        second = _ask(config, endpoint, {**form, **{key: value for key, value in client.items() if value}})
        # If the issuer knew the client only the first time, that refusal is the one that tells why.
        status, reply = (status, reply) if second[1].get("error") == "invalid_client" else second[:2]
    if status >= 300 or reply.get("error"):
        said = ": ".join(str(reply[key]) for key in ("error", "error_description") if reply.get(key))
        remedy = "Run again once the issuer is well." if status >= 500 or status == 429 else "Log in again."
        raise _failure(config, f"the issuer refused to refresh it ({said or f'HTTP {status}'}). {remedy}")
    return {key.replace("_", "-"): str(reply[key]) for key in ("id_token", "refresh_token") if reply.get(key)}


def _ask(
    config: KubeconfigEntry, url: str, form: dict[str, str] | None = None, authorization: str | None = None
) -> tuple[int, dict[str, Any], str | None]:
    """The status, the reply's fields, and where it redirects to. A form is posted."""
    from urllib3.exceptions import HTTPError

    if not re.match(r"https?://(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:[0-9]{1,5})?(/|$)", url):
        raise _failure(config, "its issuer's address is not an https:// one. Check idp-issuer-url.")
    headers = [("Accept", "application/json")]
    headers += [("Content-Type", "application/x-www-form-urlencoded")] if form else []
    headers += [("Authorization", authorization)] if authorization else []
    connections = Connections(_issuer_access(config, url))
    try:
        body = urlencode(form).encode() if form else None
        reply = connections.send("POST" if form else "GET", url, headers, body, silence=ISSUER_TIMEOUT)
    except (HTTPError, OSError) as error:
        raise _failure(config, f"its issuer cannot be reached at {url}: {connections.explain(error)}") from None
    try:
        fields = dict(json.loads(reply.data))
    except (TypeError, ValueError):
        fields = dict(parse_qsl(reply.data.decode(errors="replace")))
    return reply.status, fields, reply.headers.get("Location")


def _issuer_access(config: KubeconfigEntry, url: str) -> Access:
    key = "idp-certificate-authority"
    # Unlike every other path in a kubeconfig, kubectl takes this one from the working directory.
    ca, origin = (replace(config, file=None) if os.path.exists(config.text(key)) else config).pem(key)
    return Access(url, ca, origins={"ca": origin})
