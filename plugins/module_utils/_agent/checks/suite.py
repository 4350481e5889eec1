"""Runs the checks that a node can make, and compares them with how they went before its change."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from ipaddress import ip_address, ip_network

from ..._clock import Deadline
from ..._errors import MusterError
from .. import layout, system
from ..containers.runtime import Runtime
from ..control_plane import manifests
from ..control_plane.context import API_SERVER, ELECTED
from ..control_plane.local_api import LocalApi
from ..control_plane.member_record import MemberRecord
from ..model import ADDRESS, API, CONTROLLERS, DNS, PODS, SERVICES, CheckReply, CheckRequest
from ..record import HostRecord, locked
from . import api_server, controllers, network, pod_check, progress, service_rules

#: Says why it fails, or nothing.
Check = Callable[[], str]
#: In seconds. After its API server has restarted, client-go may back off for 60 s before it watches again. It then
#: finds its resourceVersion too old, and backs off as long again before it lists.
_LONGEST_FOR_CONTROLLERS = 150
#: In seconds: for a check that failed before, which the change may have mended, and for a server that is ready.
_TIME_TO_RECOVER, _LONGEST_FOR_A_SERVER = 5, 20


def run(request: CheckRequest) -> CheckReply:
    with locked():
        record = HostRecord.load()
        # Before a takeover, and after one is undone, the kubelet is somebody else's.
        if not record.kubelet:
            return CheckReply({}, [], [])
        suite = _Suite(request, record, record.failed_before if request.moment in ("after", "undone") else [])
        suite.run()
        reply = CheckReply(suite.failures, suite.failed_before, suite.notices)
        if request.moment == "before":
            record.failed_before = sorted(suite.failures)
        elif request.moment == "undone":
            # These fail on the last good settings too, so they must not stop the next run's repair. But a node that
            # started pods before the change must start them again.
            record.failed_before = sorted({*record.failed_before, *set(suite.failures) - {ADDRESS}})
        if request.moment in ("before", "undone"):
            record.save()
        return reply


@dataclass
class _Suite:
    request: CheckRequest
    record: HostRecord
    failed_before: list[str]
    failures: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def run(self) -> None:
        """After a change, the first new failure ends it: clients meet that fault until the change is undone."""
        for check in (self._api_server, self._from_a_pod, self._controllers):
            check()
            if self.request.moment == "after" and set(self.failures) - set(self.failed_before):
                return

    @property
    def _node_name(self) -> str:
        return self.record.kubelet["node_name"]

    @property
    def _api_address(self) -> str:
        return manifests.flag(manifests.read(API_SERVER), "advertise-address")

    def _until_they_pass(self, checks: Mapping[str, Check], threads: ThreadPoolExecutor, deadline: Deadline) -> None:
        failures: dict[str, str] = {}
        for _attempt in deadline.attempts(longest=0.5):
            tried = {name: threads.submit(checks[name]) for name in failures or checks}
            failures = {name: cause for name, outcome in tried.items() if (cause := outcome.result())}
            if set(failures) <= set(self.failed_before) and (not failures or deadline.elapsed > _TIME_TO_RECOVER):
                break
        self.failures.update(failures)

    def _api_server(self) -> None:
        if not self.request.api_server:
            return
        # After a restore, pods hold tokens that the cluster has rightly forgotten. So only a comparison uses them.
        tokens = api_server.tokens_of_system_pods(self.record.kubelet["data_dir"]) if self.request.moment else []
        timeout = self.request.timeout if self.request.new_node else min(self.request.timeout, _LONGEST_FOR_A_SERVER)
        with ThreadPoolExecutor(1) as thread:
            check = partial(api_server.fault, self._api_address, self._node_name, tokens)
            self._until_they_pass({API: check}, thread, Deadline(timeout))

    def _from_a_pod(self) -> None:
        request = self.request
        with contextlib.ExitStack() as stack:
            try:
                starting = pod_check.running_pod(
                    self.record, request.pod_timeout, self.notices.append, new_node=request.new_node
                )
                pod = stack.enter_context(starting)
            except MusterError as error:
                self.failures[ADDRESS] = str(error)
                # Nothing is known of the others, so they cannot be held against a repair.
                self.failures.update(dict.fromkeys((PODS, SERVICES, DNS) if request.moment == "before" else (), ""))
                return
            if pod and (fault := self._address_fault(pod.address)):
                self.failures[ADDRESS] = fault
            if not (pod and (checks := dict(self._network_checks(pod.pid)))):
                return
            if not pod.pid:
                self.notices.append(f"The network of {self._node_name} was not checked: its runtime hides the pod's.")
                return
            runtime = Runtime(self.record.kubelet["endpoint"])
            if request.mends_service_rules and service_rules.mend(runtime, pod.pid, request.service):
                self.notices.append(f"kube-proxy was restarted on {self._node_name}, since pods reached no Service.")
            deadline = Deadline(request.timeout, lambda: progress.any_busy("kube-proxy"))
            self._until_they_pass(checks, stack.enter_context(network.threads_in(pod.pid)), deadline)

    def _address_fault(self, address: str) -> str:
        """Only a built-in network's range is known. Other networks hand out addresses as they like."""
        ours = "".join(map(system.read, system.matching(f"{layout.CNI_CONFIG}/10-muster*.conflist")))
        for subnet in re.findall(r'"subnet": "(.*?)"', ours):
            if ip_address(address) not in ip_network(subnet):
                return f"a test pod gets {address}, which is outside the node's {subnet}; see {layout.CNI_CONFIG}"
        return ""

    def _network_checks(self, pid: int) -> Iterator[tuple[str, Check]]:
        request = self.request
        if request.peers:
            yield PODS, partial(network.pods, request.peers, every=request.every_peer)
        if request.service:
            yield SERVICES, partial(network.service, request.new_service or request.service, 443)
        if request.dns:
            resolv_conf = system.read(f"/proc/{pid}/root{layout.RESOLV_CONF}")
            yield DNS, partial(network.dns, resolv_conf, request.service, request.dns_server)

    def _controllers(self) -> None:
        if not self.request.controllers:
            return
        is_excused = CONTROLLERS in self.failed_before
        # Where no pod starts, waiting would only hold the repair up.
        timeout = _TIME_TO_RECOVER if is_excused or ADDRESS in self.failures else _LONGEST_FOR_CONTROLLERS
        leaders = _changed_leaders() if self.request.moment == "after" and not is_excused else []
        api, image = LocalApi.as_administrator(self._api_address), pod_check.sandbox_image(self.record)
        if fault := controllers.fault(api, self._node_name, image, leaders, timeout):
            self.failures[CONTROLLERS] = fault


def _changed_leaders() -> list[str]:
    """Those with a change that is not confirmed, if other hosts compete with them for the lead."""
    member = MemberRecord.load()
    good = member.last_good["manifests"] if member.last_good and len(member.members) > 1 else member.manifests
    return [name for name in ELECTED if good[name] != member.manifests[name]]
