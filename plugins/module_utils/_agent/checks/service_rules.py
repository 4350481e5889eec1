"""kube-proxy does not notice at once that its rules are gone, as after `nft flush ruleset`. A restart writes them."""

from __future__ import annotations

import contextlib
from concurrent.futures import BrokenExecutor
from ipaddress import ip_network

from ..._errors import MusterError
from ..containers.runtime import Runtime
from . import network

#: A try also fails when it is sent to an API server that has just died.
_TRIES, _TIMEOUT = 8, 0.25


def are_missing(runtime: Runtime, service_subnet: str) -> bool:
    """As the node's DNS pod finds it. A refused connection is the work of a rule."""
    address = str(ip_network(service_subnet.partition(",")[0])[1])
    with contextlib.suppress(MusterError, BrokenExecutor):
        for pid in filter(None, map(runtime.process_of, runtime.ready_pods("k8s-app", "kube-dns")[:1])):
            with network.threads_in(pid) as threads:
                faults = (
                    threads.submit(network.connection_fault, address, 443, _TIMEOUT).result() for _ in range(_TRIES)
                )
                is_lost = all(fault and not isinstance(fault, ConnectionRefusedError) for fault in faults)
            return is_lost and bool(_kube_proxies(runtime))
    return False


def restart_kube_proxy(runtime: Runtime) -> None:
    for container in _kube_proxies(runtime):
        runtime.stop_container(container)


def _kube_proxies(runtime: Runtime) -> list[bytes]:
    return [each for pod in runtime.ready_pods("k8s-app", "kube-proxy") for each in runtime.running_in(pod)]
