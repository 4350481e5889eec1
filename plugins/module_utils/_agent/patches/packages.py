"""Installs the packages that a host lacks, and finds and downloads its updates, which Ansible's own modules install."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import json
import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ..._clock import Deadline
from ..._errors import MusterError
from .. import files, layout, system

TIMEOUT = 1800
#: The packages that apt had installed as dependencies. Ansible's module would make them the user's own.
_AUTOMATIC = f"{layout.STATE_DIR}/automatic-packages.json"
_LISTS = "/var/lib/apt/lists"
_DPKG_LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/cache/apt/archives/lock")
_KEEP_CONFIG = ("--force-confdef", "--force-confold")
#: A new machine often updates itself as it first boots.
_FIRST_BOOT = 600
#: Debian starts these as it installs them. The roles run the programs under units of their own.
_UNWANTED_SERVICES = ("haproxy", "keepalived")
#: dnf check-update exits with this when there are updates.
_DNF_HAS_UPDATES = 100


@dataclass(frozen=True)
class PackageRequest:
    #: install; for a patch, survey, download, prepare or check; and for a reboot, reboot_need or started.
    step: str
    #: `security`, `all`, or names.
    packages: str | list[str] = field(default_factory=list)
    #: Never touched.
    excluded: list[str] = field(default_factory=list)
    lock_timeout: int = 0
    #: The host's package index must stay as it is.
    check_mode: bool = False


def manager() -> Apt | Dnf:
    if system.which("apt-get"):
        return Apt()
    if system.which("dnf"):
        return Dnf()
    raise MusterError("It has neither apt nor dnf. Update it with muster.kube.roll and a task file of your own.")


def _holder(path: str) -> int | None:
    """The process that has locked the file, or 0 for one that cannot be named."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        kind, _whence, _start, _length, pid = struct.unpack(
            "hhqqi", fcntl.fcntl(file, fcntl.F_GETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0))
        )
        return None if kind == fcntl.F_UNLCK else max(int(pid), 0)
    return None


def _await_locks(paths: Sequence[str], timeout: int, otherwise: str = "raise patching.lock_timeout") -> None:
    for _attempt in Deadline(timeout).attempts():
        held = {path: pid for path in paths if (pid := _holder(path)) is not None}
        if not held:
            return
    path, pid = next(iter(held.items()))
    command = " ".join(system.read(f"/proc/{pid}/cmdline").split("\0")[:2]).strip()[:100] or "another program"
    raise MusterError(
        f"{command} (pid {pid}) has held apt's lock {path} for {timeout} s. Let it finish, or {otherwise}"
    )


def _said(error: MusterError) -> str:
    """A command's own words, without the command."""
    return str(error).partition("' failed: ")[2] or str(error)


def not_installed(printed: str, otherwise: str = "") -> MusterError:
    """dpkg names the package on one line, between its script's last words and the cause."""
    found = re.search(r"((?:^.*\n)?)^dpkg: error processing (.*\n.*)", printed.replace("\r", ""), re.MULTILINE)
    said = f"{found[2]} ({found[1].strip()})" if found else otherwise or printed
    return MusterError(f"its updates failed to install: {' '.join(said.split())[:600]}")


def simulated(output: str) -> dict[str, str]:
    """From `apt-get --simulate`: the version that each package gets. One that failed to install is only configured."""
    return dict(re.findall(r"^(?:Inst|Conf) (\S+) (?:\[\S+\] )?\((\S+)", output, re.MULTILINE))


def with_security_fixes(policy: str) -> set[str]:
    """From `apt-cache policy`. A fix counts also when a later version from elsewhere has overtaken it."""
    blocks = re.findall(r"^(\S+):\n((?: .*\n?)*)", policy, re.MULTILINE)
    newer = {name: text.partition("Version table:")[2].partition(" *** ")[0] for name, text in blocks}
    return {
        name
        for name, text in newer.items()
        if re.search(r"^\s+\d+ \S+ .*-security\b|^\s+\d+ \S*security", text, re.MULTILINE)
    }


