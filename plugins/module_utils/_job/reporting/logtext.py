"""Turns a log's bytes into lines, in constant memory, however often its stream is broken and resumed."""

from __future__ import annotations

import re

from ..._secrets import Secrets

_STAMP = re.compile(rb"^([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]{8,18}(?:Z|[+-][0-9:]{5})) ", re.MULTILINE)
_STAMP_ROOM = 40
# A kubelet that cannot read a log has already answered 200, so it writes the error in the log's place, unstamped.
_KUBELET_ERROR = re.compile(rb"^(?:unable to retrieve container logs|failed to |rpc error: ).*\n?", re.MULTILINE)


class LogText:
    """Takes a log that was asked for with timestamps. They tell what a resumed stream repeats."""

    def __init__(self, limit: int, *, stamped: bool = True) -> None:
        self._limit, self._stamped = limit, stamped
        # Twice the limit is kept, so that a secret which the final cut would split is seen.
        self._room = 2 * limit + 8192
        self._tail = b""
        self._partial = b""
        self._latest = b""
        self._lines_at_latest = 0
        self._repeats: int | None = None
        self._dropped = False
        self._error = b""

    @property
    def since(self) -> str | None:
        """The sinceTime for the next stream. The API honours it only to the second."""
        return re.sub(r"\.[0-9]+", "", self._latest.decode()) or None

    def resume(self) -> None:
        """Call before the first chunk of each stream."""
        self._partial = self._error = b""
        self._repeats = self._lines_at_latest if self._latest else None

    def skip_ahead(self) -> None:
        """The next stream starts near the log's end, and not where this one stopped."""
        self._tail, self._dropped = b"", True

    def feed(self, chunk: bytes) -> bytes:
        """The whole lines that are new, without their timestamps."""
        lines, newline, self._partial = (self._partial + chunk).rpartition(b"\n")
        if len(self._partial) > self._room + _STAMP_ROOM:
            stamp = _STAMP.match(self._partial)
            self._partial = (stamp[0] if stamp else b"") + self._partial[-self._room :]
            self._dropped = True
        return self._accept(lines + newline) if newline else b""

    def kubelet_error(self) -> str | None:
        """What the kubelet wrote in place of the log, or of its rest, in the stream that has just ended."""
        error = self._error or (self._partial if _KUBELET_ERROR.match(self._partial) else b"")
        return error.decode(errors="replace").strip()[:300] or None

    def flush(self) -> bytes:
        """The last line, if it had no newline."""
        return self.feed(b"\n") if self._partial else b""

    def tail(self, secrets: Secrets) -> tuple[str, bool]:
        """The end of the log, and whether that is all of it. It never starts with half a secret, which no mask fits."""
        text = self._tail.decode(errors="replace").rstrip("\r\n")
        encoded = text.encode()
        if len(encoded) <= self._limit:
            return text, not self._dropped
        text = text[secrets.clear_of(text, len(text) - len(encoded[-self._limit :].decode(errors="ignore"))) :]
        return text.partition("\n")[2] or text, False

    def _accept(self, lines: bytes) -> bytes:
        # A stream ends with the error, so only the last line can be one.
        if self._stamped and (error := _KUBELET_ERROR.match(lines, lines.rfind(b"\n", 0, -1) + 1)):
            self._error, lines = error[0], lines[: error.start()]
        pieces = _STAMP.split(self._without_repeats(lines)) if self._stamped else [lines]
        stamps = pieces[1::2]
        latest = max(stamps, default=b"")
        if latest > self._latest:
            self._latest, self._lines_at_latest = latest, 0
        self._lines_at_latest += stamps.count(self._latest)
        text = b"".join(pieces[::2])
        self._tail += text
        if len(self._tail) > 2 * self._room:
            self._tail, self._dropped = self._tail[-self._room :], True
        return text

    def _without_repeats(self, lines: bytes) -> bytes:
        if self._repeats is None:
            return lines
        for stamp in _STAMP.finditer(lines):
            if stamp[1] == self._latest and self._repeats:
                self._repeats -= 1
            elif stamp[1] >= self._latest:
                self._repeats = None
                return lines[stamp.start() :]
        return b""
