"""The collection as an earlier release had it, or as it is now, taken from git."""

import shlex
import subprocess

import yaml

from support import ROOT

#: The commit that wrote each stored format.
FORMAT_1 = "ae357a0"
RELEASE_0_2 = "050cd54"
#: The last whose runs let a harmful flag, Corefile or clusterDNS through.
BEFORE_THE_CHECKS = "40610ee"
GIT = "git -c 'safe.directory=*' -c user.name=test -c user.email=test@example.org"


def _git(*args):
    return subprocess.run([*shlex.split(GIT), *args], cwd=ROOT, check=True, capture_output=True).stdout


def collections_path(commit, directory):
    """What to set ANSIBLE_COLLECTIONS_PATH to."""
    directory.mkdir(parents=True, exist_ok=True)
    archive = _git("archive", "--prefix=ansible_collections/muster/kube/", commit)
    subprocess.run(["tar", "-x", "--no-same-owner", "-C", directory], input=archive, check=True)
    return directory


def snapshot(scratch):
    """The URL of a repository of the working tree's files, so that uncommitted work is what gets tested."""
    bare = scratch / "kube.git"
    _git("init", "--quiet", "--bare", bare)
    for command in (("add", "--all"), ("commit", "--quiet", "--message=Snapshot")):
        _git(f"--git-dir={bare}", f"--work-tree={ROOT}", *command)
    return f"git+file://{bare}"


def documented_permissions(commit):
    return yaml.safe_load(_git("show", f"{commit}:docs/rbac.md").decode().split("```yaml")[1].split("```")[0])
