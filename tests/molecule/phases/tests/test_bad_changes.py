"""Each bad change must stop at the first node and be undone, while a client keeps calling a Deployment."""

import copy
import re

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab import busybox, spec
from support import until
from support.lab import pod_network

CRI = "io.containerd.grpc.v1.cri"
QUICK = {"wait_timeout": 12}
FILES = "cat /etc/cni/net.d/* /etc/containerd/config.toml /var/lib/kubelet/config.yaml; kubelet --version"
SANDBOX = f"ctr -n k8s.io images list name=={spec.SANDBOX_IMAGE}"


def networks(lab, **plugin):
    """Each worker's CNI config, with these keys of its plugin replaced. None drops a key."""
    found = {}
    for machine in lab.spec.workers[:4]:
        config = copy.deepcopy(pod_network(machine))
        config["plugins"] = [{key: value for key, value in (config["plugins"][0] | plugin).items() if value}]
        found[machine.name] = {"kubelet_cni_config": [config]}
    return found


def everywhere(lab, **variables):
    return dict.fromkeys(lab.workers, variables)


def wrong_runtime(lab, _):
    runc = {"containerd": {"runtimes": {"runc": {"options": {"BinaryName": "/no/such/runc"}}}}}
    return {"host_vars": everywhere(lab, containerd_config={"plugins": {CRI: spec.CRI_SETTINGS | runc}})}


def wrong_sandbox_image(lab, directory):
    (directory / "pause.tar").write_bytes(busybox.docker_archive(spec.SANDBOX_IMAGE, ["/no/such/pause"]))
    return {"host_vars": everywhere(lab, kubelet_sandbox_image=str(directory / "pause.tar"))}


def pool_change(**change):
    return lambda *_: {"once": {"web": change}}


BAD_CHANGES = {
    "a CNI plugin with no type": (
        lambda lab, _: {"host_vars": networks(lab, type=None, typ="bridge")},
        "no working network",
    ),
    "a CNI plugin that is not there": (
        lambda lab, _: {"host_vars": networks(lab, type="weave")},
        "failed to find plugin",
    ),
    "a runtime that is not there": (wrong_runtime, "/no/such/runc"),
    "a sandbox image that does not run": (wrong_sandbox_image, "/no/such/pause"),
    "a resolv.conf that is not there": (pool_change(kubelet_config={"resolvConf": "/no/such"}), "/no/such"),
    "an upgrade with no room for pods": (pool_change(version="1.34", kubelet_config={"maxPods": 1}), "room for only 1"),
    "a kubelet that does not start": (
        pool_change(kubelet_config={"cpuManagerPolicy": "static"}),
        "exited as it started",
    ),
}


@pytest.fixture(scope="module", autouse=True)
def pool(site, workloads):
    site.start().succeeds()
    workloads.deploy_server("web", 3)
    workloads.keep("web", 2)
    workloads.deploy_daemon_set("web")


def failed_hosts(run):
    return re.findall(r"^(\S+) +: ok=.* failed=[1-9]", run.output, re.MULTILINE)


def assert_undone_at_the_canary(site, lab, workloads, start, *words):
    a, b, c, _ = lab.workers
    workloads.await_serving("web", 3)
    files = [lab.sh(name, f"{FILES}; {SANDBOX}") for name in (a, b, c)]
    starts = [site.kubelet_start(name) for name in (b, c)]
    with workloads.watched(lambda: workloads.answering("web")) as samples:
        run = start().fails(f"could not update web-01 (node {a})", *words, "The change was rolled back")

    assert min(samples) >= 2, samples
    assert run.output.count("The roll stops here") == 2, "one task fails, and Ansible prints its error and its result"
    assert ("Wave 2" in run.output, failed_hosts(run)) == (False, ["web-01"])
    assert [lab.sh(name, f"{FILES}; {SANDBOX}") for name in (a, b, c)] == files
    assert [site.kubelet_start(name) for name in (b, c)] == starts
    assert lab.sh(a, "ls /var/lib/muster /etc/kubernetes/manifests | grep -E 'last-good|staged|check' || true") == ""
    site.assert_nothing_left_over()
    workloads.start_pod_on(a)


#: One that the host notices, and one that the test pod does. The next test has one behind a drain.
IN_CI = ("a kubelet that does not start", "a CNI plugin that is not there")


