import os
import shutil
from ipaddress import IPv4Network

import pytest

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError, MusterError
from ansible_collections.muster.kube.plugins.module_utils._lab import host, machine_image, shell
from ansible_collections.muster.kube.plugins.module_utils._lab.spec import Lab

PARAMS = {"name": "unit", "workers": "2", "suite": "Trixie", "kubelets": "1.33,1.34", "subnet": "10.9.0.0/16"}
PARAMS |= {"directory": "/nowhere/lab", "cache": "/nowhere/cache"}


def test_a_lab_lays_its_machines_out_in_its_subnet():
    lab = Lab.parse(PARAMS)
    assert (lab.suite, lab.kubelets, lab.server) == ("trixie", ("1.33.4", "1.34.3"), "https://10.9.0.2:6443")
    assert [(each.address, each.pod_subnet) for each in lab.workers] == [
        ("10.9.0.11", "10.9.75.0/24"),
        ("10.9.0.12", "10.9.76.0/24"),
    ]
    assert Lab.parse(lab.as_params()) == lab


@pytest.mark.parametrize(
    ("key", "value", "option"),
    [
        ("workers", 21, "lab_workers"),
        ("subnet", "8.8.0.0/16", "lab_subnet"),
        ("subnet", "10.9.0.0/24", "lab_subnet"),
        ("kubelets", ["1.99"], "lab_kubelets"),
        ("name", "a,b", "lab_name"),
        ("directory", "/a:b", "lab_dir"),
    ],
)
def test_a_bad_variable_is_named(key, value, option):
    with pytest.raises(InputError, match=f"^{option}: "):
        Lab.parse(PARAMS | {key: value})


@pytest.mark.skipif(not shutil.which("apt-config"), reason="the lab needs Debian or Ubuntu")
@pytest.mark.parametrize(("setting", "passed_on"), [("false", True), ("true", False)])
def test_the_image_is_built_from_an_expired_index_only_if_the_hosts_apt_takes_one(
    monkeypatch, tmp_path, setting, passed_on
):
    (tmp_path / "apt.conf").write_text(f'Dir::Etc::Parts "{tmp_path}/none"; Acquire::Check-Valid-Until "{setting}";')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    assert bool(machine_image.apt_options()) is passed_on


def test_a_command_finds_roots_programs_when_sudo_has_kept_a_users_path(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    assert shell.run("sh", "-c", "command -v ldconfig").stdout.strip().endswith("/sbin/ldconfig")


def test_the_kernels_route_table_is_read_in_its_byte_order():
    table = "Iface Destination Gateway Flags RefCnt Use Metric Mask\ntun0\t0000080A\t00000000\t1\t0\t0\t0\t0000FCFF\n"
    assert host.routes(table) == [("tun0", IPv4Network("10.8.0.0/14"))]


def test_an_unfit_host_is_told_everything_that_is_missing_at_once(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(host.shutil, "which", lambda *args, **options: None)
    monkeypatch.setattr(host, "routes", lambda table: [("tun0", IPv4Network("10.8.0.0/14"))])
    monkeypatch.setattr(host, "LEAST_MEMORY_GIB", 10**6)
    with pytest.raises(MusterError) as caught:
        host.check_fit(Lab.parse(PARAMS))
    for words in ("needs root", "podman, runc", "GiB of memory", "route to 10.8.0.0/14 on tun0"):
        assert words in str(caught.value)


@pytest.mark.parametrize(("modules", "setting"), [(["br_netfilter", "overlay"], "0"), (["overlay"], "1")])
def test_loading_a_module_leaves_the_hosts_own_bridges_as_they_were(monkeypatch, tmp_path, modules, setting):
    loaded, switch = [], tmp_path / "bridge-nf-call-iptables"
    switch.write_text("1")
    monkeypatch.setattr(host, "BRIDGE_SETTINGS", tmp_path)
    monkeypatch.setattr(host, "run", lambda *command, **_: loaded.append(command))
    host.load_modules(modules)
    assert (loaded, switch.read_text()) == ([("modprobe", module) for module in modules], setting)
