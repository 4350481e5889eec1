"""The tags of the static pods' images."""

from __future__ import annotations

import re


def tag_of(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[2]


def release(tag: str) -> tuple[int, ...]:
    """The three numbers of a tag such as v1.34.3 or 3.5.21-0. Empty for a tag that has none."""
    found = re.match(r"v?(\d+)\.(\d+)\.(\d+)", tag)
    return tuple(map(int, found.groups())) if found else ()


def restorer(etcd_tag: str) -> str:
    """The program in that image of etcd that has `snapshot restore`.

    Kubernetes built the images up to 3.5.21-0 and 3.6.4-0 (its cluster/images/etcd), and put no etcdutl in them.
    etcdctl has the command until 3.5, and those images of 3.6 also hold 3.5's, which writes the same data.
    """
    if release(etcd_tag)[:2] == (3, 5):
        return "etcdctl"
    return "etcdctl-3.5.21" if re.fullmatch(r"3\.6\.[0-4]-\d+", etcd_tag) else "etcdutl"
