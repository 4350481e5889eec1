"""Moves an archive into or out of a helper. A stream may end early with no error, so each is checked and resumed."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable
from typing import IO, TypeVar

from ..._clients.kubernetes import ApiError, Unreachable, path
from ..._clients.remote_command import Container, CutShort, Finished
from ..._clock import Deadline
from ..._errors import MusterError
from ..following.views import PodView
from .helpers import HOME, JOB, KEEP, RECEIVED, SLEEPER
from .options import MOST_BYTES
from .packing import BLOCK, Package

T = TypeVar("T")

#: How long a stream may carry nothing, how long tar may work, and how long a transfer may get no further.
SILENCE, WORK, PATIENCE = 60, 900, 90
_MOST_MISMATCHES = 3
_MISMATCH, _MISSING = 90, 91

# Sizes come from stat, since busybox's wc reads the whole file.
# Several runs may be at one pod. Each writes the same bytes to the same places, and works under names of its own.
_IN = f"{HOME}/in.tar"
_LOOK = f"""df -Pk {HOME} | tail -n 1
if [ -d {HOME}/{RECEIVED} ]; then echo all; elif [ -e {_IN} ]; then stat -c %s {_IN}; else echo 0; fi"""
# The shell must outlive dd, which closes its stdout: containerd cuts a command's stdin once nothing holds that open.
_TAKE = f'dd of={_IN} bs={BLOCK} seek="$1" count="$2" iflag=fullblock conv=notrunc; echo taken'
_UNPACK = f"""umask 0; cd {HOME}; mkdir new.$$
md5sum < {_IN} > sum.$$ &
rc=0; tar -xf {_IN} -C new.$$ || rc=$?
wait $!; read -r sum rest < sum.$$
[ "$sum" = "$1" ] || {{ rm -rf new.$$ {_IN}; exit {_MISMATCH}; }}
[ $rc = 0 ] || {{ rm -rf new.$$; exit $rc; }}
[ -d {RECEIVED} ] || mv new.$$ {RECEIVED}
rm -f {_IN}"""
_WAKE = f'until [ -s {SLEEPER} ]; do sleep 1; done; kill "$(cat {SLEEPER})" || true'
_KEEP = f'[ ! -s {KEEP} ] || exit 0; echo "$1" > {KEEP}; {_WAKE}'
# A folder that only its mount has made is as good as missing.
_PACK = f"""cd {HOME}
[ -d "$1" ] && [ -n "$(ls -A "$1" 2>&1)" ] || exit {_MISSING}
if [ ! -e "$2" ]; then
  tar -cf "$2.$$" -C "$1" . || {{ rm -f "$2.$$"; exit 1; }}
  ln "$2.$$" "$2" 2>/dev/null || true; rm "$2.$$"
fi
stat -c %s "$2\""""
_GIVE = f'cd {HOME}; md5sum < "$1" >&2 & dd if="$1" bs={BLOCK} skip="$2" 2>/dev/null; wait'


class HelperGone(MusterError):
    """Its container no longer runs."""


