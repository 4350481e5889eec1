"""kube-proxy does not notice at once that its rules are gone, as after `nft flush ruleset`. A restart writes them."""

from __future__ import annotations

import contextlib
from concurrent.futures import BrokenExecutor
from ipaddress import ip_network

from ..._clock import Deadline
from ..._errors import MusterError
from ..containers.runtime import Runtime
from . import network

#: In seconds. A try also fails when it is sent to an API server that has just died, or while kube-proxy starts.
_ONE_TRY, _AT_REST, _AFTER_A_START = 0.25, 2, 15


def are_missing(runtime: Runtime, service_subnet: str) -> bool:
    """As the node's DNS pod finds it."""
    address = str(ip_network(service_subnet.partition(",")[0])[1])
    with contextlib.suppress(MusterError, BrokenExecutor):
        for pid in filter(None, map(runtime.process_of, runtime.ready_pods("k8s-app", "kube-dns")[:1])):
            return not _appear(pid, address, _AT_REST) and bool(_kube_proxies(runtime))
    return False


def mend(runtime: Runtime, pid: int, address: str) -> bool:
    """As the pod of this process finds them. Says whether kube-proxy was restarted."""
    if _appear(pid, address, _AFTER_A_START) or not _kube_proxies(runtime):
        return False
    restart_kube_proxy(runtime)
    _appear(pid, address, 2 * _AFTER_A_START)
    return True


def _appear(pid: int, address: str, timeout: float) -> bool:
    """A refused connection is the work of a rule."""
    with network.threads_in(pid) as threads:
        attempts = Deadline(timeout).attempts(first=0.01, longest=0.1)
        faults = (threads.submit(network.connection_fault, address, 443, _ONE_TRY).result() for _ in attempts)
        return any(not fault or isinstance(fault, ConnectionRefusedError) for fault in faults)


def restart_kube_proxy(runtime: Runtime) -> None:
    for container in _kube_proxies(runtime):
        runtime.stop_container(container)


def _kube_proxies(runtime: Runtime) -> list[bytes]:
    return [each for pod in runtime.ready_pods("k8s-app", "kube-proxy") for each in runtime.running_in(pod)]
