"""Declarations and hosts for the control plane's pure decisions."""

from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane.context import COMPONENTS
from ansible_collections.muster.kube.plugins.module_utils._agent.model import Facts
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.spec import ClusterSpec
from ansible_collections.muster.kube.plugins.module_utils._control_plane.snapshot import Candidate
from ansible_collections.muster.kube.plugins.module_utils._values import merged

BASE = {"name": "prod", "version": "1.34", "control_plane": {"machines": "boxes", "size": 3}}


def spec(has_pools=True, **changes):
    return ClusterSpec.parse(merged(BASE, changes), has_pools=has_pools)


def address(host):
    return f"10.0.0.{ord(host) - ord('a') + 1}"


def network(interface, device="eth0", default=True):
    return {"interface": interface, "device": device, "mtu": 1500, "default": default}


def blank(host, **facts):
    usual = {"node_name": host, "machine_id": host, "networks": [network(f"{address(host)}/24")]}
    return Candidate(host, Facts(**{**usual, **facts}), "")


def member(host, members="abc", *, data=True, facts=None, etcd=None, release="1.34.3", etcd_tag="3.5.30-0", **changes):
    """`etcd` has the members that its etcd lists, while that has a quorum."""
    membership = {
        "cluster": "prod",
        "address": address(host),
        "ca": "one",
        "members": {each: address(each) for each in members},
        "fixed": {},
        "etcd_has_run": data,
        "applied": {"ClusterConfiguration": {}} if data else {},
        "generation": 0,
        "unproven": False,
        "adopted": {},
        "restored": 0,
        "restoring": False,
    }
    observation = {
        "address": address(host),
        "tags": {"kube-apiserver": f"v{release}", "etcd": etcd_tag},
        "ready": list(COMPONENTS if etcd else COMPONENTS[1:] if data else ()),
        "members": etcd or [],
        "cluster_id": "1",
        "alarms": [],
        "corrupt": [],
        "size": 0,
        "size_in_use": 0,
    }
    held = {"membership": membership | changes, "observation": observation, "has_etcd_data": data}
    return blank(host, control_plane=True, **held | (facts or {}))


def in_etcd(hosts, down="", learners=""):
    return [
        {
            "name": host,
            "address": address(host),
            "learner": host in learners,
            "leader": False,
            "up": [] if host in (*down, *learners) else ["etcd", "kube-apiserver"],
        }
        for host in hosts
    ]


def down(host):
    return Candidate(host, unseen="no route")
