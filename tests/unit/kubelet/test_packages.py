"""What a patch finds on a host. A script stands in for dnf, with the exit codes that dnf(8) documents."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import system
from ansible_collections.muster.kube.plugins.module_utils._agent.patches import packages, patching, reboots
from ansible_collections.muster.kube.plugins.module_utils._agent.patches.packages import PackageRequest
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError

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


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a program on a path that has no other. Returns a function that gives its calls."""
    monkeypatch.setattr(system, "PATH", str(tmp_path))

    def write(name, rc, stdout="", stderr=""):
        script = (
            f"echo \"$*\" >> {tmp_path}/calls; [ \"$2\" = makecache ] && exit; echo '{stdout}'; echo '{stderr}' >&2"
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
    ],
)
def test_only_a_newer_kernel_of_the_same_flavour_counts(running, installed, newer):
    assert reboots.newer_kernel(running, installed) == newer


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
