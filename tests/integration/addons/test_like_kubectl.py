"""The same files go to the real kubectl and to the module."""

import json
import os
import subprocess

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support.addons import config_map, create, deployment, done, refusal, thing, write

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n"
WEB = deployment("web", replicas=0)
WEB["spec"]["template"]["spec"]["containers"][0]["env"] = [
    {"name": key, "value": value} for key, value in (("A", "first"), ("B", "b"), ("A", "last"))
]
WEB["spec"]["revisionHistoryLimit"] = 3.0
FILES = {
    "stream.json": "".join(json.dumps(config_map(name, a="1"), indent="\t") for name in ("json-1", "json-2")),
    "typed.yml": "apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: typed}, data: {a: b}}]\n",
    "joined.yml": f"\ufeff{HEAD % 'bom-1'}---\n\ufeff{HEAD % 'bom-2'}",
    "anchors.yml": HEAD % "anchors" + "data: {a: &x one, b: *x, c: &x two, d: *x}\n",
    "scalars.yml": HEAD % "scalars" + "data: {day: 2026-01-31, at: 10:30, op: =, 9000: x, twice: a, twice: b}\n",
    "env.yml": yaml.safe_dump(WEB),
}


@pytest.fixture
def both(addon, api, cluster, name, tmp_path, monkeypatch):
    """Returns what kubectl and the module have made of a folder, each in a namespace of its own."""
    monkeypatch.setenv("PATH", f"{api.binaries}{os.pathsep}{os.environ['PATH']}")

    def objects(namespace):
        found = {}
        for item in cluster.list(path("configmaps", namespace=namespace)).items:
            found[item["metadata"]["name"]] = item.get("data")
        for item in cluster.list(path("deployments", namespace=namespace)).items:
            found[item["metadata"]["name"]] = item["spec"]
            for container in item["spec"]["template"]["spec"]["containers"]:
                # As the kubelet reads it.
                container["env"] = {each["name"]: each["value"] for each in container.get("env", ())}
        return {key: value for key, value in found.items() if key != "kube-root-ca.crt"}

    def run(flag, folder):
        create(cluster, thing("v1", "Namespace", f"{name}-kubectl"))
        command = ["kubectl", f"--kubeconfig={api.kubeconfig}", f"--cache-dir={tmp_path / 'cache'}", "apply"]
        subprocess.run([*command, f"--namespace={name}-kubectl", flag, folder], check=True, timeout=60)
        done(addon(manifest=str(folder), namespace=name, wait=False))
        assert not addon(manifest=str(folder), namespace=name, wait=False)["changed"]
        return objects(f"{name}-kubectl"), objects(name)

    return run


def test_what_kubectl_apply_accepts_gives_the_same_objects(both, tmp_path):
    (tmp_path / "files").mkdir()
    for file, text in FILES.items():
        (tmp_path / "files" / file).write_text(text)
    theirs, ours = both("-f", tmp_path / "files")
    assert (ours, len(ours)) == (theirs, 8)


def test_a_kustomization_is_rendered(addon, both, tmp_path, monkeypatch):
    write(tmp_path / "app/base/web.yml", deployment("web", replicas=0))
    write(tmp_path / "app/base/kustomization.yaml", {"resources": ["web.yml"]})
    generated = [{"name": "settings", "literals": ["a=b"]}]
    overlay = {"resources": ["../base"], "namePrefix": "x-", "configMapGenerator": generated}
    file = write(tmp_path / "app/prod/kustomization.yaml", overlay)
    theirs, ours = both("-k", tmp_path / "app/prod")
    assert (ours, len(ours), "x-web" in ours) == (theirs, 2, True)

    assert "app/base is a kustomization" in refusal(addon(manifest=str(tmp_path / "app")))
    write(tmp_path / "app/prod/kustomization.yaml", {"secretGenerator": [{"name": "a", "literals": ["hunter2"]}]})
    message = refusal(addon(manifest=file))
    assert (f" {tmp_path}/app/prod` failed" in message, "hunter2" in message) == (True, False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "neither kubectl nor kustomize" in refusal(addon(manifest=file))
