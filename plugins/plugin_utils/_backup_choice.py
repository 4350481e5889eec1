"""Finds the archive that muster_backup names, decrypts it, and checks it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ..module_utils import _values as values
from ..module_utils._agent import layout
from ..module_utils._control_plane import age, backups
from ..module_utils._control_plane.config.spec import OPTION
from ..module_utils._control_plane.declaration import Declaration
from ..module_utils._errors import InputError
from ._paths import locate
from ._pool_action import PoolAction
from ._roles.supplies import ControllerSupplies
from ._run_files import cluster_state

_BACKUP = "muster_backup"


def with_its_backup(action: PoolAction, declaration: Declaration) -> Declaration:
    """With its archive, or else with what the hosts are to be asked for."""
    name, written = declaration.spec.name, values.text(action.variables.anywhere(_BACKUP) or "", _BACKUP).strip()
    newest = [path.name for path in backups.of_cluster(declaration.backups, name)[-3:]]
    hint = f" The newest in {declaration.backups}: {values.listed(reversed(newest))}." if newest else ""
    if not written:
        raise InputError(_BACKUP, f"is not set. Run with -e {_BACKUP}=latest, or name an archive.{hint}")
    written = backups.LATEST if written.lower() == backups.LATEST else written
    path = locate(written, action.task_vars) or declaration.backups / written
    if path.is_file():
        declaration = _opened(action, declaration, path, path)
    elif written == backups.LATEST or backups.is_named_like_one(written, name):
        declaration = replace(declaration, wanted_backup=written)
    else:
        raise InputError(_BACKUP, f"{written} is not a file on the controller. Correct the path.{hint}")
    if not (declaration.confirmed or declaration.check_mode):
        raise InputError(
            "muster_confirm",
            "a restore stops the control plane, and undoes all that has happened since the backup was taken. If that "
            f"is meant, run with -e muster_confirm={name}.",
        )
    return declaration


def chosen(declaration: Declaration) -> tuple[str, str]:
    """Once the hosts have listed their snapshots."""
    on_hosts = dict(cluster_state().snapshots.items())
    return backups.choose(declaration.wanted_backup, declaration.spec.name, declaration.backups, on_hosts)


def with_the_chosen_backup(action: PoolAction, declaration: Declaration) -> Declaration:
    host, name = chosen(declaration)
    path = Path(f"{host}:{layout.SNAPSHOTS}/{name}") if host else declaration.backups / name
    action.report.progress(f"The backup to restore is {path}")
    return replace(_opened(action, declaration, cluster_state().archive if host else path, path), wanted_backup="")


def _opened(action: PoolAction, declaration: Declaration, file: Path, known_as: Path) -> Declaration:
    if age.is_encrypted(file):
        age.decrypt(file, cluster_state().archive, _key(action, known_as))
        file = cluster_state().archive
    archive, _files = backups.read(file, _BACKUP, known_as)
    if archive.cluster != (name := declaration.spec.name):
        raise InputError(
            _BACKUP,
            f"{known_as} is of another cluster, '{archive.cluster}', and {OPTION}.name is '{name}'. "
            "Name one of its backups.",
        )
    return replace(declaration, archive=archive)


def _key(action: PoolAction, archive: Path) -> str:
    """The variable holds the key, as from a vault, or the path of its file."""
    written = values.text(action.variables.anywhere(age.KEY_OPTION) or "", age.KEY_OPTION)
    if not written.strip():
        raise InputError(age.KEY_OPTION, f"is not set, and {archive} is encrypted. Name the file of a private key.")
    if "AGE-SECRET-KEY-" in written or "PRIVATE KEY" in written:
        action.report.secrets.add(written)
        return written
    return ControllerSupplies(action.task_vars, action.report.warn).text(written, age.KEY_OPTION)