class Helper:
    """Errors are worded to follow a colon."""

    def __init__(self, container: Container) -> None:
        self._container, self._mismatches = container, 0
        self._furthest, self._patience = 0, Deadline(PATIENCE)

    def send(self, package: Package) -> None:
        """The helper then ends, and the job's command starts."""

        def attempt() -> None:
            found = re.search(r"(\d+) +\d+% .*\n\s*(all|\d+)\s*$", self._sh(_LOOK).stdout)
            if not found:
                raise MusterError("the helper's df or stat is not as expected. Use a busybox as helper_image")
            if found[2] != "all":
                held = min(int(found[2]), package.size) // BLOCK * BLOCK
                self._got_to(held)
                if (needed := 2 * package.size - held) > int(found[1]) * 1024:
                    raise MusterError(
                        f"the node's disk is full: the files need {needed >> 20} MiB there while they are unpacked, "
                        "and "
                        f"{int(found[1]) >> 10} MiB are free. Make room, or send less"
                    )
                if held < package.size:
                    self._sh(_TAKE, held // BLOCK, (package.size - held) // BLOCK, stdin=package.chunks(held))
                if self._sh(_UNPACK, package.md5, silence=WORK, also=_MISMATCH).rc:
                    raise self._mismatch()
            self._sh(_WAKE)

        self._persist(attempt)

    def fetch(self, folder: str, name: str, file: IO[bytes]) -> str | None:
        """Writes the folder's archive to the file, and returns its SHA-256. None if it is missing or empty."""
        digests = [hashlib.md5(usedforsecurity=False), hashlib.sha256()]

        def attempt() -> str | None:
            packed = self._sh(_PACK, JOB + folder, name, silence=WORK, also=_MISSING)
            if packed.rc:
                return None
            if not re.fullmatch(r"[0-9]{1,20}", packed.stdout.strip()):
                raise CutShort("its size did not come")
            size, repeated = int(packed.stdout), file.tell() % BLOCK
            if size > MOST_BYTES:
                raise MusterError(f"it holds {size >> 20} MiB, and the limit is {MOST_BYTES >> 30} GiB. Use a volume")

            def take(data: bytes) -> None:
                nonlocal repeated
                data, repeated = data[repeated:], max(repeated - len(data), 0)
                data = data[: size - file.tell()]
                file.write(data)
                for digest in digests:
                    digest.update(data)
                self._got_to(file.tell())

            said = self._sh(_GIVE, name, file.tell() // BLOCK, stdout=take).stderr
            if file.tell() < size or not re.search(r"[0-9a-f]{32}", said):
                raise CutShort("the stream ended early")
            if digests[0].hexdigest() not in said:
                file.seek(0)
                file.truncate()
                digests[:] = hashlib.md5(usedforsecurity=False), hashlib.sha256()
                raise self._mismatch()
            return digests[1].hexdigest()

        self._furthest, self._patience = 0, Deadline(PATIENCE)
        return self._persist(attempt)

    def release(self) -> None:
        self._persist(lambda: self._sh(_WAKE))

    def keep(self, seconds: int) -> None:
        self._persist(lambda: self._sh(_KEEP, seconds))

    def _got_to(self, offset: int) -> None:
        if offset > self._furthest:
            self._furthest, self._patience = offset, Deadline(PATIENCE)

    def _mismatch(self) -> MusterError:
        self._mismatches += 1
        if self._mismatches < _MOST_MISMATCHES:
            return CutShort("its checksum was wrong")
        return MusterError(f"its checksum was wrong {_MOST_MISMATCHES} times. Check the node's disk, and any proxy")

    def _persist(self, attempt: Callable[[], T]) -> T:
        pauses = Deadline(86400).attempts(first=0.1, longest=3)
        while True:
            next(pauses)
            try:
                return attempt()
            except MusterError as error:
                is_refused = isinstance(error, ApiError) and error.status in (401, 403)
                if not is_refused and not self._runs():
                    raise HelperGone("its pod has ended") from None
                if is_refused or not isinstance(error, (Unreachable, ApiError)) or self._patience.passed:
                    raise

    def _runs(self) -> bool:
        container = self._container
        found = container.cluster.find(path("pods", container.pod, namespace=container.namespace))
        pod = PodView.of(found) if found else None
        return bool(pod and not pod.deleting and pod.runs(container.name))

    def _sh(
        self,
        script: str,
        *arguments: object,
        silence: float = SILENCE,
        also: int = 0,
        stdin: Iterable[bytes] | None = None,
        stdout: Callable[[bytes], None] | None = None,
    ) -> Finished:
        """`also` is an exit code that is no error."""
        command = ["sh", "-ec", script, "sh", *map(str, arguments)]
        done = self._container.run(command, silence=silence, stdin=stdin, stdout=stdout)
        if done.rc in (0, also):
            return done
        # A container that ends takes its other processes with it.
        if done.rc > 128 and done.rc != 255:
            raise CutShort(f"its helper was killed (exit code {done.rc})")
        raise MusterError(_complaint(done))


def _complaint(done: Finished) -> str:
    lines = [line for line in done.stderr.splitlines() if line.strip() and "records " not in line]
    remedy = "Check that helper_image has sh, tar, dd, stat and md5sum, as busybox does"
    if "No space left" in done.stderr or "short write" in done.stderr:
        remedy = "The node's disk is full: make room, or move less"
    elif "Permission denied" in done.stderr:
        remedy = "Set the job's runAsUser, so that the helper is the same user, or make the files readable to all"
    return f"{lines[0][:300] if lines else f'exit code {done.rc}'}. {remedy}"
