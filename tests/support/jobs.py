"""Calls the job modules in one namespace, and looks at what they left there."""

from concurrent.futures import ThreadPoolExecutor

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.modules import job, job_cleanup, job_info, job_set
from support import until
from support.ansible import call

#: What docs/jobs.md says that `job` and `job_set` need.
RULES = [
    {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get", "list", "watch", "create", "patch", "delete"]},
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]},
    {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["list", "watch"]},
]
#: The pod_spec for the workers of the molecule scenario.
ON_OUR_WORKERS = {"nodeSelector": {"scenario": "jobs"}, "tolerations": [{"key": "scenario", "value": "jobs"}]}


def sh(script):
    return ["sh", "-ec", script]


def secret(name, **values):
    return {"kind": "Secret", "metadata": {"name": name}, "stringData": values}


def in_background(function, *args, **options):
    workers = ThreadPoolExecutor(1)
    future = workers.submit(function, *args, **options)
    workers.shutdown(wait=False)
    return future


def succeeded(result):
    assert not result.get("failed"), result["msg"]
    return result


def failed(result, *words):
    assert result.get("failed"), result
    for word in words:
        assert word in result["msg"], result["msg"]
    return result


def shown(lines, *words):
    """Waits for a live line that holds all the words."""
    return until(lambda: [line for line in lines if all(word in line for word in words)], f"a line shows {words}")


def statuses(result):
    return {name: entry["status"] for name, entry in result["jobs"].items()}


class Bench:
    def __init__(self, cluster, kubeconfig, namespace, **defaults):
        self.cluster, self.namespace, self.defaults = cluster, namespace, defaults
        self.connection = {"kubeconfig": str(kubeconfig), "namespace": namespace}

    def job(self, name="work", **options):
        return call(job.MODULE, **{**self.connection, **self.defaults, "name": name, **options})

    def set(self, *jobs, **options):
        given = {**self.connection, "name": "set", "jobs": list(jobs), **options}
        return call(job_set.MODULE, **{**given, "defaults": {**self.defaults, **options.get("defaults", {})}})

    def info(self, **options):
        return call(job_info.MODULE, **{**self.connection, **options})

    def cleanup(self, **options):
        return call(job_cleanup.MODULE, **{**self.connection, **options})

    def path(self, resource, name=None, sub=None):
        return path(resource, name, namespace=self.namespace, sub=sub)

    def list(self, resource, labels=None):
        return self.cluster.list(self.path(resource), labels=labels).items

    def create(self, resource, name, **body):
        return self.cluster.create(
            self.path(resource), {**body, "metadata": {"name": name, **body.get("metadata", {})}}
        )

    def stored(self, result):
        return self.cluster.find(self.path("jobs", result["job"]["name"]))

    def quota(self, **hard):
        self.create("resourcequotas", "quota", spec={"hard": hard})
        until(lambda: self.list("resourcequotas")[0]["status"].get("used"), "the quota is in force")

    def grant(self, account, rules=RULES):
        self.create("roles", account, rules=rules)
        subject = {"kind": "ServiceAccount", "name": account, "namespace": self.namespace}
        self.create("rolebindings", account, roleRef={"kind": "Role", "name": account}, subjects=[subject])
