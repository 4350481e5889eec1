"""Three control-plane hosts and two workers."""

import contextlib
import json
import re
import stat
import time
from collections import Counter

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._lab.cluster import COREFILE
from support import ROOT, cis, until
from support.cluster_site import ClusterSite, api_server_flags, calling, job
from support.company import Issuer
from support.harmful_edits import CALL, EDITS, IN_CI, LOOK_UP, WORKERS, Clients, assert_all_is_well, pool, start_with
from support.writer import Writer

VIRTUAL_IP = "10.213.0.100"
LOUD = ("muster.kube.site", "-vvvv", "--diff")


@pytest.fixture(scope="module")
def issuer(lab):
    with Issuer(lab.spec.gateway) as issuer:
        yield issuer


@pytest.fixture(scope="module")
def site(lab, issuer, tmp_path_factory):
    site = ClusterSite.on_blank_machines(lab, tmp_path_factory.mktemp("site"))
    oidc = {"issuer_url": issuer.url, "client_id": issuer.CLIENT, "username_prefix": "oidc:"}
    site.declare(
        virtual_ip=VIRTUAL_IP,
        extra_sans=["k8s.example.com"],
        oidc={**oidc, "ca_file": issuer.authority.cert},
        addons=[{"name": "web", "manifest": ROOT / "playbooks/files/demo-web.yml"}],
    )
    site.variables["muster_pools"] = pool(WORKERS)
    site.kill_at(site.run(*LOUD), "Add a new host to etcd")
    site.run(
        *LOUD, muster_jobs=[job(calling("web.default.svc.cluster.local"), pool="general", timeout="2m")]
    ).succeeds()
    return site


def test_a_build_that_is_killed_is_finished_by_the_next_run(site):
    assert "served by a pod on worker-" in site.runs[1].output
    assert len(site.authorities()) == 1
    assert site.ready_nodes() == [*site.control_planes, *WORKERS]
    assert site.etcd_members("control-plane-3") == site.control_planes


def test_no_key_or_token_was_shown_or_left_behind(site, lab):
    keys = lab.sh("control-plane", "cat $(find /etc/kubernetes/pki -name '*.key')")
    encryption = json.loads(lab.sh("control-plane", "cat /etc/kubernetes/pki/encryption.yaml"))
    admin = yaml.safe_load(site.kubeconfig.read_text())["users"][0]["user"]["client-key-data"]
    shared = [line for line in keys.splitlines() if len(line) == 64]
    secrets = [*shared, encryption["resources"][0]["providers"][0]["secretbox"]["keys"][0]["secret"], admin[64:128]]
    assert len(shared) > 8
    shown = "".join(run.output for run in site.runs)
    assert "SSH: EXEC" in shown
    assert [secret for secret in secrets if secret in shown] == []
    assert not re.search(r"PRIVATE KEY|\b[a-z0-9]{6}\.[a-z0-9]{16}\b(?!\.)", shown)
    # What the killed runs left on the controller.
    left = b"".join(file.read_bytes() for file in (site.directory / "tmp").rglob("*") if file.is_file())
    assert left
    assert [secret for secret in secrets if secret.encode() in left] == []
    assert site.cluster.list(path("secrets", namespace="kube-system")).items == []
    assert set(site.on(site.control_planes, "ls /etc/kubernetes/*.conf | xargs -n1 basename").values()) == {
        "admin.conf\ncontroller-manager.conf\nkubelet.conf\nscheduler.conf"
    }
    assert set(site.on(WORKERS, "find /etc/kubernetes -type f | sort").values()) == {
        "/etc/kubernetes/kubelet.conf\n/etc/kubernetes/pki/ca.crt"
    }
    assert [stat.S_IMODE(each.stat().st_mode) for each in (site.kubeconfig, site.kubeconfig.parent)] == [0o600, 0o700]
    assert site.kubeconfig.with_name(".gitignore").read_text() == "*\n"


def test_only_the_big_gzipped_files_went_without_sshs_compression(site):
    shown = "".join(run.output for run in site.runs)
    assert any(" -C " not in command for command in re.findall(r"SSH: EXEC sftp.*", shown))
    assert all(" -C " in command for command in re.findall(r"SSH: EXEC ssh .*", shown))


def test_a_rerun_changes_nothing_and_costs_one_module_run_a_host(site):
    hosts = [*site.control_planes, *WORKERS]
    before = site.fingerprint(hosts)
    run = site.run("muster.kube.site", "-vvv").succeeds()
    assert run.changed == 0
    assert [site.module_runs(run.output, host) for host in hosts] == [1] * 5
    assert site.run("muster.kube.site", "--check").succeeds().changed == 0
    assert site.fingerprint(hosts) == before


