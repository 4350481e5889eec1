"""Fetches one URL from a server that may be slow, busy, or cut the transfer."""

from __future__ import annotations

import contextlib
import http.client
import ssl
import time
import urllib.error
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from ...module_utils._clock import Deadline, spoken
from ...module_utils._errors import MusterError
from ...module_utils._host.sources import shown

SILENCE = 30
LONGEST_WAIT = 3600
#: The pauses between tries that bring nothing new. A server that cannot be reached at all gets only the first two.
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0)
LONGEST_RETRY_AFTER = 120
_CORRECT = "Correct the URL, or name a file on the controller instead."
_LATER = "Run again later, or name a mirror or a file on the controller instead."


class DownloadError(MusterError):
    """Names the URL, the cause and the remedy."""


class _Setback(Exception):
    """A try that failed. `retries` more may follow, none sooner than `wait` seconds."""

    def __init__(self, cause: str, remedy: str = _LATER, retries: int = len(PAUSES), wait: float = 0) -> None:
        super().__init__(cause)
        self.remedy, self.retries, self.wait = remedy, retries, wait


def download(url: str, target: Path) -> None:
    deadline, furthest, failures = Deadline(LONGEST_WAIT), 0, 0
    with target.open("wb") as file:
        transfer = _Transfer(url, file, deadline)
        while True:
            try:
                return transfer.proceed()
            except _Setback as setback:
                failures = 0 if file.tell() > furthest else failures
                furthest = max(furthest, file.tell())
                if failures >= setback.retries or deadline.remaining <= setback.wait:
                    raise DownloadError(f"cannot download {shown(url)} ({setback}). {setback.remedy}") from None
                time.sleep(max(PAUSES[failures], setback.wait))
                failures += 1


class _Transfer:
    def __init__(self, url: str, file: IO[bytes], deadline: Deadline) -> None:
        self._url, self._file, self._deadline = urlsplit(url), file, deadline
        #: Tells the server which version of the file the bytes so far are from.
        self._validator: str | None = None

    def proceed(self) -> None:
        """From where the last try ended, if the server can do that."""
        with self._open() as reply:
            if reply.status != 206:
                self._file.seek(0)
                self._file.truncate()
                tag = reply.headers.get("ETag") or ""
                self._validator = tag if tag.startswith('"') else reply.headers.get("Last-Modified")
            elif not reply.headers.get("Content-Range", "").startswith(f"bytes {self._file.tell()}-"):
                self._validator = None
                raise _Setback("the server sent another part than it was asked for")
            length = reply.headers.get("Content-Length", "")
            end = self._file.tell() + int(length) if length.isdigit() else 0
            while chunk := self._read(reply):
                self._file.write(chunk)
            if self._file.tell() < end:
                raise _Setback("it was cut short")

    def _read(self, reply: Any) -> bytes:
        if self._deadline.passed:
            raise _Setback(f"it took over {spoken(LONGEST_WAIT)}")
        try:
            return bytes(reply.read1(1 << 20))
        except TimeoutError:
            raise _Setback(f"nothing came for {SILENCE} s", retries=2) from None
        except (OSError, http.client.HTTPException):
            raise _Setback("it was cut short") from None

    def _open(self) -> Any:
        # Slow to import, and most runs download nothing.
        from ansible.module_utils.urls import open_url

        url, held = self._url, self._file.tell()
        login = {"url_username": unquote(url.username or ""), "url_password": unquote(url.password or "")}
        try:
            return open_url(
                url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(),
                headers={"Range": f"bytes={held}-", "If-Range": self._validator} if held and self._validator else {},
                timeout=SILENCE,
                force_basic_auth=bool(url.username),
                unredirected_headers=["authorization"],
                **(login if url.username else {}),
            )
        except urllib.error.HTTPError as error:
            with error:
                self._validator = None if error.code == 416 else self._validator
                raise _refusal(error) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", None) if isinstance(error, urllib.error.URLError) else error
            cause = str(getattr(reason, "strerror", None) or getattr(error, "reason", None) or type(error).__name__)
            if isinstance(reason, (ConnectionResetError, ssl.SSLEOFError)):
                raise _Setback(cause) from None
            raise _Setback(cause, _CORRECT, retries=2) from None


def _refusal(error: urllib.error.HTTPError) -> _Setback:
    cause, wait = f"HTTP {error.code}", _seconds(error.headers.get("Retry-After", ""))
    # GitHub also says 403 for a rate limit.
    if error.code < 500 and error.code not in (408, 416, 429) and not (error.code == 403 and wait):
        return _Setback(cause, _CORRECT, retries=0)
    if wait > LONGEST_RETRY_AFTER:
        return _Setback(f"{cause}, and the server asks for a pause of {spoken(wait)}", retries=0)
    return _Setback(cause, wait=wait)


def _seconds(retry_after: str) -> float:
    with contextlib.suppress(ValueError, OverflowError):
        if retry_after.strip().isdigit():
            return float(retry_after)
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0
