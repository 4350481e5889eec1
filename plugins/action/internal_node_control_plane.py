"""The control_plane role's steps that look at a host, and those that need no drain: building, joining and reviving."""

from __future__ import annotations

import time
from dataclasses import asdict, replace

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._agent.control_plane.request import API_SERVER, ETCD, MemberRequest
from ..module_utils._agent.model import Facts, HostChange
from ..module_utils._cluster.lock import Holder
from ..module_utils._control_plane import kubeconfig
from ..module_utils._control_plane.config.adoption import Inspection
from ..module_utils._control_plane.config.kubeadm_config import init_configuration
from ..module_utils._control_plane.hosts import host_checks, turns
from ..module_utils._control_plane.hosts.work import HostWork, find_kubeadm
from ..module_utils._control_plane.in_cluster import finish, publishing
from ..module_utils._control_plane.rounds import renewal, upgrade
from ..module_utils._control_plane.rounds.roster import Candidate
from ..module_utils._errors import MusterError
from ..module_utils._host.reading import Findings, Problems
from ..module_utils._module import Result
from ..module_utils._values import Version
from ..plugin_utils._roles import updates
from ..plugin_utils._roles.control_plane import ControlPlaneAction
from ..plugin_utils._roles.ssh import login_of
from ..plugin_utils._run_files import SealedFile, run_state


