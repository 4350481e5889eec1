"""The collection as an earlier release had it, taken from git."""

import io
import subprocess
import tarfile

import yaml

from support import ROOT

#: The commit that wrote each stored format.
FORMAT_1 = "ae357a0"


def _git(*args):
    return subprocess.run(
        ["git", "-c", f"safe.directory={ROOT}", *args], cwd=ROOT, check=True, capture_output=True
    ).stdout


def collections_path(commit, directory):
    """What to set ANSIBLE_COLLECTIONS_PATH to."""
    with tarfile.open(fileobj=io.BytesIO(_git("archive", commit))) as archive:
        archive.extractall(directory / "ansible_collections/muster/kube", filter="data")
    return directory


def documented_permissions(commit):
    return yaml.safe_load(_git("show", f"{commit}:docs/rbac.md").decode().split("```yaml")[1].split("```")[0])
