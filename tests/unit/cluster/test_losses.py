"""Changes that would go ahead with no way back, or undo their owner's work, are refused."""

from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._cluster.lock import Holder
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config import adoption
from ansible_collections.muster.kube.plugins.module_utils._control_plane.execution import rounds
from ansible_collections.muster.kube.plugins.module_utils._control_plane.execution.run import ClusterRun
from ansible_collections.muster.kube.plugins.module_utils._control_plane.execution.state import (
    ClusterState,
    Progress,
    Round,
)
from ansible_collections.muster.kube.plugins.module_utils._control_plane.snapshot import Inspection
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from support.candidates import blank
from support.control_plane_model import built


def test_a_change_that_needs_a_backup_is_refused_if_none_can_be_written(tmp_path):
    site, state = built(), ClusterState(tmp_path / "run")
    site.declare(version="1.35")
    site.run(after=1, then=site.kill)
    state.progress.write(Progress(Holder("controller", 1, "", "")))
    state.round.write(Round(site.operation))
    (tmp_path / "file").touch()
    declared = replace(site.operation.cluster.declared, backups=tmp_path / "file" / "backups")
    with pytest.raises(InputError, match=r"muster_cluster\.backup\.directory: .* cannot be written"):
        rounds.plan(ClusterRun(state, None, declared, {}, None, Reporter()))


def inspected(**edits):
    def pods(**more):
        return {"etcd": {"spec": {"containers": [{"image": "etcd:1", "command": ["etcd", "--a=1"], **more}]}}}

    return replace(blank("a"), inspection=Inspection({}, {}, pods(**edits), pods(), [], []))


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"image": "etcd:2"}, "the image of etcd"),
        ({"resources": {"limits": {"cpu": "1"}}}, "the resources of etcd"),
        ({"command": ["etcd"]}, "the removal of --a from etcd"),
    ],
)
def test_an_adoption_that_would_lose_an_edit_to_a_manifest_is_refused(edits, words):
    adoption.refuse_losing_edits("prod", [inspected(command=["etcd", "--a=2", "--b"])])
    with pytest.raises(InputError, match=f"a: {words}.*muster_confirm=prod"):
        adoption.refuse_losing_edits("prod", [inspected(**edits)])