class Apt:
    name = "apt"

    def __init__(self) -> None:
        self._options: list[str] = []

    def _run(self, program: str, *arguments: str) -> str:
        return system.run("env", "DEBIAN_FRONTEND=noninteractive", program, *self._options, *arguments, timeout=TIMEOUT)

    def install(self, names: Sequence[str]) -> None:
        """Ansible's module would first install python3-apt, with a warning, and stop at any source that is down."""
        _await_locks([f"{_LISTS}/lock", *_DPKG_LOCKS], _FIRST_BOOT, "stop it")
        try:
            self._run("apt-get", "update", "-qq", "-o", "APT::Update::Error-Mode=any")
            stale = ""
        except MusterError as error:
            stale = f" Before that, 'apt-get update' said: {_said(error)}"
        options = [f"DPkg::Lock::Timeout={_FIRST_BOOT}", *(f"Dpkg::Options::={flag}" for flag in _KEEP_CONFIG)]
        flags = ["-qq", "--no-remove", "--no-install-recommends", *(f"--option={option}" for option in options)]
        try:
            self._run("apt-get", *flags, "install", "--", *names)
        except MusterError as error:
            raise MusterError(f"{_said(error)}{stale}") from None
        for name in set(names) & set(_UNWANTED_SERVICES):
            for verb in ("stop", "disable"):
                system.attempt("systemctl", verb, f"{name}.service")

    @contextlib.contextmanager
    def fresh_index(self, request: PackageRequest) -> Iterator[None]:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            if request.check_mode:
                os.chmod(scratch, 0o755)
                shutil.copytree(
                    _LISTS, f"{scratch}/lists", symlinks=True, ignore=shutil.ignore_patterns("partial", "lock")
                )
                self._options = [
                    "-o",
                    f"Dir::State::lists={scratch}/lists",
                    "-o",
                    "Dir::Cache::pkgcache=",
                    "-o",
                    "Dir::Cache::srcpkgcache=",
                ]
            else:
                _await_locks([f"{_LISTS}/lock"], request.lock_timeout)
            # By default a source that cannot be reached is only a warning, and its fixes would go unseen.
            self._run("apt-get", "update", "-qq", "-o", "APT::Update::Error-Mode=any")
            yield

    @functools.cached_property
    def _simulated_upgrade(self) -> str:
        # With recommends, apt keeps back a new kernel when the host's sources lack one of them.
        return self._run("apt-get", "--simulate", "--no-install-recommends", "upgrade", "--with-new-pkgs")

    def _wanted(self, names: set[str], request: PackageRequest) -> list[str]:
        if request.packages == "security":
            names = names & with_security_fixes(self._run("apt-cache", "policy", *names)) if names else set()
        elif request.packages != "all":
            names = {name for name in names if name.partition(":")[0] in request.packages}
        return sorted(names - set(request.excluded))

    def why_no_fixes_show(self) -> str:
        sources = self._run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)")
        found = re.search(r"^\S*security|^\S+ \S*-security\b", sources, re.MULTILINE)
        return "" if found else "none of apt's sources is a security suite, such as bookworm-security"

    def pending(self, request: PackageRequest) -> dict[str, str]:
        wanted = self._wanted(set(re.findall(r"^Inst (\S+) \[", self._simulated_upgrade, re.MULTILINE)), request)
        return simulated(self._run("apt-get", "--simulate", "--no-remove", "install", *wanted))

    def kept_back(self, request: PackageRequest) -> list[str]:
        """The updates that need a removal, or a package that no source has. The user knows of those on hold."""
        found = re.search(r"have been kept back:\n((?: .*\n)+)", self._simulated_upgrade)
        names = set(found[1].split()) - set(self._run("apt-mark", "showhold").split()) if found else set()
        return self._wanted(names, request)

    def unknown(self, names: Collection[str]) -> list[str]:
        return sorted(
            set(names) - set(re.findall(r"^([^\s:]+)\S*:$", self._run("apt-cache", "policy", *names), re.MULTILINE))
        )

    def download(self, request: PackageRequest) -> None:
        _await_locks(_DPKG_LOCKS, request.lock_timeout)
        self._run("apt-get", "--download-only", "--yes", "--no-remove", "--only-upgrade", "install", *request.packages)

    def prepare(self, request: PackageRequest) -> None:
        _await_locks(_DPKG_LOCKS, request.lock_timeout)
        automatic = set(self._run("apt-mark", "showauto").split()) & set(request.packages)
        new = set(request.packages) - set(self._run("apt-mark", "showmanual").split()) - automatic
        os.makedirs(layout.STATE_DIR, mode=0o700, exist_ok=True)
        earlier = json.loads(system.read(_AUTOMATIC) or "[]")
        with open(_AUTOMATIC, "w", encoding="utf-8") as file:
            json.dump(sorted({*earlier, *automatic, *new}), file)
        self._replace_half_installed(request.packages)

    def _replace_half_installed(self, names: Collection[str]) -> None:
        """Ansible's module passes over a package that failed to install, so its mended version would never come."""
        states = self._run("dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\\n")
        broken = set(re.findall(r"^(\S+) (?:half-|unpacked)", states, re.MULTILINE))
        if wanted := sorted(name for name in names if name.partition(":")[0] in broken):
            keeping = [f"--option=Dpkg::Options::={flag}" for flag in _KEEP_CONFIG]
            # If this fails too, `finish` says why.
            with contextlib.suppress(MusterError):
                self._run("apt-get", "--yes", "--no-remove", "--only-upgrade", *keeping, "install", *wanted)

    def finish(self) -> None:
        """Also completes what an earlier try left half installed, which the module passes over."""
        try:
            self._run("dpkg", "--configure", "--pending", *_KEEP_CONFIG)
        except MusterError as error:
            raise not_installed(_said(error)) from None
        installed = set(self._run("apt-mark", "showmanual").split())
        if automatic := installed & set(json.loads(system.read(_AUTOMATIC) or "[]")):
            self._run("apt-mark", "auto", *sorted(automatic))
        files.discard(_AUTOMATIC)
        with contextlib.suppress(OSError):
            os.rmdir(layout.STATE_DIR)


