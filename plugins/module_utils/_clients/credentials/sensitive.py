"""Finds the secrets in connection options. Every module imports this, those on nodes too, so it needs no client."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._secrets import secrets_in


def inline_secrets(params: Mapping[str, Any]) -> list[str]:
    """The credentials inside a kubeconfig that was given as a map. Any variable of a plugin may be one."""

    def below(value: object, key: str) -> list[str]:
        if isinstance(value, Mapping):
            return [secret for name, item in value.items() for secret in below(item, str(name))]
        if isinstance(value, list):
            return [secret for item in value for secret in below(item, key)]
        if key in ("server", "proxy-url"):
            # The scheme may be left out.
            return secrets_in(f"://{str(value).rpartition('://')[2]}")
        return [str(value)] if key == "value" else []

    given = params.get("kubeconfig")
    return sorted({*secrets_in(given), *below(given, "")})
