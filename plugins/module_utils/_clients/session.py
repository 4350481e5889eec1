"""Keeps the credentials for one API server fresh, and the connections that go with them."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._clock import Deadline
from .._errors import InputError, MusterError
from .access import Access
from .connections import Connections
from .credentials.kubeconfig import resolve_access

#: A failed login is not tried again at once by each of the threads that waited for it.
_AFTER_FAILURE = 2


@dataclass(frozen=True)
class Line:
    """What one request is sent with."""

    access: Access
    connections: Connections
    logged_in: bool = True


class Session:
    """Safe to share between threads. As in client-go, nobody logs in before the first request."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        access = resolve_access(params)
        # A context that is switched meanwhile must not move a running task to another cluster or user.
        self._params = {**params, "context": access.context}
        self._lock = threading.Lock()
        self._failure: tuple[MusterError, Deadline] | None = None
        self.line = Line(access, Connections(access), logged_in=access.login is None)

    def fresh_line(self, refused: Line | None = None) -> Line:
        """Logs in if that is due, or if the server has refused the line that is still in use."""
        line = self.line
        if line is not refused and line.logged_in and time.time() < line.access.renew_at:
            return line
        with self._lock:
            if self.line is line:
                if self._failure and not self._failure[1].passed:
                    raise self._failure[0]
                try:
                    self.line = self._logged_in(self._read_again() if line is refused else line.access)
                except MusterError as error:
                    self._failure = error, Deadline(_AFTER_FAILURE)
                    raise
            return self.line

    def move_on(self, failed: Line) -> None:
        """To the cluster's next API server, if the kubeconfig lists more than one."""
        with self._lock:
            if failed.access.other_ways and self.line is failed:
                access = failed.access.by(*failed.access.other_ways, failed.access.way)
                self.line = Line(access, Connections(access))

    def _read_again(self) -> Access:
        """The user may have put new credentials in the kubeconfig. If it is gone, a plugin can still be asked."""
        with contextlib.suppress(InputError):
            access = resolve_access(self._params)
            if access.server == self.line.access.server:
                return access
        return self.line.access

    def _logged_in(self, access: Access) -> Line:
        access = access.login(access) if access.login else access
        old = self.line.access
        only_the_token_differs = old == replace(
            access, authorization=old.authorization, login=old.login, renew_at=old.renew_at, origins=old.origins
        )
        return Line(access, self.line.connections if only_the_token_differs else Connections(access))
