"""What a host's own files hold in store for a kubelet: swap, firewalls, drop-ins and missing modules."""

from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent.inspection import firewalls, foreign, swap
from support.planning import BLANK

UNITS = "/etc/systemd/system"
MASKED = Path("/dev/null")
FSTAB = {"/etc/fstab": "/dev/sda1 / ext4 defaults 0 1\nUUID=0a-1b\tnone\tswap\tsw 0 0\n"}
ZRAM = {
    "/usr/lib/systemd/system-generators/zram-generator": "",
    "/usr/lib/systemd/zram-generator.conf": "# [zram9]\n[zram0]\nzram-size = min(ram, 8192)\n",
}
ZRAM_TOOLS = {f"{UNITS}/multi-user.target.wants/zramswap.service": Path("/lib/systemd/system/zramswap.service")}
UFW = {"/usr/sbin/ufw": "", "/etc/ufw/ufw.conf": "ENABLED=yes\n"}


@pytest.fixture
def host(tmp_path):
    """Lays out a host's files, and returns its root. A Path makes a link."""

    def laid_out(files):
        root = tmp_path / "host [1]"
        for name, content in files.items():
            file = root / name.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.symlink_to(content) if isinstance(content, Path) else file.write_text(content)
        return str(root)

    return laid_out


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({}, None),
        (FSTAB, ["fstab", "UUID=0a-1b"]),
        ({"/etc/fstab": "  /swap.img none swap"}, ["fstab", "/swap.img"]),
        ({"/etc/fstab": "#/swap.img none swap sw\n # /b none swap sw\n/dev/swap /swap ext4 defaults"}, None),
        ({"/etc/fstab": "/swap.img none swap sw,noauto 0 0"}, None),
        ({**FSTAB, f"{UNITS}/dev-disk-by\\x2duuid-0a\\x2d1b.swap": MASKED}, None),
        ({**FSTAB, f"{UNITS}/other.swap": MASKED}, ["fstab", "UUID=0a-1b"]),
        ({**FSTAB, **ZRAM, f"{UNITS}/swap.target": MASKED}, None),
        ({**FSTAB, "/proc/cmdline": "ro systemd.swap=0\n"}, None),
        (ZRAM, ["zram", "zram0"]),
        ({"/etc/systemd/zram-generator.conf": "[zram0]"}, None),
        ({**ZRAM, "/etc/systemd/zram-generator.conf": ""}, None),
        ({**ZRAM, "/etc/systemd/zram-generator.conf": "[zram1]\nmount-point = /var/tmp"}, None),
        ({**ZRAM, "/etc/systemd/zram-generator.conf.d/off.conf": "[zram0]\nzram-size = 0"}, None),
        ({**ZRAM, f"{UNITS}/dev-zram0.swap": MASKED}, None),
        ({**ZRAM, f"{UNITS}/systemd-zram-setup@zram0.service": MASKED}, None),
        ({**ZRAM, "/proc/cmdline": "systemd.zram=0"}, None),
        ({**ZRAM_TOOLS, "/lib/systemd/system/zramswap.service": ""}, ["unit", "zramswap.service"]),
        (ZRAM_TOOLS, None),
        ({f"{UNITS}/a.swap": "", f"{UNITS}/swap.target.requires/a.swap": Path("../a.swap")}, ["unit", "a.swap"]),
        ({f"{UNITS}/a.swap": ""}, None),
        ({"/run/systemd/generator.late/swap.target.wants/dev-sda2.swap": ""}, ["unit", "dev-sda2.swap"]),
    ],
)
def test_whatever_turns_swap_on_at_boot_is_found_unless_it_was_turned_off(host, files, found):
    assert swap.at_boot(host(files)) == ([found] if found else [])


@pytest.mark.parametrize("on_now", [False, True])
@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        (["fstab", "/swap.img"], "remove the line for /swap.img from /etc/fstab"),
        (["zram", "zram0"], "mask the unit dev-zram0.swap"),
        (["unit", "zramswap.service"], "mask the unit zramswap.service"),
    ],
)
def test_swap_at_boot_is_refused_with_the_lasting_remedy(planner, on_now, source, remedy):
    (problem,) = planner.plan(replace(BLANK, swap=on_now, swap_at_boot=[source])).findings.problems
    assert remedy in problem
    assert ("swapoff" in problem) is on_now


@pytest.mark.parametrize(
    ("config", "arguments", "refused"),
    [
        ({"failSwapOn": False}, "", False),
        ({}, "--fail_swap_on=False", False),
        ({}, "--fail-swap-on=false --fail-swap-on=1", True),
        ({"failSwapOn": False}, "--fail-swap-on", True),
    ],
)
def test_swap_is_allowed_when_the_kubelet_would_allow_it(planner, config, arguments, refused):
    facts = replace(BLANK, swap_at_boot=[["zram", "zram0"]])
    assert bool(planner.plan(facts, kubelet_config=config, kubelet_extra_args=arguments).problems) is refused


