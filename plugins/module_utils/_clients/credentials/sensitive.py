"""Finds the secrets in connection options. Every module imports this, those on nodes too, so it needs no client."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

SECRET_NAME = r"[\w-]*(?:secret|password|passwd|token|api[-_]?key|access[-_]?key)"


def secret_arguments(args: Sequence[object]) -> list[str]:
    """The values of flags such as --oidc-client-secret."""
    words = [str(word) for word in args]
    pairs = [*(word.partition("=")[::2] for word in words), *zip(words, words[1:])]
    return [value for flag, value in pairs if value and re.fullmatch(f"-{SECRET_NAME}", flag, re.IGNORECASE)]


def inline_secrets(params: Mapping[str, Any]) -> list[str]:
    """The credentials inside a kubeconfig that was given as a map."""

    def below(value: object, key: str) -> list[str]:
        if isinstance(value, Mapping):
            return [secret for name, item in value.items() for secret in below(item, str(name))]
        if isinstance(value, list):
            return secret_arguments(value) if key == "args" else [each for item in value for each in below(item, key)]
        if key in ("server", "proxy-url") and (password := re.match(r"(?:\w+://)?[^:/]*:(.+)@", str(value))):
            return [password[1], unquote(password[1])]
        return [str(value)] if key.endswith(("token", "password", "secret", "key-data", "value")) else []

    return below(params.get("kubeconfig"), "")
