"""What a host's plan does about its firewall, and about what another pod network has left there."""

import contextlib
from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._cluster.built import BuiltCluster
from ansible_collections.muster.kube.plugins.module_utils._control_plane.execution.first_workers import refuse_unfit
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._host.cluster_services import in_built_cluster
from ansible_collections.muster.kube.plugins.module_utils._host.context import ControlPlaneHost
from ansible_collections.muster.kube.plugins.module_utils._host.plan import for_kubelet
from ansible_collections.muster.kube.plugins.module_utils._host.reading import Findings
from ansible_collections.muster.kube.plugins.module_utils._pool.options.spec import PoolSpec
from ansible_collections.muster.kube.plugins.plugin_utils._roles.templates import render
from support.planning import BLANK, Planned, elf

ROUTED = BuiltCluster("a", {"cp": "10.0.0.2"}, "routed", "10.244.0.0/16", "10.96.0.0/16", "10.0.0.0/24", "registry")
ADDON = replace(ROUTED, provider="addon", node_subnet="")
BOTH = ["input", "forward"]


def link(interface, device="eth0"):
    return {"interface": interface, "device": device, "mtu": 1500, "default": device == "eth0"}


HOST = replace(BLANK, networks=[link("10.0.0.5/24")], ssh_client="192.0.2.9")
UFW = replace(HOST, firewalls={"ufw": BOTH})


@pytest.fixture
def plan(planner):
    for name in ("host-local", "portmap"):
        planner.file(f"cni/amd64/{name}", elf(content=name))

    def planned(facts, built=ROUTED, plane=None, seen=None, **variables):
        findings = Findings()
        context = replace(planner.context(facts, kubelet_cluster_dns="10.96.0.10", **variables), control_plane=plane)
        context = in_built_cluster(replace(context, cluster=replace(context.cluster, **seen or {})), built, findings)
        return Planned(for_kubelet(context, planner.supplies, render, findings), findings, facts)

    return planned


def ufw_rules(planned):
    return planned.written[layout.UFW_RULES].splitlines()[1:]


def joined(planned):
    facts = planned.applied()
    units = [*facts.active, *(f"{name}.service" for name in facts.parts)]
    rules = ufw_rules(planned) if layout.UFW_RULES in planned.written else []
    return replace(facts, active=units, enabled=units, ufw_rules=rules)


def test_a_worker_opens_the_kubelets_port_to_nodes_and_pods_and_says_so(plan):
    planned = plan(UFW, kubelet_port=10260)
    assert ufw_rules(planned) == [
        "allow proto tcp from 10.0.0.0/24 to any port 7946,10260",
        "allow proto udp from 10.0.0.0/24 to any port 7946",
        "allow proto tcp from 10.244.0.0/16 to any port 10260",
        "route allow from 10.244.0.0/16 to any",
        "route allow from 10.0.0.0/24 to 10.244.0.0/16",
    ]
    assert (planned.plan.mends, planned.warnings) == (["open the firewall (ufw) to 10.0.0.0/24, 10.244.0.0/16"], "")


def test_a_control_plane_host_opens_etcd_to_no_pod_and_only_the_api_to_its_first_controller(plan):
    plane = ControlPlaneHost({}, "10.0.0.100")
    planned = plan(UFW, plane=plane)
    assert ufw_rules(planned)[:4] == [
        "allow proto tcp from 10.0.0.0/24 to any port 2379,2380,6443,7946,10250",
        "allow proto udp from 10.0.0.0/24 to any port 7946",
        "allow proto tcp from 10.244.0.0/16 to any port 6443,10250",
        "allow proto tcp from 192.0.2.9 to any port 6443",
    ]
    assert "-A MUSTER-INPUT -s 10.0.0.0/24 -p 112 -j ACCEPT" in planned.written[layout.KEEP_OPEN]
    assert plan(replace(joined(planned), ssh_client="192.0.2.10"), plane=plane).plan.reasons == {}


def test_on_a_public_subnet_only_known_nodes_are_let_in(plan):
    public = replace(UFW, networks=[link("5.9.0.5/24")])
    rules = ufw_rules(plan(public, ADDON, seen={"node_addresses": ["5.9.7.7"]}))
    assert {rule.split()[4] for rule in rules if "8472" in rule} == {"5.9.7.7", "10.0.0.2"}


def test_a_rule_that_was_deleted_by_hand_comes_back_quietly(plan):
    facts = joined(plan(UFW))
    again = plan(replace(facts, ufw_rules=facts.ufw_rules[1:])).plan
    assert (again.level, again.restart) == ("quiet", ["muster-firewall.service"])


def test_in_a_cluster_that_does_not_tell_its_pod_subnet_a_firewall_is_refused_until_the_variable_does(plan):
    assert "kubelet_firewall: {pods: [SUBNET]}" in plan(UFW, None).problems
    assert "route allow from 10.32.0.0/12 to any" in ufw_rules(
        plan(UFW, None, kubelet_firewall={"pods": "10.32.0.0/12"})
    )
    assert not {layout.UFW_RULES, layout.KEEP_OPEN} & set(plan(UFW, None, kubelet_firewall=False).written)


