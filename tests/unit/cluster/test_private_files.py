"""Where the kubeconfig and the backups may go, and what git sees of them."""

import stat
import subprocess

import pytest

from ansible_collections.muster.kube.plugins.module_utils._control_plane import kubeconfig
from ansible_collections.muster.kube.plugins.module_utils._control_plane.private_files import local_path
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError


def seen_by_git(folder):
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    listed = ["git", "-c", "core.excludesFile=", "ls-files", "-z", "--others", "--exclude-standard"]
    return set(subprocess.check_output(listed, cwd=folder, text=True).split("\0")) - {""}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    "written",
    ["root@nas:/srv/backups", "nas:backups", "s3://bucket/k8s", "[fd00::1]:/srv", "//nas/share", r"\\nas\share"],
)
def test_a_place_on_another_machine_is_refused(written):
    with pytest.raises(InputError, match=r"^directory: .* looks like a place on another machine"):
        local_path(written, "directory")


def test_variables_and_homes_are_filled_in_or_refused(monkeypatch):
    monkeypatch.setenv("HOME", "/home/jo")
    assert [local_path(each, "") for each in ("$HOME/a", "~/a", "./nas:a")] == ["/home/jo/a", "/home/jo/a", "./nas:a"]
    for written in ("$NO_SUCH_VARIABLE/a", "~no-such-user/a"):
        with pytest.raises(InputError, match="that the controller does not have"):
            local_path(written, "directory")


@pytest.mark.parametrize("place", [".muster/prod/kubeconfig", "secrets/admin", "a/b/my [prod] *config"])
def test_a_new_folder_is_private_and_git_sees_nothing_of_it(tmp_path, place):
    kubeconfig.write(tmp_path / place, {"kind": "Config"})
    assert (mode(tmp_path / place), mode((tmp_path / place).parent), seen_by_git(tmp_path)) == (0o600, 0o700, set())


def test_a_folder_of_the_users_keeps_its_mode_its_rules_and_its_other_files(tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / ".gitignore").write_text("*.log")
    for name in ("site.yml", "run.log", "admin.md"):
        (tmp_path / name).touch()
    kubeconfig.write(tmp_path / "admin", {})
    rules = (tmp_path / ".gitignore").read_text()
    kubeconfig.write(tmp_path / "admin", {})
    assert (mode(tmp_path), seen_by_git(tmp_path)) == (0o755, {".gitignore", "site.yml", "admin.md"})
    assert (tmp_path / ".gitignore").read_text() == rules
