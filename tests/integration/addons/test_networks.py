"""Flannel's and Calico's own files. No node runs their pods, so this shows that they apply, not that they route."""

import shutil

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import ROOT
from support.addons import done, live, record, write
from support.api_tier import MINOR

ADDONS = ROOT.parent / "shared" / "addons"
pytestmark = pytest.mark.skipif(not ADDONS.is_dir(), reason="Flannel's and Calico's files are not in ../shared/addons")


@pytest.mark.parametrize(("file", "count"), [("flannel/kube-flannel.yml", 6), ("calico/calico.yaml", 38)])
def test_a_networks_manifest_is_applied_diffed_pruned_and_removed(addon, cluster, name, tmp_path, file, count):
    if "calico" in file and MINOR == "1.29":
        pytest.skip("Calico's CRDs call the CEL function isIP, which Kubernetes 1.29 lacks")
    options = {"manifest": str(ADDONS / file), "wait": False}
    foreseen = addon(**options, check_mode=True)
    assert list(done(foreseen).values()) == ["created"] * count
    assert done(addon(**options)) == done(foreseen)
    assert not addon(**options)["changed"]

    objects = list(filter(None, yaml.load_all((ADDONS / file).read_text(), yaml.CSafeLoader)))
    last = {each["kind"]: each for each in objects}
    last["DaemonSet"]["spec"]["template"]["spec"]["containers"][0]["image"] = "localhost/next:2"
    precious = last.get("CustomResourceDefinition") or last["Namespace"]
    rest = [each for each in objects if each is not last["ClusterRoleBinding"] and each is not precious]
    options["manifest"] = write(tmp_path / "next.yml", *rest)
    foreseen = addon(**options, check_mode=True)
    assert "localhost/next:2" in foreseen["diff"][0]["after"]
    assert "localhost/next:2" not in foreseen["diff"][0]["before"]
    assert done(addon(**options)) == done(foreseen)
    assert list(done(foreseen).values()) == ["updated", "deleted", "kept"]
    assert live(cluster, precious)
    assert not live(cluster, last["ClusterRoleBinding"])

    assert list(done(addon(state="absent")).values()) == ["deleted"] * (count - 1)
    assert not any(live(cluster, each) for each in last.values())
    assert not record(cluster, name)


@pytest.mark.parametrize("helm", [pytest.param("3.19", marks=pytest.mark.full), "4.2"], indirect=True)
def test_flannels_chart_is_installed_diffed_pruned_and_removed(addon, cluster, helm, name, tmp_path):
    options = {"chart": str(ADDONS / "flannel/chart"), "namespace": name}
    foreseen = addon(**options, check_mode=True)
    assert done(addon(**options)) == done(foreseen)
    assert done(foreseen)["DaemonSet kube-flannel-ds"] == "created"
    assert not addon(**options)["changed"]

    options["values"] = {"podCidr": "10.99.0.0/16"}
    foreseen = addon(**options, check_mode=True)
    assert '"Network": "10.244.0.0/16"' in foreseen["diff"][0]["before"]
    assert '"Network": "10.99.0.0/16"' in foreseen["diff"][0]["after"]
    assert done(addon(**options)) == done(foreseen)

    options["chart"] = str(
        shutil.copytree(options["chart"], tmp_path / "next", ignore=shutil.ignore_patterns("rbac.*"))
    )
    assert done(addon(**options)) == {"ClusterRoleBinding flannel": "deleted", "ClusterRole flannel": "deleted"}
    assert not cluster.find(path("clusterroles", "flannel"))

    assert list(done(addon(state="absent", wait=False)).values()) == ["deleted"] * 4
    assert not cluster.find(path("daemonsets", "kube-flannel-ds", namespace=name))