@pytest.mark.parametrize("value", [{"nodes": ["10.0.0.0/24; reboot"]}, {"nodes": "10.0.0.5/24"}, {"node": []}, "maybe"])
def test_a_bad_value_is_refused_by_name(plan, value):
    with pytest.raises(MusterError, match="kubelet_firewall"):
        plan(UFW, kubelet_firewall=value)


@pytest.mark.parametrize("firewalls", [{}, {"firewalld": BOTH}])
def test_a_node_from_before_the_firewalls_service_gets_it_and_new_routes_with_no_restart(plan, firewalls):
    facts = joined(plan(HOST))
    del facts.parts[layout.FIREWALL]
    facts.parts[layout.ROUTES]["stamp"] = "of the earlier script"
    again = plan(replace(facts, firewalls=firewalls)).plan
    assert (again.level, again.restart) == ("quiet", ["muster-firewall.service", "muster-routes.service"])


def with_configs(facts, *names):
    theirs = {f"{layout.CNI_CONFIG}/{name}": {"digest": "theirs", "mode": 0o644, "root": True} for name in names}
    return replace(facts, files={**facts.files, **theirs})


@pytest.mark.parametrize(
    ("built", "aside"),
    [
        (ROUTED, ["10-flannel.conflist"]),
        (ADDON, ["10-flannel.conflist", "87-podman.conflist"]),
        (replace(ADDON, adopted=True), []),
        (None, []),
    ],
)
def test_a_config_that_would_be_loaded_in_place_of_the_clusters_is_set_aside(plan, built, aside):
    planned = plan(with_configs(HOST, "10-flannel.conflist", "87-podman.conflist", "01-notes.txt"), built)
    assert planned.plan.set_aside == [f"{layout.CNI_CONFIG}/{name}" for name in aside]
    assert (len(planned.plan.mends), planned.problems, planned.warnings) == (len(aside), "", "")


def test_on_a_node_in_service_such_a_config_is_only_named(plan):
    planned = plan(with_configs(joined(plan(HOST)), "00-multus.conf"))
    assert (planned.plan.reasons, planned.plan.set_aside) == ({}, [])
    assert "00-multus.conf comes before 10-muster.conflist" in planned.warnings


@pytest.mark.parametrize(
    ("address", "ports", "deleted", "refused"),
    [
        ("10.244.1.1/24", [], ["cni0"], False),
        ("10.244.1.1/24", ["veth1"], [], True),
        ("10.244.5.1/24", ["veth1"], [], False),
        ("10.244.5.1/24", [], [], False),
    ],
)
def test_another_networks_bridge_is_deleted_unless_it_is_in_use(plan, address, ports, deleted, refused):
    planned = plan(replace(HOST, networks=[*HOST.networks, link(address, "cni0")], bridge_ports=ports))
    assert (planned.plan.delete_links, "ip link delete cni0" in planned.problems) == (deleted, refused)


@pytest.mark.parametrize(("size", "refused"), [(1, False), (2, True)])
def test_a_new_cluster_waits_for_an_unfit_machine_only_if_its_pool_has_no_other(size, refused):
    pool = PoolSpec.parse({"name": "a", "size": size, "machines": ["One", "two"]}, "", current=None, whole=True)
    with pytest.raises(MusterError, match="One: No memory") if refused else contextlib.nullcontext():
        refuse_unfit([pool], {"One": ["No memory."], "two": [], "other": ["Not of this pool."]})


def test_a_cni_config_that_would_cut_a_routed_node_off_is_refused(plan):
    own = {"kubelet_cni_config": [{"type": "bridge"}]}
    assert "kubelet_cni_config would replace the cluster's routed network" in plan(HOST, **own).problems
    assert plan(HOST, ADDON, **own).problems == ""


VXLAN = replace(ADDON, provider="vxlan")


@pytest.mark.parametrize(("provider", "ports"), [("vxlan", "8472"), ("wireguard", "8472,51871")])
def test_a_tunnels_port_is_open_to_nodes_that_join_later(plan, provider, ports):
    planned = plan(replace(UFW, networks=[link("10.0.0.5/32")]), replace(VXLAN, provider=provider))
    assert f"allow proto udp from any to any port {ports}" in ufw_rules(planned)
    assert plan(joined(planned), replace(VXLAN, provider=provider)).plan.reasons == {}


@pytest.mark.parametrize(
    ("before", "after"), [(ROUTED, VXLAN), (VXLAN, replace(VXLAN, provider="wireguard")), (VXLAN, ROUTED)]
)
def test_a_move_to_another_provider_drains_the_node(plan, before, after):
    assert "nothing drains the node" in plan(joined(plan(HOST, before)), after).problems
    moved = plan(joined(plan(HOST, before)), after, kubelet_allow_upgrade=True)
    assert (moved.problems, moved.plan.reasons[f"pod network {before.provider} to {after.provider}"]) == ("", "drain")


def test_a_host_on_the_internet_does_not_join_a_private_vxlan_network_in_clear(plan):
    public = replace(HOST, networks=[link("203.0.113.5/24")], addresses=["203.0.113.5"])
    with pytest.raises(MusterError, match=r"only the public address 203\.0\.113\.5.*Move the cluster to wireguard"):
        plan(public, VXLAN)
    assert plan(public, replace(VXLAN, provider="wireguard")).problems == ""
