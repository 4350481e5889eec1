"""What pruning and `state: absent` leave, on a cluster whose garbage collector runs."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._addon.api import Api
from support import until
from support.addons import (
    claim,
    config_map,
    create,
    deployment,
    done,
    live,
    refusal,
    thing,
    widget,
    widget_crd,
    write,
)
from support.pool_storage import mounting, volume_object


def is_there(cluster, body):
    found = live(cluster, body)
    return bool(found) and "deletionTimestamp" not in found["metadata"]


def owned_by(owner, body):
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"]}
    body["metadata"]["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
    return body


def by_action(result, action):
    return {key for key, done_to_it in done(result).items() if done_to_it == action}


def test_a_file_that_is_emptied_or_renamed_takes_no_data_along(addon, cluster, name, tmp_path):
    group, folder = f"{name}.example", tmp_path / "shop"
    database = {**deployment("db", name, replicas=0), "kind": "StatefulSet"}
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim("data")["spec"]}]
    database["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "login"}}]
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", **volume_object(name, storageClassName=name)}
    store, login = widget(group, "store", name), thing("v1", "Secret", "login", name)
    write(folder / "base.yml", widget_crd(group), config_map("base"))
    write(folder / "db.yml", database, login, volume, store, widget(group, "plain"), config_map("notes"))
    options = {"manifest": str(folder), "namespace": name, "wait": False}
    done(addon(**options))
    # As an operator and the StatefulSet's controller would.
    between = create(cluster, owned_by(live(cluster, store), config_map("between", name)))
    claims = [create(cluster, owned_by(between, claim("stored", name))), create(cluster, claim("data-db-0", name))]

    (folder / "db.yml").rename(folder / "db.yml.bak")
    (folder / "db.yml").write_text("# to do\n")
    assert f"{folder}/db.yml holds no object" in refusal(addon(**options))
    (folder / "db.yml").unlink()
    foreseen, pruned = addon(**options, check_mode=True), addon(**options)
    precious = {"StatefulSet db", "Secret login", f"PersistentVolume {name}", "Widget store"}
    assert (by_action(pruned, "kept"), done(foreseen)) == (precious, done(pruned))
    assert by_action(pruned, "deleted") == {"Widget plain", "ConfigMap notes"}
    assert f"it owns PersistentVolumeClaim {name}/stored, which may hold data" in " ".join(pruned["warnings"])
    assert all(is_there(cluster, each) for each in (database, login, volume, store, *claims))
    assert not addon(**options)["changed"]

    # The claims of a StatefulSet outlive it, and a CRD or a namespace would take what it holds along.
    removed = addon(state="absent")
    assert by_action(removed, "deleted") == {"StatefulSet db", "Secret login", "ConfigMap base"}
    assert all(is_there(cluster, each) for each in (volume, store, *claims, thing("v1", "Namespace", name)))
    assert by_action(addon(state="absent", delete_data=True, wait=False), "kept") == {f"Namespace {name}"}
    assert (is_there(cluster, store), is_there(cluster, claims[1])) == (False, True)


@pytest.mark.parametrize("helm", ["3.19", pytest.param("4.2", marks=pytest.mark.full)], indirect=True)
@pytest.mark.parametrize("source", ["manifest", "chart"])
def test_a_claim_goes_only_with_consent_and_never_while_it_is_marked_or_in_use(
    addon, cluster, helm, name, tmp_path, source
):
    own, marked, shared = (claim(each, name) for each in ("own", "marked", "shared"))
    marked["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    web = deployment("web", name)
    web["spec"]["template"]["spec"]["volumes"] = mounting("own")
    write(tmp_path / "shop/Chart.yaml", {"apiVersion": "v2", "name": "shop", "version": "1.0.0"})
    write(tmp_path / "shop/templates/all.yaml", own, marked, shared, web)
    options = {source: str(tmp_path / {"chart": "shop", "manifest": "shop/templates"}[source]), "namespace": name}
    done(addon(**options, wait=False))
    until(lambda: live(cluster, thing("v1", "ServiceAccount", "default", name)), "pods can be made")
    spec = {"containers": [{"name": "main", "image": "localhost/x:1"}], "volumes": mounting("shared")}
    theirs = create(cluster, thing("v1", "Pod", "theirs", name, spec=spec))

    assert by_action(addon(state="absent"), "deleted") == {"Deployment web"}
    assert all(is_there(cluster, each) for each in (own, marked, shared))
    assert by_action(addon(**options, wait=False), "created") >= {"Deployment web"}

    removed = addon(state="absent", delete_data=True)
    assert by_action(removed, "deleted") == {"Deployment web", "PersistentVolumeClaim own"}
    assert f"it is in use by Pod {name}/theirs" in " ".join(removed["warnings"])
    assert [is_there(cluster, each) for each in (own, marked, shared)] == [False, True, True]
    Api(cluster).delete(theirs)
    assert by_action(addon(state="absent", delete_data=True), "deleted") == {"PersistentVolumeClaim shared"}
