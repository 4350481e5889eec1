"""Kubernetes' own conformance suite, on the README's cluster. MUSTER_TEST_FOCUS keeps it to some tests."""

import collections
import json
import os
import re
import subprocess

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import ApiError, Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._lab.upstream.catalog import Catalog
from support import conformance_images, programs, until
from support.lab import RunningLab
from support.newcomer import Newcomer, Upstream

pytestmark = pytest.mark.timeout(4 * 3600)

#: By words of its name, why a test is left out.
LEFT_OUT = {
    "Sample API Server": "its image holds a program of another release",
    "Update Demo": "its images are made of pictures in Kubernetes' source",
    "pod failure policy": "its pods are privileged",
}
SIDE_BY_SIDE = 10
_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_NO_PRIVILEGE = " && ".join(
    f"object.spec.?{field}.orValue([]).all(each, !each.?securityContext.?privileged.orValue(false))"
    for field in ("containers", "initContainers", "ephemeralContainers")
)


def refuse_privileged_pods(cluster):
    """One would get the /proc/sys and /sys of the lab's host, writable."""
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods", "pods/ephemeralcontainers"]}
    policy = {
        "matchConstraints": {"resourceRules": [{**pods, "operations": ["CREATE", "UPDATE"]}]},
        "validations": [{"expression": _NO_PRIVILEGE, "message": "the lab runs no privileged pod"}],
    }
    metadata, binding = {"name": "lab"}, {"policyName": "lab", "validationActions": ["Deny"]}
    cluster.create(f"{_ADMISSION}/validatingadmissionpolicies", {"metadata": metadata, "spec": policy})
    cluster.create(f"{_ADMISSION}/validatingadmissionpolicybindings", {"metadata": metadata, "spec": binding})

    def is_refused():
        pod = {"containers": [{"name": "main", "image": "none", "securityContext": {"privileged": True}}]}
        try:
            cluster.create(path("pods", namespace="kube-system"), {"metadata": metadata, "spec": pod}, dry_run=True)
        except ApiError as error:
            return "the lab runs no privileged pod" in str(error)
        return False

    until(is_refused, "a privileged pod is refused")


@pytest.fixture
def lab():
    return RunningLab(ours=True)


@pytest.fixture
def kubeconfig(lab, tmp_path):
    catalog = Catalog(lab.spec.cache, lab.spec.suite)
    catalog.add(conformance_images.images())
    Upstream(lab).serve(catalog)
    newcomer = Newcomer(lab, tmp_path)
    newcomer.install()
    newcomer.write_the_files(*map(lab.address, lab.workers), containers=("small", "big", "big-2"))
    newcomer.site()
    refuse_privileged_pods(Cluster.connect({"kubeconfig": str(newcomer.kubeconfig())}))
    return newcomer.kubeconfig()


def run_the_suite(lab, kubeconfig, labels, processes):
    """Each test's name and state."""
    built, report = programs.built("conformance"), lab.spec.directory / f"conformance-{processes}.json"
    report.unlink(missing_ok=True)
    chosen = [f"--label-filter={labels}", f"--focus={os.environ.get('MUSTER_TEST_FOCUS', '.')}"]
    chosen += [f"--skip={re.escape(words)}" for words in LEFT_OUT]
    options = [f"--procs={processes}", "--no-color", "--silence-skips", "--timeout=2h", f"--json-report={report}"]
    cluster = [f"--kubeconfig={kubeconfig}", f"--kubectl-path={lab.spec.directory / 'kubectl'}", "--provider=skeleton"]
    subprocess.run([built / "ginkgo", *chosen, *options, built / "e2e.test", "--", *cluster], check=False, timeout=7500)
    (suite,) = json.loads(report.read_text())
    tests = [each for each in suite["SpecReports"] if each["LeafNodeType"] == "It"]
    names = [" ".join([*(each["ContainerHierarchyTexts"] or ()), each["LeafNodeText"]]) for each in tests]
    return {name: each["State"] for name, each in zip(names, tests, strict=True) if "[Conformance]" in name}


def test_every_conformance_test_whose_images_can_be_had_passes(lab, kubeconfig):
    states = run_the_suite(lab, kubeconfig, "Conformance && !Serial", SIDE_BY_SIDE)
    alone = run_the_suite(lab, kubeconfig, "Conformance && Serial", 1)
    states.update({name: state for name, state in alone.items() if state != "skipped"})
    counts = collections.Counter((re.match(r"\[(.*?)]", name)[1], state) for name, state in states.items())
    print(*(f"{group}: {count} {state}" for (group, state), count in sorted(counts.items())), sep="\n")
    focus = os.environ.get("MUSTER_TEST_FOCUS", ".")
    due = [name for name in states if re.search(focus, name) and not any(words in name for words in LEFT_OUT)]
    assert due
    assert {name: states[name] for name in due if states[name] != "passed"} == {}
