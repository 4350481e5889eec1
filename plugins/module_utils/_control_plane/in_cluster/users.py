"""Gives each of muster_cluster.users an account, its role and a kubeconfig, and revokes the others."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..._clients.credentials.kubeconfig_yaml import parse
from ..._clients.kubernetes import Object, path
from ..._cluster import users as stored
from ..._cluster.users import ACCESS, USER
from ..._errors import InputError, MusterError
from ..._labels import USERS_NAMESPACE
from ..._module import Result
from .. import kubeconfig
from ..config.users import User
from ..execution.run import ClusterRun
from . import tokens
from .tokens import Claims

_SUFFIX = ".kubeconfig"


def is_to_be_renewed(held: Claims, fresh: Claims, now: float) -> bool:
    """`fresh` is of a token that has just been issued for the user's lifetime."""
    lifetime = held.expires - held.issued
    is_alike = (held.key, held.account, lifetime) == (fresh.key, fresh.account, fresh.expires - fresh.issued)
    return not is_alike or held.expires - now < lifetime / 3


@dataclass
class Users:
    run: ClusterRun

    @cached_property
    def _accounts(self) -> dict[str, Object]:
        return stored.accounts(self.run.cluster)

    @property
    def _declared(self) -> list[User]:
        return self.run.declaration.spec.users

    @property
    def _is_real(self) -> bool:
        return not self.run.declaration.check_mode

    def _file(self, name: str) -> Path:
        return self.run.declaration.users / f"{name}{_SUFFIX}"

    def revoke(self, *, after_a_restore: bool = False) -> Result:
        """Those that are no longer declared. After a restore, also those whose accounts may have been revoked once."""
        names = {user.name for user in self._declared}
        if after_a_restore:
            names = {name for name in names & set(self._accounts) if self._is_current(name)}
        diff = []
        for name in sorted(set(self._accounts) - names):
            self.run.report.progress(f"User '{name}': {'revoked' if self._is_real else 'would be revoked'}")
            diff.append(_diff(name, stored.access_of(account := self._accounts.pop(name)), ""))
            if self._is_real:
                # The account goes last, so that a run that is killed finds the user again.
                for where in self._bindings(name):
                    self.run.cluster.delete(where)
                self._file(name).unlink(missing_ok=True)
                self.run.cluster.delete(_account(name), uid=account["metadata"]["uid"])
        return {"changed": bool(diff), "diff": diff}

    def _is_current(self, name: str) -> bool:
        held = self._held(name)
        return bool(held and tokens.read(held).account == self._accounts[name]["metadata"]["uid"])

    def ensure(self) -> Result:
        diff = []
        for problem in (problem for user in self._declared for problem in self._missing(user)):
            if self._is_real:
                raise problem
            # An add-on may be about to make it.
            self.run.report.warn(str(problem))
        changed = False
        for user in self._declared:
            before = stored.access_of(self._accounts[user.name]) if user.name in self._accounts else ""
            news = [*self._grant(user), *self._write_kubeconfig(user)]
            if news:
                self.run.report.progress(
                    f"User '{user.name}': {'' if self._is_real else 'would '}{', and '.join(news)}"
                )
            changed |= bool(news)
            diff += [_diff(user.name, before, user.access)] if before != user.access else []
        return {"changed": changed, "diff": diff}

    def _missing(self, user: User) -> Iterator[InputError]:
        if not self.run.cluster.find(path("clusterroles", user.role)):
            yield InputError(f"{user.option}.role", f"there is no ClusterRole '{user.role}'. Use view, edit or admin.")
        for name in (name for name in user.namespaces if not self.run.cluster.find(path("namespaces", name))):
            yield InputError(f"{user.option}.namespaces", f"'{name}' does not exist. Create it, as with an add-on.")

    def _bindings(self, name: str) -> dict[str, Object]:
        """By path."""
        return {
            path(kind, each["metadata"]["name"], namespace=each["metadata"].get("namespace")): each
            for kind in ("clusterrolebindings", "rolebindings")
            for each in self.run.cluster.list(path(kind), labels=f"{USER}={name}").items
        }

    def _grant(self, user: User) -> list[str]:
        cluster, account = self.run.cluster, self._accounts.get(user.name)
        metadata = {"name": f"muster:user:{user.name}", "labels": {USER: user.name}}
        binding = {
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": user.role},
            "subjects": [{"kind": "ServiceAccount", "name": user.name, "namespace": USERS_NAMESPACE}],
        }
        folders = [path("rolebindings", namespace=each) for each in user.namespaces] or [path("clusterrolebindings")]
        wanted, found = {f"{each}/{metadata['name']}": each for each in folders}, self._bindings(user.name)
        right = {where for where, each in found.items() if where in wanted and binding.items() <= each.items()}
        if account and stored.access_of(account) == user.access and right == set(wanted) == set(found):
            return []
        if self._is_real:
            own = {"metadata": {**metadata, "name": user.name, "annotations": {ACCESS: user.access}}}
            if not cluster.find(path("namespaces", USERS_NAMESPACE)):
                cluster.create(path("namespaces"), {"metadata": {"name": USERS_NAMESPACE}})
            if account:
                cluster.patch(_account(user.name), own)
            else:
                self._accounts[user.name] = cluster.create(path("serviceaccounts", namespace=USERS_NAMESPACE), own)
            for where in set(found) - right:
                cluster.delete(where)
            for where in set(wanted) - right:
                cluster.create(wanted[where], {"metadata": metadata, **binding})
        return [f"grant {user.access}"]

    def _document(self, name: str) -> dict[str, Any]:
        with contextlib.suppress(OSError, MusterError, ValueError):
            return dict(parse(self._file(name).read_bytes()))
        return {}

    def _held(self, name: str) -> str:
        """The token in the user's file."""
        with contextlib.suppress(LookupError, TypeError, ValueError):
            tokens.read(token := self._document(name)["users"][0]["user"]["token"])
            return str(token)
        return ""

    def _write_kubeconfig(self, user: User) -> list[str]:
        cluster, file, token = self.run.cluster, self._file(user.name), self._held(user.name)
        if user.name in self._accounts:
            # Nothing stores a token, so asking for one changes nothing.
            fresh = tokens.mint(cluster, USERS_NAMESPACE, user.name, user.lifetime)
            token = (
                fresh if not token or is_to_be_renewed(tokens.read(token), tokens.read(fresh), cluster.now()) else token
            )
        self.run.report.secrets.add(token)
        document = kubeconfig.for_a_token(self.run, user.name, token, next(iter(user.namespaces), "default"))
        if token and document == self._document(user.name):
            return []
        if self._is_real:
            kubeconfig.write(file, document)
        return [f"write {file}"]


def _account(name: str) -> str:
    return path("serviceaccounts", name, namespace=USERS_NAMESPACE)


def _diff(name: str, before: str, after: str) -> dict[str, str]:
    header = f"user {name}"
    return {"before_header": header, "after_header": header, "before": f"{before}\n", "after": f"{after}\n"}
