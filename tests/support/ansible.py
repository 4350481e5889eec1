"""Runs playbooks as a user does, and modules directly where starting Ansible would only cost time."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from support import COLLECTIONS, until

# Whatever could point a test at the developer's own cluster or cloud account, or change how Ansible behaves.
_FOREIGN = ("ANSIBLE_", "K8S_AUTH_", "KUBERNETES_", "KUBECONFIG", "SCW_")


def environment(**more):
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)},
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "KUBECONFIG": os.devnull,
        "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS),
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_LOCALHOST_WARNING": "0",
        "ANSIBLE_INVENTORY_UNPARSED_WARNING": "0",
        "PYTHONUNBUFFERED": "1",
        **{name: str(value) for name, value in more.items()},
    }


class Run:
    """One ansible-playbook process, started at once. `playbook` is a name, a path, or a list of plays."""

    #: How many seconds `wait` gives it by default.
    patience = 600

    def __init__(self, playbook, *args, inventory=(), variables=None, env=None, cwd=None):
        self._scratch = tempfile.TemporaryDirectory(prefix="muster-run-")
        scratch = Path(self._scratch.name)
        if isinstance(playbook, list):
            (scratch / "play.yml").write_text(json.dumps(playbook, default=str))
            playbook = scratch / "play.yml"
        command = ["ansible-playbook", str(playbook), *map(str, args)]
        for source in inventory if isinstance(inventory, list | tuple) else [inventory]:
            command += ["-i", str(source)]
        if variables:
            (scratch / "variables.json").write_text(json.dumps(variables, default=str))
            command += ["-e", f"@{scratch / 'variables.json'}"]
        self._log = scratch / "output"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                env=environment(**env or {}),
                cwd=cwd or scratch,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def rc(self):
        return self.process.poll()

    @property
    def changed(self):
        """The recap's count of changed tasks, over all hosts."""
        counts = re.findall(r": ok=\d+ +changed=(\d+)", self.output)
        assert counts, f"no recap in:\n{self.output}"
        return sum(map(int, counts))

    def wait(self, timeout=None):
        timeout = timeout or self.patience
        try:
            # Popen's own wait polls, which would blur the benchmark's short runs. Some builds of Python lack this.
            if self.rc is None and hasattr(os, "pidfd_open"):
                with open(os.pidfd_open(self.process.pid)) as ended:
                    select.select([ended], [], [], timeout)
                timeout = 1
            self.process.wait(timeout)
        except BaseException:
            self.kill()
            print(self.output)
            raise
        return self

    def wait_for(self, text, timeout=180):
        until(lambda: text in self.output or self.rc is not None, f"the playbook prints {text!r}", timeout)
        assert text in self.output, self.output

    def kill(self):
        """As a power cut would. Ansible's workers have sessions of their own, so they are found by parentage."""
        doomed = [self.process.pid] if self.rc is None else []
        for pid in doomed:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGSTOP)
                doomed += _children(pid)
        for pid in doomed:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def succeeds(self):
        assert self.wait().rc == 0, self.output
        assert "DEPRECATION" not in self.output, self.output
        return self

    def fails(self, *words):
        assert self.wait().rc != 0, self.output
        assert "Traceback" not in self.output, self.output
        for word in words:
            assert word in self.output, f"{word!r} is not in:\n{self.output}"
        return self


def _children(parent):
    children = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{parent}/task").iterdir():
            with contextlib.suppress(OSError):
                children += map(int, (thread / "children").read_text().split())
    return children


def descendants(pid):
    """The process and all below it."""
    family = [pid]
    for member in family:
        family += _children(member)
    return family


def on_localhost(*tasks, **play):
    return [{"hosts": "localhost", "gather_facts": False, **play, "tasks": list(tasks)}]


def call(module, *, check_mode=False, diff=True, lines=None, unmasked=False, **options):
    """The result of a `Module`, failed or not, with its warnings. Progress is appended to `lines`.

    It is the result as it may be shown, or with `unmasked` as it is registered.
    """
    try:
        checked = module.checked(options)
    except InputError as error:
        return {"changed": False, "failed": True, "msg": str(error), "warnings": []}
    assert not checked.error_messages, checked.error_messages
    report = Reporter(None if lines is None else lines.append)
    result = module.execute(checked.validated_parameters, report, check_mode=check_mode, diff=diff)
    return {**((unmasked and report.unmasked) or result), "warnings": report.warnings}