def test_a_secret_is_encrypted_in_etcd_and_its_reading_is_audited(site, lab):
    site.kubectl("create", "secret", "generic", "canary", "--from-literal=word=swordfish")
    site.kubectl("create", "configmap", "canary", "--from-literal=word=swordfish")

    def raw(kind):
        return site.in_etcd("control-plane-2", f"/registry/{kind}/default/canary")

    assert b"swordfish" in raw("configmaps")
    assert b"swordfish" not in raw("secrets")
    assert raw("secrets").startswith(b"k8s:enc:secretbox:v1:key1:")
    for host in site.control_planes:
        assert "c3dvcmRmaXNo" in site.kubectl(
            f"--server=https://{lab.address(host)}:6443", "get", "secret/canary", "-oyaml"
        )
        log = lab.sh(host, "grep secrets/canary /var/log/kubernetes/audit/audit.log")
        assert ("get", site.whoami()) in [(e["verb"], e["user"]["username"]) for e in map(json.loads, log.splitlines())]
        assert (
            lab.sh(host, "grep -c 'swordfish\\|c3dvcmRmaXNo' /var/log/kubernetes/audit/audit.log", check=False) == "0"
        )


def test_a_token_of_the_oidc_issuer_is_accepted_until_it_expires(site, issuer):
    def whoami(token):
        document = yaml.safe_load(site.kubeconfig.read_text())
        document["users"][0]["user"] = {"token": token}
        (site.directory / "olive").write_text(yaml.safe_dump(document))
        return site.kubectl(f"--kubeconfig={site.directory / 'olive'}", "auth", "whoami", check=False)

    assert "oidc:olive" in whoami(issuer.id_token(600))
    assert "Unauthorized" in whoami(issuer.id_token(-600))


@pytest.fixture(scope="module")
def audited(site, lab):
    return [cis.Host(lab, name) for name in site.control_planes]


@pytest.mark.parametrize("number", cis.CHECKS)
def test_the_cis_check_passes(audited, number):
    assert [host.name for host in audited if not cis.CHECKS[number](host)] == []


def test_kubeadm_by_hand_understands_the_cluster(site, lab):
    said = lab.sh("control-plane-2", "kubeadm certs check-expiration")
    assert "Error reading configuration" not in said
    assert re.search(r"^apiserver .* 36\dd +ca ", said, re.MULTILINE)
    assert "kube-apiserver" in lab.sh("control-plane-2", "kubeadm upgrade node --dry-run --ignore-preflight-errors=all")
    assert site.kubectl("--tls-server-name=k8s.example.com", "get", "--raw=/readyz") == "ok"


def test_adding_a_worker_changes_no_other_host(site):
    others = [*site.control_planes, *WORKERS]
    before, grown = site.fingerprint(others), pool([*WORKERS, "worker-3"])
    assert "Ready, and passing the checks: worker-3" in site.run(muster_pools=grown).succeeds().output
    assert site.fingerprint(others) == before
    site.run().succeeds()
    until(lambda: "10.213.77.0" not in site.lab.sh("worker-1", "ip route; ip neighbour"), "it is no longer a peer", 10)
    assert (
        site.lab.sh(
            "worker-3",
            "ip route show proto 107; ls /etc/muster; ls /sys/class/net | grep muster; pgrep haproxy",
            check=False,
        )
        == ""
    )
    assert ["kube-proxy" in site.lab.nft(name, "list", "tables") for name in ("worker-2", "worker-3")] == [True, False]


def holders(site, hosts):
    return [host for host, said in site.on(hosts, "ip -brief address").items() if f"{VIRTUAL_IP}/" in said]


def times_lost(site):
    """How often each node has been NotReady."""
    events = site.cluster.list(path("events", namespace="default"), fields="reason=NodeNotReady").items
    about = ((event["involvedObject"], event["count"]) for event in events)
    return Counter(node["name"] for node, count in about if node["kind"] == "Node" for _ in range(count))


