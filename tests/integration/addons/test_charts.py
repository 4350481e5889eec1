import base64
import subprocess

import pytest

from ansible_collections.muster.kube.plugins.module_utils._addon.api import Api
from ansible_collections.muster.kube.plugins.module_utils._addon.chart import charts
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until
from support.addons import (
    PASSWORD,
    claim,
    config_map,
    create,
    done,
    live,
    record,
    refusal,
    text_of,
    thing,
    write,
    write_chart,
)
from support.ansible import Run, descendants, on_localhost
from support.servers import file_server

newest_helm = pytest.mark.parametrize("helm", ["4.2"], indirect=True)


@pytest.fixture
def chart(tmp_path, name):
    return write_chart(tmp_path / "shop", f"{name}.example")


def revisions(cluster, name):
    secrets = cluster.list(path("secrets", namespace=name), labels="owner=helm").items
    return [secret["metadata"]["labels"]["status"] for secret in secrets]


@pytest.mark.parametrize("helm", ["3.19", pytest.param("4.2", marks=pytest.mark.full)], indirect=True)
def test_a_chart_is_foreseen_installed_changed_pruned_and_removed(addon, chart, cluster, helm, name):
    options = {"chart": chart, "namespace": name, "values": {"db": {"login": PASSWORD}, "extras": True, "n": 2**40}}
    options["values"]["colour"] = "gr\N{GREEN HEART}en"
    # helm drops a default that is set to null.
    options["values"]["db"]["port"] = None
    results = [addon(**options, check_mode=True)]
    assert not live(cluster, thing("v1", "Namespace", name))
    results += [addon(**options), addon(**options)]
    assert done(results[0]) == done(results[1])
    assert list(done(results[1]).values()) == ["created"] * 7
    assert (results[2]["changed"], revisions(cluster, name)) == (False, ["deployed"])
    assert (
        live(cluster, thing("v1", "Secret", "db", name))["data"]["login"]
        == base64.b64encode(PASSWORD.encode()).decode()
    )
    assert live(cluster, config_map("settings", name))["data"] == {"colour": options["values"]["colour"]}

    cluster.patch(path("configmaps", "settings", namespace=name), {"data": {"colour": "edited"}})
    del options["values"]
    results += [addon(**options, check_mode=True), addon(**options)]
    assert (
        done(results[3])
        == done(results[4])
        == {
            "Secret db": "updated",
            "ConfigMap settings": "updated",
            "ConfigMap extra": "deleted",
            "PersistentVolumeClaim data": "kept",
        }
    )
    assert live(cluster, config_map("settings", name))["data"] == {"colour": "green"}
    assert not live(cluster, config_map("extra", name))
    assert not live(cluster, claim("data", name))["metadata"].get("deletionTimestamp")
    assert not addon(**options)["changed"]

    results += [record(cluster, name), addon(state="absent", check_mode=True), addon(state="absent", wait=False)]
    assert done(results[-2]) == done(results[-1])
    assert list(done(results[-1]).values()) == ["deleted"] * 5
    assert (revisions(cluster, name), record(cluster, name)) == ([], None)
    assert PASSWORD not in text_of(results)
    assert base64.b64encode(PASSWORD.encode()).decode() not in text_of(results)


def test_a_chart_comes_from_a_repository_in_its_version(addon, helm, name, tmp_path, monkeypatch):
    for version in ("1.0.0", "1.1.0"):
        folder = tmp_path / version
        write(folder / "Chart.yaml", {"apiVersion": "v2", "name": "shop", "version": version})
        write(folder / "templates/a.yaml", config_map(name, version="{{ .Chart.Version }}"))
    subprocess.run([helm, "package", "1.0.0", "1.1.0", "-d", "repo"], cwd=tmp_path, check=True, timeout=60)
    subprocess.run([helm, "repo", "index", "repo"], cwd=tmp_path, check=True, timeout=60)
    commands, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda words, **more: commands.append(words) or popen(words, **more))
    with file_server(tmp_path / "repo") as server:
        options = {"chart": "shop", "repo": server.url.replace("//", f"//me:{PASSWORD}@"), "values": {"x": PASSWORD}}
        assert "version: 1.0.0" in addon(**options, version="1.0.0")["diff"][0]["after"]
        assert "version: 1.1.0" in addon(**options, check_mode=True)["diff"][0]["after"]
        assert "helm cannot fetch it" in refusal(addon(**options, version="--help"))
        assert "404" in refusal(addon(**{**options, "repo": f"{server.url}/none"}))
    assert commands
    assert PASSWORD not in str(commands)


@newest_helm
def test_an_object_that_was_deleted_comes_back_and_a_release_cannot_move(addon, chart, cluster, helm, name):
    addon(chart=chart, namespace=name)
    Api(cluster).delete(live(cluster, config_map("settings", name)))
    assert done(addon(chart=chart, namespace=name))["ConfigMap settings"] == "created"
    assert live(cluster, config_map("settings", name))
    assert "cannot move a release" in refusal(addon(chart=chart))
    assert "installed as a chart" in refusal(addon(manifest=f"{chart}/crds"))