class ActionModule(ControlPlaneAction):
    CHANGING = ("lock", "images", "adopt", "keys", "prepare", "first", "revive", "change", "join", "serve", "publish")

    def step_look(self) -> Result:
        """Reports, and never fails."""
        declaration, progress = self.declaration, self.state.progress.read()
        if self.host not in (*declaration.candidates, *declaration.former, *declaration.nodes):
            return {}
        if progress.keeps_facts and self.host in self.state.candidates:
            return {}
        findings = Findings()
        with findings.collected():
            try:
                facts, spec = self.look_again(), self.specs[0]
                pems = facts.observation["certificates"] if facts.observation else {}
                seen = Candidate(self.host, facts, "", spec.node_ips, facts.clock - time.time(), spec.endpoint)
                seen = replace(seen, expired=renewal.have_expired(pems, facts.clock))
                held = facts.membership
                self.state.as_seen[self.host] = [
                    held and held["ca"],
                    facts.has_etcd_data,
                    held["applied"] if held else {},
                ]
            except AnsibleConnectionFailure as error:
                seen = Candidate(self.host, unseen=" ".join(error.message.split())[-200:].rstrip("."))
            wanted = self.host not in declaration.undeclared
            self.state.candidates[self.host] = replace(seen, wanted=wanted, login=login_of(self._connection))
        self.state.problems[self.host] = findings.problems
        return {}

    def step_check(self) -> Result:
        """Makes the host's plan. It reports too, so that the next task can name the problems of all hosts at once."""
        this_round, facts = self.state.round.read(), self.seen.facts
        findings, result = Findings(), Result(packages=[])
        with findings.collected():
            if facts and self.host in this_round.errand_hosts:
                (self._inspect if this_round.errand == "inspect" else self._connect)(facts)
            elif facts and self.state.design.exists() and self.host in self.design.planned_hosts:
                self._make_plan(facts, findings)
                result["packages"] = self.work.node.packages
                if self._task.check_mode and self.work.changes:
                    result.update(changed=True, diff=self.diff(self.work))
        self.state.problems[self.host] = findings.problems
        for warning in findings.warnings:
            self.report.warn(f"{self.host}: {warning}")
        return result

    def _errand(self, step: str, facts: Facts, **arguments: object) -> MemberRequest:
        address = facts.observation["address"] if facts.observation else ""
        return MemberRequest(step, address=address, node_name=facts.node_name, arguments=arguments)

    def _inspect(self, facts: Facts) -> None:
        request = self._errand("inspect", facts)
        kubeadm = find_kubeadm(self.declaration.spec, Version(*self.seen.tag(API_SERVER)), facts.arch, self.supplies)
        request = replace(
            request,
            documents={"InitConfiguration": init_configuration(request.address, facts.node_name, self.seen.runtime)},
            kubeadm=kubeadm.digest,
            change=asdict(HostChange(staging=self.send([kubeadm]))),
        )
        self.state.inspections[self.host] = Inspection.parse(self.ask(request))

    def _connect(self, facts: Facts) -> None:
        request = self._errand("connect", facts, as_it_is=not facts.membership)
        if admin := self.ask(request).get("kubeconfig"):
            document = kubeconfig.for_user(admin, self.declaration, request.address)
            if self.declaration.saves_the_kubeconfig(bool(self._task.check_mode)):
                kubeconfig.write(self.declaration.kubeconfig, document)
            else:
                SealedFile(self.state.unsaved_kubeconfig).write(document)
        with self.state.progress.edit() as progress:
            progress.connected = True

    def step_connect(self) -> Result:
        """For the status, which has no rounds."""
        if self.seen.facts and self.host == kubeconfig.source_for_the_status(self.declaration, self.state.candidates):
            self._connect(self.seen.facts)
        return {}

    def _make_plan(self, facts: Facts, findings: Findings) -> None:
        design = self.design
        work = self.plan(facts, design.ca, findings)
        upgrades = bool(design.releases) and not self.state.progress.read().tried_upgrade and not work.is_new
        if upgrades:
            work = replace(work, images=self.planner(findings).foresee_upgrade(facts, design.ca))
        if design.extra_work.kind and self.host not in self.declaration.in_maintenance:
            work = self._with_extra_work(work)
        self.state.work[self.host] = work
        findings.stop_at_problems()
        self._try(work, findings, upgrades=upgrades)

    def _with_extra_work(self, work: HostWork) -> HostWork:
        extra, policy = self.design.extra_work, self.declaration.spec.control_plane.policy.patching
        found = updates.find(self, policy) if extra.kind == "patch" else None
        annotations = (work.context.node or {"metadata": {}})["metadata"].get("annotations") or {}
        return replace(work, updates=found, extra_work=extra.reason(policy, found, annotations))

    def _try(self, work: HostWork, findings: Findings, *, upgrades: bool) -> None:
        """What only the host can tell: whether kubeadm takes the configuration, and whom the host reaches."""
        design, facts, planner = self.design, work.context.facts, self.planner(findings)
        members = [self.state.candidates[host] for host in design.addresses if host != design.leaving]
        targets = host_checks.targets(design, self.host, members)
        wanted = []
        if self.host == design.roster.lead and upgrades:
            wanted = [(planner.kubeadm(facts, each), planner.declared(facts, each)) for each in design.releases]
        elif self.host == design.roster.lead and work.kubeadm and host_checks.has_new_documents(work):
            wanted = [(work.kubeadm, work.documents)]
        reads_metrics = upgrades and self.seen.serves and not self.declaration.confirmed
        if not (targets or wanted or reads_metrics):
            return
        installed = work.membership and work.membership["kubeadm"]
        validate = [(None if blob.digest == installed else blob.digest, documents) for blob, documents in wanted]
        staging = self.send([blob for blob, _ in wanted if blob.digest != installed])
        request = self.request("check", targets=targets, validate=validate, deprecated=reads_metrics)
        reply = self.ask(replace(request, change=asdict(HostChange(staging=staging))))
        findings.problems += host_checks.problems(design, targets, reply["answering"])
        if upgrades:
            findings.problems += upgrade.removed_apis(reply["deprecated"], design.releases[-1], design.built.name)
        if upgrades and wanted:
            self.state.images.write(reply["images"])

    def step_lock(self) -> Result:
        this_round, facts, declaration = self.state.round.read(), self.seen.facts, self.declaration
        if not (facts and self.host in this_round.locked):
            return {}
        other = Holder.parse(facts.lock_holder or "")
        dead = declaration.force_unlock or (other and declaration.holder.outlived(other))
        arguments = {
            "dead_holder": facts.lock_holder if dead else None,
            "as_seen": self.state.as_seen[self.host],
            "etcd_data": declaration.spec.etcd_data,
            "members": self.design.roster.addresses if self.host in this_round.outdated else None,
        }
        bare = MemberRequest("lock", str(declaration.holder), arguments=arguments)
        self.ask(self.request("lock", **arguments) if arguments["members"] else bare)
        return {"changed": bool(arguments["members"])}

    def step_unlock(self) -> Result:
        if self.host in self.state.round.read().locked:
            try:
                self.ask(MemberRequest("unlock", str(self.declaration.holder)))
            except AnsibleConnectionFailure:
                self.report.warn(f"{self.host} cannot be reached, so its lock is left to expire.")
        return {}

    def step_images(self) -> Result:
        """For every step of an upgrade. The lead also tries each server with the declared flags."""
        if self.host not in self.state.work:
            return {}
        design, work = self.design, self.work
        steps = upgrade.needed_images(self.state.images.read(), self.seen.tag(ETCD))
        change, commands = self.host_change(work.images), {}
        for release, images in zip(design.releases, steps) if self.host == design.roster.lead else ():
            commands.update(upgrade.commands(self.planner(Findings()).declared(work.context.facts, release), images))
        needed = [image for images in steps for image in images]
        pulls = list(dict.fromkeys([*change.pulls, *(image for image in needed if image not in (change.images or ()))]))
        reply = self.ask(
            replace(self.request("images", commands=commands), change=asdict(replace(change, pulls=pulls)))
        )
        if problems := list(upgrade.refused_flags(reply["refused"])):
            raise Problems(problems)
        with self.state.progress.edit() as progress:
            progress.tried_upgrade = True
        return {"changed": bool(change.imports or set(pulls) - set(work.context.facts.images))}

    def step_adopt(self) -> Result:
        held = self.seen.membership
        if not (held and self.host in self.state.round.read().adopting):
            return {}
        self.ask(self.with_kubeadm(self.request("adopt", ca=held["ca"], applied=held["applied"])))
        return {"changed": True}

    def step_keys(self) -> Result:
        design, encrypts = self.design, self.design.stage.encryption == "read"
        wanted = encrypts or any(self.state.work[host].is_new for host in design.planned_hosts)
        if self.host != design.roster.lead or not wanted or self.state.keys.exists():
            return {}
        request = self.request("keys", encrypts=encrypts)
        self.keep_keys(self.ask(request if design.ca else self.with_kubeadm(request))["shared"])
        return {"changed": not design.ca}

    @property
    def _joins(self) -> bool:
        stage = self.design.stage
        return self.host in self.state.work and self.work.is_new and (not stage.has_api or self.host in stage.joining)

    def step_prepare(self) -> Result:
        """A new host serves nobody yet, so all of them are prepared side by side."""
        return self.prepare(renews=False) if self._joins else {}

    def step_first(self) -> Result:
        if self.host != self.design.roster.first or self.declaration.archive:
            return {}
        self.ask(self.request("start", etcd=True, first=True))
        return {"changed": True}

    def step_join(self) -> Result:
        if not self._joins or self.host == self.design.roster.first:
            return {}
        self.ask(self.request("start", etcd=True, first=False))
        return {"changed": True}

    def step_serve(self) -> Result:
        if self._joins:
            self.ask(self.request("start", etcd=False))
        return {"changed": self._joins}

    @property
    def _is_repaired(self) -> bool:
        return self.host in self.state.work and not self.work.is_new and bool(self.work.changes)

    def step_revive(self) -> Result:
        """On every host at once, since none can be healthy without the others."""
        if self._is_repaired:
            self.prepare(renews=bool(self.work.due))
        return {"changed": self._is_repaired}

    def step_change(self) -> Result:
        """With no API there is no drain. A host's change is still proven, or undone, before the next host's begins."""
        if not self._is_repaired:
            return {}
        work, serves = self.work, self.state.candidates[self.design.roster.lead].serves
        ready = {address: self.state.candidates[host].ready for host, address in self.design.addresses.items()}
        try:
            self.change_static_pods(ready if serves else None)
            self.verify(pod=work.node.level not in ("none", "quiet") and self.design.built.provider == "routed")
        except MusterError as error:
            self.ask(self.request("revert"))
            raise MusterError(f"{error}\nThe host is back on its last good files.") from None
        self.ask(self.request("confirm"))
        return {"changed": True, "reasons": work.changes, "diff": self.diff(work)}

    def step_publish(self) -> Result:
        design, declaration, this_round = self.design, self.declaration, self.state.round.read()
        if self.host != design.roster.lead or not this_round.publishes or turns.were_postponed(self.state, run_state()):
            return {}
        documents = self.work.documents
        request = self.request(
            "publish",
            uploaded=design.kubeadm.uploaded(documents),
            kubelet_config=this_round.publishes_kubelet_config,
            addons=publishing.wanted_addons(design),
            upgrade_dns=this_round.upgrades_dns,
        )
        reply = self.ask(request)
        self.state.manifests.write(reply["manifests"])
        found = kubeconfig.find(declaration)
        if found is None or found.has_expired:
            kubeconfig.write(
                declaration.kubeconfig, kubeconfig.for_user(reply["kubeconfig"], declaration, request.address)
            )
        return {"changed": True}

    def step_resolve(self) -> Result:
        progress, spec = self.state.progress.read(), self.declaration.spec
        if self.host in progress.unproven:
            name = f"kubernetes.default.svc.{spec.dns.domain}"
            arguments = {"servers": list(progress.dns_servers), "name": name, "timeout": finish.DNS_TIMEOUT}
            if silent := self.ask(MemberRequest("resolve", arguments=arguments))["silent"]:
                servers = {address: progress.dns_servers[address] for address in silent}
                raise finish.dns_failure(spec, progress.unproven[self.host], servers)
        return {}
