"""Which of the files in a job's folder stay where they are."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ..._cache import cache_directory

#: A cluster's folder, its backups and their drafts.
_OURS = re.compile(r"\.muster|.+-[0-9]{8}T[0-9]{6}Z[\w-]*\.tar\.gz|\..+-\w{8}\.partial")
_PRIVATE = re.compile(
    r"\.(?:git|ssh|gnupg|aws|azure|kube|netrc|pypirc|envrc|git-credentials|vault[-_]pass.*)"
    r"|\.env(?:\.(?!example$|sample$|template$|dist$).+)?|id_(?:rsa|ecdsa|ed25519)"
)
_KUBECONFIG_ENDINGS = ("", ".conf", ".config", ".kubeconfig", ".yml", ".yaml", ".json")
_LARGEST_KUBECONFIG = 1 << 18


def is_ours(path: str) -> bool:
    """Whether it is, or lies within, what the collection keeps secret. No job is sent that, even if it names it."""
    is_cached = "/artifacts" in path and Path(path).is_relative_to(os.path.realpath(cache_directory() / "artifacts"))
    return is_cached or any(map(_OURS.fullmatch, path.split("/")))


def is_private(path: str) -> bool:
    """Whether it is sent only to a job that names it."""
    name = os.path.basename(path)
    return bool(_PRIVATE.fullmatch(name)) or (os.path.splitext(name)[1] in _KUBECONFIG_ENDINGS and _is_kubeconfig(path))


def _is_kubeconfig(path: str) -> bool:
    """By what it holds, since muster_kubeconfig may have any name."""
    if os.path.islink(path) or not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_KUBECONFIG:
        return False
    held = Path(path).read_bytes()
    return b"clusters" in held and all(
        re.search(rb'(?m)(?:^|[\s{,])"?(?:%s)"?:' % key, held)
        for key in (b"clusters", b"contexts", b"client-key-data|token|password|refresh-token")
    )
