"""What else is on a host. The cluster scenario has real firewalls, and only a VM may have swap of its own."""

DROP_IN = "/etc/systemd/system/kubelet.service.d/override.conf"
SET_UP = f"""
mkdir -p "$(dirname {DROP_IN})"; printf '[Service]\\nEnvironment=TOKEN=drop-in-secret\\n' > {DROP_IN}
iptables --append FORWARD --jump REJECT
"""


def test_a_removed_flag_is_refused_a_firewall_is_opened_and_a_drop_in_is_reported(site, lab):
    lab.sh(site.b, SET_UP)
    before = site.snapshot(site.b)
    once = {"kubelet_extra_args": ["--keep-terminated-pod-volumes"]}
    site.run(site.b, once={site.b: once}).fails("no longer has --keep-terminated-pod-volumes")
    assert site.snapshot(site.b) == before

    assert f"{site.b}: open the firewall (iptables) to " in site.run(site.b).succeeds().output
    assert f"-s {lab.spec.pod_subnet} -j ACCEPT" in lab.sh(site.b, "iptables --list-rules MUSTER-FORWARD")
    again = site.run(site.b, args=("--diff",)).succeeds()
    assert again.changed == 0
    assert DROP_IN in again.output
    assert [word for word in ("drop-in-secret", "muster.conf", "firewall") if word in again.output] == []
    site.blank(site.b)