class Dnf:
    name = "dnf"

    def install(self, names: Sequence[str]) -> None:
        try:
            system.run("dnf", "--quiet", "--assumeyes", "install", *names, timeout=TIMEOUT)
        except MusterError as error:
            raise MusterError(_said(error)) from None

    @contextlib.contextmanager
    def fresh_index(self, request: PackageRequest) -> Iterator[None]:
        """dnf's cache is its own, and any query may renew it."""
        system.run("dnf", "--quiet", "makecache", "--refresh", timeout=TIMEOUT)
        yield

    def why_no_fixes_show(self) -> str:
        """It takes the system's own packages to tell, since EPEL has errata on CentOS Stream too."""
        errata = system.run("dnf", "--quiet", "updateinfo", "list", "--all", timeout=TIMEOUT)
        found = re.search(r"\s(?:glibc|kernel|kernel-core|openssl-libs|systemd)-\d", errata)
        return "" if found else "dnf's sources carry no errata for the system's own packages, as on CentOS Stream"

    def pending(self, request: PackageRequest) -> dict[str, str]:
        chosen = {"security": ["--security"], "all": []}.get(str(request.packages), list(request.packages))
        if not (chosen or request.packages):
            return {}
        command = ["dnf", "--quiet", "check-update", *(f"--exclude={name}" for name in request.excluded), *chosen]
        try:
            done = subprocess.run(
                command,
                env=system.environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=TIMEOUT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise MusterError(f"'dnf check-update' did not finish in {TIMEOUT} s.") from None
        if done.returncode not in (0, _DNF_HAS_UPDATES):
            raise MusterError(
                f"'dnf check-update' failed: {done.stderr.strip()[-400:].rstrip('.') or done.returncode}."
            )
        # A long name pushes the version onto the next line.
        listed = re.split(r"^Obsoleting", done.stdout, flags=re.MULTILINE)[0] if done.returncode else ""
        return dict(re.findall(r"^(\S+)\.\w+\s+(\S*\d\S*-\S+)\s+\S+ *$", listed, re.MULTILINE))

    def kept_back(self, request: PackageRequest) -> list[str]:
        """dnf check-update does not resolve dependencies, so it lists such an update as pending."""
        return []

    def unknown(self, names: Collection[str]) -> list[str]:
        return []

    def download(self, request: PackageRequest) -> None:
        system.run("dnf", "--quiet", "--assumeyes", "upgrade", "--downloadonly", *request.packages, timeout=TIMEOUT)

    def prepare(self, request: PackageRequest) -> None:
        """dnf's module waits for the lock itself."""

    def finish(self) -> None:
        """dnf keeps why each package was installed."""
