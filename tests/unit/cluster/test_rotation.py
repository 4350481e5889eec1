"""A rotation on the model, which breaks if any two parts stop accepting each other, even for one step."""

import copy

import pytest

from ansible_collections.muster.kube.plugins.module_utils import _certificates as certificates
from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._control_plane.operations import rotate
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError, MusterError
from ansible_collections.muster.kube.plugins.module_utils._lineage import is_superseded
from support.control_plane_model import BrokenPromise
from support.pki import Authority
from support.rotation_model import RotatingSite


@pytest.mark.parametrize("size", [1, 3, 5])
def test_no_first_key_is_left_and_a_second_rotation_replaces_the_next(size):
    site = RotatingSite(size)
    assert site.rotate()
    assert site.first_keys_left() == set()
    assert site.run() == []
    second = site.held["a"].keys
    assert site.rotate()
    assert not set(second.values()) & set(site.held["a"].keys.values())


@pytest.mark.parametrize(
    ("kind", "replaced"), [("ca", "ca."), ("service_accounts", "/sa."), ("encryption", "encryption")]
)
def test_each_kind_is_rotated_alone(kind, replaced):
    site = RotatingSite()
    assert site.rotate(kind)
    assert site.first_keys_left() == {path for path in site.first if replaced not in path}


@pytest.mark.parametrize("size", [1, 3])
def test_killed_after_any_change_a_rerun_finishes_it(size):
    before = RotatingSite(size)
    for after in range(1, 1000):
        site = copy.deepcopy(before)
        if site.rotate(after=after, then=site.kill):
            break
        # Whatever else runs in between must do no harm.
        if after % 3 == 0:
            site.run()
        assert site.rotate()
        assert site.first_keys_left() == set()
        assert site.run() == []
    assert 40 < after < 999


@pytest.mark.parametrize("after", [1, 45, 60])
def test_with_a_node_off_the_old_key_stays_and_the_run_names_the_node(after):
    site = RotatingSite()
    with pytest.raises(MusterError, match=r"The old keys stay in force, .* w2 cannot be reached"):
        site.rotate(after=after, then=lambda: setattr(site.workers["w2"], "is_up", False))
    assert all(site.first[layout.CA] in each.keys[layout.CA] for each in site.held.values())
    site.workers["w2"].is_up = True
    assert site.rotate()
    assert site.first_keys_left() == set()


def test_the_model_notices_a_rotation_that_waits_for_no_node(monkeypatch):
    monkeypatch.setattr(rotate, "_lack", lambda *_: "")
    with pytest.raises(BrokenPromise, match="w1 no longer work together"):
        RotatingSite().rotate()


def test_a_pause_leaves_a_client_with_the_old_kubeconfig_working():
    site = RotatingSite()
    assert not site.rotate(pauses=True)
    assert {each.serving for each in site.held.values()} == {site.first[layout.CA]}
    assert site.rotate()


def test_a_host_that_fails_its_checks_gets_its_keys_back_and_no_other_is_touched(monkeypatch):
    site = RotatingSite()

    def fail(_site, _visit):
        raise MusterError("it does not pass its checks")

    with monkeypatch.context() as patched:
        patched.setattr(RotatingSite, "_verify_host", fail)
        with pytest.raises(MusterError, match="does not pass its checks"):
            site.rotate()
    assert all(each.keys == site.first for each in site.held.values())
    assert site.rotate()


def test_what_would_go_wrong_halfway_is_refused_first():
    site = RotatingSite()
    site.machines["b"].is_up = False
    with pytest.raises(MusterError, match="not safe while b cannot be reached"):
        site.rotate()
    site.machines["b"].is_up = True
    site.declare(version="1.35")
    with pytest.raises(MusterError, match="not as it is declared"):
        site.rotate()
    site.declare(version="1.34")
    assert all(each.keys == site.first for each in site.held.values())
    site.rotate("encryption", pauses=True)
    with pytest.raises(InputError, match="a rotation of encryption is unfinished"):
        site.rotate("ca")


def test_a_cluster_is_known_by_its_cas_through_any_number_of_rotations():
    first, stranger = Authority(), Authority()
    second = certificates.successor(first.cert, first.key)
    third = certificates.successor(*second)
    assert certificates.lineage(first.cert) == certificates.lineage(third[0]) != certificates.lineage(stranger.cert)
    names = certificates.names(first.cert + second[0] + third[0])
    assert [is_superseded(each, names[1:]) for each in names] == [True, False, False]
    assert is_superseded(names[1], names[:1])
    assert not is_superseded("CN=an intermediate", names[:1])
