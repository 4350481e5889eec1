"""What a host's own files hold in store for a kubelet: swap, firewalls, resolvers, cgroups and drop-ins."""

import gzip
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout, system
from ansible_collections.muster.kube.plugins.module_utils._agent.inspection import firewalls, foreign, machine, swap
from ansible_collections.muster.kube.plugins.module_utils._host.parts import digest_of
from ansible_collections.muster.kube.plugins.module_utils._host.swap import EVERY_SWAP_UNIT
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
    ("source", "drop_ins"),
    [
        (["fstab", "/swap.img"], ["swap.d"]),
        (["zram", "zram0"], ["swap.d"]),
        (["unit", "dev-sda2.swap"], ["swap.d"]),
        (["unit", "dphys-swapfile.service"], ["swap.d", "dphys-swapfile.service.d"]),
    ],
)
def test_swap_is_turned_off_for_good_and_only_until_the_machine_is_blank(planner, on_now, source, drop_ins):
    planned = planner.plan(replace(BLANK, swap=on_now, swap_at_boot=[source]), kubelet_cluster_dns="10.96.0.10")
    assert (planned.plan.swap_off, planned.warnings) == (on_now, "")
    assert f"turn swap off for good ({source[1]})" in planned.plan.reasons
    paths = [f"{UNITS}/{folder}/muster-no-swap.conf" for folder in drop_ins]
    assert all(f"ConditionPathExists=!{path}\n" in planned.written[path] for path in paths)
    joined = replace(planned.applied(), swap=False)
    assert planner.plan(joined, kubelet_cluster_dns="10.96.0.10").plan.reasons == {}
    assert set(paths) <= set(planner.plan(joined, kubelet_state="absent").removed)


def test_swap_that_no_unit_explains_is_turned_off_before_each_start_of_the_kubelet(planner):
    planned = planner.plan(replace(BLANK, swap=True))
    assert "ExecStartPre=-/sbin/swapoff --all" in planned.written[f"{UNITS}/kubelet.service.d/muster-no-swap.conf"]
    assert planner.plan(replace(planned.applied(), swap=False)).plan.reasons == {}


@pytest.mark.parametrize(
    ("config", "arguments", "turned_off"),
    [
        ({"failSwapOn": False}, "", False),
        ({}, "--fail_swap_on=False", False),
        ({}, "--fail-swap-on=false --fail-swap-on=1", True),
        ({"failSwapOn": False}, "--fail-swap-on", True),
    ],
)
def test_swap_is_left_on_when_the_kubelet_would_allow_it(planner, config, arguments, turned_off):
    planned = planner.plan(replace(BLANK, swap=True), kubelet_config=config, kubelet_extra_args=arguments)
    assert (planned.plan.swap_off, EVERY_SWAP_UNIT in planned.written) == (turned_off, turned_off)


@pytest.mark.parametrize(
    ("facts", "words"), [({"container": True}, "host of this container"), ({"swap_fits": False}, "kill processes")]
)
def test_swap_that_is_not_safe_to_turn_off_is_refused(planner, facts, words):
    assert words in planner.plan(replace(BLANK, swap=True, **facts)).problems


@pytest.mark.parametrize(("free", "fits"), [(700, True), (699, False)])
def test_swap_fits_when_what_it_holds_is_no_more_than_the_available_memory(host, free, fits):
    meminfo = f"MemFree:  1 kB\nMemAvailable:   300 kB\nSwapTotal:  1000 kB\nSwapFree:  {free} kB\n"
    assert swap.fits_in_memory(host({"/proc/meminfo": meminfo})) is fits


def test_a_node_in_service_has_swap_kept_off_without_a_restart(planner):
    planned = planner.plan(replace(planner.joined(), swap_at_boot=[["fstab", "/swap.img"]]))
    assert (planned.plan.level, planned.plan.restart, EVERY_SWAP_UNIT in planned.written) == ("quiet", [], True)


BOTH = ["input", "forward"]
CHAINS = "".join(
    f"table {table} {{\n\tchain {chain} {{\n\t\ttype filter hook input priority filter; policy drop;\n\t}}\n}}\n"
    for table, chain in (("ip filter", "INPUT"), ("inet firewalld", "filter_INPUT"), ("inet mine", "in"))
)


