"""The collection as an earlier release had it, taken from git."""

import subprocess

import yaml

from support import ROOT

#: The commit that wrote each stored format.
FORMAT_1 = "ae357a0"
RELEASE_0_2 = "050cd54"
#: The last whose runs let a harmful flag, Corefile or clusterDNS through.
BEFORE_THE_CHECKS = "40610ee"


def _git(*args):
    return subprocess.run(
        ["git", "-c", f"safe.directory={ROOT}", *args], cwd=ROOT, check=True, capture_output=True
    ).stdout


def collections_path(commit, directory):
    """What to set ANSIBLE_COLLECTIONS_PATH to."""
    directory.mkdir(parents=True, exist_ok=True)
    archive = _git("archive", "--prefix=ansible_collections/muster/kube/", commit)
    subprocess.run(["tar", "-x", "--no-same-owner", "-C", directory], input=archive, check=True)
    return directory


def documented_permissions(commit):
    return yaml.safe_load(_git("show", f"{commit}:docs/rbac.md").decode().split("```yaml")[1].split("```")[0])