@pytest.mark.parametrize("holds_the_virtual_ip", [True, pytest.param(False, marks=pytest.mark.full)])
def test_with_a_host_stopped_everything_works(site, lab, holds_the_virtual_ip):
    (holder,) = holders(site, site.control_planes)
    host = next(each for each in site.control_planes if (each == holder) == holds_the_virtual_ip)
    others, nodes = [each for each in site.control_planes if each != host], site.ready_nodes()
    direct, earlier = site.directory / "direct", times_lost(site)
    direct.write_text(site.kubeconfig.read_text().replace(VIRTUAL_IP, lab.address(host)))
    with contextlib.ExitStack() as stack:
        clients = stack.enter_context(Clients(site, [*WORKERS, others[0]], LOOK_UP))
        lab.stop(host)
        stack.callback(lab.start, host)
        until(
            lambda: site.kubectl("get", "--raw=/readyz", "--request-timeout=2s", check=False) == "ok",
            "the virtual IP answers",
        )
        assert len(holders(site, others)) == 1
        visit = job(calling("web.default.svc.cluster.local"), pool="general", timeout="3m")
        output = site.run(muster_jobs=[visit]).succeeds().output
        assert f"The control plane is without {host}" in output
        assert "served by a pod on worker-" in output
        site.run("muster.kube.status", muster_kubeconfig=direct).fails("general", f"control plane {host}: unreachable")
        until(lambda: host not in site.ready_nodes(), "the cluster has noticed")
        assert site.ready_nodes() == [name for name in nodes if name != host]
        site.run(once=api_server_flags(v="1")).fails(f"which is not safe while {host} cannot be reached")
        print(lost := clients.seconds_of_failure(), "seconds of failed lookups")
        assert max(lost.values()) <= 5
    ready = ("get", "--raw=/readyz", f"--server=https://{lab.address(host)}:6443")
    until(lambda: site.kubectl(*ready, check=False) == "ok" and host in site.ready_nodes(), f"{host} is back", 180)
    assert lab.sh(host, "ip route show proto 107").count("dev muster-vxlan") == 4
    lost = set(times_lost(site) - earlier)
    assert (host in lost, lost & set(WORKERS)) == (True, set())


@pytest.mark.full
def test_a_lost_worker_with_a_replica_of_coredns_costs_other_nodes_no_lookups(site, lab):
    with contextlib.ExitStack() as stack:
        clients = stack.enter_context(Clients(site, ["worker-1", *site.control_planes[:2]], LOOK_UP))
        lab.stop("worker-2")
        stack.callback(until, lambda: len(site.dns_pods()) == 7, "worker-2 is back", 180)
        stack.callback(lab.start, "worker-2")
        until(lambda: "worker-2" not in site.ready_nodes(), "the cluster has noticed", 120)
        print(lost := clients.seconds_of_failure(), "seconds of failed lookups")
        assert max(lost.values()) <= 5


def test_routes_come_back_after_the_link_was_down(site, lab):
    worker = next(name for name in site.ready_nodes() if name in lab.workers)
    lab.sh(worker, "for link in eth0 muster-vxlan; do ip link set $link down; done; ip link set eth0 up")
    lab.sh(worker, "ip route add 10.213.255.0/24 via 10.213.0.1")

    def reached():
        # Listed each time, since a pod gets a new address when its host restarts.
        script = "; ".join(
            f"socat -T2 /dev/null TCP:{pod['status']['podIP']}:53,connect-timeout=2 && echo reached"
            for pod in site.dns_pods()
        )
        return lab.sh(worker, script, check=False).count("reached")

    until(lambda: reached() == 7, "other nodes' pods are reached", 60)


def test_a_second_controller_fetches_its_own_kubeconfig_and_a_limit_leaves_the_control_plane_alone(site):
    before, own = site.fingerprint(site.control_planes), site.directory / "second" / "config"
    site.run("muster.kube.cluster", muster_kubeconfig=own).succeeds()
    assert site.kubectl(f"--kubeconfig={own}", "get", "--raw=/readyz") == "ok"
    run = site.run("muster.kube.site", "--limit=workers,control-plane-2").succeeds()
    assert "The control plane is left alone" in run.output
    assert site.fingerprint(site.control_planes) == before


