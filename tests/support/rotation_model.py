"""The model of a control plane with real keys, workers and pods, which must accept each other after each change."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cache

from cryptography.hazmat.primitives import serialization

from ansible_collections.muster.kube.plugins.module_utils import _certificates as certificates
from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane import pki
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning import steps
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning.stages import Stage
from ansible_collections.muster.kube.plugins.module_utils._control_plane.rotation import Rotation, key_file
from ansible_collections.muster.kube.plugins.module_utils._control_plane.snapshot import Worker
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._host.authorities import Authorities
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Node
from support.control_plane_model import BrokenPromise, Site
from support.pki import Authority

SA_KEY, SA_PUBLIC = f"{layout.PKI}/sa.key", f"{layout.PKI}/sa.pub"
WORKERS, FIRST_SECRET = ("w1", "w2"), "the first secret"


def first_keys():
    keys = {}
    for path in pki.AUTHORITIES:
        keys[path], keys[key_file(path)] = (made := Authority()).cert, made.key
    keys[SA_KEY], keys[SA_PUBLIC] = certificates.key_pair_like(made.key)
    providers = [{"secretbox": {"keys": [{"name": "key1", "secret": FIRST_SECRET}]}}, {"identity": {}}]
    return {**keys, layout.ENCRYPTION: json.dumps({"resources": [{"providers": providers}]})}


def signer(keys, path=layout.CA):
    return certificates.blocks(keys[path])[0]


names_of = cache(certificates.names)


def name_of(ca):
    return names_of(ca)[0]


@cache
def public_key(private):
    return certificates._texts_of(serialization.load_pem_private_key(private.encode(), None))[1]


def secret_keys(keys):
    listed = json.loads(keys[layout.ENCRYPTION])["resources"][0]["providers"][0]["secretbox"]["keys"]
    return [each["secret"] for each in listed]


@dataclass
class Held:
    """A control-plane host's files, the CA of its API server's certificate, and those of its other certificates."""

    keys: dict
    serving: str
    issuers: dict


@dataclass
class Client:
    """A worker, or the pods. `proof` is the CA of its certificates, or the public key of their tokens."""

    trusts: str
    proof: str
    is_up: bool = True


class RotatingSite(Site):
    def __init__(self, size=3):
        self.held, self.workers, self.kept = {}, {}, {}
        super().__init__(control_plane={"size": size})
        self.run()
        self.first = keys = first_keys()
        issuers = {path: keys[path] for path in pki.AUTHORITIES}
        self.held = {host: Held(dict(keys), keys[layout.CA], dict(issuers)) for host in self.members}
        self.made, self.secrets = {}, FIRST_SECRET
        self.workers = {name: Client(keys[layout.CA], keys[layout.CA]) for name in WORKERS}
        self.pods, self.published, self.clients_moved = Client(keys[layout.CA], keys[SA_PUBLIC]), Authorities(), 0
        self._take_a_kubeconfig(self.members[0])

    def rotate(self, *kinds, after=None, then=None, pauses=False):
        """As the playbook: the control plane and the pools by turns. Says whether the rotation has ended."""
        self.run("rotate", after=after, then=then, rotates=list(kinds), pauses=pauses)
        return any(isinstance(step, steps.EndRotation) for step in self.done)

    def _rounds(self, asked):
        for _turn in range(4):
            super()._rounds(asked)
            if not self.operation.calls_for_the_pools:
                break
            for worker in (each for each in self.workers.values() if each.is_up):
                worker.trusts, worker.proof = self.published.trusted, self.published.signer or worker.proof
                self.moved()
        if self.operation.obstacle:
            raise MusterError(self.operation.obstacle)

    def _look(self, host):
        seen = super()._look(host)
        if not (seen.facts and host in self.held):
            return seen
        keys, rotation = self.held[host].keys, None
        if stored := json.loads(keys.get(layout.ROTATION) or "{}"):
            cas = {f"{each}_ca": stored[each].get(layout.CA, "") for each in ("old", "new")}
            rotation = {key: stored[key] for key in ("number", "kinds", "stage")} | cas
        facts = replace(seen.facts, rotation=rotation, certificates={layout.CA: keys[layout.CA]})
        successor = "".join(names_of(rotation["new_ca"])) if rotation else ""
        return replace(seen, facts=facts, authorities=names_of(keys[layout.CA]), successor=successor)

    def _look_at_the_workers(self):
        return [
            Worker(name, True, "", name, frozenset(), "", "", "", names_of(e.trusts), [name_of(e.proof)], True)
            if e.is_up
            else Worker(name, True, "no route", "", frozenset(), "", "", "")
            for name, e in self.workers.items()
        ]

    def _answer(self, snapshot, question):
        snapshot = super()._answer(snapshot, question)
        if not (snapshot.api and self.held):
            return snapshot
        nodes = {**snapshot.api.nodes, **{name: Node(name, ready=each.is_up) for name, each in self.workers.items()}}
        return replace(
            snapshot, api=replace(snapshot.api, nodes=nodes, authorities=self.published, moved=self.clients_moved)
        )

    def _take_a_kubeconfig(self, host):
        keys = self.held[host].keys
        self.kubeconfig = replace(self.kubeconfig, authorities=names_of(keys[layout.CA]), issuer=name_of(signer(keys)))

    def _take(self, step, host):
        keys = self.held[host or self.members[0]].keys if self.held else {}
        if not self.held:
            super()._take(step, host)
        elif isinstance(step, steps.FetchCredential):
            self._take_a_kubeconfig(host)
        elif isinstance(step, steps.MakeKeys):
            new, is_open = self.operation.rotation, self.operation.cluster.rotation
            self.made = (
                json.loads(keys[layout.ROTATION])
                if is_open
                else asdict(Rotation.begin(keys, "", new["number"], new["kinds"]))
            )
        elif isinstance(step, steps.PublishAuthorities):
            self.published = step.authorities
        elif isinstance(step, steps.RewriteAll):
            self.secrets = secret_keys(keys)[0]
        elif isinstance(step, steps.RenewClients):
            self.pods = Client(keys[layout.CA], public_key(keys[SA_KEY]))
        elif isinstance(step, steps.NoteMoved):
            self.clients_moved = self.operation.rotation["number"]
        elif isinstance(step, steps.EndRotation):
            self._note(host, stage=Stage.ENDED, old={}, new={})
        elif not isinstance(step, steps.ForgetOldAuthorities):
            super()._take(step, host)

    def _note(self, host, **fields):
        keys = self.held[host].keys
        keys[layout.ROTATION] = json.dumps(json.loads(keys[layout.ROTATION]) | fields)

    def _apply_host(self, visit):
        host, stage = visit.host, self.operation.target.rotation
        if self._changes[host].rotates:
            before = self.kept.setdefault(host, self.held[host])
            files = Rotation(**self.made).files_at(stage, self.operation.cluster.stage_of(self._changes[host].host))
            self.held[host] = now = replace(before, keys={k: v for k, v in (before.keys | files).items() if v})
            self.moved()
            if layout.CA in files and stage in (Stage.SIGN, Stage.SERVE):
                now.issuers = {path: signer(now.keys, path) for path in pki.AUTHORITIES}
                now.serving = now.keys.get(layout.SERVING_CA) or signer(now.keys)
        super()._apply_host(visit)
        if self._changes[host].rotates:
            self._restart(host)
            self.machines[host].is_stopped = False

    def _confirm_host(self, visit):
        super()._confirm_host(visit)
        self.kept.pop(visit.host, None)
        if self.held and self._changes[visit.host].rotates:
            self.moved()
            self._note(visit.host, stage=self.operation.target.rotation)

    def _revert_host(self, visit):
        super()._revert_host(visit)
        self.held[visit.host] = self.kept.pop(visit.host, self.held[visit.host])

    def moved(self):
        for host, one in self.held.items():
            for lacking in self._not_accepted_by(one):
                raise BrokenPromise(f"{host} and {lacking} no longer work together")
        super().moved()

    def _not_accepted_by(self, one):
        keys = one.keys
        for name, other in self.held.items():
            trusts = all(ca in keys[path] for path, ca in other.issuers.items()) and other.serving in keys[layout.CA]
            reads = public_key(other.keys[SA_KEY]) in keys[SA_PUBLIC] and secret_keys(other.keys)[0] in secret_keys(
                keys
            )
            yield from [] if trusts and reads else [name]
        for name, worker in self.workers.items():
            is_trusted = one.serving in worker.trusts and one.issuers[layout.CA] in worker.trusts
            yield from [] if is_trusted and worker.proof in keys[layout.CA] else [name]
        yield from [] if one.serving in self.pods.trusts and self.pods.proof in keys[SA_PUBLIC] else ["the pods"]
        yield from [] if self.secrets in secret_keys(keys) else ["the Secrets"]
        is_trusted = name_of(one.serving) in self.kubeconfig.authorities
        yield from ([] if is_trusted and self.kubeconfig.issuer in names_of(keys[layout.CA]) else ["the kubeconfig"])

    def first_keys_left(self):
        """The paths of those that a host or a worker still holds, in any file."""
        texts = [text for each in self.held.values() for text in each.keys.values()]
        held = "".join([*texts, *(each.trusts for each in self.workers.values())]).replace("\\n", "\n")
        return {path for path, text in {**self.first, layout.ENCRYPTION: FIRST_SECRET}.items() if text in held}
