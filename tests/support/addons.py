"""Manifests and charts of the tests' own, and ways to look at what an add-on did."""

import json

import yaml

from ansible_collections.muster.kube.plugins.module_utils._addon.api import Api
from ansible_collections.muster.kube.plugins.module_utils._addon.objects import Ref
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until

PASSWORD = "correct-horse-battery"


def thing(api_version, kind, name, namespace=None, **more):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **more}


def config_map(name, namespace=None, **data):
    return thing("v1", "ConfigMap", name, namespace, data=data)


def claim(name, namespace=None):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return thing("v1", "PersistentVolumeClaim", name, namespace, spec=spec)


def deployment(name, namespace=None, replicas=1):
    pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "localhost/x:1"}]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod}
    return thing("apps/v1", "Deployment", name, namespace, spec=spec)


def job(name, tag, namespace="default", **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": f"localhost/x:{tag}"}]}
    return thing("batch/v1", "Job", name, namespace, spec={"template": {"spec": pod}, **spec})


def finish(cluster, body):
    """Lets the Job's pod succeed, as a kubelet would. Returns the Job."""
    ref = Ref.of(body)
    pods = path("pods", namespace=ref.namespace)
    (pod,) = until(lambda: cluster.list(pods, labels=f"job-name={ref.name}").items, "the Job has a pod")
    cluster.patch(f"{pods}/{pod['metadata']['name']}/status", {"status": {"phase": "Succeeded"}})
    until(lambda: live(cluster, body)["status"].get("completionTime"), "the Job is complete")
    return live(cluster, body)


def widget_crd(group, fields=("size",)):
    spec = {"type": "object", "properties": {field: {"type": "integer"} for field in fields}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return thing(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        f"widgets.{group}",
        spec={
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    )


def widget(group, name, namespace=None, **spec):
    return thing(f"{group}/v1", "Widget", name, namespace, spec=spec)


def write(file, *objects):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump_all(objects))
    return str(file)


def write_chart(folder, group, version="1.0.0"):
    """It has a CRD and a resource of that kind, a Secret that differs at every rendering, and optional parts."""
    hook = thing("batch/v1", "Job", "hook", spec={"template": deployment("hook")["spec"]["template"]})
    hook["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    hook["metadata"]["annotations"] = {"helm.sh/hook": "post-install,post-upgrade"}
    write(folder / "Chart.yaml", {"apiVersion": "v2", "name": "shop", "version": version})
    write(folder / "values.yaml", {"colour": "green", "db": {"login": "none", "port": 1}})
    write(folder / "crds/widgets.yaml", widget_crd(group))
    write(folder / "templates/widget.yaml", widget(group, "first", size=1))
    write(folder / "templates/settings.yaml", config_map("settings", colour="{{ .Values.colour }}"))
    secret = {"login": "{{ .Values.db.login }}", "salt": "{{ randAlphaNum 16 }}"}
    write(folder / "templates/secret.yaml", thing("v1", "Secret", "db", stringData=secret))
    for switch, objects in {"extras": [config_map("extra"), claim("data")], "hook": [hook]}.items():
        text = f"{{{{ if .Values.{switch} }}}}\n{yaml.safe_dump_all(objects)}{{{{ end }}}}\n"
        (folder / f"templates/{switch}.yaml").write_text(text)
    (folder / "templates/fail.yaml").write_text('{{ if .Values.boom }}{{ fail (print "bad " .Values.boom) }}{{ end }}')
    return str(folder)


def live(cluster, body):
    return Api(cluster).find(Ref.of(body))


def create(cluster, body):
    """As someone else would."""
    return Api(cluster).apply(body, "someone")


def record(cluster, name):
    return live(cluster, config_map(f"addon-{name}", "muster-system"))


def done(result):
    """The actions of a result that succeeded, by "Kind name", without the objects that are unchanged."""
    assert not result.get("failed"), result["msg"]
    return {
        f"{each['kind']} {each['name']}": each["action"] for each in result["objects"] if each["action"] != "unchanged"
    }


def refusal(result):
    assert result.get("failed"), result
    assert not result["changed"], result
    return result["msg"]


def text_of(result):
    return json.dumps(result)
