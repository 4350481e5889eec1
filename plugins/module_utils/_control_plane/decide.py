"""What to do next to the control plane: the first thing in this list that is due."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .declaration import Declaration
from .operations.adopt import Adopt
from .operations.backup import Backup
from .operations.base import Operation
from .operations.build import Build
from .operations.configure import Configure
from .operations.encrypt import Encrypt
from .operations.fetch_kubeconfig import FetchKubeconfig
from .operations.inspect import Inspect
from .operations.join import Join
from .operations.leave_alone import LeaveAlone
from .operations.questions import FindReleases, ReadApi
from .operations.remove import Remove
from .operations.restart import Restart
from .operations.restore import Restore
from .operations.revive import Revive
from .operations.rewrite_secrets import RewriteSecrets
from .operations.rotate import Rotate
from .operations.teardown import Teardown
from .operations.upgrade import Upgrade
from .operations.upkeep import Defragment, MendSpace, ReplaceCorrupt
from .operations.verify_members import VerifyMembers
from .planning.control_plane import ControlPlane
from .planning.refusals import refuse_by_the_api, refuse_by_the_hosts
from .snapshot import Snapshot

PRIORITIES: Sequence[Callable[[ControlPlane], Operation | None]] = (
    # These need no working cluster.
    Teardown.due,
    Restore.due,
    Inspect.due,
    LeaveAlone.due,
    Backup.due,
    ReplaceCorrupt.due,
    MendSpace.due,
    refuse_by_the_hosts,
    # Get an API.
    FetchKubeconfig.due,
    ReadApi.due,
    Revive.due,
    FindReleases.due,
    Build.due,
    refuse_by_the_api,
    Adopt.due,
    # Mend what is broken or half done.
    Join.learner,
    Remove.dead,
    Join.unfinished,
    VerifyMembers.due,
    Restart.due,
    Defragment.due,
    Rotate.due,
    # Follow the declaration.
    Remove.surplus,
    Join.spare,
    Upgrade.etcd,
    Upgrade.servers,
    Encrypt.due,
    RewriteSecrets.due,
    Configure.due,
)


def decide(snapshot: Snapshot, declared: Declaration) -> Operation:
    cluster = ControlPlane(snapshot, declared)
    first = next(operation for due in PRIORITIES if (operation := due(cluster)))
    operation = Configure.while_waiting(first) or first
    operation.refuse_unsafe()
    return operation
