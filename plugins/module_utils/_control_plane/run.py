"""The controller's part of building a control plane: choose its hosts, plan, and publish."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from .._agent import layout
from .._clients.kubernetes import Cluster
from .._errors import MusterError
from .._host import discovery
from .._host.reading import Problems
from .._host.supplies import Supplies
from .._module import Reporter, Result
from .._values import Version, listed
from . import addressing, kubeconfig, preflight, publishing, roster
from .kubeadm_config import KubeadmConfig
from .roster import Candidate, OutOfSight
from .state import ClusterState, Declaration, Design, Progress
from .work import HostWork, choose_release


@dataclass
class ClusterRun:
    state: ClusterState
    declaration: Declaration
    #: The connection options, with their token.
    connection: Mapping[str, Any]
    check_mode: bool
    report: Reporter

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster.connect(self.connection)

    def choose(self, supplies: Supplies) -> Result:
        """From what the candidates hold. Refuses all that can be refused without a plan for each host."""
        declaration, spec = self.declaration, self.declaration.spec
        self._stop_at_problems()
        candidates = [self.state.candidates.get(host) or Candidate(host) for host in declaration.candidates]
        found = kubeconfig.find(declaration)
        addressing.refuse_changes({"etcd_data": spec.etcd_data, "provider": spec.network.provider}, candidates)
        try:
            chosen = roster.decide(spec, candidates, kubeconfig=str(declaration.kubeconfig) if found else None)
        except OutOfSight:
            if not (found and self._answers_by_name()):
                raise
            unseen = next(each for each in candidates if not each.facts)
            self.report.warn(f"The control plane is left alone, because {unseen.host} was not asked ({unseen.unseen}).")
            self.state.progress.write(Progress(usable=True))
            return {}
        by_host = {each.host: each for each in candidates}
        members, lead = [by_host[host] for host in chosen.members], by_host[chosen.lead]
        if not lead.facts:
            raise AssertionError("The lead is always a host that was asked.")
        ca = lead.facts.certificates.get(layout.CA, "") if lead.membership else None
        if found and ca:
            kubeconfig.refuse_another_cluster(found, ca, declaration)
        elif not found:
            kubeconfig.check_writable(declaration.kubeconfig)
        built = addressing.describe(spec, candidates, lead)
        running = [
            Version.parse(held["version"], each.host)
            for each in members
            if (held := each.membership) and held["version"]
        ]
        release = choose_release(
            spec, min(running, key=lambda each: each.order, default=None), lead.facts.arch, supplies
        )
        design = Design(
            chosen,
            built,
            addressing.fixed_settings(spec, built, candidates),
            KubeadmConfig(spec, release, declaration.audit_policy, declaration.oidc_ca),
            ca,
            answers=False,
            serving={each.host: bool(each.membership and each.membership["api_ready"]) for each in members},
        )
        if problems := list(preflight.problems(spec, members, design.addresses)):
            raise Problems(problems)
        if len(set(running)) > 1:
            raise MusterError(f"The control plane runs {listed(sorted(set(map(str, running))))}. Finish its upgrade.")
        self.state.design.write(replace(design, answers=bool(found) and any(design.serving.values())))
        return {}

    def _answers_by_name(self) -> bool:
        with contextlib.suppress(MusterError):
            built = discovery.built(self.cluster)
            return built is not None and built.name == self.declaration.spec.name
        return False

    def _stop_at_problems(self) -> None:
        """Hosts with one problem share one line."""
        hosts: dict[str, list[str]] = {}
        for host in self.declaration.candidates:
            for problem in self.state.problems.get(host, []):
                hosts.setdefault(problem, []).append(host)
        if hosts:
            raise Problems([f"{listed(names)}: {problem}" for problem, names in hosts.items()])

    def _work(self, design: Design) -> list[HostWork]:
        return [self.state.work[host] for host in design.roster.members if host not in design.roster.down]

    def plan(self) -> Result:
        """Shows the plan. `works` in the result says whether the hosts have anything to do."""
        if not self.state.design.exists():
            return {"works": False}
        self._stop_at_problems()
        design = self.state.design.read()
        work = self._work(design)
        changing = [each for each in work if each.changes]
        self._report_the_unwell(design, changing)
        publishes = not design.answers or not publishing.is_current(self.cluster, design)
        lines = [
            f"{each.host}: {'; '.join(each.changes or each.outstanding)}"
            for each in work
            if each.changes or each.outstanding
        ]
        if publishes:
            addons = " and ".join(publishing.wanted_addons(self.declaration.spec))
            lines.append(f"store kubeadm's configuration, and apply {addons}")
        works = bool(lines)
        lines += self._see_to_the_kubeconfig(design, now=not works)
        verb = "change" if design.ca else "build"
        title = f"Cluster '{design.built.name}', Kubernetes {design.kubeadm.release}"
        self.report.progress(f"{title}: {verb}" if lines else f"{title}: its control plane is as declared")
        for line in lines:
            self.report.progress(f"  {line}")
        self.state.progress.write(Progress(usable=design.answers or not self.check_mode, publishes=publishes))
        return {"changed": bool(lines), "works": works and not self.check_mode}

    def _report_the_unwell(self, design: Design, changing: list[HostWork]) -> None:
        down = design.roster.down
        causes = "; ".join(f"{host}: {self.state.candidates[host].unseen}" for host in down)
        if down and not any(design.serving.values()):
            raise MusterError(
                f"No API server is ready, and {listed(down)} cannot be reached. Bring that up. ({causes})"
            )
        if down and changing:
            raise MusterError(
                f"{changing[0].host} must change ({changing[0].changes[0]}), which is not safe while {listed(down)} "
                f"cannot be reached. Bring that up, or undo the change. ({causes})"
            )
        if down:
            self.report.warn(f"The control plane is without {listed(down)}, which cannot be reached. ({causes})")
        for host in (host for host, serves in design.serving.items() if not serves and host not in down):
            if host not in (each.host for each in changing):
                self.report.warn(f"The API server of {host} is not ready. See its log under /var/log/pods there.")

    def _see_to_the_kubeconfig(self, design: Design, *, now: bool) -> list[str]:
        """Returns the plan's line for it."""
        found, file = kubeconfig.find(self.declaration), self.declaration.kubeconfig
        if found is None:
            return [f"write {file}"]
        wanted = found.document and kubeconfig.addressed(found.document, self.declaration, design)
        if not wanted or wanted == found.document:
            return []
        if now and not self.check_mode:
            kubeconfig.write(file, wanted)
        return [f"point {file} at {wanted['clusters'][0]['cluster']['server']}"]

    def publish(self) -> Result:
        design, spec = self.state.design.read(), self.declaration.spec
        self._see_to_the_kubeconfig(design, now=True)
        publishes = self.state.progress.read().publishes
        if publishes:
            publishing.apply_system_addons(self.cluster, spec, self.state.manifests.read(), self.report)
        work = [each for each in self._work(design) if each.changes or each.outstanding or publishes]
        publishing.register(self.cluster, work, self.report)
        if publishes:
            publishing.save_record(self.cluster, design)
        return {"changed": True}
