"""What a patch finds on a host. A script stands in for dnf, with the exit codes that dnf(8) documents."""

import itertools
import shutil
import subprocess

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import system
from ansible_collections.muster.kube.plugins.module_utils._agent.patches import packages, patching, reboots
from ansible_collections.muster.kube.plugins.module_utils._agent.patches.packages import PackageRequest
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.plugin_utils._kept_back import fail_if_kept_back, note_kept_back

UPDATES = """
kernel-core.x86_64                       5.14.0-503.16.1.el9_5      baseos
a-package-with-a-name-that-is-too-long-for-its-column.noarch
                                         2:1.0-3.el9                appstream
python3.11-libs.x86_64                   3.11.9-7.el9               appstream
Security: kernel-core-5.14.0-503.el9.x86_64 is an installed security update
Obsoleting Packages
grub2-tools.x86_64                       1:2.06-92.el9              baseos
    grub2-tools.x86_64                   1:2.06-80.el9              @baseos
"""
ERRATA = "i RLSA-2024:3339 Important/Sec. glibc-2.34-100.el9_4.2.x86_64"


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a program on a path that has no other. Returns a function that gives its calls."""
    monkeypatch.setattr(system, "PATH", str(tmp_path))

    def write(name, rc, stdout="", stderr="", errata=ERRATA):
        script = (
            f'echo "$*" >> {tmp_path}/calls; [ "$2" = makecache ] && exit; '
            f"[ \"$2\" = updateinfo ] && echo '{errata}' && exit; echo '{stdout}'; echo '{stderr}' >&2"
        )
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}; exit {rc}\n")
        (tmp_path / name).chmod(0o755)
        return lambda: (tmp_path / "calls").read_text().splitlines()

    return write


def survey(wanted):
    return patching.carry_out(PackageRequest("survey", wanted, ["kubelet"]))["pending"]


def test_dnf_exits_with_100_when_there_are_updates(program):
    calls = program("dnf", 100, UPDATES)
    assert survey("security") == {
        "kernel-core": "5.14.0-503.16.1.el9_5",
        "a-package-with-a-name-that-is-too-long-for-its-column": "2:1.0-3.el9",
        "python3.11-libs": "3.11.9-7.el9",
    }
    assert calls()[-1] == "--quiet check-update --exclude=kubelet --security"
    with pytest.raises(MusterError, match="did not get installed"):
        patching.carry_out(PackageRequest("check", ["kernel-core"]))


def test_dnf_exits_with_0_when_there_are_none_and_an_empty_list_asks_for_none(program):
    calls = program("dnf", 0)
    assert survey("all") == survey(["curl"]) == survey([]) == {}
    assert [call for call in calls() if "check-update" in call] == [
        "--quiet check-update --exclude=kubelet",
        "--quiet check-update --exclude=kubelet curl",
    ]


@pytest.mark.parametrize("rc", [1, 3, 200])
def test_any_other_exit_of_dnf_is_an_error_and_not_an_empty_list(program, rc):
    program("dnf", rc, stderr="Error: Failed to download metadata for repo baseos")
    with pytest.raises(MusterError, match="Failed to download metadata"):
        survey("all")


@pytest.mark.parametrize("errata", ["", "i FEDORA-EPEL-2024-1 bugfix systemd-networkd-253.4-1.el9.x86_64"])
def test_security_is_refused_where_dnf_has_no_errata_for_the_system(program, errata):
    program("dnf", 100, UPDATES, errata=errata)
    with pytest.raises(MusterError, match=r"carry no errata .* Set patching.packages: all"):
        survey("security")
    assert "kernel-core" in survey("all")


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
@pytest.mark.parametrize(
    ("source", "has_fixes"),
    [("debian sid", False), ("ubuntu noble-security", True), ("debian-security buster/updates", True)],
)
def test_apt_shows_fixes_only_with_a_security_suite(tmp_path, monkeypatch, source, has_fixes):
    (tmp_path / "sources.list").write_text(f"deb http://127.0.0.1:1/{source} main\n")
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc "{tmp_path}"; Dir::State::lists "{tmp_path}"; Dir::Cache "{tmp_path}";'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    assert (packages.Apt().why_no_fixes_show() == "") == has_fixes


def test_a_fix_that_is_kept_back_fails_the_end_of_a_run_once():
    note_kept_back("b", ["openssl"])
    with pytest.raises(MusterError, match="would do the rest"):
        fail_if_kept_back({}, check_mode=True)
    note_kept_back("a", [])
    note_kept_back("b", ["openssl"])
    with pytest.raises(MusterError, match=r"apt keeps back openssl on b\.") as caught:
        fail_if_kept_back({"changed": True}, check_mode=False)
    assert caught.value.result == {"changed": True}
    fail_if_kept_back({}, check_mode=False)


def test_a_host_with_neither_apt_nor_dnf_is_told_of_roll(program):
    with pytest.raises(MusterError, match=r"muster\.kube\.roll"):
        survey("all")


@pytest.mark.parametrize(
    ("rc", "said", "is_needed"),
    [
        (1, "Core libraries or services have been updated since boot-up. Reboot is required.", True),
        (0, "Reboot should not be necessary.", False),
        (1, "", False),
        (127, "", False),
    ],
)
def test_needs_restarting_says_yes_with_1_and_its_errors_are_no_yes(program, tmp_path, rc, said, is_needed):
    program("needs-restarting", rc, said)
    assert bool(reboots.need("5.14.0-1.el9.x86_64", str(tmp_path))) == is_needed


@pytest.mark.parametrize(
    ("running", "installed", "newer"),
    [
        ("6.1.0-9-amd64", ["6.1.0-9-amd64", "6.1.0-10-amd64"], "6.1.0-10-amd64"),
        ("6.1.0-10-amd64", ["6.1.0-9-amd64", "6.1.0-10-amd64"], None),
        ("6.1.0-9-amd64", ["6.1.0-9-amd64", "6.1.0-10-cloud-amd64"], None),
        ("6.1.0-9-cloud-amd64", ["6.12.101+deb12-cloud-amd64"], "6.12.101+deb12-cloud-amd64"),
        ("6.8.0-51-generic", ["6.8.0-100-generic"], "6.8.0-100-generic"),
        ("5.14.0-427.13.1.el9_4.x86_64", ["5.14.0-503.16.1.el9_5.x86_64"], "5.14.0-503.16.1.el9_5.x86_64"),
        ("6.1.0-9-amd64", [], None),
        ("6.6.51+rpt-rpi-v8", ["6.6.51+rpt-rpi-2712", "6.6.62+rpt-rpi-2712"], None),
        ("6.6.51+rpt-rpi-v8", ["6.6.62+rpt-rpi-2712", "6.6.62+rpt-rpi-v8"], "6.6.62+rpt-rpi-v8"),
        ("6.1.0-rpi7-rpi-v8", ["6.1.0-rpi8-rpi-2712", "6.6.20+rpt-rpi-v8"], "6.6.20+rpt-rpi-v8"),
        ("6.8.0-51-generic", ["6.8.0-51-generic-64k", "6.8.0-52-generic.old"], None),
        ("6.13-amd64", ["6.13-rc7-amd64"], None),
        ("4.18.0-553.5.1.el8_10.x86_64", ["4.18.0-553.el8_10.x86_64"], None),
        ("4.18.0-553.el8_10.x86_64", ["4.18.0-553.5.1.el8_10.x86_64"], "4.18.0-553.5.1.el8_10.x86_64"),
        ("4.18.0-553.el8_10.x86_64", ["4.18.0-553.rt7.342.el8_10.x86_64", "5.4.17-2136.el8uek.x86_64"], None),
        ("5.14.0-427.el9.aarch64", ["5.14.0-503.el9.aarch64+64k", "5.14.0-503.el9.aarch64+debug"], None),
    ],
)
def test_only_a_newer_kernel_of_the_same_flavour_counts(running, installed, newer):
    assert reboots.newer_kernel(running, installed) == newer


@pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
def test_debians_kernels_are_in_dpkgs_own_order():
    versions = ["6.1.0-0.deb11.7", "6.1.0-9", "6.1.0-10", "6.12+bpo", "6.12.9+bpo", "6.12.9+deb13", "6.12.9+deb13+1"]
    for running, other in itertools.permutations(versions, 2):
        is_newer = not subprocess.run(["dpkg", "--compare-versions", other, "gt", running], check=False).returncode
        assert bool(reboots.newer_kernel(f"{running}-amd64", [f"{other}-amd64"])) == is_newer, (running, other)


def test_the_kernels_decide_when_needs_restarting_fails(program, tmp_path):
    program("needs-restarting", 1, stderr="Error: rpmdb open failed")
    (tmp_path / "boot").mkdir()
    (tmp_path / "boot/vmlinuz-5.14.0-2.el9.x86_64").touch()
    assert reboots.need("5.14.0-1.el9.x86_64", str(tmp_path)).startswith("kernel 5.14.0-2.el9.x86_64 is installed")


def test_a_fix_counts_when_a_point_release_has_overtaken_it_and_not_once_it_is_installed():
    def policy(name, installed):
        rows = {
            "3": "500 http://mirror/debian bookworm/main amd64 Packages",
            "2": "500 http://mirror/debian-security bookworm-security/main amd64 Packages",
            "1": "100 /var/lib/dpkg/status",
        }
        table = "".join(f" {'***' if v == installed else '   '} {v} 500\n        {row}\n" for v, row in rows.items())
        return f"{name}:\n  Installed: {installed}\n  Candidate: 3\n  Version table:\n{table}"

    assert packages.with_security_fixes(policy("old", "1") + policy("fixed", "2")) == {"old"}
