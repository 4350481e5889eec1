"""Has kubectl or kustomize render a kustomization."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from ..._errors import InputError

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
#: A kustomize of its own is usually newer than the one in kubectl.
_PROGRAMS = {"kustomize": "build", "kubectl": "kustomize"}


def render(folder: Path, timeout: int) -> bytes:
    program = next(filter(shutil.which, _PROGRAMS), None)
    if not program:
        raise InputError(
            "manifest",
            f"{folder} is a kustomization, and neither kubectl nor kustomize is on the PATH where this task runs. "
            "Install one of them.",
        )
    command = [program, _PROGRAMS[program], str(folder.absolute())]
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**os.environ, "KUBECONFIG": os.devnull},
            timeout=timeout,
            check=True,
        ).stdout
    except subprocess.TimeoutExpired:
        cause = f"took over {timeout} s. Raise wait_timeout, or check its remote resources"
    except subprocess.CalledProcessError:
        cause = "failed. Run it yourself for its error, which is not shown here since it may quote a secret"
    except OSError as error:
        cause = f"cannot be started ({error.strerror}). Install {program} again"
    raise InputError("manifest", f"`{shlex.join(command)}` {cause}.")