@newest_helm
def test_helms_error_is_passed_on_without_the_values(addon, chart, cluster, helm, name):
    message = refusal(addon(chart=chart, namespace=name, values={"boom": PASSWORD}))
    assert message.startswith("chart: helm cannot render it: ")
    assert "bad ********" in message
    assert not record(cluster, name)


@pytest.mark.parametrize("helm", ["3.19"], indirect=True)
def test_someone_elses_release_is_left_alone_until_it_is_handed_over(addon, api, chart, cluster, helm, name):
    install = [helm, "install", name, chart, "-n", name, "--create-namespace", "--kubeconfig", api.kubeconfig]
    subprocess.run(install, check=True, timeout=120)
    assert not addon(state="absent", namespace=name)["changed"]
    command = refusal(addon(chart=chart, namespace=name)).partition("hand it over: kubectl ")[2].split()
    subprocess.run([api.binaries / "kubectl", "--kubeconfig", api.kubeconfig, *command], check=True, timeout=60)
    assert done(addon(chart=chart, namespace=name)) == {"Secret db": "updated"}
    assert f"Namespace {name}" not in done(addon(state="absent"))
    assert revisions(cluster, name) == []


def test_a_helm_that_was_killed_is_finished_by_the_next_run(addon, api, chart, cluster, helm, name, monkeypatch):
    options = {"name": name, "chart": chart, "namespace": name, "kubeconfig": str(api.kubeconfig)}
    if "4.2" in str(helm):
        # So one helm is killed in an upgrade, and the other in the first installation.
        addon(**options)
    # No node runs the hook's pod, so helm waits for it.
    values = {"hook": True, "extras": True, "db": {"login": PASSWORD}}
    run = Run(on_localhost({"muster.kube.addon": {**options, "values": values}}))
    try:
        until(lambda: live(cluster, thing("batch/v1", "Job", "hook", name)) or run.rc is not None, "the hook starts")
        assert run.rc is None, run.output
        for pid in descendants(run.process.pid):
            with open(f"/proc/{pid}/cmdline") as command:
                assert PASSWORD not in command.read()
        if "4.2" in str(helm):
            monkeypatch.setattr(charts, "SILENCE", 60)
            monkeypatch.setattr(charts, "PATIENCE", 0)
            assert "Another run is installing" in refusal(addon(**options))
            monkeypatch.setattr(charts, "PATIENCE", 30)
    finally:
        run.kill()
    assert revisions(cluster, name)[-1].startswith("pending")

    monkeypatch.setattr(charts, "SILENCE", 1)
    foreseen = addon(**options, check_mode=True)
    assert done(addon(**options)) == done(foreseen)
    assert revisions(cluster, name)[-1] == "deployed"
    assert not live(cluster, config_map("extra", name))
    assert not live(cluster, claim("data", name))["metadata"].get("deletionTimestamp")
    assert not addon(**options)["changed"]


@newest_helm
def test_helm_calls_as_the_tasks_own_user(addon, api, chart, cluster, helm, name, tmp_path, monkeypatch):
    monkeypatch.setenv("HELM_KUBEAPISERVER", "https://127.0.0.1:1")
    cluster.create(path("serviceaccounts", namespace="default"), {"metadata": {"name": name}})
    binding = {
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }
    cluster.create(path("clusterrolebindings"), binding)
    token = cluster.create(path("serviceaccounts", name, namespace="default", sub="token"), {"spec": {}})
    (tmp_path / "ca.crt").write_text(api.authority.cert)
    access = {"kubeconfig": None, "host": api.url, "api_key": token["status"]["token"], "ca_cert": f"{tmp_path}/ca.crt"}
    assert done(addon(chart=chart, namespace=name, **access))["Widget first"] == "created"


def test_helm_is_needed_only_for_a_chart(addon, chart, name, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert refusal(addon(chart=chart)).startswith("chart: needs helm, which is not on the PATH")
    assert done(addon(manifest=write(tmp_path / "a.yml", config_map(name))))
    assert done(addon(state="absent"))


@newest_helm
def test_a_namespace_in_the_chart_is_not_uninstalled_with_what_others_put_in_it(addon, cluster, helm, name, tmp_path):
    write(tmp_path / "own/Chart.yaml", {"apiVersion": "v2", "name": "own", "version": "1.0.0"})
    write(tmp_path / "own/templates/all.yaml", thing("v1", "Namespace", name), config_map("ours"))
    assert len(done(addon(chart=str(tmp_path / "own"), namespace=name))) == 2
    theirs = create(cluster, config_map("theirs", name))
    assert f"helm would delete Namespace {name}, but it holds ConfigMap {name}/theirs," in refusal(
        addon(state="absent")
    )
    Api(cluster).delete(theirs)
    assert list(done(addon(state="absent", wait=False)).values()) == ["deleted"] * 2
