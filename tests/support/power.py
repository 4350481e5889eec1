"""The lab machines' power, which only something outside a container may switch."""

import base64
import json
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

from ansible_collections.muster.kube.plugins.module_utils._lab import machines
from support.stand_in import Handler


def _pid(lab, name):
    """Of the machine's first process, or 0 while it is off."""
    return int(machines.podman("inspect", "--format={{.State.Pid}}", f"{lab.spec.name}-{name}").stdout)


def is_on(lab, name):
    return bool(_pid(lab, name))


class Rebooter:
    """A context manager that does what a machine's `shutdown` has asked for. One in `lost` does not start again."""

    def __init__(self, lab, names):
        self._lab, self._pids, self._done = lab, {name: _pid(lab, name) for name in names}, threading.Event()
        self.rebooted, self.lost = [], set()
        #: Called with a machine's name, just before it goes down.
        self.before = lambda _name: None

    def __enter__(self):
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def start(self, name):
        self.lost.discard(name)
        self._lab.start(name)
        self._pids[name] = _pid(self._lab, name)

    def _watch(self):
        while not self._done.wait(0.5):
            for name, pid in self._pids.items():
                request = Path(f"/proc/{pid}/root/run/lab/power-request")
                if request.exists() and (words := request.read_text().split()):
                    self.before(name)
                    self._lab.stop(name)
                    self.rebooted.append(name)
                    if "-r" in words and name not in self.lost:
                        self.start(name)


class Bmc:
    """A context manager that speaks as much Redfish as docs/maintenance.md uses.

    `calls` has each reset. A machine in `stuck` says that it is on, and never starts. One in `broken` gets errors.
    """

    PASSWORD = "bmc-hunter22"

    def __init__(self, lab):
        self._lab, self.calls, self.stuck, self.broken = lab, [], set(), set()
        self._pretending = set()

    def __enter__(self):
        bmc = self

        class Redfish(Handler):
            def do_GET(self):
                length = int(self.headers.get("Content-Length") or 0)
                status, reply = bmc._answer(self.path, self.headers["Authorization"], self.rfile.read(length))
                self.begin_chunks(status, "application/json")
                self.chunk(json.dumps(reply).encode())
                self.chunk(b"")

            do_POST = do_GET

        self._server = ThreadingHTTPServer((self._lab.spec.gateway, 0), Redfish)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def variables(self):
        systems = f"http://{self._lab.spec.gateway}:{self._server.server_port}/redfish/v1/Systems"
        return {"bmc_system": systems + "/{{ inventory_hostname }}", "bmc_user": "admin", "bmc_password": self.PASSWORD}

    def _answer(self, path, login, body):
        name, _, action = path.removeprefix("/redfish/v1/Systems/").partition("/")
        if login != "Basic " + base64.b64encode(f"admin:{self.PASSWORD}".encode()).decode():
            return 401, {}
        if name in self.broken:
            return 503, {}
        if not action:
            return 200, {"PowerState": "On" if name in self._pretending or is_on(self._lab, name) else "Off"}
        assert action == "Actions/ComputerSystem.Reset"
        reset = json.loads(body)["ResetType"]
        self.calls.append((name, reset))
        if reset != "On":
            self._pretending.discard(name)
            self._lab.stop(name)
        elif name in self.stuck:
            self._pretending.add(name)
        else:
            self._lab.start(name)
        return 200, {}


def rebooting(site):
    return Rebooter(site.lab, [*site.control_planes, *site.lab.workers])