def shared_objects(site):
    """With who owns each field, since a later apply removes only its own."""
    kinds = {"daemonsets": ("kube-proxy", "coredns-local"), "deployments": ("coredns",)}
    kinds["configmaps"] = ("kube-proxy", "coredns", "kubeadm-config", "kubelet-config")
    found = [site.cluster.get(path(kind, name, namespace="kube-system")) for kind in kinds for name in kinds[kind]]
    owners = [
        {m["manager"]: m["fieldsV1"]["f:spec"] for m in each["metadata"]["managedFields"] if "f:spec" in m["fieldsV1"]}
        for each in found
    ]
    return [each.get("spec") or each["data"] for each in found], owners


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=() if each in IN_CI else pytest.mark.full) for each in EDITS]
)
def test_a_harmful_edit_fails_and_no_client_on_another_node_notices(site, name):
    (edit, *words), others = EDITS[name], [*site.control_planes[1:], "worker-2"]
    before = site.fingerprint(others), shared_objects(site), site.kubeconfig.read_text()
    with Clients(site, others[1:], CALL) as clients:
        assert "failed too" not in start_with(site, edit).fails(*words).output
        assert set(clients.seconds_of_failure().values()) == {0}
    assert (site.fingerprint(others), shared_objects(site), site.kubeconfig.read_text()) == before
    # A pool's record holds what was last declared.
    assert_all_is_well(site, changed="pool" in edit)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("authorization-mode", "Verify the change"),
        ("authorization-mode", "Put the last good"),
        ("proxy-subnet", "Apply the change"),
        ("corefile-domain", "Apply the change"),
        ("pool-dns", "Start a test pod"),
    ],
)
def test_a_harmful_edit_that_is_killed_fails_again_and_is_undone(site, name, task):
    edit, *words = EDITS[name]
    killed = start_with(site, edit)
    killed.wait_for(f" : {task}", 300)
    time.sleep(8)
    assert killed.rc is None, killed.output
    killed.kill()
    start_with(site, edit).fails(words[0])
    site.run().succeeds()
    assert_all_is_well(site)


@pytest.mark.full
def test_good_edits_are_in_effect_when_the_run_ends(site, lab):
    hosts, flags = site.control_planes, {"controllerManager": {"extraArgs": {"v": "1"}}}
    edit = {
        "dns": {"corefile": COREFILE.replace("errors", "hosts {\n 192.0.2.1 edited.example\n fallthrough\n}")},
        "kubeadm_config": {
            "ClusterConfiguration": flags,
            "KubeProxyConfiguration": {"healthzBindAddress": "127.0.0.1:10299"},
        },
    }
    site.run(once=edit).succeeds()
    asking = "; ".join(f"nslookup -type=a edited.example {pod['status']['podIP']}" for pod in site.dns_pods())
    answers = site.run("muster.kube.jobs", muster_jobs=[job(asking, pool="general")]).succeeds().output
    assert len(re.findall(r"\| Address: 192.0.2.1", answers)) == 7
    assert all(site.on([*hosts, *WORKERS], "ss -Hltn sport = 10299").values())
    assert all("--v=1" in said for said in site.on(hosts, "pgrep -a kube-controller").values())
    site.run().succeeds()
    assert_all_is_well(site)