def test_a_node_in_service_is_warned_of_swap_at_boot_and_left_as_it_is(planner):
    planned = planner.plan(replace(planner.joined(), swap_at_boot=[["fstab", "/swap.img"]]))
    assert (planned.problems, planned.plan.reasons) == ("", {})
    assert "the next boot turns it on" in planned.warnings


@pytest.mark.parametrize(
    ("active", "files", "found"),
    [
        ([], {"/etc/firewalld/zones/public.xml": ""}, {}),
        (["firewalld.service"], {}, {"firewalld": []}),
        (
            ["firewalld.service"],
            {"/etc/firewalld/zones/a.xml": '<service name="kubelet"/><port port="1-9" protocol="tcp"/>'},
            {"firewalld": [[10250, 10250], [1, 9]]},
        ),
        ([], {**UFW, "/etc/ufw/ufw.conf": "# ENABLED=yes\nENABLED=no"}, {}),
        ([], {"/etc/ufw/ufw.conf": "ENABLED=yes"}, {}),
        ([], {**UFW, "/etc/ufw/user.rules": "-A in --dports 22,80:90 -j ACCEPT"}, {"ufw": [[22, 22], [80, 90]]}),
        (["nftables.service"], {"/etc/nftables.conf": "chain a { type filter hook input priority 0; }"}, {}),
        (
            ["nftables.service"],
            {"/etc/nftables.conf": "type filter hook input priority 0;\npolicy drop;\ntcp dport { 22, 80 } accept"},
            {"nftables": [[22, 22], [80, 80]]},
        ),
        (["iptables.service"], {"/etc/sysconfig/iptables": "*filter\n-A INPUT -j REJECT"}, {"iptables": []}),
    ],
)
def test_a_firewall_is_found_only_when_it_is_in_force(host, active, files, found):
    running = {f"/run/systemd/units/invocation:{unit}": Path("0123") for unit in active}
    assert firewalls.found(host({**files, **running})) == found


@pytest.mark.parametrize(("name", "command"), [("ufw", "ufw allow 10260/tcp"), ("firewalld", "--add-port=10260/tcp")])
def test_a_firewall_gets_a_warning_that_names_the_ports_until_the_kubelets_is_open(planner, name, command):
    shut, opened = {name: [[10250, 10250]]}, {name: [[10000, 11000]]}
    first = planner.plan(replace(BLANK, firewalls=opened), kubelet_port=10260)
    assert [word for word in (name, command, "30000-32767", "8472/udp") if word not in first.warnings] == []
    assert command in planner.plan(replace(first.applied(), firewalls=shut), kubelet_port=10260).warnings
    assert planner.plan(first.applied(), kubelet_port=10260).warnings == ""


def test_every_drop_in_that_has_an_effect_and_is_not_ours_is_found(host):
    setting, ours = "[Service]\n  Environment=A=1\n", f"{UNITS}/containerd.service.d/muster.conf"
    reported = [
        "/etc/systemd/system.control/kubelet.service.d/50-MemoryMax.conf",
        f"{UNITS}/containerd.service.d/http-proxy.conf",
        f"{UNITS}/kubelet.service.d/override.conf",
        "/run/systemd/system/kubelet.service.d/debug.conf",
        "/usr/lib/systemd/system/kubelet.service.d/vendor.conf",
    ]
    passed_over = {
        ours: setting,
        "/usr/lib/systemd/system/containerd.service.d/packaged.conf": setting,
        "/usr/lib/systemd/system/kubelet.service.d/hidden.conf": setting,
        f"{UNITS}/kubelet.service.d/hidden.conf": MASKED,
        f"{UNITS}/kubelet.service.d/empty.conf": "[Service]\n# Environment=A=1\n",
        f"{UNITS}/kubelet.service.d/override.conf.bak": setting,
        f"{UNITS}/kubelet.service.d/10-kubeadm.conf": "[Service]\nExecStart=\n",
    }
    root = host({**dict.fromkeys(reported, setting), **passed_over})
    assert foreign.added_drop_ins([ours], root) == reported
    assert foreign.overriding_drop_ins(root) == [f"{UNITS}/kubelet.service.d/10-kubeadm.conf"]


@pytest.mark.parametrize("unit", ["kubelet.service", "containerd.service"])
def test_a_drop_in_is_reported_and_left_alone(planner, unit):
    path = f"{UNITS}/{unit}.d/override.conf"
    planned = planner.plan(replace(planner.joined(), drop_ins=[path]))
    (warning,) = planned.findings.warnings
    assert warning.startswith(f"{unit} is changed by {path}")
    assert (planned.problems, planned.plan.reasons) == ("", {})


@pytest.mark.parametrize(
    ("family", "words"),
    [
        ("redhat", "Install kernel-modules-extra-6.12.0-55.el10.x86_64,"),
        ("debian", "linux-modules-extra-6.12.0"),
        ("other", "the kernel's extra modules,"),
    ],
)
def test_a_missing_module_names_its_package_for_the_running_kernel(planner, family, words):
    facts = replace(BLANK, family=family, kernel="6.12.0-55.el10.x86_64", unloadable_modules=["br_netfilter"])
    assert words in planner.plan(facts).problems
