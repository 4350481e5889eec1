"""The fixes that apt keeps back. They fail a patch only at its end, so that one stuck package holds up no other."""

from __future__ import annotations

from ..module_utils._errors import MusterError
from ..module_utils._module import Result
from ..module_utils._run.state import Parts
from ..module_utils._values import listed
from ._run_files import run_directory


def _by_host() -> Parts[list[str]]:
    return Parts(run_directory() / "kept-back")


def note_kept_back(host: str, packages: list[str]) -> None:
    _by_host()[host] = packages


def fail_if_kept_back(result: Result, *, check_mode: bool) -> None:
    left = [f"{name} on {host}" for host, names in sorted(_by_host().items()) for name in names]
    # One ansible-playbook may import the playbooks more than once.
    _by_host().clear()
    if left:
        raise MusterError(
            f"The patch {'would do' if check_mode else 'has done'} the rest, but apt keeps back {listed(left)}. "
            "Install that with muster.kube.roll, or "
            "put it on hold with apt-mark to go without the fix.",
            **result,
        )