@pytest.mark.parametrize(
    "change", [pytest.param(each, marks=() if each in IN_CI else pytest.mark.full) for each in BAD_CHANGES]
)
def test_a_bad_change_is_undone_at_the_canary_and_the_deployment_keeps_its_budget(
    site, lab, workloads, tmp_path, change
):
    make, words = BAD_CHANGES[change]
    options = make(lab, tmp_path)
    options["once"] = {"web": QUICK | options.get("once", {}).get("web", {})}
    assert_undone_at_the_canary(site, lab, workloads, lambda: site.start(**options), words)


def test_an_upgrade_whose_check_fails_is_undone_behind_a_second_drain(site, lab, workloads, tmp_path):
    (tmp_path / "check.yml").write_text(
        "- command: kubelet --version\n  register: it\n  failed_when: \"'1.34' in it.stdout\"\n"
    )
    change = {"version": "1.34", "hooks": {"check": str(tmp_path / "check.yml")}, **QUICK}
    assert_undone_at_the_canary(
        site, lab, workloads, lambda: site.start(once={"web": change}), "check hook did not pass"
    )


@pytest.mark.full
def test_a_new_data_directory_is_undone_with_the_pods_that_started_in_it(site, lab, workloads):
    a, moved = lab.workers[0], everywhere(lab, kubelet_data_dir="/var/lib/elsewhere")
    bad = {"web": QUICK | {"kubelet_config": {"resolvConf": "/no/such"}}}
    assert_undone_at_the_canary(site, lab, workloads, lambda: site.start(once=bad, host_vars=moved), "/no/such")
    assert lab.sh(a, "ls /var/lib/elsewhere/pods 2>/dev/null || true") == ""


def test_what_preflight_can_know_is_refused_before_any_change(site, lab):
    started = [site.kubelet_start(name) for name in lab.workers[:3]]
    site.start("pools", "--check", host_vars=networks(lab, type="brige")).fails(
        "no CNI plugin 'brige'. Did you mean 'bridge'?"
    )
    site.start(host_vars=everywhere(lab, kubelet_cni_conifg=[], kubelet_cni_config=[])).fails(
        "Did you mean kubelet_cni_config?"
    )
    site.start("pools", "--check", once={"web": {"kubelet_config": {"kubeReserved": {"memory": "500MB"}}}}).fails(
        "kubelet_config.kubeReserved.memory: '500MB' is not a quantity"
    )
    assert [site.kubelet_start(name) for name in lab.workers[:3]] == started


def test_what_a_pool_overrules_and_a_role_run_on_its_spare_are_warnings(site, lab):
    a, _, _, d = lab.workers
    theirs = {"kubelet_config_dir": "/etc/kubernetes", "kubelet_node_labels": {}, "kubelet_status": "x"}
    said = " ".join(site.start(host_vars={a: {"kubelet_state": "stopped", **theirs}}).succeeds().output.split())
    assert "web-01: kubelet_state: stopped is ignored" in said
    role = [{"hosts": site.alias(d), "gather_facts": False, "roles": ["muster.kube.kubelet"]}]
    assert "web-04 is a spare of pool 'web'" in " ".join(site.start(role, "--check").succeeds().output.split())


def test_a_held_node_keeps_the_bad_change_until_a_corrected_run_verifies_it(site, lab, workloads):
    a = lab.workers[0]
    site.start(once={"web": QUICK | {"on_failure": "hold"}}, host_vars=networks(lab, type="weave")).fails("is held")
    assert (site.members("web")[a], site.nodes()[a].cordoned) == ("held", True)
    assert "weave" in lab.sh(a, FILES)
    site.start().succeeds()
    site.assert_nothing_left_over()
    workloads.start_pod_on(a)


@pytest.mark.full
def test_a_corrected_cni_config_is_written_before_any_healing(site, lab):
    members = lab.workers[:2]
    for name in members:
        lab.sh(name, 'sed -i \'s/"type": "bridge"/"typ": "bridge"/\' /etc/cni/net.d/*')
    until(lambda: not any(site.nodes()[name].ready for name in members), "the nodes are NotReady")
    healing = {"autohealing": True, "healing": {"restart_after": 0}, "wait_timeout": 60}
    started = [site.kubelet_start(name) for name in members]
    site.start(once={"web": healing}).succeeds()
    assert set(site.members("web").values()) == {"ready"}
    assert [site.kubelet_start(name) for name in members] == started
