"""muster_cluster.users against a real API server, judged by what real kubectl may do."""

import shutil
from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster import users as stored
from ansible_collections.muster.kube.plugins.module_utils._control_plane.declaration import SCOPES, Declaration
from ansible_collections.muster.kube.plugins.module_utils._control_plane.execution.run import ClusterRun
from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster.tokens import Claims
from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster.users import Users, is_to_be_renewed
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from support import candidates, until


@pytest.fixture
def declare(api, tmp_path):
    def declare(*users, check=False, restored=False):
        """Says whether that changed anything."""
        spec = candidates.spec(users=list(users))
        declared = Declaration(SCOPES["site"], spec, [], [], [], api.kubeconfig, tmp_path, tmp_path, check_mode=check)
        made = Users(ClusterRun(None, None, declared, {"kubeconfig": str(api.kubeconfig)}, None, Reporter()))
        return made.revoke(after_a_restore=restored)["changed"] | made.ensure()["changed"]

    yield declare
    declare()


def kubectl(kubeconfig, *args):
    done = run(
        packages.server(packages.default_cache()).bin / "kubectl", f"--kubeconfig={kubeconfig}", *args, check=False
    )
    return done.stdout + done.stderr


def may(kubeconfig, *question):
    return kubectl(kubeconfig, "auth", "can-i", *question).startswith("yes")


def test_each_user_has_its_role_and_no_more_and_follows_an_edit(declare, cluster, namespace, tmp_path):
    auditor, deploy = {"name": "auditor", "role": "view"}, {"name": "deploy", "role": "edit", "namespaces": namespace}
    assert declare(auditor, deploy, check=True)
    assert (list(tmp_path.glob("*.kubeconfig")), list(stored.notes(cluster))) == ([], [])
    assert declare(auditor, deploy)
    assert not declare(auditor, deploy)
    reads, writes = tmp_path / "auditor.kubeconfig", tmp_path / "deploy.kubeconfig"
    until(lambda: may(reads, "list", "pods", "-A") and may(writes, "create", "pods"), "the roles are in force")
    assert not any(
        [may(reads, "get", "secrets"), may(reads, "create", "pods"), may(writes, "list", "pods", "-ndefault")]
    )
    assert writes.stat().st_mode & 0o777 == 0o600
    assert f"The user deploy has edit in {namespace}." in stored.notes(cluster)

    assert declare({**auditor, "namespaces": [namespace]}, {**deploy, "role": "view"})
    until(lambda: not (may(reads, "list", "pods", "-A") or may(writes, "create", "pods")), "the rights are gone")
    assert may(writes, "list", "pods")


@pytest.mark.full
def test_a_deleted_entry_is_refused_also_when_its_name_comes_back(declare, tmp_path):
    declare(user := {"name": "leaver", "role": "view"})
    leaked = shutil.copy(tmp_path / "leaver.kubeconfig", tmp_path / "leaked")
    assert "Unauthorized" not in kubectl(leaked, "auth", "whoami")
    declare()
    assert not (tmp_path / "leaver.kubeconfig").exists()
    until(lambda: "Unauthorized" in kubectl(leaked, "auth", "whoami"), "the copy is refused", 15)
    declare(user)
    assert "muster-users:leaver" in kubectl(tmp_path / "leaver.kubeconfig", "auth", "whoami")
    assert "Unauthorized" in kubectl(leaked, "auth", "whoami")


def test_a_restore_keeps_only_the_accounts_whose_kubeconfigs_are_the_current_ones(declare, cluster, tmp_path):
    def uids():
        return [account["metadata"]["uid"] for account in stored.accounts(cluster).values()]

    declare(*(users := [{"name": name, "role": "view"} for name in "ab"]))
    shutil.copy(tmp_path / "a.kubeconfig", tmp_path / "b.kubeconfig")
    before = uids()
    declare(*users, restored=True)
    assert [old == new for old, new in zip(before, uids(), strict=True)] == [True, False]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"role": "veiw"}, r"users\[1\]\.role: there is no ClusterRole 'veiw'"),
        ({"namespaces": ["nowhere"]}, r"users\[1\]\.namespaces: 'nowhere' does not exist"),
        ({"namespaces": []}, "namespaces: is empty"),
        ({"namespaces": None}, "namespaces: is empty"),
        ({"namespace": "default"}, "Did you mean 'namespaces'"),
        ({"name": "../Bob"}, "cannot name a user"),
        ({"name": "first"}, r"is muster_cluster\.users\[0\] too"),
        ({"role": ".."}, "cannot name a ClusterRole"),
        ({"expires": 30}, "expires: is 30 s"),
    ],
)
def test_a_bad_entry_is_refused_before_any_user_is_made(declare, cluster, written, words):
    with pytest.raises(MusterError, match=words):
        declare({"name": "first", "role": "view"}, {"name": "second", "role": "view", **written})
    assert not cluster.find(path("serviceaccounts", "first", namespace="muster-users"))


def test_a_kubeconfig_is_renewed_in_its_last_third_and_for_another_key_or_lifetime():
    held, fresh = Claims("key", "uid", 0, 900), Claims("key", "uid", 50, 950)
    assert [is_to_be_renewed(held, fresh, now) for now in (600, 601)] == [False, True]
    assert all(is_to_be_renewed(held, replace(fresh, **other), 0) for other in ({"key": "new"}, {"expires": 700}))
