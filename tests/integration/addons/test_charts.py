import base64
import json
import subprocess

import pytest

from ansible_collections.muster.kube.plugins.module_utils._addon.api import Api
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until
from support.addons import (
    PASSWORD,
    claim,
    config_map,
    create,
    done,
    finish,
    job,
    live,
    record,
    refusal,
    text_of,
    thing,
    widget,
    widget_crd,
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

    gone = {"state": "absent", "delete_data": True, "wait": False}
    results += [record(cluster, name), *(addon(**gone, check_mode=check) for check in (True, False))]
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


def test_a_helm_that_was_killed_is_finished_by_the_next_run(addon, api, chart, cluster, helm, name):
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
            assert "is still changing the add-on" in refusal(addon(**options, wait_timeout=1))
    finally:
        run.kill()
    assert revisions(cluster, name)[-1].startswith("pending")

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
    assert done(addon(state="absent")) == {"ConfigMap ours": "deleted", f"Namespace {name}": "kept"}
    assert (live(cluster, theirs), revisions(cluster, name)) == (theirs, [])
    Api(cluster).delete(theirs)
    assert done(addon(state="absent", wait=False)) == {f"Namespace {name}": "deleted"}


@pytest.mark.parametrize("helm", ["3.19", pytest.param("4.2", marks=pytest.mark.full)], indirect=True)
def test_an_edit_of_a_hidden_file_a_crd_or_a_finished_job_is_applied(addon, cluster, helm, name, tmp_path):
    group, folder = f"{name}.example", tmp_path / "shop"
    options = {"chart": str(folder), "namespace": name, "wait": False}
    off = {"name": "off", "version": "1.0.0"}
    about = {"apiVersion": "v2", "name": "shop", "version": "1.0.0", "dependencies": [off | {"condition": "extra"}]}
    write(folder / "Chart.yaml", about)
    write(folder / "values.yaml", {"extra": False})
    write(folder / "charts/off/Chart.yaml", {"apiVersion": "v2", **off})
    write(folder / "charts/off/crds/off.yaml", widget_crd(f"off.{group}"))
    write(folder / "crds/widgets.yaml", widget_crd(group), widget_crd(f"theirs.{group}"))
    write(folder / "templates/all.yaml", config_map("env", env='{{ .Files.Get "files/.env" }}'), job("once", "1", name))
    (folder / "files").mkdir()
    (folder / "files/.env").write_text("A=1")
    (folder / ".helmignore").write_text(".notes\n")
    theirs = create(cluster, widget_crd(f"theirs.{group}", ["newer"]))
    done(addon(**options))

    def forget_hidden_files():
        """The record as it was written while digests left them out."""
        stored = json.loads(record(cluster, name)["data"]["record"])
        stored["release"]["chart"] = stored["release"]["chart"].partition("+")[0]
        where = path("configmaps", f"addon-{name}", namespace="muster-system")
        cluster.patch(where, {"data": {"record": json.dumps(stored)}})

    (folder / ".notes").write_text("ignored")
    forget_hidden_files()
    assert not addon(**options)["changed"]
    for value in ("A=2", "A=3"):
        (folder / "files/.env").write_text(value)
        assert done(addon(**options)) == {"ConfigMap env": "updated"}
        assert live(cluster, config_map("env", name))["data"] == {"env": value}
        forget_hidden_files()

    old = finish(cluster, job("once", "1", name))
    write(folder / "crds/widgets.yaml", widget_crd(group, ["depth"]), widget_crd(f"theirs.{group}"))
    write(folder / "crds/more.yaml", widget_crd(f"more.{group}"))
    things = widget(group, "deep", depth=2), widget(f"more.{group}", "more", size=1), job("once", "2", name)
    write(folder / "templates/all.yaml", *things)
    foreseen = addon(**options, check_mode=True)
    assert done(addon(**options)) == done(foreseen)
    assert done(foreseen)[f"CustomResourceDefinition widgets.{group}"] == "updated"
    assert live(cluster, widget(group, "deep", name))["spec"] == {"depth": 2}
    assert live(cluster, old)["metadata"]["uid"] != old["metadata"]["uid"]
    assert (live(cluster, theirs)["spec"], live(cluster, widget_crd(f"off.{group}"))) == (theirs["spec"], None)
    assert not addon(**options)["changed"]