@pytest.mark.parametrize(
    ("active", "files", "said", "found"),
    [
        ([], {"/etc/firewalld/zones/public.xml": ""}, {}, {}),
        (["firewalld.service"], {}, {}, {"firewalld": BOTH}),
        ([], {**UFW, "/etc/ufw/ufw.conf": "# ENABLED=yes\nENABLED=no"}, {}, {}),
        ([], {"/etc/ufw/ufw.conf": "ENABLED=yes"}, {}, {}),
        ([], UFW, {"INPUT": "-P INPUT DROP"}, {"ufw": BOTH}),
        ([], UFW, {"INPUT": "-P INPUT DROP\n-A INPUT -j REJECT"}, {"ufw": BOTH, "iptables": ["input"]}),
        ([], {}, {"FORWARD": "-P FORWARD DROP\n-A FORWARD -j DOCKER-USER"}, {"iptables": ["forward"]}),
        ([], {}, {"INPUT": '-A INPUT -m comment --comment "the rest" -j DROP'}, {"iptables": ["input"]}),
        ([], {}, {"INPUT": "-P INPUT ACCEPT\n-A INPUT -s 10.9.9.9/32 -j DROP"}, {}),
        (["nftables.service"], {}, {"chains": CHAINS, "in": "policy accept;\n ip saddr 10.9.9.9 drop"}, {}),
        (["nftables.service"], {}, {"chains": CHAINS, "in": "\tcounter reject"}, {"nft inet mine in": ["input"]}),
        (
            ["nftables.service"],
            {},
            {"chains": CHAINS, **dict.fromkeys(("in", "INPUT", "filter_INPUT"), "policy drop;")},
            {"nft inet mine in": ["input"]},
        ),
    ],
)
def test_a_firewall_is_found_only_when_it_is_in_force(host, monkeypatch, active, files, said, found):
    monkeypatch.setattr(system, "attempt", lambda *command: said.get(command[-1]))
    running = {f"/run/systemd/units/invocation:{unit}": Path("0123") for unit in active}
    assert firewalls.found(host({**files, **running})) == found


def test_ufws_rules_are_read_in_the_words_that_make_them(host):
    ours = " comment=6d75737465722e6b756265"
    saved = [
        "allow tcp 22 0.0.0.0/0 any 0.0.0.0/0 in",
        f"allow tcp 6443,10250 0.0.0.0/0 any 10.0.0.0/24 in{ours}",
        f"route:allow any any 10.244.0.0/16 any 10.0.0.7 in{ours}",
        "deny tcp 23 0.0.0.0/0 any 0.0.0.0/0 in",
    ]
    assert firewalls.ufw_rules(host({"/etc/ufw/user.rules": "".join(f"### tuple ### {each}\n" for each in saved)})) == {
        "allow proto tcp from any to any port 22": False,
        "allow proto tcp from 10.0.0.0/24 to any port 6443,10250": True,
        "route allow from 10.0.0.7 to 10.244.0.0/16": True,
    }


def test_the_controllers_address_is_found_behind_sudo(host):
    files = {
        "/proc/self/status": "PPid:\t7\n",
        "/proc/7/status": "PPid:\t1\n",
        "/proc/7/environ": "A=b\0SSH_CONNECTION=192.0.2.9 50000 10.0.0.5 22\0",
    }
    assert machine.ssh_client(host(files)) == "192.0.2.9"


REAL, DNSMASQ = "search lan\nnameserver 10.0.0.2\n", "/run/dnsmasq/resolv.conf"


