"""Decides how a kubeconfig's user proves who they are, in client-go's order."""

from __future__ import annotations

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

from ... import _values as values
from ..._errors import InputError
from ..access import Access, LoginFailed, Origin, basic, bearer
from . import exec_plugin, oidc
from .kubeconfig_files import KubeconfigEntry

#: How often a token file is read. The kubelet rotates a pod's token long before it expires.
TOKEN_FILE_PERIOD = 60


def with_certificate(access: Access, user: KubeconfigEntry) -> Access:
    """Whichever of the certificate and its key the options have not given."""
    for name, key in (("cert", "client-certificate"), ("key", "client-key")):
        # A key without a certificate is ignored.
        if not getattr(access, name) and (name == "cert" or access.cert):
            pem, origin = user.pem(key)
            access = replace(access, **{name: pem}, origins={**access.origins, name: origin})  # type: ignore[arg-type]
    return access


def with_token(access: Access, user: KubeconfigEntry, cluster: KubeconfigEntry) -> Access:
    """A token or password that is written down wins over one that must be fetched."""
    if user.has("token"):
        access = replace(access, authorization=bearer(user.text("token"), user.origin("token")))
    if user.has("tokenFile"):
        return replace(access, login=partial(from_token_file, user.path("tokenFile"), user.origin("tokenFile")))
    if user.has("token"):
        return access
    if user.has("username"):
        return replace(access, authorization=basic(f"{user.text('username')}:{user.text('password')}".encode()))
    if user.has("exec"):
        return access if access.cert else replace(access, login=partial(exec_plugin.log_in, user, cluster))
    provider = user.inner("auth-provider")
    login = {"oidc": oidc.log_in, "gcp": _from_google}.get(provider.text("name"))
    if provider.fields and not login and not access.cert:
        raise user.origin("auth-provider").error(
            f"is {values.quoted(provider.text('name'))}, which kubectl does not support either. "
            "Use your provider's exec plugin, such as kubelogin for azure."
        )
    return replace(access, login=partial(login, user)) if login else access


def from_token_file(path: Path, origin: Origin, access: Access) -> Access:
    """While the file cannot be read, the token that is already known stands."""
    try:
        access = replace(access, authorization=bearer(origin.read(path), origin))
    except InputError:
        if not access.authorization:
            raise
    return replace(access, renew_at=time.time() + TOKEN_FILE_PERIOD)


def impersonation(user: KubeconfigEntry) -> tuple[tuple[str, str], ...]:
    if not user.has("as"):
        for key in filter(user.has, ("as-uid", "as-groups", "as-user-extra")):
            raise user.origin(key).error("is set, but names nobody to impersonate. Add 'as', or remove it.")
        return ()
    extra = user.inner("as-user-extra")
    headers = [("Impersonate-User", user.text("as"))]
    headers += [("Impersonate-Uid", user.text("as-uid"))] if user.has("as-uid") else []
    headers += [("Impersonate-Group", group) for group in user.texts("as-groups")]
    for key in extra.fields:
        headers += [(f"Impersonate-Extra-{quote(str(key), safe='')}", value) for value in extra.texts(key)]
    if any(character in value for _name, value in headers for character in "\r\n\0"):
        raise user.origin("as").error("or a field beside it holds a line break. Write each name on one line.")
    return tuple(headers)


def _from_google(user: KubeconfigEntry, access: Access) -> Access:
    """kubectl has dropped this provider, but the kubernetes package keeps old GKE kubeconfigs working."""
    document = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {}}],
        "users": [{"name": "it", "user": {"auth-provider": user.fields["auth-provider"]}}],
    }
    found = SimpleNamespace(api_key={})
    try:
        from kubernetes.config.kube_config import KubeConfigLoader

        with tempfile.TemporaryDirectory() as scratch:
            KubeConfigLoader(document, "it", temp_file_path=scratch).load_and_set(found)
        (authorization,) = found.api_key.values()
    except Exception:
        # The package passes on whatever Google's tools raise, and their words may hold the token.
        raise LoginFailed(
            f"{user.option}: the auth-provider gcp of user '{user.name}' gave no token, and kubectl has dropped it. "
            "Fetch the kubeconfig again with gcloud, which then names gke-gcloud-auth-plugin."
        ) from None
    return replace(access, authorization=authorization.strip())
