"""Keeps secret values out of results, errors and progress lines."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

MASK = "********"
# Masking "1" or "yes" everywhere would garble output and hide nothing worth hiding.
SHORTEST_SECRET = 4


class Secrets:
    def __init__(self) -> None:
        self._forms: list[str] = []

    def add(self, *secrets: object) -> None:
        """Masks each secret whole, in base64, and line by line, since logs are shown a line at a time."""
        forms = set(self._forms)
        for secret in (str(secret) for secret in secrets if secret is not None):
            if len(secret) >= SHORTEST_SECRET:
                forms |= {secret, base64.b64encode(secret.encode(errors="replace")).decode()}
                forms |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= SHORTEST_SECRET}
        self._forms = sorted(forms, key=len, reverse=True)

    def scrub(self, value: Any) -> Any:
        """A copy with every secret masked in its text. Keys are left alone, so that results keep their shape."""
        if not self._forms:
            return value
        if isinstance(value, str):
            for form in self._forms:
                value = value.replace(form, MASK)
            return value
        if isinstance(value, Mapping):
            return {key: self.scrub(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.scrub(item) for item in value]
        return value

    def scrub_data(self, value: Any) -> Any:
        """For JSON whose shape is not ours, where a key or a number can be a secret too."""
        if not self._forms:
            return value
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for key, item in value.items():
                shown = self.scrub(key)
                while shown != key and (shown in masked or shown in value):
                    shown += "*"
                masked[shown] = self.scrub_data(item)
            return masked
        if isinstance(value, list):
            return [self.scrub_data(item) for item in value]
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return value if self.scrub(str(value)) == str(value) else MASK
        return self.scrub(value)
