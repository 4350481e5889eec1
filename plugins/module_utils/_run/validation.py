"""The checks of a pool's options that need the cluster's version."""

from __future__ import annotations

import re
from collections.abc import Callable

from .. import _releases as releases
from .._errors import InputError
from .._host import versions
from .._host.kubelet import schema
from .._labels import HOSTNAME_LABEL
from .._pool.options.spec import PoolSpec
from .._values import Version

#: A URL with a login, or with a query that is signed or holds a token.
_CREDENTIAL = re.compile(r"https?://(?:[^/\s]*@|[^?\s]*\?(?:\S*&)?[\w-]*(?:sig|token|key|secret|pass)[\w-]*=)", re.I)


def check_options(
    server_version: Callable[[], Version], spec: PoolSpec, current: PoolSpec | None, prefix: str = ""
) -> None:
    """Refuses what no kubelet of this cluster should run with, before it is stored."""
    if not spec.present:
        return
    if spec.kubelet_config:
        schema.validate(spec.kubelet_config, f"{prefix}kubelet_config", spec.version or server_version())
    for index, image in enumerate(spec.seed_images):
        if _CREDENTIAL.search(str(image)) and not (current and image in current.seed_images):
            raise InputError(
                f"{prefix}seed_images[{index}]",
                "has a credential in its URL, which the pool's record would hold in clear. Move it to the hosts' "
                "kubelet_seed_images, which is not stored in the cluster.",
            )
    if HOSTNAME_LABEL in spec.labels and spec.bounds[1] > 1 and not (current and HOSTNAME_LABEL in current.labels):
        raise InputError(
            f"{prefix}labels",
            f"'{HOSTNAME_LABEL}' tells nodes apart, for local volumes and pod affinity, so a pool cannot give all of "
            "its nodes one value. Use another key.",
        )
    if spec.version and not (current and current.version == spec.version):
        server = server_version()
        if not versions.within_skew(spec.version, server):
            oldest = Version(server.major, server.minor - versions.MOST_MINORS_BEHIND)
            raise InputError(
                f"{prefix}version",
                f"a kubelet of {spec.version} cannot work with an API server of {server}. Use a version from "
                f"{oldest} to {Version(*server.series)}.",
            )
        releases.refuse_newer(spec.version, f"{prefix}version")
