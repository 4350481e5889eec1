"""Certificates that are due, and certificates that have expired. The clock is never changed."""

import re
import ssl
import time

import pytest

from ansible_collections.muster.kube.plugins.module_utils import _certificates as certificates
from support import until
from support.writer import Writer

pytestmark = pytest.mark.full

HOSTS = ["control-plane", "control-plane-2", "control-plane-3"]
DAY = 86400


def lasting(period):
    return {"kubeadm_config": {"ClusterConfiguration": {"certificateValidityPeriod": period}}}


@pytest.fixture(autouse=True)
def writer(site):
    site.variables["muster_pools"] = [{"name": "general", "machines": "worker-1", "size": 1}]
    site.run(once=lasting("720h")).succeeds()
    with Writer(site) as writer:
        yield writer


def days_left(site):
    """Of the certificates that clients are really shown."""
    served = (
        ssl.get_server_certificate((site.lab.address(host), port)) for host in HOSTS for port in (6443, 2379, 2380)
    )
    return {round((certificates.certificate(pem).expires - time.time()) / DAY) for pem in served}


def expiries(site, **options):
    """The rows of the status's table of certificates."""
    table = (
        site.run("muster.kube.status", "-v", **options)
        .wait()
        .output.partition("CERTIFICATE EXPIRES")[2]
        .partition("\n\n")[0]
    )
    return dict(re.findall(r"^(\S+) +(\d.*)", table, re.MULTILINE))


def status_lists_each_expiry_and_etcds_members(site):
    output, rows = site.run("muster.kube.status").succeeds().output, expiries(site, once={"renew_before": "60d"})
    assert sorted(re.findall(r"^\S+ +ready +v1\S+ +(\w+), healthy", output, re.MULTILINE)) == [
        "leader",
        "member",
        "member",
    ]
    month = time.strftime("%F", time.gmtime(time.time() + 30 * DAY))
    assert len(rows) == 14
    assert (
        rows["apiserver"].split() == rows["etcd/peer"].split() == rows["scheduler.conf"].split() == [month, "due"] * 3
    )
    assert "due" not in rows["ca"]


def short_lived_certificates_are_not_due_from_birth(site):
    assert site.run(once=lasting("720h")).succeeds().changed == 0


def those_that_are_due_are_renewed_host_by_host_though_it_is_killed(site, writer):
    assert days_left(site) == {30}
    before, kubeconfig = (
        site.processes(HOSTS, "kube-apiserver|kube-contr|kube-sched|kubelet"),
        site.kubeconfig.read_text(),
    )
    site.declare(renew_before="60d")
    site.finished_after_a_kill("Apply the change")
    assert days_left(site) == {365}
    after = site.processes(HOSTS, "kube-apiserver|kube-contr|kube-sched|kubelet")
    assert not any(set(before[host].splitlines()) & set(after[host].splitlines()) for host in HOSTS)
    assert writer.lost() == []
    assert writer.longest_outage() < 5
    assert site.kubeconfig.read_text() != kubeconfig
    assert "due" not in str(expiries(site))
    assert "due" not in re.search("The kubeconfig's certificate.*", site.runs[-1].output)[0]
    assert site.run().succeeds().changed == 0


def a_cluster_whose_certificates_have_expired_comes_back_though_it_is_killed(site, lab, writer):
    # The run that mends it starts with a kubeconfig of this period too, which must last until its last host is done.
    site.run("muster.kube.cluster", once={"renew_before": "400d", **lasting("8m")}).succeeds()
    until(
        lambda: all(
            row.count("expired") == 3
            for name, row in expiries(site).items()
            if name[-2:] != "ca" and name != "kubelet.conf"
        ),
        "all have expired",
        640,
    )
    # Connections that were made in time would otherwise last.
    for host in HOSTS:
        lab.restart(host)
    written = len(writer.acknowledged())
    time.sleep(20)
    assert len(writer.acknowledged()) == written
    site.finished_after_a_kill("Renew the certificates that are due")
    assert "bring the API back" in site.runs[-2].output
    assert days_left(site) == {365}
    assert writer.lost() == []
    until(lambda: site.ready_nodes() == [*HOSTS, "worker-1"], "every node is Ready")
    assert site.run().succeeds().changed == 0


def test_certificates_are_shown_and_renewed_before_and_after_they_expire(site, writer, lab):
    status_lists_each_expiry_and_etcds_members(site)
    short_lived_certificates_are_not_due_from_birth(site)
    those_that_are_due_are_renewed_host_by_host_though_it_is_killed(site, writer)
    a_cluster_whose_certificates_have_expired_comes_back_though_it_is_killed(site, lab, writer)