@pytest.mark.parametrize(
    ("own", "others", "chosen"),
    [
        (f"# nameserver 127.0.0.1\n{REAL}", {layout.RESOLVED: REAL}, None),
        ("nameserver 127.0.0.53", {layout.RESOLVED: REAL}, layout.RESOLVED),
        ("nameserver 127.0.0.53", {layout.RESOLVED: ""}, layout.RESOLVED),
        ("nameserver 127.0.0.53", {layout.RESOLVED: "nameserver 127.0.0.1", DNSMASQ: REAL}, DNSMASQ),
        ("nameserver 127.0.1.1", {layout.RESOLV_CONFS[2]: REAL}, "/run/NetworkManager/no-stub-resolv.conf"),
        ("nameserver ::1", {layout.RESOLVED: "", DNSMASQ: REAL}, DNSMASQ),
    ],
)
def test_pods_get_the_servers_behind_a_resolver_on_loopback(planner, own, others, chosen):
    facts = replace(BLANK, resolv_confs={layout.RESOLV_CONF: own, **others})
    assert planner.plan(facts).config.get("resolvConf") == chosen


def test_pods_get_a_copy_without_the_servers_on_loopback(planner):
    planned = planner.plan(replace(BLANK, resolv_confs={layout.RESOLV_CONF: f"nameserver 127.0.0.1\n{REAL}"}))
    assert planned.written[planned.config["resolvConf"]].partition("\n")[2] == REAL


def test_a_host_with_only_a_loopback_resolver_is_refused_until_a_file_is_named(planner):
    facts = replace(BLANK, resolv_confs={layout.RESOLV_CONF: "nameserver 127.0.1.1\n"})
    assert "names only 127.0.1.1" in planner.plan(facts, shared={"resolvConf": layout.RESOLV_CONF}).problems
    assert planner.plan(facts, kubelet_config={"resolvConf": "/etc/pods.conf"}).config["resolvConf"] == "/etc/pods.conf"


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ({"/sys/fs/cgroup/cgroup.controllers": "cpuset cpu io pids\n"}, ["memory"]),
        ({"/sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory pids\n", "/proc/cgroups": ""}, []),
        ({"/proc/cgroups": "#subsys_name\ncpu\t2\t9\t1\nmemory\t0\t1\t0\npids\t3\t9\t1\n"}, ["memory"]),
    ],
)
def test_a_cgroup_that_is_off_is_found(host, files, missing):
    assert machine.missing_cgroups(host(files)) == missing


def test_a_raspberry_pis_memory_cgroup_is_named_first_with_the_mend(planner, host):
    line = machine.boot_line(host({"/boot/firmware/cmdline.txt": "", "/boot/cmdline.txt": "It has moved."}))
    facts = replace(BLANK, missing_cgroups=["memory"], boot_line=line, ports=[10248], unloadable_modules=["overlay"])
    assert "sed -i '1s/$/ cgroup_enable=memory/' /boot/firmware/cmdline.txt" in planner.plan(facts).findings.problems[0]


def test_a_nodes_name_is_fixed_at_the_join(planner):
    planned = planner.plan()
    assert "--hostname-override=worker" in planned.unit
    assert planner.plan(replace(planned.applied(), hostname="other")).plan.reasons == {}


def test_a_node_that_joined_with_no_fixed_name_gets_one_only_when_it_restarts_anyway(planner):
    planned, path = planner.plan(kubelet_version="1.34.0"), f"{UNITS}/kubelet.service"
    digest = digest_of(planned.unit.replace(" \\\n  --hostname-override=worker", "").encode())
    facts = planned.applied()
    facts.parts["kubelet"]["files"][path].update(digest=digest, essence=digest)
    facts.files[path]["digest"] = digest
    assert path not in planner.plan(facts, kubelet_version="1.34.0").written
    assert "--hostname-override=worker" in planner.plan(facts, kubelet_version="1.34.3").unit
    assert "--hostname-override=worker" in planner.plan(replace(facts, hostname="other")).unit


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


@pytest.mark.parametrize(
    ("option", "has_it"),
    [("CONFIG_NFT_QUEUE=y", True), ("CONFIG_NFT_QUEUE=m", False), ("# CONFIG_NFT_QUEUE is not set", False)],
)
def test_a_kernel_with_no_modules_on_disk_has_nft_queue_only_if_that_is_built_in(tmp_path, monkeypatch, option, has_it):
    monkeypatch.setattr(system, "attempt", lambda *_command: None)
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/config.gz").write_bytes(gzip.compress(f"CONFIG_NETFILTER_NETLINK_QUEUE=y\n{option}\n".encode()))
    assert machine.has_nft_queue(str(tmp_path)) == has_it
