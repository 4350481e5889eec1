"""Runs the command of a job with `isolated: false`, where the module runs."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ..._clock import Deadline
from ..._module import Reporter
from ..following import diagnose
from ..following.diagnose import Cause
from ..manifests import manifest
from ..options import containers
from ..reporting import outputs
from ..reporting.logtext import LogText
from ..reporting.outcome import LastTry, Outcome
from ..reporting.screen import Screen
from .plan import JobStep


def run_locally(step: JobStep, screen: Screen, report: Reporter, limit: int) -> Outcome:
    started = time.monotonic()
    deadline = Deadline(step.spec.timeout)
    for _ in range(step.spec.retries + 1):
        text = LogText(limit, stamped=False)
        with tempfile.TemporaryDirectory(prefix="muster-job-") as scratch:
            outputs_file = Path(scratch, "outputs")
            outputs_file.touch()
            rc, cause = _try(step, str(outputs_file), text, screen, deadline)
            written = outputs.parse(_written(outputs_file))
        if not cause or deadline.passed:
            break
    screen.catch_up(step.spec.name)
    status, reason = ("failed", cause.reason) if cause else ("succeeded", "Completed")
    stdout, whole = text.tail(report.secrets)
    part = LastTry(status, reason, rc, outputs={} if written is None else written, stdout=stdout, whole=whole)
    part.garbled = written is None
    return Outcome(status, reason, cause.sentence() if cause else "", round(time.monotonic() - started), parts=[part])


@contextlib.contextmanager
def _ended_with_us(group: int) -> Iterator[None]:
    """A command that outlived a killed playbook would have no timeout, and the next run would start a second copy."""
    script = f"read -r _ || kill -s KILL -- -{group}"
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", script], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as guard:
        yield
        guard.communicate(b"\n")


def _written(file: Path) -> str:
    with contextlib.suppress(OSError), file.open("rb") as opened:
        return opened.read(outputs.LONGEST).decode(errors="replace")
    return ""


def _try(
    step: JobStep, outputs_file: str, text: LogText, screen: Screen, deadline: Deadline
) -> tuple[int | None, Cause | None]:
    spec = step.spec
    variables = {
        **{item["name"]: containers.expanded(item["value"], {}) for item in spec.main.get("env", ())},
        **manifest.variables(spec, step.setting),
        "MUSTER_ISOLATED": "false",
        "MUSTER_OUTPUTS": outputs_file,
    }
    command = [containers.expanded(word, variables) for word in (*spec.main["command"], *spec.main.get("args", ()))]
    directory = spec.main.get("workingDir")
    try:
        process = subprocess.Popen(
            command,
            env={**os.environ, **variables},
            cwd=directory and os.path.expanduser(directory),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        detail = f"{error.filename or command[0]}: {error.strerror}"
        return None, Cause("StartError", "could not run its command ({})", "Correct command or working_dir.", detail)
    with process, _ended_with_us(process.pid):
        if not process.stdout:
            raise AssertionError("Popen was asked for a pipe")
        while not deadline.passed:
            # A child left in the background keeps the pipe open, so the process's own end is what counts.
            ended = process.poll() is not None
            if select.select([process.stdout], [], [], 0 if ended else 0.2)[0]:
                chunk = os.read(process.stdout.fileno(), 1 << 16)
                if not chunk:
                    break
                screen.show(spec.name, text.feed(chunk))
            elif ended:
                break
        screen.show(spec.name, text.flush())
        try:
            rc = process.wait(deadline.remaining)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None, diagnose.timed_out(spec.timeout)
    rc = rc if rc >= 0 else 128 - rc
    return rc, diagnose.exit_failure(rc) if rc else None
