"""What else is on a host. Only files and a stand-in service are set up: no swap is turned on, and no rule loaded."""

DROP_IN = "/etc/systemd/system/kubelet.service.d/override.conf"
SET_UP = f"""
echo '/no/such/swapfile none swap sw 0 0' >> /etc/fstab
systemd-run --unit=firewalld sleep infinity
mkdir -p "$(dirname {DROP_IN})"; printf '[Service]\\nEnvironment=TOKEN=drop-in-secret\\n' > {DROP_IN}
"""


def test_swap_at_boot_and_a_removed_flag_are_refused_and_a_firewall_and_a_drop_in_are_reported(site, lab):
    site.blank(site.b)
    lab.sh(site.b, SET_UP)
    before = site.snapshot(site.b)
    once = {"kubelet_config": {"failSwapOn": True}, "kubelet_extra_args": ["--keep-terminated-pod-volumes"]}
    site.run(site.b, once={site.b: once}).fails(
        "remove the line for /no/such/swapfile from /etc/fstab", "no longer has --keep-terminated-pod-volumes"
    )
    assert site.snapshot(site.b) == before

    assert "10250/tcp" in site.run(site.b).succeeds().output
    lab.sh(site.b, "systemctl stop firewalld")
    again = site.run(site.b, args=("--diff",)).succeeds()
    assert again.changed == 0
    assert DROP_IN in again.output
    assert [word for word in ("drop-in-secret", "muster.conf", "firewalld") if word in again.output] == []
    site.blank(site.b)
