"""The order in which members come and go."""

from dataclasses import dataclass, field, replace

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._control_plane.rounds import roster
from ansible_collections.muster.kube.plugins.module_utils._control_plane.rounds.membership import Members, stranded
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Member, Node
from ansible_collections.muster.kube.plugins.module_utils._pool.volumes import LocalVolumes
from support.candidates import address, blank, down, in_etcd, member, spec

HOSTS = "abcdefgh"


class Refused(Exception):
    pass


@dataclass
class Model:
    """A control plane that does as it is told."""

    members: list
    machines: str
    size: int
    dead: str = ""
    #: Blank hosts that cannot be reached are among the dead.
    options: dict = field(default_factory=dict)
    dead_for: int = 9999
    heals_only: bool = False
    log: list = field(default_factory=list)

    def view(self):
        listed = in_etcd(self.members, down=self.dead)
        hosts = {}
        for host in dict.fromkeys([*self.machines, *self.members]):
            seen = member(host, self.members, etcd=listed) if host in self.members else blank(host)
            hosts[host] = replace(down(host) if host in self.dead else seen, wanted=host in self.machines)
        declared = spec(control_plane={"size": self.size, **self.options})
        chosen = roster.decide(declared, list(hosts.values()), kubeconfig=None)
        nodes = {host: Node(host, ready=host not in self.dead, since=-self.dead_for) for host in self.members}
        return Members(declared, chosen, hosts, nodes, {}, 0, self.heals_only)

    def has_quorum(self):
        return 2 * len(set(self.members) - set(self.dead)) > len(self.members)

    def run(self):
        for _round in range(20):
            view = self.view()
            if not (move := view.urgent_move() or view.planned_move()):
                return " ".join(self.log)
            if objection := view.objection(move, address(move.hosts[0])):
                raise Refused(objection)
            for host in move.hosts:
                self.members = [*self.members, host] if move.verb == "join" else [m for m in self.members if m != host]
                self.log.append(("+" if move.verb == "join" else "-") + host)
                assert self.has_quorum(), self.log
        raise AssertionError(f"it never ends: {self.log}")


HEALING = {"autohealing": True}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Model(list("a"), "abcd", 3), "+b +c"),
        (Model(list("abc"), "abc", 1), "-c -b"),
        (Model(list("abc"), "abc", 1, dead="a"), "-a -c"),
        (Model(list("abc"), "bcd", 3), "+d -a"),
        (Model(list("abc"), "def", 3), "+d -c +e -b +f -a"),
        (Model(list("a"), "b", 1), "+b -a"),
        (Model(list("abc"), "bcd", 3, dead="a"), "-a +d"),
        (Model(list("abc"), "abcd", 3, dead="a"), ""),
        (Model(list("abc"), "abcd", 3, dead="a", options=HEALING), "-a +d"),
        (Model(list("abc"), "abcd", 3, dead="a", options=HEALING, dead_for=1799), ""),
        (Model(list("abc"), "abcd", 3, dead="ad", options=HEALING), ""),
        (Model(list("abc"), "def", 1, heals_only=True), ""),
        (Model(list("a"), "abc", 3, heals_only=True), ""),
        (Model(list("ab"), "abc", 3, heals_only=True), "+c"),
        (Model(list("abc"), "abcd", 1, dead="a", options=HEALING, heals_only=True), "-a +d"),
    ],
)
def test_the_moves(model, expected):
    assert model.run() == expected


def test_nothing_is_removed_unless_its_replacement_is_there():
    with pytest.raises(MusterError, match=r"is 3, and only b, c can be used \(d: no route\)"):
        Model(list("abc"), "bcd", 3, dead="d").run()


def test_a_working_host_does_not_leave_while_another_is_down():
    with pytest.raises(Refused, match="etcd is down on b"):
        Model(list("abc"), "bcd", 3, dead="b").run()


@settings(max_examples=400)
@given(
    st.sampled_from([1, 2, 3, 3, 4, 5]),
    st.sets(st.sampled_from(HOSTS), min_size=1),
    st.sampled_from([1, 3, 5]),
    st.sets(st.sampled_from(HOSTS), max_size=3),
    st.booleans(),
    st.booleans(),
)
def test_from_any_state_the_moves_end_and_never_lose_the_quorum(count, machines, size, dead, heals, timer):
    model = Model(
        list(HOSTS[:count]), "".join(sorted(machines)), size, "".join(dead), {"autohealing": heals}, heals_only=timer
    )
    if not model.has_quorum():
        return
    try:
        model.run()
    except (Refused, MusterError):
        event("refused")
    else:
        assert timer or (len(model.members) == size and set(model.members) <= machines)
    if timer:
        assert {entry[1:] for entry in model.log if entry[0] == "-"} <= dead


@pytest.mark.parametrize(
    ("listed", "before", "after", "expected"),
    [
        ("abcd", "abc", "bcd", []),
        ("abc", "abc", "bcd", []),
        ("abc", "abc", "cde", ["n"]),
        ("a", "a", "b", ["n"]),
        ("a", "abc", "abd", []),
    ],
)
def test_a_node_must_know_most_of_the_hosts_that_stay(listed, before, after, expected):
    assert stranded({"n": list(listed)}, list(before), list(after)) == expected


def test_a_working_host_with_a_local_volume_is_the_last_to_leave_and_then_needs_consent():
    def view(machines="abc", **more):
        members = Model(list("abc"), machines, 1, **more).view()
        progress = {host: Member(host, host) for host in "abc"}
        return replace(members, progress=progress, volumes=LocalVolumes({"disk": frozenset("c")}))

    assert (view().kept, view().why_they_must_stay()) == (["c"], "")
    assert "disk (on c)" in view("ab").why_they_must_stay()
    assert view("ab", dead="c").why_they_must_stay() == ""
    assert view("ab", options={"abandon_volumes": True}).why_they_must_stay() == ""
