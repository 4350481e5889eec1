"""Clients that keep writing through a rotation: one on the controller, and a pod."""

import contextlib
import itertools
import threading
import time

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._clock import parse_time
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._lab import busybox
from ansible_collections.muster.kube.plugins.module_utils._lab.debian import Debian
from ansible_collections.muster.kube.plugins.module_utils._lab.image_archive import Image, archive, tar
from support import until

_IMAGE, _CONFIG_MAPS = "localhost/muster/kubectl:lab", path("configmaps", namespace="default")
#: Like the worst of clients, it reads its CA and its token only as it starts.
_CALL = """trap 'exit 0' TERM
cp /var/run/secrets/kubernetes.io/serviceaccount/* /tmp
echo '{"metadata": {"generateName": "call-", "labels": {"by": "pod"}}}' > /tmp/body
while :; do
  kubectl --server=https://$KUBERNETES_SERVICE_HOST --certificate-authority=/tmp/ca.crt --token="$(cat /tmp/token)" \
    --request-timeout=2s create --raw=/api/v1/namespaces/default/configmaps -f /tmp/body >/dev/null && : > /tmp/ready
  sleep 1
done"""


def seed_kubectl(site):
    files = Debian.unpacked(site.lab.spec.cache).with_libraries({"bin/kubectl": site.lab.spec.directory / "kubectl"})
    links = {f"bin/{name}": "busybox" for name in ("sh", "cp", "cat", "sleep", "test")} | {"lib64": "lib"}
    layer = tar({**files, "bin/busybox": busybox.BUSYBOX.read_bytes()}, links, ("bin", "etc", "lib", "tmp"))
    (file := site.directory / "kubectl.tar").write_bytes(archive(Image(_IMAGE, layer, ["sh"])))
    site.hosts["all"]["children"]["workers"]["vars"]["kubelet_seed_images"].append(str(file))


def start_a_calling_pod(site):
    site.kubectl("create", "rolebinding", "caller", "--clusterrole=edit", "--serviceaccount=default:default")
    ready = {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 2}
    container = {"name": "main", "image": _IMAGE, "command": ["sh", "-c", _CALL], "readinessProbe": ready}
    template = {"metadata": {"labels": {"app": "caller"}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": "caller"}}, "template": template}
    site.cluster.create(path("deployments", namespace="default"), {"metadata": {"name": "caller"}, "spec": spec})
    until(lambda: writes(site, "pod"), "the pod calls the API")


def writes(site, by):
    found = site.cluster.list(_CONFIG_MAPS, labels=f"by={by}").items
    return {each["metadata"]["name"]: parse_time(each["metadata"]["creationTimestamp"]) for each in found}


def longest_gap(site, by, since):
    moments = [since, *sorted(each for each in writes(site, by).values() if each > since), time.time()]
    gap = max(later - earlier for earlier, later in itertools.pairwise(moments))
    print(f"The longest time between two writes of the {by} was {gap:.0f} s.")
    return gap


@contextlib.contextmanager
def writing(site):
    """With the kubeconfig as it is at each moment. Yields the names of the writes that were acknowledged."""
    names, end, body = [], threading.Event(), {"metadata": {"generateName": "write-", "labels": {"by": "client"}}}

    def write():
        while not end.wait(0.5):
            with contextlib.suppress(MusterError):
                names.append(site.cluster.create(_CONFIG_MAPS, body)["metadata"]["name"])

    (thread := threading.Thread(target=write)).start()
    try:
        yield names
    finally:
        end.set()
        thread.join()
