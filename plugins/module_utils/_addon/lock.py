"""Makes a run wait while another changes the same add-on."""

from __future__ import annotations

import contextlib
import os
import threading
import uuid
from dataclasses import replace

from .._clients.kubernetes import Cluster
from .._clock import Deadline
from .._cluster.lock import MARGIN, Holder, Lock, Locked
from .._errors import MusterError
from .._module import Reporter
from .record import record_name
from .spec import AddonSpec

_RENEW_EVERY = MARGIN / 6


class AddonLock(contextlib.ExitStack):
    """Taken only by a run that has something to write, and then held until the `with` block ends."""

    def __init__(self, cluster: Cluster, spec: AddonSpec, report: Reporter) -> None:
        super().__init__()
        self._spec, self._report, self.held = spec, report, False
        self.holder = replace(Holder.of(os.getpid()), run=uuid.uuid4().hex[:8])
        self._lock = Lock(cluster, self.holder, record_name(spec.name), f"the add-on '{spec.name}'")

    def acquire(self) -> bool:
        """Returns whether another run had the lock, or died with it."""
        self.callback(self._release)
        holder = ""
        for _attempt in Deadline(self._spec.timeout).attempts(longest=1):
            try:
                was_left = self._lock.check_free()
                self._lock.acquire()
            except Locked as locked:
                if not holder:
                    self._report.progress(f"add-on '{self._spec.name}': waiting for another run ({locked.holder})")
                holder = locked.holder
            else:
                self._keep()
                return was_left or bool(holder)
        raise MusterError(
            f"Another run ({holder}) is still changing the add-on '{self._spec.name}' after {self._spec.timeout} s. "
            f"Let it end or raise wait_timeout, then run again. The lock of a dead run expires within {MARGIN} s."
        )

    def check(self) -> None:
        self._lock.check()

    def _keep(self) -> None:
        """In a thread, since helm or one request may take longer than the Lease lasts."""
        ended = threading.Event()

        def renew() -> None:
            while not ended.wait(_RENEW_EVERY):
                # `check` reports a lock that is lost.
                with contextlib.suppress(MusterError):
                    self._lock.renew(0)

        thread = threading.Thread(target=renew, daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(ended.set)
        self.held = True

    def _release(self) -> None:
        # If the API server is what failed, the first error is the one to report, and the Lease expires.
        with contextlib.suppress(MusterError):
            self._lock.release()