@contextlib.contextmanager
def no_new_endpoints(site):
    """As while the controller manager backs off after its API server's restart."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["endpointslices"]}
    specs = {
        "policies": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]},
        "policybindings": {"policyName": "pause", "validationActions": ["Deny"]},
    }
    with contextlib.ExitStack() as cleanup:
        for kind, spec in specs.items():
            collection = f"/apis/admissionregistration.k8s.io/v1/validatingadmission{kind}"
            site.cluster.create(collection, {"metadata": {"name": "pause"}, "spec": spec})
            cleanup.callback(site.cluster.delete, f"{collection}/pause")
        yield


@pytest.mark.full
@pytest.mark.parametrize(
    "edit",
    [None, {"kubeadm_config": {"KubeProxyConfiguration": {"healthzBindAddress": "127.0.0.1:10298"}}}],
    ids=["verify", "kube-proxy"],
)
def test_controllers_that_lag_for_two_minutes_fail_nothing(site, edit):
    def check_services():
        return re.findall(r"service/muster-check\S*", site.kubectl("get", "services", "-nkube-system", "-oname"))

    with no_new_endpoints(site):
        run = site.run(once=edit) if edit else site.run("muster.kube.verify")
        until(check_services, "a check has begun", 120)
        time.sleep(120)
    time.sleep(2)  # the API servers drop the policy within a second
    for service in check_services():  # or the controller would wait out its own backoff
        site.kubectl("annotate", "-nkube-system", service, "retry=now", check=False)
    assert "as before this change" not in run.succeeds().output
    site.run().succeeds()
    assert_all_is_well(site)


@pytest.mark.full
def test_under_a_default_deny_policy_another_lets_the_test_pods_through_while_they_run(site):
    policies, cluster = path("networkpolicies", namespace="kube-system"), site.cluster
    cluster.create(policies, {"metadata": {"name": "deny"}, "spec": {"podSelector": {}, "policyTypes": ["Egress"]}})
    starts = (lambda: start_with(site, {"pool": {"kubelet_config": {"maxPods": 99}}}), site.run)
    for start in (*starts, lambda: site.run("muster.kube.verify")):
        run, seen = start(), []
        while run.process.poll() is None:
            seen += [each["spec"] for each in cluster.list(policies).items if each["metadata"]["name"] != "deny"]
            time.sleep(0.1)
        run.succeeds()
        assert {(each["podSelector"]["matchExpressions"][0]["key"], str(each["egress"])) for each in seen} == {
            ("muster.kube/check", "[{}]")
        }
        assert len(cluster.list(policies).items) == 1
    cluster.delete(f"{policies}/deny")


def test_verify_names_a_pair_of_nodes_whose_pods_are_cut_off(site, lab):
    rule = "FORWARD --destination 10.213.76.0/24 --match length --length 1400:9000 --jump DROP"
    lab.sh("worker-1", f"iptables --insert {rule}")
    try:
        run = site.run("muster.kube.verify", "--limit=worker-1,control-plane")
        run.fails("On the node worker-1, the check 'pods' fails", "none of its MTU", "on the node worker-2", "8472/udp")
    finally:
        lab.sh("worker-1", f"iptables --delete {rule}")
    assert re.search(r"^control-plane( +ok){6}\n+worker-1 +ok +FAILED +ok +ok +- +-$", run.output, re.MULTILINE)


@pytest.mark.full
def test_a_run_mends_lost_service_rules_and_a_missing_kube_proxy_or_coredns(site, lab, tmp_path):
    table = "ctr -n k8s.io task exec --exec-id $$ $(ctr -n k8s.io containers list -q "
    table += '\'labels."io.kubernetes.container.name"==kube-proxy\' | grep -Fx "$(ctr -n k8s.io task list -q)") nft'
    lab.sh("worker-1", f"{table} delete table ip kube-proxy")
    assert "restart kube-proxy" in site.run().succeeds().output
    site.run("muster.kube.verify").succeeds()
    # As when an update restarts the firewall.
    flush = {"shell": f"{table} delete table ip kube-proxy", "when": "inventory_hostname == 'worker-1'"}
    (tasks := tmp_path / "flush.yml").write_text(json.dumps([flush]))
    run = site.run("muster.kube.roll", muster_roll_tasks=tasks, muster_only="general").succeeds()
    assert set(re.findall(r"kube-proxy was restarted on (\S+),", run.output)) == {"worker-1"}
    site.run("muster.kube.verify").succeeds()
    site.kubectl("delete", "-nkube-system", "daemonset/kube-proxy", "deployment/coredns", "service/kube-dns")
    site.run().succeeds()
    assert_all_is_well(site)


@pytest.mark.full
@pytest.mark.parametrize("then", ["true", "pkill -9 -x etcd"])
def test_a_run_mends_a_member_whose_etcd_directory_was_emptied(site, lab, then):
    with Writer(site) as writer:
        lab.sh("control-plane-2", f"rm -rf /var/lib/etcd/*; {then}")
        time.sleep(10)
        assert "as declared" not in site.run("muster.kube.cluster").succeeds().output.partition("control-plane-2")[0]
        assert writer.lost() == []
        assert site.in_etcd("control-plane-2", f"/registry/configmaps/default/{writer.acknowledged()[0][1]}")
    assert lab.sh("control-plane-2", "ls /var/lib/etcd/member/wal/*.wal")
    assert site.etcd_members("control-plane-2") == site.control_planes
    assert_all_is_well(site)


@pytest.mark.full
def test_a_new_endpoint_reaches_each_certificate_and_the_kubeconfig(site, lab):
    site.run(once={"endpoint": "10.213.0.3", "extra_sans": ["k8s.example.com", "api.example.org"]}).succeeds()
    assert yaml.safe_load(site.kubeconfig.read_text())["clusters"][0]["cluster"]["server"] == "https://10.213.0.3:6443"
    for host in site.control_planes:
        named = (f"--server=https://{lab.address(host)}:6443", "--tls-server-name=api.example.org")
        until(
            lambda named=named: site.kubectl(*named, "get", "--raw=/readyz", check=False) == "ok", "it serves the name"
        )
    site.run().succeeds()
    assert VIRTUAL_IP in site.kubeconfig.read_text()


@pytest.mark.full
def test_a_change_gets_past_a_node_that_started_no_pod_before_it(site, lab):
    lab.sh("worker-1", "mv /var/lib/cni/networks /var/lib/cni/away")
    lab.sh("worker-1", "touch /var/lib/cni/networks")
    try:
        run = start_with(site, {"pool": {"kubelet_config": {"maxPods": 98}, "wait_timeout": 20}})
        run.fails("On worker-1, as before this change, the check 'address' fails")
    finally:
        lab.sh("worker-1", "rm /var/lib/cni/networks; mv /var/lib/cni/away /var/lib/cni/networks")
    assert all(site.on(WORKERS, "grep 'maxPods: 98' /var/lib/kubelet/config.yaml").values())
    site.run().succeeds()
    assert_all_is_well(site)
