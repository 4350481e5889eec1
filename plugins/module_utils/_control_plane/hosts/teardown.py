"""`state: absent`: which hosts are made blank."""

from __future__ import annotations

from ..._agent import layout
from ..._errors import InputError, MusterError
from ..._module import Result
from ..._values import listed
from .. import kubeconfig
from ..recovery import restore
from ..rounds import roster
from ..run import ClusterRun
from ..state import ClusterProgress, Round


def choose(run: ClusterRun, progress: ClusterProgress, this_round: Round) -> None:
    """Only hosts that hold this very cluster. Its workers are known by the CA, or else by the cluster's name."""
    spec, candidates = run.declaration.spec, run.candidates()
    nodes = list(map(run.seen, run.declaration.nodes))
    roster.refuse_other_clusters(spec, candidates)
    members = [each for each in candidates if each.facts and each.facts.membership]
    ca = next((each.facts.certificates.get(layout.CA) for each in members if each.facts and each.membership), None)
    workers = []
    for each in (each for each in (*candidates, *nodes) if each.facts and not each.facts.control_plane):
        if restore.holds(each, ca) if ca else each.built.get("name") == spec.name:
            workers.append(each.host)
    progress.gone, this_round.locked = True, [each.host for each in members]
    this_round.blanking = [*workers, *this_round.locked]
    for each in (each for each in (*candidates, *nodes) if not each.facts and each.wanted):
        raise MusterError(
            f"{each.host} may hold a part of the cluster, and cannot be made blank ({each.unseen}). Bring it into "
            "reach, or take it out of the machines. Nothing was changed."
        )
    if this_round.blanking and not (run.declaration.confirmed or run.check_mode):
        raise InputError(
            "muster_confirm",
            f"state: absent destroys the cluster and all its data on {listed(this_round.blanking)}. If that is meant, "
            f"run with -e muster_confirm={spec.name}.",
        )
    found = kubeconfig.find(run.declaration)
    this_round.removes_kubeconfig = bool(
        found and found.document and (not ca or kubeconfig.is_for(found, ca)) and members
    )


def plan(run: ClusterRun, this_round: Round) -> Result:
    title = f"Cluster '{run.declaration.spec.name}'"
    hosts = this_round.blanking
    run.report.progress(f"{title}: make {listed(hosts, 100)} blank" if hosts else f"{title}: no host holds it")
    return {"parts": ["blank"] if hosts and not run.check_mode else [], "more": False, "changed": bool(hosts)}


def remove_kubeconfig(run: ClusterRun) -> Result:
    """Before the last hosts are blank, since a kubeconfig with no cluster keeps a new one from being built."""
    removes = run.state.round.read().removes_kubeconfig
    if removes:
        run.declaration.kubeconfig.unlink(missing_ok=True)
    return {"changed": removes}
